//! The grammar of a pattern: choices, groups, flags and quantifiers.

use super::class::{LINE_ENDS, all_but, of_chars};
use super::tree::{Anchor, Case, Count, Node, Tree, UNBOUNDED};
use flumen_core::limits::MAX_PATTERN_DEPTH;
use std::collections::BTreeMap;

pub type Parsed<T> = Result<T, String>;

pub fn parse(source: &str) -> Parsed<Tree> {
    let (flags, names) = Default::default();
    let mut parser = Parser { chars: unquote(source), at: 0, flags, groups: 0, names, depth: 0 };
    let root = parser.choice()?;
    match parser.peek() {
        None => Ok(Tree { root, groups: parser.groups, names: parser.names }),
        Some(_) => Err("a ) closes no group".into()),
    }
}

/// Turns what stands between `\Q` and `\E` into escapes.
fn unquote(mut rest: &str) -> Vec<char> {
    let mut out = Vec::new();
    while !rest.is_empty() {
        if let Some(after) = rest.strip_prefix(r"\Q") {
            let quoted;
            (quoted, rest) = after.split_once(r"\E").unwrap_or((after, ""));
            quoted.chars().for_each(|char| out.extend(format!(r"\x{{{:x}}}", u32::from(char)).chars()));
        } else {
            let mut chars = rest.chars();
            out.extend(chars.by_ref().take(if rest.starts_with('\\') { 2 } else { 1 }));
            rest = chars.as_str();
        }
    }
    out
}

pub struct Parser {
    chars: Vec<char>,
    pub at: usize,
    pub flags: Flags,
    /// Opened so far.
    pub groups: usize,
    pub names: BTreeMap<String, usize>,
    depth: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Flags {
    ignore_case: bool,
    unicode_case: bool,
    pub unicode_classes: bool,
    pub unix_lines: bool,
    multiline: bool,
    dot_all: bool,
    comments: bool,
}

impl Flags {
    pub fn case(self) -> Case {
        match (self.ignore_case, self.unicode_case) {
            (false, _) => Case::Exact,
            (true, false) => Case::IgnoreAscii,
            (true, true) => Case::IgnoreAll,
        }
    }

    fn line_ends(self) -> &'static str {
        if self.unix_lines { "\n" } else { LINE_ENDS }
    }
}

impl Parser {
    /// The character this far ahead, with no regard for comments.
    pub fn ahead(&self, by: usize) -> Option<char> {
        self.chars.get(self.at + by).copied()
    }

    pub fn peek(&mut self) -> Option<char> {
        let mut in_comment = false;
        while let Some(next) = self.ahead(0).filter(|_| self.flags.comments) {
            in_comment = next == '#' || (in_comment && !self.flags.line_ends().contains(next));
            if !in_comment && !matches!(next, ' ' | '\t'..='\r') {
                break;
            }
            self.at += 1;
        }
        self.ahead(0)
    }

    pub fn take(&mut self) -> Option<char> {
        self.peek().inspect(|_| self.at += 1)
    }

    pub fn eat(&mut self, wanted: char) -> bool {
        let found = self.peek() == Some(wanted);
        self.at += usize::from(found);
        found
    }

    pub fn digit(&mut self, radix: u32) -> Option<u32> {
        self.peek()?.to_digit(radix).inspect(|_| self.at += 1)
    }

    /// One digit or more. A number that is too large comes out as the largest.
    pub fn number(&mut self, radix: u32) -> Option<u32> {
        std::iter::from_fn(|| self.digit(radix)).reduce(|sum, digit| sum.saturating_mul(radix).saturating_add(digit))
    }

    pub fn nested<T>(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_PATTERN_DEPTH {
            return Err(format!("brackets are nested more than {MAX_PATTERN_DEPTH} deep"));
        }
        self.depth += 1;
        inside(self).inspect(|_| self.depth -= 1)
    }

    fn choice(&mut self) -> Parsed<Node> {
        let mut nodes = vec![self.sequence()?];
        while self.eat('|') {
            nodes.push(self.sequence()?);
        }
        Ok(if nodes.len() == 1 { nodes.remove(0) } else { Node::Choice(nodes) })
    }

