//! Time zones, by Java's ids.

use flumen_core::component::Launch;
use flumen_core::settings::{IfWrong, Section, Value};
use jiff::tz::{Offset, TimeZone};

#[derive(Clone, Debug)]
pub struct Zone(pub TimeZone);

impl Zone {
    /// The zone that a JVM with these arguments would have.
    pub fn of_machine(launch: &Launch) -> Self {
        match launch.properties.get("user.timezone") {
            Some(id) => Self::named(id).unwrap_or(Self(TimeZone::UTC)),
            None => Self(TimeZone::try_system().unwrap_or(TimeZone::UTC)),
        }
    }

    /// By any id that `TimeZone.getTimeZone` knows.
    pub fn named(id: &str) -> Option<Self> {
        if let Some(offset) = id.strip_prefix("GMT").and_then(offset) {
            return Some(Self(TimeZone::fixed(offset)));
        }
        Self::in_database(SHORT_IDS.iter().find(|(short, _)| *short == id).map_or(id, |(_, long)| long))
    }

    pub(crate) fn in_database(id: &str) -> Option<Self> {
        // Java minds the case, and the database does not.
        TimeZone::get(id).ok().filter(|zone| zone.iana_name() == Some(id)).map(Self)
    }
}

impl Value for Zone {
    const EXPECTS: &'static str = "a Java time zone id, such as Asia/Shanghai or GMT+8";
    const IF_WRONG: IfWrong = IfWrong::Use("GMT");

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        Self::named(text).ok_or_else(String::new)
    }
}

/// `+8`, `-0530` or `+08:00`.
fn offset(text: &str) -> Option<Offset> {
    let digits = text.strip_prefix(['+', '-']).filter(|rest| rest.bytes().all(|b| b.is_ascii_digit() || b == b':'))?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() <= 2 => (digits, "00"),
        None => digits.split_at(digits.len() - 2),
    };
    let well_formed = hours.len() <= 2 && minutes.len() == 2;
    let (hours, minutes): (i32, i32) = (hours.parse().ok()?, minutes.parse().ok()?);
    if !well_formed || hours > 23 || minutes > 59 {
        return None;
    }
    Offset::from_seconds((hours * 60 + minutes) * if text.starts_with('-') { -60 } else { 60 }).ok()
}

/// Those of `java.time.ZoneId.SHORT_IDS` that the time zone database lacks.
const SHORT_IDS: &[(&str, &str)] = &[
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];
