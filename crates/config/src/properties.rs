//! The syntax of `java.util.Properties`.

use crate::Diagnostic;
use encoding_rs::Encoding;
use std::borrow::Cow;
use std::collections::BTreeMap;

pub type Entries = BTreeMap<String, Entry>;

#[derive(Clone, Debug)]
pub struct Entry {
    pub value: String,
    pub line: usize,
    /// Another value refers to it, so it need mean nothing by itself.
    pub is_variable: bool,
}

pub const TRAILING_COMMENT: &str = "has a # that is part of its value, as in Flume";

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// Of a repeated key, the last value counts.
pub fn parse(bytes: &[u8], diagnostics: &mut Vec<Diagnostic>) -> Entries {
    let mut entries = Entries::new();
    for (line, text) in logical_lines(bytes) {
        let (key, value) = split(&text);
        let has_comment = value.contains(" #") || value.contains("\t#");
        let (key, value) = (unescape(key), unescape(value));
        let name = trim(&key.text);
        if key.is_malformed || value.is_malformed {
            let fix = r"write \\u for a backslash and a u";
            diagnostics.push(Diagnostic::error(line, shown(name), r"\u needs four hexadecimal digits", fix));
        }
        if value.lost_backslash {
            let message = "a single backslash is dropped, as in Flume";
            diagnostics.push(Diagnostic::warning(line, shown(name), message, r"write two, as in \\d"));
        }
        if has_comment {
            let fix = r"a comment needs a line of its own; write \# if it is none";
            diagnostics.push(Diagnostic::warning(line, shown(name), TRAILING_COMMENT, fix));
        }
        let entry = Entry { value: value.text, line, is_variable: false };
        let earlier = entries.insert(name.into(), entry);
        if let Some(earlier) =
            earlier.filter(|it| !shown(name).is_empty() && trim(&it.value) != trim(&entries[name].value))
        {
            let message = format_args!("is also set on line {}, which has no effect", earlier.line);
            diagnostics.push(Diagnostic::warning(line, name, message, "remove one of the two"));
        }
    }
    entries
}

/// The keys and values of any properties file, or its first error.
pub fn pairs(bytes: &[u8]) -> Result<BTreeMap<String, String>, Diagnostic> {
    let mut diagnostics = Vec::new();
    let pairs = parse(bytes, &mut diagnostics).into_iter().map(|(key, entry)| (key, entry.value)).collect();
    diagnostics.into_iter().find(Diagnostic::is_error).map_or(Ok(pairs), Err)
}

/// In ASCII, so that Java reads the same.
pub fn write(entries: &Entries) -> String {
    let escape = |text: &str, special: &[u8]| -> String {
        let unit = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if special.contains(&byte) => format!("\\{}", char::from(byte)),
            Ok(byte @ b' '..=b'~') => char::from(byte).into(),
            _ => format!("\\u{unit:04x}"),
        };
        text.encode_utf16().map(unit).collect()
    };
    entries.iter().map(|(key, it)| format!("{} = {}\n", escape(key, br"\ =:#!"), escape(&it.value, br"\#"))).collect()
}

/// The key, or nothing if it does not look like one: a stray line may be the rest of a password.
pub fn shown(key: &str) -> &str {
    if key.contains('.') { key } else { "" }
}

/// As Java's `String.trim`.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

/// Lines with their continuations joined, and without comments, each with the number of its first line.
fn logical_lines(bytes: &[u8]) -> Vec<(usize, String)> {
    let marked = Encoding::for_bom(bytes).map(|(encoding, _)| encoding.decode_with_bom_removal(bytes).0);
    let bytes = marked.as_deref().map_or(bytes, str::as_bytes);
    let physical = bytes.split(|&byte| byte == b'\n');
    let physical = physical.flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));

    let mut lines = Vec::new();
    let mut unfinished: Option<(usize, String)> = None;
    for (number, line) in (1..).zip(physical) {
        // Line by line, so that a comment in another encoding changes no value.
        let line = str::from_utf8(line).map_or_else(|_| encoding_rs::mem::decode_latin1(line), Cow::from);
        let line = line.trim_start_matches(BLANKS);
        if unfinished.is_none() && (line.is_empty() || line.starts_with(['#', '!'])) {
            continue;
        }
        let (first, mut text) = unfinished.take().unwrap_or((number, String::new()));
        text.push_str(line);
        if line.bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1 {
            text.pop();
            unfinished = Some((first, text)).filter(|(_, text)| !text.is_empty());
        } else {
            lines.push((first, text));
        }
    }
    lines.extend(unfinished);
    lines
}

