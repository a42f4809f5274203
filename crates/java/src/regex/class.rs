//! Character classes: in brackets, and by name.

use super::escape::Member;
use super::parse::{Parsed, Parser};
use super::tree::Case;
use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, HirKind};

pub const LINE_ENDS: &str = "\n\r\u{85}\u{2028}\u{2029}";
pub const VERTICAL_SPACE: &str = "\n\x0b\x0c\r\u{85}\u{2028}\u{2029}";

/// The POSIX names, and what they stand for under the flag `U`. Without it they are ASCII.
const POSIX: &[(&str, &str)] = &[
    ("ASCII", r"[\x00-\x7f]"),
    ("Alnum", r"[\p{Alphabetic}\p{Nd}]"),
    ("Alpha", r"\p{Alphabetic}"),
    ("Blank", r"[\t\p{Zs}]"),
    ("Cntrl", r"\p{Cc}"),
    ("Digit", r"\p{Nd}"),
    ("Graph", r"[^\p{Z}\p{Cc}\p{Cn}]"),
    ("Lower", r"\p{Lowercase}"),
    ("Print", r"[^\p{Zl}\p{Zp}\p{Cc}\p{Cn}]"),
    ("Punct", r"\p{P}"),
    ("Space", r"\p{White_Space}"),
    ("Upper", r"\p{Uppercase}"),
    ("XDigit", r"[\p{Nd}\p{Hex_Digit}]"),
];

const OF_CHARACTER: &[(&str, &str)] = &[
    ("javaAlphabetic", r"\p{Alphabetic}"),
    ("javaDigit", r"\p{Nd}"),
    ("javaISOControl", r"\p{Cc}"),
    ("javaIdeographic", r"\p{Ideographic}"),
    ("javaLetter", r"\p{L}"),
    ("javaLetterOrDigit", r"[\p{L}\p{Nd}]"),
    ("javaLowerCase", r"\p{Lowercase}"),
    ("javaSpaceChar", r"\p{Z}"),
    ("javaUpperCase", r"\p{Uppercase}"),
    ("javaWhitespace", r"[\t-\r\x1c-\x1f\p{Z}--\xa0\x{2007}\x{202f}]"),
];

impl Parser {
    /// After `[`.
    pub fn class(&mut self) -> Parsed<ClassUnicode> {
        let negated = self.ahead(0) == Some('^') && self.eat('^');
        let mut class = self.union(true)?;
        while !self.eat(']') {
            self.at += 2;
            class.intersect(&self.union(false)?);
        }
        Ok(if negated { all_but(class) } else { class })
    }

    /// Members up to `]` or `&&`.
    fn union(&mut self, is_first: bool) -> Parsed<ClassUnicode> {
        let mut union: Option<ClassUnicode> = None;
        loop {
            let next = self.peek().ok_or("a [ is not closed")?;
            let closes = next == ']' && (union.is_some() || !is_first);
            if closes || (next == '&' && self.ahead(1) == Some('&')) {
                return union.ok_or("&& needs characters on both sides".into());
            }
            let members = if self.eat('[') { self.nested(Self::class)? } else { self.member_or_range()? };
            union.get_or_insert_with(ClassUnicode::empty).union(&members);
        }
    }

    fn member_or_range(&mut self) -> Parsed<ClassUnicode> {
        let first = match self.next_member()? {
            Member::Char(char) => char,
            Member::Class(class) => return Ok(class),
        };
        if self.peek() != Some('-') || matches!(self.ahead(1), Some('[' | ']')) {
            return Ok(self.range(first, first));
        }
        self.at += 1;
        match self.next_member()? {
            Member::Char(last) if first <= last => Ok(self.range(first, last)),
            _ => Err(format!("the range from {} does not end in a later character", first.escape_debug())),
        }
    }

