//! Checks a JSON text against RFC 8259 and finds fields in it, in one pass and without a tree.

use crate::json_path::{JsonPath, Step};
use crate::specials::{Specials, each_special};
use flumen_core::limits::MAX_JSON_DEPTH;
use simdutf8::basic::from_utf8;
use std::borrow::Cow;
use std::ops::Range;

const NOT_JSON: &str = "is not JSON";

/// Make one for each batch: it reuses its memory from text to text.
pub struct JsonFinder<'p> {
    paths: &'p [JsonPath],
    /// A stack. For each open value, the paths that lead to it.
    leading: Vec<usize>,
    found: Vec<JsonField>,
    specials: Specials,
    key: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonField {
    /// The path's place in the finder's list.
    pub path: usize,
    /// The value as it is written, with its quotes or brackets.
    pub range: Range<usize>,
}

type Reached = Result<usize, &'static str>;

impl<'p> JsonFinder<'p> {
    pub fn new(paths: &'p [JsonPath]) -> Self {
        Self { paths, leading: Vec::new(), found: Vec::new(), specials: Specials::default(), key: String::new() }
    }

    /// Every value that a path leads to, in the order of their starts. A path may lead to several, through `[*]` or a
    /// repeated key, and one value lies within another if one path extends another.
    pub fn find(&mut self, text: &[u8]) -> Result<&[JsonField], &'static str> {
        let text = from_utf8(text).map_err(|_| "is not JSON: it is not UTF-8")?;
        self.specials.mark(text.as_bytes());
        self.found.clear();
        self.leading.clear();
        self.leading.extend(0..self.paths.len());
        let start = if text.starts_with('\u{feff}') { 3 } else { 0 };
        let end = self.value(text, skip_blanks(text, start), 0, 0)?;
        if skip_blanks(text, end) == text.len() { Ok(&self.found) } else { Err(NOT_JSON) }
    }

    /// Calls `each` with the name and the written value of each member, if the text is an object. [`Self::find`] must
    /// have accepted the text.
    pub fn each_member(&mut self, text: &[u8], mut each: impl FnMut(&str, &[u8])) -> Result<(), &'static str> {
        let text = from_utf8(text).map_err(|_| NOT_JSON)?.trim_start_matches('\u{feff}');
        self.specials.mark(text.as_bytes());
        let open = skip_blanks(text, 0);
        if !text[open..].starts_with('{') {
            return Err("is not a JSON object");
        }
        let mut at = skip_blanks(text, open + 1);
        while text[at..].starts_with('"') {
            let (name_end, _) = self.string(text, at)?;
            let start = skip_blanks(text, skip_blanks(text, name_end) + 1);
            let end = self.value(text, start, 1, self.leading.len())?;
            each(unescaped(&text[at + 1..name_end - 1], &mut self.key), &text.as_bytes()[start..end]);
            at = skip_blanks(text, skip_blanks(text, end) + 1);
        }
        Ok(())
    }

    /// `self.leading[from..]` lead to the value that starts at `start`.
    fn value(&mut self, text: &str, start: usize, depth: usize, from: usize) -> Reached {
        let first = self.found.len();
        let arrived = self.leading[from..].iter().filter(|&&path| self.paths[path].0.len() == depth);
        self.found.extend(arrived.map(|&path| JsonField { path, range: start..start }));
        let mine = first..self.found.len();
        let end = self.pass_value(text, start, depth, from)?;
        self.found[mine].iter_mut().for_each(|field| field.range.end = end);
        Ok(end)
    }

    /// As [`Self::value`], but finds only what lies within it.
    #[inline(always)]
    fn pass_value(&mut self, text: &str, start: usize, depth: usize, from: usize) -> Reached {
        let word = |word: &str| text[start..].starts_with(word).then_some(start + word.len()).ok_or(NOT_JSON);
        match text.as_bytes().get(start).ok_or(NOT_JSON)? {
            b'"' => Ok(self.string(text, start)?.0),
            b'{' => self.members(text, start, b'}', depth, from),
            b'[' => self.members(text, start, b']', depth, from),
            b't' => word("true"),
            b'f' => word("false"),
            b'n' => word("null"),
            _ => number(text.as_bytes(), start),
        }
    }

    /// Its end, and whether it has escapes.
    #[inline(always)]
    fn string(&self, text: &str, start: usize) -> Result<(usize, bool), &'static str> {
        let (mut at, mut has_escapes) = (start + 1, false);
        loop {
            at = self.specials.next(at);
            at += match &text.as_bytes()[at..] {
                [b'"', ..] => return Ok((at + 1, has_escapes)),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', rest @ ..] if rest.get(..4).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)) => 6,
                _ => return Err(NOT_JSON),
            };
            has_escapes = true;
        }
    }

    fn members(&mut self, text: &str, start: usize, close: u8, depth: usize, from: usize) -> Reached {
        if depth == MAX_JSON_DEPTH {
            return Err("is JSON nested more than 1000 deep");
        }
        let byte = |at: usize| text.as_bytes().get(at).copied();
        let (mut at, mut index, to) = (skip_blanks(text, start + 1), 0, self.leading.len());
        if byte(at) == Some(close) {
            return Ok(at + 1);
        }
        loop {
            let mut key = None;
            if close == b'}' {
                let (end, has_escapes) =
                    if byte(at) == Some(b'"') { self.string(text, at)? } else { return Err(NOT_JSON) };
                let written = &text[at + 1..end - 1];
                key = Some(if has_escapes && from < to { unescaped(written, &mut self.key) } else { written });
                at = skip_blanks(text, end);
                at = if byte(at) == Some(b':') { skip_blanks(text, at + 1) } else { return Err(NOT_JSON) };
            }
            for place in from..to {
                let path = self.leading[place];
                let leads_on = match self.paths[path].0.get(depth) {
                    Some(Step::Key(name)) => key == Some(name),
                    Some(&Step::Index(wanted)) => key.is_none() && wanted == index,
                    Some(Step::EachElement) => key.is_none(),
                    None => false,
                };
                if leads_on {
                    self.leading.push(path);
                }
            }
            let is_sought = self.leading.len() > to;
            let end =
                if is_sought { self.value(text, at, depth + 1, to) } else { self.pass_value(text, at, depth + 1, to) };
            at = skip_blanks(text, end?);
            self.leading.truncate(to);
            match byte(at) {
                Some(b',') => (at, index) = (skip_blanks(text, at + 1), index + 1),
                other => return if other == Some(close) { Ok(at + 1) } else { Err(NOT_JSON) },
            }
        }
    }
}

