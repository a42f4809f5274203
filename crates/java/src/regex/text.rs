//! Bytes seen as Java sees them once decoded: UTF-8, with U+FFFD for each broken sequence.

use super::class::{LINE_ENDS, contains, of_syntax};
use super::tree::{Anchor, Case};
use regex_syntax::hir::ClassUnicode;
use std::sync::LazyLock;

/// The character that starts here, and where it ends.
#[inline]
pub fn char_at(text: &[u8], at: usize) -> Option<(char, usize)> {
    let byte = *text.get(at)?;
    if byte.is_ascii() { Some((byte.into(), at + 1)) } else { wide_char_at(text, at) }
}

fn wide_char_at(text: &[u8], at: usize) -> Option<(char, usize)> {
    let chunk = text[at..text.len().min(at + 4)].utf8_chunks().next()?;
    Some(match chunk.valid().chars().next() {
        Some(char) => (char, at + char.len_utf8()),
        None => (char::REPLACEMENT_CHARACTER, at + chunk.invalid().len()),
    })
}

/// The character that ends here, and where it starts.
#[inline]
pub fn char_before(text: &[u8], at: usize) -> Option<(char, usize)> {
    let last = at.checked_sub(1)?;
    let start = (at.saturating_sub(4)..at).rfind(|&start| !is_continuation(text[start])).unwrap_or(last);
    Some(match char_at(text, start) {
        Some((char, end)) if end == at => (char, start),
        _ => (char::REPLACEMENT_CHARACTER, last),
    })
}

/// Whether no character spans this place.
#[inline]
pub fn is_between_chars(text: &[u8], at: usize) -> bool {
    !text.get(at).is_some_and(|&byte| is_continuation(byte))
        || (at.saturating_sub(3)..at).all(|start| char_at(text, start).is_some_and(|(_, end)| end <= at))
}

#[inline]
fn is_continuation(byte: u8) -> bool {
    byte & 0xc0 == 0x80
}

/// Where `earlier` ends if it stands here again.
pub fn repeats_at(text: &[u8], mut at: usize, earlier: &[u8], case: Case) -> Option<usize> {
    let mut done = 0;
    while let Some((wanted, next)) = char_at(earlier, done) {
        let (found, end) = char_at(text, at)?;
        let is_same = match case {
            Case::Exact => found == wanted,
            Case::IgnoreAscii => found.eq_ignore_ascii_case(&wanted),
            Case::IgnoreAll => found.to_lowercase().eq(wanted.to_lowercase()),
        };
        (at, done) = is_same.then_some((end, next))?;
    }
    Some(at)
}

impl Anchor {
    #[inline]
    pub fn holds(self, text: &[u8], at: usize) -> bool {
        let is_end = at == text.len();
        match self {
            Self::Start => at == 0,
            Self::End => is_end,
            Self::LineStart { .. } if is_end || at == 0 => !is_end,
            Self::LineStart { unix } => {
                char_before(text, at).is_some_and(|(char, _)| ends_line(char, unix)) && (unix || !splits_pair(text, at))
            }
            Self::LineEnd { unix } => is_end || end_of_line_end(text, at, unix).is_some(),
            Self::LastLineEnd { unix } => is_end || end_of_line_end(text, at, unix) == Some(text.len()),
            Self::Boundary { negated } => {
                let before = char_before(text, at).is_some_and(|(_, start)| is_in_word(text, start));
                (before != is_in_word(text, at)) != negated
            }
        }
    }
}

pub fn ends_line(char: char, unix: bool) -> bool {
    char == '\n' || (!unix && LINE_ENDS.contains(char))
}

fn splits_pair(text: &[u8], at: usize) -> bool {
    at > 0 && text[at - 1..].starts_with(b"\r\n")
}

fn end_of_line_end(text: &[u8], at: usize, unix: bool) -> Option<usize> {
    let (_, end) = char_at(text, at).filter(|&(char, _)| ends_line(char, unix))?;
    if unix { Some(end) } else { (!splits_pair(text, at)).then(|| end + usize::from(splits_pair(text, end))) }
}

/// As up to Java 18: letters and digits of any script, the accents on them, and `_`.
fn is_in_word(text: &[u8], at: usize) -> bool {
    /// Keeps the cost of a boundary constant. No real text has more accents on a letter.
    const MOST_MARKS: usize = 32;
    static CLASSES: LazyLock<[ClassUnicode; 2]> =
        LazyLock::new(|| [r"[\p{L}\p{Nd}]", r"\p{Mn}"].map(|syntax| of_syntax(syntax).expect("a known class")));
    match char_at(text, at) {
        None => false,
        Some((char, _)) if char.is_ascii() => char.is_ascii_alphanumeric() || char == '_',
        Some((char, _)) => {
            let [letters, marks] = &*CLASSES;
            let backwards = std::iter::successors(Some((char, at)), |&(_, start)| char_before(text, start));
            let base = backwards.take(MOST_MARKS).find(|&(char, _)| !contains(marks, char));
            base.is_some_and(|(char, _)| contains(letters, char))
        }
    }
}
