//! JSON as leniently as Flume's Gson reads it: with comments, single quotes, bare words, `=` or `=>` for `:`, and `;`
//! for `,`.
//!
//! Escapes are undone in place, so that each value stays a piece of the text.

use super::{Place, Refusal, Result};
use flumen_core::limits::MAX_HTTP_JSON_DEPTH;
use memchr::{memchr2, memmem};

pub struct Parser {
    pub text: Vec<u8>,
    pub at: usize,
    /// An escape was undone since this was last cleared.
    pub has_rewritten: bool,
}

impl Parser {
    #[cold]
    pub fn wrong(&self, expected: &str) -> Refusal {
        Refusal::bad(format_args!("the JSON is not valid: expected {expected} at byte {}", self.at))
    }

    /// Gson reads a null, or nothing between commas, and Flume then fails on it.
    pub fn null_in_place_of(&mut self, expected: &str) -> Refusal {
        let wrong = self.wrong(expected);
        let is_null = matches!(self.peek(), Ok(b',' | b';' | b']')) || matches!(self.scalar(), Ok(None));
        if is_null { Refusal::unusable(wrong.why) } else { wrong }
    }

    #[inline]
    pub fn eat(&mut self, token: &[u8]) -> bool {
        let is_next = self.text[self.at..].starts_with(token);
        self.at += if is_next { token.len() } else { 0 };
        is_next
    }

    #[inline]
    pub fn eat_token(&mut self, token: u8) -> Result<bool> {
        let is_next = self.peek()? == token;
        self.at += usize::from(is_next);
        Ok(is_next)
    }

    pub fn expect(&mut self, any_of: &[u8], what: &str) -> Result<()> {
        if !any_of.contains(&self.peek()?) {
            return Err(self.wrong(what));
        }
        self.at += 1;
        Ok(())
    }

    /// The next byte after blanks and comments.
    #[inline]
    pub fn peek(&mut self) -> Result<u8> {
        match self.text.get(self.at) {
            Some(&next @ (b'"' | b',' | b'0'..)) => Ok(next),
            _ => self.skip_to_token(),
        }
    }

    fn skip_to_token(&mut self) -> Result<u8> {
        loop {
            let rest = &self.text[self.at..];
            self.at += match *rest {
                [b' ' | b'\t' | b'\r' | b'\n', ..] => 1,
                [b'#', ..] | [b'/', b'/', ..] => memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()),
                [b'/', b'*', ..] => memmem::find(&rest[2..], b"*/").ok_or_else(|| self.wrong("*/"))? + 4,
                [next, ..] => return Ok(next),
                [] => return Err(self.wrong("more")),
            };
        }
    }

    /// Reads on from just after the opening bracket.
    fn list(&mut self, close: u8, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        if self.eat_token(close)? {
            return Ok(());
        }
        loop {
            read(self)?;
            if self.eat_token(close)? {
                return Ok(());
            }
            self.expect(b",;", "a comma")?;
        }
    }

    pub fn items(&mut self, read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        self.list(b']', read)
    }

    pub fn members(&mut self, mut read_value: impl FnMut(&mut Self, Place) -> Result<()>) -> Result<()> {
        self.list(b'}', |parser| {
            let (name, _) = parser.word()?;
            parser.peek()?;
            if !(parser.eat(b":") || parser.eat(b"=>") || parser.eat(b"=")) {
                return Err(parser.wrong("a colon"));
            }
            read_value(parser, name)
        })
    }

    pub fn skip(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_HTTP_JSON_DEPTH {
            Err(self.wrong(&format!("at most {MAX_HTTP_JSON_DEPTH} levels of nesting")))
        } else if self.eat_token(b'{')? {
            self.members(|parser, _| parser.skip(depth + 1))
        } else if self.eat(b"[") {
            self.items(|parser| if b",;]".contains(&parser.peek()?) { Ok(()) } else { parser.skip(depth + 1) })
        } else {
            self.word().map(drop)
        }
    }

    /// A value's text, or `None` for null.
    pub fn scalar(&mut self) -> Result<Option<Place>> {
        let (place, is_quoted) = self.word()?;
        let word = &mut self.text[place.clone()];
        if !is_quoted && (word.eq_ignore_ascii_case(b"true") || word.eq_ignore_ascii_case(b"false")) {
            word.make_ascii_lowercase();
        }
        Ok((is_quoted || !word.eq_ignore_ascii_case(b"null")).then_some(place))
    }

    /// With whether it was in quotes.
    fn word(&mut self) -> Result<(Place, bool)> {
        let (first, start) = (self.peek()?, self.at);
        if first == b'"' || first == b'\'' {
            return Ok((self.quoted(first)?, true));
        }
        self.at += self.text[start..].iter().take_while(|byte| !b"/\\;#={}[]:, \t\x0c\r\n".contains(byte)).count();
        if self.at == start { Err(self.wrong("a string, a number or a word")) } else { Ok((start..self.at, false)) }
    }

    fn quoted(&mut self, quote: u8) -> Result<Place> {
        self.at += 1;
        let (start, mut end) = (self.at, self.at);
        loop {
            let run = memchr2(quote, b'\\', &self.text[self.at..]).ok_or_else(|| self.wrong("a closing quote"))?;
            if end != self.at {
                self.text.copy_within(self.at..self.at + run, end);
            }
            (end, self.at) = (end + run, self.at + run + 1);
            if self.text[self.at - 1] == quote {
                return Ok(start..end);
            }
            // No character is longer than its escape.
            let character = self.escape()?;
            end += character.encode_utf8(&mut self.text[end..]).len();
            self.has_rewritten = true;
        }
    }

    fn escape(&mut self) -> Result<char> {
        let character = match self.text.get(self.at) {
            Some(b'u') => return self.unicode_escape(),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(&same @ (b'"' | b'\'' | b'\\' | b'/' | b'\n')) => same.into(),
            _ => return Err(self.wrong("an escape")),
        };
        self.at += 1;
        Ok(character)
    }

    /// Half a surrogate pair becomes a question mark, as in Java.
    fn unicode_escape(&mut self) -> Result<char> {
        let unit_at = |at: usize| {
            let digits = self.text.get(at..at + 6)?.strip_prefix(b"\\u")?;
            digits.iter().try_fold(0, |unit: u16, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
        };
        let first = unit_at(self.at - 1).ok_or_else(|| self.wrong("four hexadecimal digits"))?;
        let mut decoded = char::decode_utf16([first].into_iter().chain(unit_at(self.at + 5)));
        let character = decoded.next().and_then(|character| character.ok()).unwrap_or('?');
        self.at += 6 * character.len_utf16() - 1;
        Ok(character)
    }
}