    fn sequence(&mut self) -> Parsed<Node> {
        let mut nodes = Vec::new();
        while let Some(next) = self.peek().filter(|next| !matches!(next, '|' | ')')) {
            let Flags { unix_lines: unix, multiline, dot_all, .. } = self.flags;
            self.at += usize::from(next != '{');
            let node = match next {
                '(' => match self.nested(Self::group)? {
                    Some(node) => node,
                    None => continue,
                },
                '[' => Node::Class(self.nested(Self::class)?),
                '\\' => self.escape()?,
                '^' if multiline => Node::Anchor(Anchor::LineStart { unix }),
                '^' => Node::Anchor(Anchor::Start),
                '$' if multiline => Node::Anchor(Anchor::LineEnd { unix }),
                '$' => Node::Anchor(Anchor::LastLineEnd { unix }),
                '.' => Node::Class(all_but(of_chars(if dot_all { "" } else { self.flags.line_ends() }))),
                '?' | '*' | '+' => return Err(format!("{next} has nothing before it to repeat")),
                // Java lets a count stand alone, and repeats nothing.
                '{' => Node::Sequence(Vec::new()),
                _ => Node::Class(self.range(next, next)),
            };
            nodes.push(self.quantified(node, next == '(')?);
        }
        Ok(if nodes.len() == 1 { nodes.remove(0) } else { Node::Sequence(nodes) })
    }

    fn quantified(&mut self, mut node: Node, is_group: bool) -> Parsed<Node> {
        let Some(sign @ ('?' | '*' | '+' | '{')) = self.peek() else { return Ok(node) };
        self.at += 1;
        let (min, max) = match sign {
            '?' => (0, 1),
            '*' => (0, UNBOUNDED),
            '+' => (1, UNBOUNDED),
            _ => self.bounds().ok_or(r"{ must begin a count such as {2,5}, or be written \{")?,
        };
        let lazy = self.eat('?');
        let is_possessive = !lazy && self.eat('+');
        // Java never goes back into a round of these, such as a repeated `\R`.
        if (is_possessive || !is_group) && !matches!(node, Node::Class(_)) {
            node = Node::Atomic(node.into());
        }
        let repeat = Node::Repeat(Count { min, max, lazy }, node.into());
        Ok(if is_possessive { Node::Atomic(repeat.into()) } else { repeat })
    }

    fn bounds(&mut self) -> Option<(usize, usize)> {
        self.ahead(0).filter(char::is_ascii_digit)?;
        let min = self.number(10)?;
        let max = if self.eat(',') { self.number(10) } else { Some(min) };
        let is_sound = self.eat('}') && min <= max.unwrap_or(min) && i32::try_from(max.unwrap_or(min)).is_ok();
        is_sound.then(|| (min as usize, max.map_or(UNBOUNDED, |max| max as usize)))
    }

    /// After `(`. `None` if it only sets flags, which then last to the end of the group around it.
    fn group(&mut self) -> Parsed<Option<Node>> {
        let outer = self.flags;
        let node = if !self.eat('?') {
            self.capture()?
        } else if self.eat('>') {
            Node::Atomic(self.choice()?.into())
        } else {
            let behind = self.eat('<');
            let negated = self.eat('!');
            if negated || self.eat('=') {
                Node::Look { behind, negated, node: self.choice()?.into() }
            } else if behind {
                let name = self.group_name()?;
                if self.names.insert(name.clone(), self.groups + 1).is_some() {
                    return Err(format!("two groups are named {name}"));
                }
                self.capture()?
            } else if self.set_flags()? == ':' {
                self.choice()?
            } else {
                return Ok(None);
            }
        };
        if !self.eat(')') {
            return Err("a ( is not closed".into());
        }
        self.flags = outer;
        Ok(Some(node))
    }

    fn capture(&mut self) -> Parsed<Node> {
        self.groups += 1;
        Ok(Node::Group(self.groups, self.choice()?.into()))
    }

    /// After `<`.
    pub fn group_name(&mut self) -> Parsed<String> {
        let name: String = std::iter::from_fn(|| self.take()).take_while(|&char| char != '>').collect();
        let is_sound = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name.chars().all(|char| char.is_ascii_alphanumeric())
            && self.chars[self.at - 1] == '>';
        is_sound.then_some(name).ok_or("a group's name must be a letter, then letters and digits, and end in >".into())
    }

    /// Returns the `:` or `)` that ends them.
    fn set_flags(&mut self) -> Parsed<char> {
        let mut on = true;
        loop {
            match self.take().ok_or("a ( is not closed")? {
                end @ (':' | ')') => return Ok(end),
                '-' if on => on = false,
                'i' => self.flags.ignore_case = on,
                'u' => self.flags.unicode_case = on,
                'U' => (self.flags.unicode_classes, self.flags.unicode_case) = (on, on),
                'd' => self.flags.unix_lines = on,
                'm' => self.flags.multiline = on,
                's' => self.flags.dot_all = on,
                'x' => self.flags.comments = on,
                'c' => return Err("the flag c (canonical equivalence) is not supported".into()),
                other => return Err(format!("Java has no group or flag (?{}", other.escape_debug())),
            }
        }
    }
}
