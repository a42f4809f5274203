//! Rounding, and the stretch of time over which a path stays the same.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use std::ops::Range;

#[derive(Clone, Debug)]
pub struct Calendar {
    pub zone: TimeZone,
    pub rounding: Option<Rounding>,
}

/// Steps on the wall clock, which begin again with each minute, hour or day.
#[derive(Clone, Copy, Debug)]
pub struct Rounding {
    pub unit: Unit,
    pub step: i8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Month,
    Year,
}

impl Calendar {
    /// The time that escapes show. `None` beyond the year 9999.
    pub fn shown(&self, ms: i64) -> Option<ZonedDateTime> {
        // Whole seconds, or before 1970 `%s` would change in the middle of one.
        let exact = Timestamp::from_second(ms.div_euclid(1000)).ok()?.to_zoned_datetime(self.zone.clone());
        let Some(rounding) = self.rounding else { return Some(exact) };
        // Of a wall time that comes twice, Java takes the second.
        self.zone.to_ambiguous_zoned_datetime(rounding.around(exact.datetime())?.start).later().ok()
    }

    /// The milliseconds around `ms` in which no field as coarse as `finest` changes.
    pub fn period(&self, ms: i64, finest: Unit) -> Option<Range<i64>> {
        let at = Timestamp::from_millisecond(ms).ok()?;
        if finest == Unit::Millisecond {
            return Some(ms..ms + 1);
        }
        let steps = self.rounding.filter(|rounding| rounding.unit >= finest);
        let offset = self.zone.to_offset(at);
        let wall = steps.unwrap_or(Rounding { unit: finest, step: 1 }).around(offset.to_datetime(at))?;
        let (mut start, mut end) = (offset.to_timestamp(wall.start).ok()?, offset.to_timestamp(wall.end).ok()?);
        // The offset holds only between two changes of the clocks.
        if let Some(change) = self.zone.preceding(Timestamp::from_millisecond(ms + 1).ok()?).next() {
            start = start.max(change.timestamp());
        }
        if let Some(change) = self.zone.following(at).next() {
            end = end.min(change.timestamp());
        }
        Some(start.as_millisecond()..end.as_millisecond())
    }
}

impl Rounding {
    fn around(self, time: DateTime) -> Option<Range<DateTime>> {
        let down = |field: i8| field - field % self.step;
        let length = |field: i8, limit: i8| self.step.min(limit - down(field));
        let (date, hour, minute, second) = (time.date(), time.hour(), time.minute(), time.second());
        let (start, length) = match self.unit {
            Unit::Millisecond | Unit::Second => {
                (date.at(hour, minute, down(second), 0), Span::new().seconds(length(second, 60)))
            }
            Unit::Minute => (date.at(hour, down(minute), 0, 0), Span::new().minutes(length(minute, 60))),
            Unit::Hour => (date.at(down(hour), 0, 0, 0), Span::new().hours(length(hour, 24))),
            Unit::Day => (date.into(), Span::new().days(1)),
            Unit::Month => (date.first_of_month().into(), Span::new().months(1)),
            Unit::Year => (date.first_of_year().into(), Span::new().years(1)),
        };
        Some(start..start.checked_add(length).ok()?)
    }
}
