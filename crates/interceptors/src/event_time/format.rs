//! The ways in which a time may be written.

use flumen_core::settings::{Section, Value};
use flumen_java::{DateParser, SimpleDateFormat, Zone};
use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;

#[derive(Clone, Debug)]
pub enum Format {
    /// A count since 1970, of units that are this many nanoseconds long.
    Epoch(i64),
    Iso8601,
    Java(SimpleDateFormat),
}

impl Value for Format {
    const EXPECTS: &'static str =
        "epochSeconds, epochMillis, epochMicros, epochNanos, iso8601 or a SimpleDateFormat pattern";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        Ok(match &*text.to_ascii_lowercase() {
            "epochseconds" => Self::Epoch(1_000_000_000),
            "epochmillis" => Self::Epoch(1_000_000),
            "epochmicros" => Self::Epoch(1000),
            "epochnanos" => Self::Epoch(1),
            "iso8601" => Self::Iso8601,
            _ => Self::Java(SimpleDateFormat::new(text)?),
        })
    }
}

pub enum Parser<'a> {
    Epoch(i64),
    Iso8601(&'a Zone),
    Java(DateParser<'a>),
}

impl Format {
    pub fn parser<'a>(&'a self, zone: &'a Zone, now_ms: i64) -> Parser<'a> {
        match self {
            Self::Epoch(unit) => Parser::Epoch(*unit),
            Self::Iso8601 => Parser::Iso8601(zone),
            Self::Java(format) => Parser::Java(format.parser(zone, now_ms)),
        }
    }
}

impl Parser<'_> {
    /// In milliseconds since 1970.
    pub fn parse(&mut self, text: &[u8]) -> Option<i64> {
        match self {
            Self::Epoch(unit) => epoch(str::from_utf8(text).ok()?, *unit),
            Self::Iso8601(zone) => iso8601(text, zone),
            Self::Java(parser) => parser.parse(text),
        }
    }
}

/// Past the year 9999 is no time, which catches milliseconds that are taken for seconds.
fn epoch(text: &str, unit: i64) -> Option<i64> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut nanos = i128::from(whole.parse::<u64>().ok()?) * i128::from(unit);
    let mut worth = unit;
    for digit in fraction.chars() {
        worth /= 10;
        nanos += i128::from(i64::from(digit.to_digit(10)?) * worth);
    }
    let ms = i64::try_from(nanos / 1_000_000).ok()?;
    Timestamp::from_millisecond(ms).is_ok().then_some(ms)
}

fn iso8601(text: &[u8], zone: &Zone) -> Option<i64> {
    let pieces = Pieces::parse(text).ok()?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let instant = match pieces.to_numeric_offset() {
        Some(offset) => offset.to_timestamp(local),
        None => pieces.to_time_zone().ok()?.as_ref().unwrap_or(&zone.0).to_timestamp(local),
    };
    Some(instant.ok()?.as_millisecond())
}
