//! The start of a message, which is alike in RFC 3164 and RFC 5424: priority, version, time and host.

use super::Dialect::{self, Multiport, Plain};
use super::time::Calendar;
use std::net::Ipv6Addr;
use std::ops::Range;

/// Stands for a time or a host that the sender does not know.
pub const NIL: &[u8] = b"-";

/// A part that is missing is empty.
pub struct Fields<'a> {
    pub priority: &'a [u8],
    pub version: &'a [u8],
    pub time: &'a [u8],
    pub host: &'a [u8],
    pub body: Range<usize>,
    pub millis: Option<i64>,
}

/// The digits in `<34>`.
#[inline]
pub fn priority(message: &[u8]) -> Option<&[u8]> {
    let rest = message.strip_prefix(b"<")?;
    let len = rest.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count();
    (len > 0 && rest.get(len) == Some(&b'>')).then(|| &rest[..len])
}

#[inline]
pub fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, digit| digit.is_ascii_digit().then(|| sum * 10 + u32::from(digit - b'0')))
}

/// Of a message that starts with this priority.
pub fn fields<'a>(
    message: &'a [u8],
    priority: &'a [u8],
    dialect: Dialect,
    calendar: &mut Calendar,
) -> Option<Fields<'a>> {
    let is_blank = |byte: &u8| *byte == b' ' || (dialect == Plain && byte.is_ascii_whitespace());
    let past_blank = |text: &'a [u8]| text.split_first().filter(|(first, _)| is_blank(first)).map(|(_, rest)| rest);

    let rest = &message[priority.len() + 2..];
    let has_version = match (dialect, rest) {
        (Multiport, _) => rest.starts_with(b"1 "),
        // A year.
        (Plain, [_, b'0'..=b'9', _, _, b'-', ..]) => false,
        (Plain, _) => rest.first().is_some_and(u8::is_ascii_digit),
    };
    let (version, rest) = rest.split_at(has_version.into());
    let rest = past_blank(rest).filter(|_| has_version || dialect == Plain).unwrap_or(rest);

    let (len, millis) = calendar.read(rest)?;
    let (time, rest) = (&rest[..len], past_blank(&rest[len..])?);
    let host = &rest[..rest.iter().position(is_blank)?];
    let is_sound = match dialect {
        Plain => is_host(host) || (host == NIL && !time[0].is_ascii_uppercase()),
        Multiport => millis.is_some(),
    };
    let body = message.len() - (rest.len() - host.len() - 1)..message.len();
    is_sound.then_some(Fields { priority, version, time, host, body, millis })
}

/// Many senders leave the host out, and the tag that then follows the time, such as `su:`, is none.
fn is_host(word: &[u8]) -> bool {
    let is_letter = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    (word.first().is_some_and(is_letter)
        && word.iter().all(|byte| is_letter(byte) || matches!(byte, b'.' | b'@' | b'-')))
        || str::from_utf8(word).is_ok_and(|word| word.parse::<Ipv6Addr>().is_ok())
}
