//! Keys and header values are bytes in Kafka and text in an event, and must come back as they were: keys that
//! become equal share a partition, and compaction then deletes all but one.
//!
//! A byte that is not UTF-8 stands as a private-use character, U+10FE00 plus the byte. So does each byte of such a
//! character itself.

use std::borrow::Cow;

const BASE: u32 = 0x10_fe00;
/// In UTF-8, the first byte of each of those characters.
const LEAD: u8 = 0xf4;

pub fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    if let Some(text) = str::from_utf8(bytes).ok().filter(|_| !bytes.contains(&LEAD)) {
        return text.into();
    }
    let stand_in = |byte: u8| char::from_u32(BASE + u32::from(byte)).expect("it is below U+10FFFF");
    let mut text = String::with_capacity(4 * bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match byte_of(character) {
                Some(_) => text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(stand_in)),
                None => text.push(character),
            }
        }
        text.extend(chunk.invalid().iter().copied().map(stand_in));
    }
    text.into()
}

/// Undoes [`as_text`].
pub fn as_bytes(text: &str) -> Cow<'_, [u8]> {
    if !text.as_bytes().contains(&LEAD) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match byte_of(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes.into()
}

fn byte_of(character: char) -> Option<u8> {
    u8::try_from(u32::from(character).checked_sub(BASE)?).ok().filter(|byte| !byte.is_ascii())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_come_back_and_text_stays_as_it_is() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..rng.usize(..9)).map(|_| *rng.choice(b"\xf4\x8f\xba\x80\xffa").unwrap()).collect();
            assert_eq!(as_bytes(&as_text(&bytes)), bytes);
        }
        assert_eq!(as_bytes(&as_text("\u{10fe80}".as_bytes())), "\u{10fe80}".as_bytes());
        assert_eq!(as_text("é\u{10fe41}\u{10ffff}".as_bytes()), "é\u{10fe41}\u{10ffff}");
    }
}
