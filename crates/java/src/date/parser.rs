//! From a text to its fields, and from those to an instant.

use super::pattern::{Dialect, Field, Form, Format, Step};
use super::read::Reader;
use super::zones::{TextZone, seconds_of_abbreviation};
use crate::Zone;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{Span, Timestamp};

/// Before it, SimpleDateFormat counts by the Julian calendar.
const FIRST_GREGORIAN_YEAR: i32 = 1583;

/// Parses one text after another without allocating.
pub struct DateParser<'a> {
    format: &'a Format,
    zone: &'a TimeZone,
    /// The start of the hundred years in which two-digit years lie.
    century: DateTime,
    /// The zones that texts have named, since looking one up takes a lock.
    named: Vec<(Vec<u8>, TimeZone)>,
}

#[derive(Default)]
struct Fields([Option<i32>; Field::Zone as usize]);

impl<'a> DateParser<'a> {
    pub(super) fn new(format: &'a Format, zone: &'a TimeZone, now_ms: i64) -> Self {
        let now = zone.to_datetime(Timestamp::from_millisecond(now_ms).unwrap_or_default());
        Self { format, zone, century: now.saturating_sub(Span::new().years(80)), named: Vec::new() }
    }

    /// In milliseconds since 1970. `None` if the text does not fit the pattern, or there is no such time.
    pub fn parse(&mut self, text: &[u8]) -> Option<i64> {
        let (dialect, mut reader) = (self.format.dialect, Reader(text));
        let (mut fields, mut zone, mut is_year_short) = (Fields::default(), None, false);
        for step in &self.format.steps {
            let (field, value) = match step {
                Step::Literal(literal) => {
                    reader.eat(literal, dialect == Dialect::Joda).then_some(())?;
                    continue;
                }
                Step::Zone(style) => {
                    zone = Some(reader.zone(*style)?);
                    continue;
                }
                Step::Fraction(digits) => (Field::Milli, reader.fraction(*digits)?),
                Step::Name(field, names) => (*field, reader.name(names)?),
                Step::Number(number) => match (number.form, reader.number(number, dialect)?) {
                    (Form::Plain(min, max), (value, _)) if (min..=max).contains(&value) => (number.field, value),
                    (Form::Clock(max), (value, _)) if (1..=max).contains(&value) => (number.field, value % max),
                    (Form::ShortYear, (value, 2)) => {
                        is_year_short = true;
                        let first = i32::from(self.century.year());
                        (Field::Year, first + (value - first).rem_euclid(100))
                    }
                    (Form::ShortYear, (value, _)) if dialect == Dialect::Java || !number.abuts => (Field::Year, value),
                    _ => return None,
                },
            };
            fields.0[field as usize] = Some(value);
        }

        let year = fields.get(Field::Year).unwrap_or(self.format.year);
        let mut local = fields.local_time(year)?;
        let is_sound = match dialect {
            Dialect::Joda => reader.0.is_empty(),
            Dialect::Java => {
                if is_year_short && local < self.century {
                    local = fields.local_time(year + 100)?;
                }
                let half = i32::from(local.hour()) / 12 + 1;
                year >= FIRST_GREGORIAN_YEAR && fields.get(Field::Half).is_none_or(|named| named == half)
            }
        };
        let is_weekday = |named| named == i32::from(local.weekday().to_monday_one_offset());
        if !is_sound || !fields.get(Field::Weekday).is_none_or(is_weekday) {
            return None;
        }
        Some(self.offset(zone, local)?.to_timestamp(local).ok()?.as_millisecond())
    }

    fn offset(&mut self, zone: Option<TextZone>, local: DateTime) -> Option<Offset> {
        let dialect = self.format.dialect;
        let zone = match zone {
            None => self.zone,
            Some(TextZone::Id(id)) => self.zone_named(id)?,
            Some(TextZone::Seconds(seconds)) => return Offset::from_seconds(seconds).ok(),
            Some(TextZone::Abbreviation(name)) => return self.offset_named(name, local),
        };
        match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => Some(offset),
            AmbiguousOffset::Gap { .. } => None,
            AmbiguousOffset::Fold { before, after } => Some(if dialect == Dialect::Joda { before } else { after }),
        }
    }

    /// The own zone's names come first, those of winter and summer: in Shanghai, CST is not Chicago's.
    fn offset_named(&self, name: &[u8], local: DateTime) -> Option<Offset> {
        let seasons = [local, local.first_of_year(), Date::new(local.year(), 7, 1).ok()?.into()];
        let own = (seasons.into_iter())
            .filter_map(|time| Some(self.zone.to_offset_info(self.zone.to_timestamp(time).ok()?)))
            .find(|info| name.eq_ignore_ascii_case(info.abbreviation().as_bytes()));
        own.map(|info| info.offset()).or_else(|| Offset::from_seconds(seconds_of_abbreviation(name)?).ok())
    }

    fn zone_named(&mut self, id: &[u8]) -> Option<&TimeZone> {
        let at = self.named.iter().position(|known| known.0 == id).unwrap_or(self.named.len());
        if at == self.named.len() {
            self.named.push((id.into(), Zone::in_database(str::from_utf8(id).ok()?)?.0));
        }
        Some(&self.named[at].1)
    }
}

impl Fields {
    fn get(&self, field: Field) -> Option<i32> {
        self.0[field as usize]
    }

    fn local_time(&self, year: i32) -> Option<DateTime> {
        let or = |field, default| self.get(field).unwrap_or(default);
        let mut date = Date::new(year.try_into().ok()?, or(Field::Month, 1) as i8, or(Field::Day, 1) as i8).ok()?;
        if let Some(day) = self.get(Field::DayOfYear) {
            date = date.with().day_of_year(day as i16).build().ok()?;
        }
        let hour = or(Field::Hour, (or(Field::Half, 1) - 1) * 12 + or(Field::HourOfHalf, 0));
        let (minute, second, nanos) = (or(Field::Minute, 0), or(Field::Second, 0), or(Field::Milli, 0) * 1_000_000);
        Some(date.to_datetime(Time::new(hour as i8, minute as i8, second as i8, nanos).ok()?))
    }
}