    fn next_member(&mut self) -> Parsed<Member> {
        match self.take().ok_or("a [ is not closed")? {
            '\\' => self.escaped().and_then(|letter| self.member(letter)),
            char => Ok(Member::Char(char)),
        }
    }

    /// With the other cases that the flags allow.
    pub fn range(&self, first: char, last: char) -> ClassUnicode {
        let mut class = ClassUnicode::new([ClassUnicodeRange::new(first, last)]);
        match self.flags.case() {
            Case::Exact => {}
            Case::IgnoreAll => class.case_fold_simple(),
            Case::IgnoreAscii => {
                let letters = (first..=last.min('z')).filter(char::is_ascii_alphabetic);
                class.union(&of_chars(&letters.map(|letter| char::from(letter as u8 ^ 0x20)).collect::<String>()));
            }
        }
        class
    }

    pub fn property(&self, name: &str) -> Parsed<ClassUnicode> {
        let unknown = || format!(r"\p{{{}}} is unknown or not supported", name.escape_debug());
        let (key, value) = name.split_once('=').unwrap_or(("", name));
        let is_word = |text: &str| text.chars().all(|char| char.is_ascii_alphanumeric() || char == '_');
        let find = |table: &[(&str, &'static str)], name| table.iter().find(|it| it.0 == name).map(|it| it.1);
        let bare = value.strip_prefix("Is");
        let syntax = match (key.to_ascii_lowercase().as_str(), bare.unwrap_or(value)) {
            (key, _) if matches!(key, "blk" | "block") || name.starts_with("In") => {
                return Err(format!(
                    r"Unicode blocks are not supported: {}; use a script, as in \p{{IsHan}}",
                    unknown()
                ));
            }
            _ if !is_word(value) => return Err(unknown()),
            ("sc" | "script", script) => format!(r"\p{{sc={script}}}"),
            ("gc" | "general_category", category) => format!(r"\p{{gc={category}}}"),
            ("", word) => match (find(POSIX, word), find(OF_CHARACTER, word)) {
                (Some(_), _) if bare.is_none() && !self.flags.unicode_classes => {
                    format!("[[:{}:]]", word.to_ascii_lowercase())
                }
                (Some(syntax), _) | (_, Some(syntax)) => syntax.into(),
                _ if bare.is_some() => format!(r"\p{{{word}}}"),
                _ => format!(r"\p{{gc={word}}}"),
            },
            _ => return Err(unknown()),
        };
        // Where case is ignored, a class of one case stands for all letters that have a case.
        let syntax = match syntax.as_str() {
            _ if self.flags.case() == Case::Exact => &syntax,
            "[[:lower:]]" | "[[:upper:]]" => "[[:alpha:]]",
            r"\p{Lowercase}" | r"\p{Uppercase}" => r"\p{Cased}",
            _ if matches!(bare.unwrap_or(value), "Lu" | "Ll" | "Lt") => r"\p{LC}",
            other => other,
        };
        of_syntax(syntax).map_err(|_| unknown())
    }
}

pub fn of_chars(chars: &str) -> ClassUnicode {
    ClassUnicode::new(chars.chars().map(|char| ClassUnicodeRange::new(char, char)))
}

/// A class in the syntax of regex-syntax, which has Unicode's tables.
pub fn of_syntax(syntax: &str) -> Parsed<ClassUnicode> {
    match regex_syntax::parse(syntax).map_err(|error| error.to_string())?.into_kind() {
        HirKind::Class(Class::Unicode(class)) => Ok(class),
        HirKind::Literal(only) => Ok(of_chars(&String::from_utf8_lossy(&only.0))),
        _ => Ok(ClassUnicode::empty()),
    }
}

pub fn all_but(mut class: ClassUnicode) -> ClassUnicode {
    class.negate();
    class
}

pub fn contains(class: &ClassUnicode, char: char) -> bool {
    let ranges = class.ranges();
    ranges.get(ranges.partition_point(|range| range.end() < char)).is_some_and(|range| range.start() <= char)
}
