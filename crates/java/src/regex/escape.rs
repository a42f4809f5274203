//! What follows a backslash.

use super::class::{VERTICAL_SPACE, all_but, of_chars, of_syntax};
use super::parse::{Parsed, Parser};
use super::tree::{Anchor, Node};
use regex_syntax::hir::ClassUnicode;

/// An escape that may also stand in brackets.
pub enum Member {
    Char(char),
    Class(ClassUnicode),
}

impl Parser {
    /// After a backslash outside brackets.
    pub fn escape(&mut self) -> Parsed<Node> {
        let letter = self.escaped()?;
        Ok(match letter {
            'A' => Node::Anchor(Anchor::Start),
            'z' => Node::Anchor(Anchor::End),
            'Z' => Node::Anchor(Anchor::LastLineEnd { unix: self.flags.unix_lines }),
            'b' if (self.ahead(0), self.ahead(1)) == (Some('{'), Some('g')) => {
                return Err(r"\b{g} (a grapheme boundary) is not supported".into());
            }
            'b' | 'B' => Node::Anchor(Anchor::Boundary { negated: letter == 'B' }),
            'R' => {
                let pair = Node::Sequence(vec![Node::Class(of_chars("\r")), Node::Class(of_chars("\n"))]);
                Node::Choice(vec![pair, Node::Class(of_chars(VERTICAL_SPACE))])
            }
            '1'..='9' => {
                // More digits belong to the number only while such a group has been opened.
                let mut group = letter as usize - '0' as usize;
                while let Some(digit) = self.peek().and_then(|next| next.to_digit(10))
                    && group * 10 + digit as usize <= self.groups
                {
                    group = group * 10 + digit as usize;
                    self.at += 1;
                }
                Node::BackReference { group, case: self.flags.case() }
            }
            'k' if self.eat('<') => {
                let name = self.group_name()?;
                let group = *self.names.get(&name).ok_or_else(|| format!("no group before it is named {name}"))?;
                Node::BackReference { group, case: self.flags.case() }
            }
            'G' => return Err(r"\G (the end of the last match) is not supported".into()),
            'X' => return Err(r"\X (a grapheme) is not supported".into()),
            _ => Node::Class(match self.member(letter)? {
                Member::Char(char) => self.range(char, char),
                Member::Class(class) => class,
            }),
        })
    }

    pub fn escaped(&mut self) -> Parsed<char> {
        self.ahead(0).inspect(|_| self.at += 1).ok_or("it ends in a backslash".into())
    }

    pub fn member(&mut self, letter: char) -> Parsed<Member> {
        let class = match letter {
            'd' | 'D' => self.property("Digit")?,
            's' | 'S' => self.property("Space")?,
            'w' | 'W' => of_syntax(if self.flags.unicode_classes { r"\w" } else { "[0-9A-Za-z_]" })?,
            'h' | 'H' => of_syntax(r"[\t\x{180e}\p{Zs}]")?,
            'v' | 'V' => of_chars(VERTICAL_SPACE),
            'p' | 'P' => {
                let name = self.property_name().ok_or(r"\p must be followed by a name in braces")?;
                self.property(&name)?
            }
            _ => return self.char_of(letter).map(Member::Char),
        };
        Ok(Member::Class(if letter.is_ascii_uppercase() { all_but(class) } else { class }))
    }

    fn property_name(&mut self) -> Option<String> {
        if !self.eat('{') {
            return self.take().map(String::from);
        }
        let mut name = String::new();
        while !self.eat('}') {
            name.push(self.take()?);
        }
        Some(name)
    }

    fn char_of(&mut self, letter: char) -> Parsed<char> {
        let code = match letter {
            'a' => Some(7),
            't' => Some(9),
            'n' => Some(10),
            'f' => Some(12),
            'r' => Some(13),
            'e' => Some(27),
            'c' => self.take().map(|char| u32::from(char) ^ 64),
            '0' => self.octal(),
            'x' if self.eat('{') => self.number(16).filter(|_| self.eat('}')),
            'x' => self.hex(2),
            'u' => self.utf16(),
            'N' => return Err(r"\N{name} is not supported; write \x{code}".into()),
            _ if letter.is_ascii_alphanumeric() => return Err(format!(r"\{letter} has no meaning here in Java")),
            _ => return Ok(letter),
        };
        let code = code.ok_or_else(|| format!(r"\{letter} must be followed by a character's code"))?;
        char::from_u32(code)
            .ok_or_else(|| format!(r"U+{code:X} is not a whole character; write \x{{1F600}} or the like"))
    }

    fn octal(&mut self) -> Option<u32> {
        let first = self.digit(8)?;
        let more = std::iter::from_fn(|| self.digit(8)).take(if first < 4 { 2 } else { 1 });
        Some(more.fold(first, |code, digit| code * 8 + digit))
    }

    fn hex(&mut self, digits: usize) -> Option<u32> {
        (0..digits).try_fold(0, |code, _| Some(code * 16 + self.digit(16)?))
    }

    fn utf16(&mut self) -> Option<u32> {
        let first = self.hex(4)?;
        if (0xd800..0xdc00).contains(&first) && self.eat('\\') && self.eat('u') {
            let pair = [first as u16, self.hex(4)? as u16];
            return Some(char::decode_utf16(pair).next()?.map_or(first, u32::from));
        }
        Some(first)
    }
}