#[inline]
fn skip_blanks(text: &str, mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = text.as_bytes().get(at) {
        at += 1;
    }
    at
}

fn number(text: &[u8], mut at: usize) -> Reached {
    let digits = |at: usize| match text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
        0 => Err(NOT_JSON),
        count => Ok(at + count),
    };
    at += usize::from(text[at] == b'-');
    at = if text.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if text.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(text.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(text.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

/// What a value that [`JsonFinder::find`] found stands for: a string without its quotes and escapes, anything else
/// as it is written, and `None` for `null`.
pub fn json_text<'a>(value: &'a [u8], scratch: &'a mut String) -> Option<&'a str> {
    let value = from_utf8(value).ok().filter(|&value| value != "null")?;
    let within = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    Some(within.map_or(value, |within| unescaped(within, scratch)))
}

/// The escapes are known to be well-formed. Half a surrogate pair becomes U+FFFD.
fn unescaped<'a>(text: &'a str, scratch: &'a mut String) -> &'a str {
    if !text.contains('\\') {
        return text;
    }
    scratch.clear();
    let mut done = 0;
    each_special(text.as_bytes(), |at| {
        // Else it is the second byte of an escape, or lies in a run of them.
        let Some(plain) = text.get(done..at) else { return };
        scratch.push_str(plain);
        done = at;
        if text[at..].starts_with("\\u") {
            let units = std::iter::from_fn(|| {
                let hex = &text[done..].strip_prefix("\\u")?[..4];
                done += 6;
                u16::from_str_radix(hex, 16).ok()
            });
            scratch.extend(char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)));
        } else {
            scratch.push(match text.as_bytes()[at + 1] {
                b'b' => '\u{8}',
                b'f' => '\u{c}',
                b'n' => '\n',
                b'r' => '\r',
                b't' => '\t',
                other => other.into(),
            });
            done += 2;
        }
    });
    scratch.push_str(&text[done..]);
    scratch
}

