//! Sizes, rates and spans as users type and read them.

use flumen_status::words;
use jiff::{Span, SpanRelativeTo, Unit};

/// Nothing real is larger, and products of such numbers stay finite.
const LARGEST: f64 = 1e15;
const SIZES: [(&str, f64); 9] = [
    ("b", 1.0),
    ("kb", 1e3),
    ("mb", 1e6),
    ("gb", 1e9),
    ("tb", 1e12),
    ("kib", (1u64 << 10) as f64),
    ("mib", (1u64 << 20) as f64),
    ("gib", (1u64 << 30) as f64),
    ("tib", (1u64 << 40) as f64),
];

/// For each second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Events(f64),
    Bytes(f64),
}

impl Rate {
    pub fn in_events(self, event_bytes: f64) -> f64 {
        match self {
            Self::Events(events) => events,
            Self::Bytes(bytes) => bytes / event_bytes,
        }
    }
}

/// "5,000 events/s (1 MB/s)".
pub fn rate_in_words(events: f64, event_bytes: f64) -> String {
    format!("{} events/s ({}/s)", words::count(events), words::bytes((events * event_bytes) as u64))
}

pub fn rate(text: &str) -> Result<Rate, String> {
    let (number, unit) = split(text.trim().trim_end_matches("/s"))?;
    match unit {
        "" | "events" => Ok(Rate::Events(number)),
        "k" | "K" => Ok(Rate::Events(number * 1e3)),
        _ => bytes_in(unit).map(|bytes| Rate::Bytes(number * bytes)).ok_or("write 500 for events, or 2MB/s".into()),
    }
}

pub fn bytes(text: &str) -> Result<f64, String> {
    let (number, unit) = split(text)?;
    let bytes = if unit.is_empty() { Some(1.0) } else { bytes_in(unit) };
    bytes.map(|bytes| number * bytes).ok_or("write a size such as 200, 1KB or 128MiB".into())
}

pub fn seconds(text: &str) -> Result<f64, String> {
    let of_span = || text.trim().parse::<Span>().ok()?.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok();
    let seconds = text.trim().parse().ok().or_else(of_span).filter(|it| (0.0..=LARGEST).contains(it));
    seconds.ok_or("write a time such as 30s, 10m, 2h or 3d".into())
}

pub fn number(text: &str) -> Result<f64, String> {
    let number = text.trim().replace('_', "").parse().ok().filter(|it| (0.0..=LARGEST).contains(it));
    number.ok_or("it must begin with a number of 0 or more, such as 1500 or 1.5".into())
}

fn split(text: &str) -> Result<(f64, &str), String> {
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    Ok((number(digits)?, unit.trim()))
}

/// "Mb" may well mean megabits, so it means nothing.
fn bytes_in(unit: &str) -> Option<f64> {
    let may_be_bits = unit.ends_with('b') && unit.starts_with(char::is_uppercase);
    SIZES.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit) && !may_be_bits).map(|(_, bytes)| *bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_as_written_and_doubtful_ones_are_refused() {
        let rates = ["500", "5k/s", "500 events/s", "1.5MB/s", " 2 kib "].map(|it| rate(it).unwrap());
        let (events, size) = (Rate::Events, Rate::Bytes);
        assert_eq!(rates, [events(500.0), events(5e3), events(500.0), size(1.5e6), size(2048.0)]);
        for wrong in ["", "MB", "-1", "NaN", "inf", "1e3", "1,5", "100Mb/s", "1Gbit", "5M", "5/min", "5é"] {
            assert!(rate(wrong).is_err(), "{wrong}");
        }
        assert_eq!(["30", "10m", "1h 30m", "2d"].map(|it| seconds(it).unwrap()), [30.0, 600.0, 5400.0, 172_800.0]);
        assert!(["-1h", "NaN", "1 month", ""].iter().all(|it| seconds(it).is_err()));
    }
}
