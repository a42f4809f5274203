//! Times as operators type them.

use jiff::civil::{Date, DateTime, Time};
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

/// One without a zone is in that of `now`, and one without a date is the latest such time.
pub fn parse(text: &str, now: &ZonedDateTime) -> Result<Timestamp, String> {
    let text = text.trim();
    let (today, zone) = (now.date(), now.time_zone());
    let clock = |text: &str| ["%H:%M", "%H:%M:%S"].iter().find_map(|format| Time::strptime(format, text.trim()).ok());
    let on = |date: Date, time| date.to_datetime(time).to_zoned_datetime(zone.clone()).ok();
    let yesterday = |time| on(today.yesterday().ok()?, time);
    let time = if let Some(time) = clock(text) {
        on(today, time).filter(|it| it <= now).or_else(|| yesterday(time))
    } else if let Some(time) = text.strip_prefix("yesterday") {
        clock(time).and_then(yesterday)
    // As a span, a slip such as 25:10:00 would mean so many hours ago.
    } else if let Some(span) = text.parse::<Span>().ok().filter(|_| !text.contains(':')) {
        now.checked_sub(span.abs()).ok()
    } else if let Ok(time) = text.parse::<ZonedDateTime>() {
        Some(time)
    } else if let Ok(time) = text.parse::<Timestamp>() {
        Some(time.to_zoned_datetime(zone.clone()))
    } else {
        text.parse::<DateTime>().and_then(|time| time.to_zoned_datetime(zone.clone())).ok()
    };
    match time {
        Some(time) if time > now + 1.minute() => Err("it lies in the future".into()),
        Some(time) => Ok(time.timestamp().min(now.timestamp())),
        None => Err("write 03:10, 'yesterday 23:50', '2027-01-02 03:10' or '2h ago'".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_write_a_time_is_read_in_the_local_zone() {
        let now = "2027-01-02T08:00+01:00[Europe/Berlin]".parse().unwrap();
        for (text, expected) in [
            ("3:10", "2027-01-02T02:10:00Z"),
            ("23:50:30", "2027-01-01T22:50:30Z"),
            ("yesterday 03:10", "2027-01-01T02:10:00Z"),
            ("2026-12-30 03:10", "2026-12-30T02:10:00Z"),
            ("2026-12-30T03:10:00Z", "2026-12-30T03:10:00Z"),
            ("2026-12-30T03:10[Asia/Tokyo]", "2026-12-29T18:10:00Z"),
            ("90 min ago", "2027-01-02T05:30:00Z"),
            (" 2d ", "2026-12-31T07:00:00Z"),
        ] {
            assert_eq!(parse(text, &now).unwrap().to_string(), expected, "{text}");
        }
        assert_eq!(parse("2027-01-03", &now).unwrap_err(), "it lies in the future");
        assert!(
            ["", "25:00", "25:10:00", "yesterday", "19998 years ago"].iter().all(|text| parse(text, &now).is_err())
        );
    }

    #[test]
    fn a_time_that_today_lacks_is_still_found_yesterday() {
        let now = "2027-03-28T08:00+02:00[Europe/Berlin]".parse().unwrap();
        assert_eq!(parse("yesterday 02:30", &now).unwrap().to_string(), "2027-03-27T01:30:00Z");
    }
}