/// Appends text as it must stand between the quotes of a JSON string. Bytes that are not UTF-8 become U+FFFD.
pub fn write_json_escaped(text: &[u8], out: &mut Vec<u8>) {
    // The strict check is several times faster than the lossy one.
    let text = from_utf8(text).map_or_else(|_| String::from_utf8_lossy(text), Cow::Borrowed);
    let (text, mut copied) = (text.as_bytes(), 0);
    each_special(text, |at| {
        out.extend_from_slice(&text[copied..at]);
        match text[at] {
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            byte @ ..b' ' => {
                out.extend(b"\\u00".iter().chain(&[b'0' + byte / 16, b"0123456789abcdef"[usize::from(byte % 16)]]))
            }
            byte => out.extend([b'\\', byte]),
        }
        copied = at + 1;
    });
    out.extend_from_slice(&text[copied..]);
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;
    use flumen_core::settings::{Section, Value};

    fn find<'a>(paths: &str, text: &'a str) -> Vec<(usize, &'a str)> {
        let paths: Vec<_> = paths.split(' ').map(|path| JsonPath::parse(path, &Section::default()).unwrap()).collect();
        let mut finder = JsonFinder::new(&paths);
        finder.find(text.as_bytes()).unwrap().iter().map(|field| (field.path, &text[field.range.clone()])).collect()
    }

    #[test]
    fn paths_lead_to_every_value_in_order() {
        let text = r#"{"a": {"b": 1}, "list": [{"id": "x"}, {"id": null}], "b": 2, "\u0062": 3, "c.d": true}"#;
        assert_eq!(find("b $.a.b a", text), [(2, r#"{"b": 1}"#), (1, "1"), (0, "2"), (0, "3")]);
        assert_eq!(find("list[*].id list[1].id", text), [(0, "\"x\""), (0, "null"), (1, "null")]);
        assert_eq!(find("['c.d'] a[0] list.id absent", text), [(0, "true")]);
    }

    #[test]
    fn damaged_texts_are_judged_as_serde_json_judges_them() {
        let text =
            r#"{"a": [-0.5e+3, 10, true, false, null, {}, []], "é": "a long string, \"with\" \u00e9 escapes\n"}"#;
        let (mut rng, mut valid) = (Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let mut bytes = text.as_bytes().to_vec();
            for _ in 0..rng.usize(1..3) {
                let at = rng.usize(..bytes.len());
                let new = rng.choice(b"{}[]\",:\\0 e.-\x01\xc3").filter(|_| rng.bool());
                bytes.splice(at..at + rng.usize(..2), new.copied());
            }
            let is_json =
                str::from_utf8(&bytes).is_ok_and(|it| serde_json::from_str::<serde::de::IgnoredAny>(it).is_ok());
            assert_eq!(JsonFinder::new(&[]).find(&bytes).is_ok(), is_json, "{}", bytes.escape_ascii());
            valid += usize::from(is_json);
        }
        assert!((2000..18_000).contains(&valid));
    }

    #[test]
    fn deep_nesting_is_refused() {
        let nested = |depth| JsonFinder::new(&[]).find(("[".repeat(depth) + &"]".repeat(depth)).as_bytes()).map(drop);
        assert_eq!((nested(1000), nested(1_000_000)), (Ok(()), Err("is JSON nested more than 1000 deep")));
    }

    #[test]
    fn escaping_and_unescaping_agree_with_serde_json() {
        let text: String = ('\0'..='\u{ff}').chain(['中', '😀']).collect();
        let mut written = vec![b'"'];
        write_json_escaped(text.as_bytes(), &mut written);
        written.push(b'"');
        assert_eq!(serde_json::from_slice::<String>(&written).unwrap(), text);
        assert_eq!(json_text(&serde_json::to_vec(&text).unwrap(), &mut String::new()), Some(&*text));
        assert_eq!(json_text(br#""\ud83d\ude00\ud83d\/""#, &mut String::new()), Some("😀\u{fffd}/"));
    }
}
