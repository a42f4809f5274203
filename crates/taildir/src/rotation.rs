//! The names that rotation gives to a file.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// Fewer digits than this are a count, and more are a date.
const DATE_DIGITS: usize = 6;

/// One way to read a name as the rotation of another.
#[derive(Debug, PartialEq, Eq)]
pub struct Rotation {
    pub base: OsString,
    pub label: Label,
    /// As in `app-2027-01-01.log`, which may as well be the name that the file was written under.
    pub is_before_extension: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Label {
    #[default]
    None,
    /// Some tools count up with age, and some down.
    Count(u64),
    Date(Vec<u64>),
}

/// The name without `.gz`, if it has that ending.
pub fn unzipped(name: &OsStr) -> Option<&OsStr> {
    name.as_bytes().strip_suffix(b".gz").map(OsStr::from_bytes)
}

/// The names that this may be a rotation of, likeliest first.
pub fn readings(name: &OsStr) -> impl Iterator<Item = Rotation> {
    let plain = unzipped(name).unwrap_or(name).as_bytes();
    let (stem, extension) = plain.split_at(memchr::memrchr(b'.', plain).unwrap_or(0));
    let before_extension = labels(stem).filter(|(_, label)| matches!(label, Label::Date(_)));
    let rotation = |base: Vec<u8>, label, is_before_extension| Rotation {
        base: OsString::from_vec(base),
        label,
        is_before_extension,
    };
    (labels(plain).map(move |(base, label)| rotation(base.into(), label, false)))
        .chain(before_extension.map(move |(base, label)| rotation([base, extension].concat(), label, true)))
        .chain(unzipped(name).into_iter().map(move |_| rotation(plain.into(), Label::None, false)))
}

/// Each way to part the text into a base and a label, shortest base first.
fn labels(text: &[u8]) -> impl Iterator<Item = (&[u8], Label)> {
    let is_label = |byte: &u8| byte.is_ascii_digit() || b".-_:T".contains(byte);
    let first = text.iter().rposition(|byte| !is_label(byte)).map_or(1, |last| last + 1);
    (first..text.len()).filter_map(move |at| {
        let (base, [separator @ (b'.' | b'-' | b'_'), label @ ..]) = text.split_at(at) else { return None };
        if !(label.first()?.is_ascii_digit() && label.last()?.is_ascii_digit()) {
            return None;
        }
        let numbers = label.split(|byte| !byte.is_ascii_digit());
        let numbers: Vec<u64> = numbers.filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok()).collect();
        let is_long = label.iter().filter(|byte| byte.is_ascii_digit()).count() >= DATE_DIGITS;
        match numbers[..] {
            _ if is_long => Some((base, Label::Date(numbers))),
            // `worker-2` is more likely a neighbour of `worker` than its past.
            [count] if *separator == b'.' => Some((base, Label::Count(count))),
            _ => None,
        }
    })
}

/// Whether the name is the base with anything at all added, as in `app.log.old` or `app-copy.log`.
pub fn is_derived(name: &OsStr, base: &OsStr) -> bool {
    let stem = base.as_bytes().split(|&byte| byte == b'.').next().unwrap_or_default();
    let rest = name.as_bytes().strip_prefix(stem);
    name.len() > base.len() && rest.is_some_and(|rest| !rest[0].is_ascii_alphanumeric())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_rotation(name: &str) -> bool {
        readings(name.as_ref()).any(|rotation| rotation.base == "app.log")
    }

    #[test]
    fn the_usual_schemes_are_recognised() {
        for name in [
            "app.log.1",
            "app.log.12.gz",
            "app.log-20270101",
            "app.log.2027-01-01_13",
            "app.log.20270101-120000.gz",
            "app-2027-01-01.3.log.gz",
        ] {
            assert!(is_rotation(name), "{name}");
        }
    }

    #[test]
    fn neighbours_and_drafts_are_not_rotations() {
        for name in ["app.log", "app-2.log", "app.2.log", "app.log-2", "app.log.1.tmp", "app.log.1.xz", "app.log1", ""]
        {
            assert!(!is_rotation(name), "{name}");
        }
    }
}
