//! The times of RFC 3164 (`Oct  1 22:14:15`) and of RFC 5424 (`2003-10-01T22:14:15.003Z`).

use super::Dialect::{self, Multiport, Plain};
use super::header::number;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};

const MONTHS: [&[u8; 3]; 12] =
    [b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec"];

/// Make one for each batch.
pub struct Calendar<'a> {
    dialect: Dialect,
    /// For times that name none.
    zone: &'a TimeZone,
    now_ms: i64,
    /// A time without a year lies in the twelve months before this.
    horizon: DateTime,
    /// The last one that was worked out.
    minute: Option<(Minute, Option<i64>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Minute {
    year: Option<i16>,
    /// Month, day, hour and minute.
    parts: [i8; 4],
    offset_seconds: Option<i32>,
}

impl<'a> Calendar<'a> {
    pub fn new(dialect: Dialect, zone: &'a TimeZone, now_ms: i64) -> Self {
        let now = zone.to_datetime(Timestamp::from_millisecond(now_ms).unwrap_or_default());
        let ahead = if dialect == Plain { 1.month() } else { 6.months() };
        Self { dialect, zone, now_ms, horizon: now.saturating_add(ahead), minute: None }
    }

    /// The length of the time that the text starts with, and its milliseconds since 1970 if there is such a time.
    pub fn read(&mut self, text: &[u8]) -> Option<(usize, Option<i64>)> {
        let (minute, millis, rest) = match text.first()? {
            b'-' => return Some((1, (self.dialect == Multiport).then_some(self.now_ms))),
            b'A'..=b'Z' => rfc_3164(text)?,
            _ => rfc_5424(text).filter(|(minute, ..)| self.dialect == Plain || minute.offset_seconds.is_some())?,
        };
        if self.minute.is_none_or(|(last, _)| last != minute) {
            self.minute = Some((minute, self.start_of(minute)));
        }
        // The 61st second is a leap second.
        let start = self.minute.and_then(|(_, start)| start).filter(|_| millis < 61_000);
        Some((text.len() - rest.len(), start.map(|start| start + i64::from(millis))))
    }

    fn start_of(&self, Minute { year, parts: [month, day, hour, minute], offset_seconds }: Minute) -> Option<i64> {
        let last = self.horizon;
        let is_past_horizon = [month, day, hour, minute] > [last.month(), last.day(), last.hour(), last.minute()];
        let year = year.unwrap_or(last.year() - i16::from(is_past_horizon));
        let local = DateTime::new(year, month, day, hour, minute, 0, 0).ok()?;
        let instant = match offset_seconds {
            Some(seconds) => Offset::from_seconds(seconds).ok()?.to_timestamp(local),
            // Where the clocks change, Java takes the later one.
            None => self.zone.to_ambiguous_timestamp(local).later(),
        };
        Some(instant.ok()?.as_millisecond())
    }
}

/// The minute, the milliseconds into it, and the text after the time.
type Read<'a> = (Minute, u32, &'a [u8]);

fn rfc_3164(text: &[u8]) -> Option<Read<'_>> {
    let (name @ [_, b'a'..=b'z', b'a'..=b'z'], rest) = text.split_first_chunk()? else { return None };
    let month = MONTHS.iter().position(|month| *month == name).map_or(0, |at| at as i8 + 1);
    let rest = rest.strip_prefix(b"  ").or_else(|| rest.strip_prefix(b" "))?;
    let (day, rest) = rest.split_at_checked(if rest.get(1) == Some(&b' ') { 1 } else { 2 })?;
    let ([hour, minute], millis, rest) = clock(rest.strip_prefix(b" ")?)?;
    Some((Minute { year: None, parts: [month, number(day)? as i8, hour, minute], offset_seconds: None }, millis, rest))
}

fn rfc_5424(text: &[u8]) -> Option<Read<'_>> {
    let (date @ [_, _, _, _, b'-', _, _, b'-', _, _, b'T'], rest) = text.split_first_chunk()? else { return None };
    let ([hour, minute], mut millis, mut rest) = clock(rest)?;
    if let Some(fraction) = rest.strip_prefix(b".") {
        let len @ 1.. = fraction.iter().take_while(|byte| byte.is_ascii_digit()).count() else { return None };
        millis += number(&fraction[..len.min(3)])? * [100, 10, 1][len.min(3) - 1];
        rest = &fraction[len..];
    }
    let (offset_seconds, rest) = match rest {
        [b'Z', rest @ ..] => (Some(0), rest),
        [sign @ (b'+' | b'-'), _, _, b':', _, _, after @ ..] => {
            let seconds = (number(&rest[1..3])? * 3600 + number(&rest[4..6])? * 60).cast_signed();
            (Some(if *sign == b'-' { -seconds } else { seconds }), after)
        }
        _ => (None, rest),
    };
    let parts = [number(&date[5..7])? as i8, number(&date[8..10])? as i8, hour, minute];
    Some((Minute { year: Some(number(&date[..4])? as i16), parts, offset_seconds }, millis, rest))
}

fn clock(text: &[u8]) -> Option<([i8; 2], u32, &[u8])> {
    let (time @ [_, _, b':', _, _, b':', _, _], rest) = text.split_first_chunk()? else { return None };
    Some(([number(&time[..2])? as i8, number(&time[3..5])? as i8], number(&time[6..])? * 1000, rest))
}