fn split(line: &str) -> (&str, &str) {
    let mut is_escaped = false;
    let end = line.find(|character| {
        let ends_key = !is_escaped && (BLANKS.contains(&character) || matches!(character, '=' | ':'));
        is_escaped = !is_escaped && character == '\\';
        ends_key
    });
    let (key, rest) = line.split_at(end.unwrap_or(line.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

#[derive(Default)]
struct Unescaped {
    text: String,
    is_malformed: bool,
    /// A pattern means something else without it. `\.` does not count, since `.` matches a dot too.
    lost_backslash: bool,
}

fn unescape(text: &str) -> Unescaped {
    let mut result = Unescaped::default();
    // Two `\u` escapes may form one character.
    let mut units = Vec::with_capacity(text.len());
    let mut characters = text.chars();
    while let Some(mut character) = characters.next() {
        if character == '\\' {
            character = match characters.next() {
                None => break,
                Some('t') => '\t',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('f') => '\x0c',
                Some('u') => {
                    match (0..4).try_fold(0, |unit, _| Some(unit * 16 + characters.next()?.to_digit(16)? as u16)) {
                        Some(unit) => units.push(unit),
                        None => result.is_malformed = true,
                    }
                    continue;
                }
                Some(other) => {
                    result.lost_backslash |= other.is_ascii_alphanumeric() || "[](){}|*+?^$".contains(other);
                    other
                }
            };
        }
        units.extend_from_slice(character.encode_utf16(&mut [0; 2]));
    }
    Unescaped { text: String::from_utf16_lossy(&units), ..result }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: impl AsRef<[u8]>) -> (Vec<String>, Vec<String>) {
        let mut diagnostics = Vec::new();
        let entries = parse(bytes.as_ref(), &mut diagnostics);
        let entries = entries.iter().map(|(key, entry)| format!("{} {key}>{}", entry.line, entry.value));
        (entries.collect(), diagnostics.iter().map(Diagnostic::to_string).collect())
    }

    #[test]
    fn a_key_ends_at_a_blank_a_colon_or_an_equals_sign() {
        let (entries, _) = read("a 1\nb:2\n  c = = 3\nd\ne\\ \\:f\t4 # five\ng=\"q\"");
        assert_eq!(entries, ["1 a>1", "2 b>2", "3 c>= 3", "4 d>", "5 e :f>4 # five", "6 g>\"q\""]);
    }

    #[test]
    fn an_odd_backslash_continues_a_line_but_not_a_comment() {
        let (entries, _) = read("# note \\\na = 1\\\r\n   #2\rb = \\\\\n! note\nc = x\\\n\nd = y\\");
        assert_eq!(entries, ["2 a>1#2", "4 b>\\", "6 c>x", "8 d>y"]);
    }

    #[test]
    fn escapes_are_javas() {
        assert_eq!(read(r"a = \t\u00e9\ud83d\ude00\\d\:"), (vec!["1 a>\té😀\\d:".to_string()], vec![]));
        assert!(read(r"a.b = C:\users").1[0].starts_with(r"line 1: error: a.b: \u needs four"));
    }

    #[test]
    fn a_dropped_backslash_is_reported_where_it_changes_a_pattern() {
        assert_eq!(read(r"a.b = .*\.log").1, [""; 0]);
        for pattern in [r"\d+", r"\[x", r"a\|b"] {
            assert!(read(format!("a.b = {pattern}")).1[0].contains("backslash is dropped"), "{pattern}");
        }
    }

    #[test]
    fn a_comment_behind_a_value_is_reported() {
        assert!(read("a.b = /logs/.*log\t# all").1[0].contains("a comment needs a line of its own"));
        assert_eq!(read(r"a.b = #x y#z \#"), (vec!["1 a.b>#x y#z #".to_string()], vec![]));
    }

    #[test]
    fn the_last_of_a_repeated_key_counts() {
        let (entries, diagnostics) = read("a.b = 1\na.b = 2");
        assert_eq!(entries, ["2 a.b>2"]);
        assert!(diagnostics[0].starts_with("line 2: warning: a.b: is also set on line 1"));
        assert_eq!(read("a.b = 1\na.b = 1 ").1, [""; 0]);
    }

    #[test]
    fn what_is_written_reads_back() {
        let text = r"\#a\ b\:c = é😀\\d\n=${x}";
        assert_eq!(read(write(&parse(text.as_bytes(), &mut Vec::new()))), read(text));
    }

    #[test]
    fn editors_encodings_read_alike() {
        let text = "# note\r\na = /é\r\n";
        let marked = format!("\u{feff}{text}");
        let variants = [
            marked.clone().into_bytes(),
            marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            b"# note\na = /\xe9".to_vec(),
            [&encoding_rs::GBK.encode("# 配置運\n").0[..], "a = /é".as_bytes()].concat(),
        ];
        for variant in variants {
            assert_eq!(read(&variant), (vec!["2 a>/é".to_string()], vec![]), "{variant:x?}");
        }
    }
}
