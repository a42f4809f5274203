//! The zone in the text of a date.

use super::pattern::ZoneStyle;
use super::read::Reader;

#[derive(Clone, Copy)]
pub enum TextZone<'t> {
    /// East of Greenwich.
    Seconds(i32),
    Abbreviation(&'t [u8]),
    Id(&'t [u8]),
}

/// What SimpleDateFormat takes these for, in minutes, unless the parser's own zone has that name.
const ABBREVIATIONS: &[(&str, i32)] = &[
    ("UTC", 0),
    ("EST", -300),
    ("EDT", -240),
    ("CST", -360),
    ("CDT", -300),
    ("MST", -420),
    ("MDT", -360),
    ("PST", -480),
    ("PDT", -420),
    ("CET", 60),
    ("CEST", 120),
    ("EET", 120),
    ("EEST", 180),
    ("HKT", 480),
    ("JST", 540),
    ("KST", 540),
];

/// All that Joda-Time knows.
const JODA_NAMES: &[(&[&str], &str)] = &[
    (&["UTC", "UT", "GMT"], "UTC"),
    (&["EST", "EDT"], "America/New_York"),
    (&["CST", "CDT"], "America/Chicago"),
    (&["MST", "MDT"], "America/Denver"),
    (&["PST", "PDT"], "America/Los_Angeles"),
];

pub fn seconds_of_abbreviation(name: &[u8]) -> Option<i32> {
    ABBREVIATIONS.iter().find(|known| name.eq_ignore_ascii_case(known.0.as_bytes())).map(|known| known.1 * 60)
}

impl<'t> Reader<'t> {
    pub fn zone(&mut self, style: ZoneStyle) -> Option<TextZone<'t>> {
        let seconds = match style {
            ZoneStyle::General => return self.general_zone(),
            ZoneStyle::Iso(letters) => self.iso_offset(letters),
            ZoneStyle::JodaOffset => self.joda_offset(),
            ZoneStyle::JodaName => {
                let known = JODA_NAMES.iter().find(|known| known.0.iter().any(|name| self.eat(name.as_bytes(), false)));
                return known.map(|known| TextZone::Id(known.1.as_bytes()));
            }
            ZoneStyle::JodaId => {
                let belongs = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
                return Some(TextZone::Id(self.take_while(usize::MAX, belongs)));
            }
        };
        seconds.map(TextZone::Seconds)
    }

    /// `+0800`, `GMT`, `GMT+8:00` or `CST`.
    fn general_zone(&mut self) -> Option<TextZone<'t>> {
        self.skip_blanks();
        let is_gmt = self.eat(b"GMT", true);
        let minutes = match (self.sign(), is_gmt) {
            (None, false) => return Some(TextZone::Abbreviation(self.take_while(usize::MAX, u8::is_ascii_alphabetic))),
            (None, true) => 0,
            (Some(sign), false) => sign * (self.pair(23)? * 60 + self.pair(59)?),
            (Some(sign), true) => {
                let (hours, _) = self.digits(2).filter(|&(hours, _)| hours <= 23 && self.eat(b":", false))?;
                sign * (hours * 60 + self.pair(59)?)
            }
        };
        Some(TextZone::Seconds(minutes * 60))
    }

    /// `Z`, or by the number of letters `+08`, `+0800` or `+08:00`.
    fn iso_offset(&mut self, letters: usize) -> Option<i32> {
        self.skip_blanks();
        if self.eat(b"Z", false) {
            return Some(0);
        }
        let (sign, hours) = (self.sign()?, self.pair(23)?);
        let minutes = match letters {
            1 => 0,
            3 if !self.eat(b":", false) => return None,
            _ => self.pair(59)?,
        };
        Some(sign * (hours * 60 + minutes) * 60)
    }

    /// `Z`, or hours and perhaps minutes and seconds, with colons or without.
    fn joda_offset(&mut self) -> Option<i32> {
        if self.eat(b"Z", true) {
            return Some(0);
        }
        let (sign, mut seconds) = (self.sign()?, self.pair(23)? * 3600);
        let has_colons = self.0.starts_with(b":");
        for worth in [60, 1] {
            let goes_on =
                if has_colons { self.eat(b":", false) } else { self.0.first().is_some_and(u8::is_ascii_digit) };
            if goes_on {
                seconds += self.pair(59)? * worth;
            }
        }
        Some(sign * seconds)
    }
}
