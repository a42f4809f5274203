//! What `Matcher.replaceAll` takes: `$1`, `${name}`, and a backslash that quotes.

use super::{Matcher, Pattern, TooHard};

#[derive(Clone, Debug)]
pub struct Replacement(Vec<Piece>);

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Group(usize),
}

impl Replacement {
    /// Finds at once the mistakes that Java finds at the first match.
    pub fn new(source: &str, pattern: &Pattern) -> Result<Self, String> {
        let (mut pieces, mut chars) = (Vec::new(), source.chars());
        while let Some(next) = chars.next() {
            if next == '$' {
                let (group, rest) = reference(chars.as_str(), pattern)?;
                pieces.push(Piece::Group(group));
                chars = rest.chars();
                continue;
            }
            let char = if next == '\\' { chars.next().ok_or("it ends in a backslash")? } else { next };
            match pieces.last_mut() {
                Some(Piece::Text(text)) => text.push(char),
                _ => pieces.push(Piece::Text(char.into())),
            }
        }
        Ok(Self(pieces))
    }

    /// Appends the text with every match replaced. The matcher must just have found the first.
    /// Stops early, and returns false, once that is more than `limit` bytes.
    pub fn apply(&self, matcher: &mut Matcher, text: &[u8], out: &mut Vec<u8>, limit: usize) -> Result<bool, TooHard> {
        let (longest, mut copied) = (out.len().saturating_add(limit), 0);
        loop {
            let matched = matcher.matched();
            out.extend_from_slice(&text[copied..matched.start]);
            copied = matched.end;
            for piece in &self.0 {
                out.extend_from_slice(match piece {
                    Piece::Text(text) => text.as_bytes(),
                    Piece::Group(group) => &text[matcher.group(*group).unwrap_or_default()],
                });
                if out.len() > longest {
                    return Ok(false);
                }
            }
            if !matcher.find_next(text)? {
                out.extend_from_slice(&text[copied..]);
                return Ok(out.len() <= longest);
            }
        }
    }
}

/// The group that the text after a `$` names, and the rest of the text.
fn reference<'a>(text: &'a str, pattern: &Pattern) -> Result<(usize, &'a str), String> {
    if let Some(braced) = text.strip_prefix('{') {
        let (name, rest) = braced.split_once('}').ok_or("a ${ is not closed")?;
        let unknown = || format!("the pattern has no group named {}", name.escape_debug());
        return Ok((pattern.group_named(name).ok_or_else(unknown)?, rest));
    }
    let mut digits = text.bytes().take_while(u8::is_ascii_digit).map(|digit| usize::from(digit - b'0'));
    let mut group = digits.next().ok_or(r"a $ must be followed by a group, or be written \$")?;
    if group > pattern.groups() {
        return Err(format!("the pattern has no group {group}"));
    }
    // More digits belong to the number only while there is such a group.
    let mut used = 1;
    while let Some(longer) = digits.next().map(|digit| group * 10 + digit).filter(|&it| it <= pattern.groups()) {
        (group, used) = (longer, used + 1);
    }
    Ok((group, &text[used..]))
}
