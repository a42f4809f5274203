//! The hours of a day in a time zone. Agents count in the hours of UTC, and one belongs to the day in which it begins.

use super::start_of;
use flumen_core::counts::Hour;
use flumen_core::{Error, Result};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;

pub struct Day {
    pub date: Date,
    zone: TimeZone,
    /// Those that have begun.
    pub hours: Vec<Hour>,
    pub has_ended: bool,
}

impl Day {
    pub fn new(text: &str, only: Option<i8>, zone: TimeZone, now: Timestamp) -> Result<Self> {
        let today = zone.to_datetime(now).date();
        let date = match text.trim() {
            "today" => Ok(today),
            "yesterday" => today.yesterday(),
            date => Date::strptime("%Y-%m-%d", date),
        };
        let date = date.map_err(|_| Error::retry("--day must be a date such as 2027-01-02, today or yesterday"))?;
        let midnight = date.to_zoned_datetime(zone.clone()).map_err(Error::retry)?.timestamp().as_millisecond();
        let is_wanted = |hour: &Hour| {
            let start = zone.to_datetime(start_of(*hour));
            start.date() == date && only.is_none_or(|only| only == start.hour())
        };
        let mut hours: Vec<_> = (Hour::of(midnight).0..).take(27).map(Hour).filter(is_wanted).collect();
        let has_ended = hours.iter().all(|hour| hour.end_ms() <= now.as_millisecond());
        hours.retain(|hour| start_of(*hour) <= now);
        let day = Self { date, zone, hours, has_ended };
        match day.hours.is_empty() {
            true => Err(Error::retry(format_args!("no such hour of {date} has begun in {}", day.zone_name()))),
            false => Ok(day),
        }
    }

    pub fn zone_name(&self) -> String {
        self.zone.iana_name().unwrap_or("this machine's zone").into()
    }

    /// With the offset, since an hour may come twice in a day.
    pub fn label(&self, hour: Hour) -> String {
        self.show(hour.start_ms(), "%H:%M%:z")
    }

    pub fn show(&self, ms: i64, format: &str) -> String {
        crate::output::time_in(self.zone.clone(), ms, format)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn day(text: &str, only: Option<i8>, zone: &str) -> Result<(usize, String, bool)> {
        let day = Day::new(text, only, TimeZone::get(zone).unwrap(), "2027-01-02T08:10Z".parse().unwrap())?;
        Ok((day.hours.len(), day.label(day.hours[0]), day.has_ended))
    }

    #[test]
    fn a_day_has_the_hours_that_begin_in_it() {
        for (text, only, zone, hours, first, has_ended) in [
            ("yesterday", None, "UTC", 24, "00:00+00:00", true),
            (" today ", None, "Asia/Shanghai", 17, "00:00+08:00", false),
            ("today", Some(7), "UTC", 1, "07:00+00:00", true),
            ("2026-03-29", None, "Europe/Berlin", 23, "00:00+01:00", true),
            ("2026-10-25", None, "Europe/Berlin", 25, "00:00+02:00", true),
            ("2026-10-25", Some(2), "Europe/Berlin", 2, "02:00+02:00", true),
            ("2026-12-31", None, "Asia/Kolkata", 24, "00:30+05:30", true),
        ] {
            assert_eq!(day(text, only, zone).unwrap(), (hours, first.into(), has_ended), "{text} in {zone}");
        }
        let refused = ["", "02.01.2027", "2026-02-30", "2027-01-03", "9999-12-31", "1900-01-01"];
        assert!(refused.iter().all(|text| day(text, None, "UTC").is_err()));
    }
}
