//! The character sets of JSON.

use super::handler::{Refusal, at_most};
use flumen_core::limits::MAX_BATCH_BYTES;

/// The length of the byte order mark that UTF-8 text begins with, if any.
pub fn mark_bytes(text: &[u8]) -> usize {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    if text.starts_with(MARK) { MARK.len() } else { 0 }
}

/// A body without a character set, or in UTF-8, passes unchanged.
pub fn to_utf8(body: Vec<u8>, content_type: &str) -> Result<Vec<u8>, Refusal> {
    let mut parameters = content_type.split(';').filter_map(|parameter| parameter.split_once('='));
    let charset = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
    let Some((_, charset)) = charset else { return Ok(body) };
    let text: String = match &*charset.trim().trim_matches('"').to_ascii_lowercase() {
        "utf-8" => return Ok(body),
        "utf-16" => {
            let read = if body.starts_with(&[0xff, 0xfe]) { u16::from_le_bytes } else { u16::from_be_bytes };
            char::decode_utf16(body.as_chunks().0.iter().copied().map(read))
                .map(|unit| or_replacement(unit.ok()))
                .collect()
        }
        "utf-32" => {
            let read = if body.starts_with(&[0xff, 0xfe]) { u32::from_le_bytes } else { u32::from_be_bytes };
            body.as_chunks().0.iter().copied().map(read).map(char::from_u32).map(or_replacement).collect()
        }
        _ => return Err(Refusal::unusable("the character set must be UTF-8, UTF-16 or UTF-32")),
    };
    at_most(MAX_BATCH_BYTES, text.len(), "bytes in UTF-8").map(|()| text.into_bytes())
}

fn or_replacement(character: Option<char>) -> char {
    character.unwrap_or(char::REPLACEMENT_CHARACTER)
}
