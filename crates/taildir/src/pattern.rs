//! Regular expressions as Java writes them.

use flumen_core::settings::{Section, Value};
use regex::bytes::Regex;

/// Means what it means in Java, or is refused.
#[derive(Clone, Debug)]
pub struct Pattern(Regex);

impl Pattern {
    /// A pattern that must match all of a text.
    pub fn whole(java: &str) -> Result<Self, String> {
        Self::compile(&format!(r"\A(?:{})\z", Self::anywhere(java)?.as_str()))
    }

    fn anywhere(java: &str) -> Result<Self, String> {
        Self::compile(&translate(java)?)
    }

    fn compile(text: &str) -> Result<Self, String> {
        // The lines before the last show the translated pattern, which the user never wrote.
        let cause = |text: String| text.lines().last().unwrap_or_default().trim_start_matches("error: ").to_string();
        Regex::new(text).map(Self).map_err(|error| cause(error.to_string()))
    }

    pub fn is_match(&self, text: &[u8]) -> bool {
        self.0.is_match(text)
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl Value for Pattern {
    const EXPECTS: &'static str = "a regular expression";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        Self::anywhere(text)
    }
}

/// Rewrites what the regex crate would read differently. What it cannot do at all, it refuses by itself.
fn translate(mut rest: &str) -> Result<String, String> {
    let mut out = String::new();
    let mut class_depth = 0;
    let mut after_quantifier = false;
    while let Some(next) = take(&mut rest) {
        let follows_quantifier = std::mem::take(&mut after_quantifier);
        match next {
            '\\' => escape(&mut rest, &mut out)?,
            '[' => {
                class_depth += 1;
                out.push('[');
                for (java, ours) in [('^', "^"), (']', r"\]"), (':', r"\:")] {
                    if let Some(after) = rest.strip_prefix(java) {
                        out.push_str(ours);
                        rest = after;
                    }
                }
            }
            ']' if class_depth > 0 => {
                class_depth -= 1;
                out.push(']');
            }
            // Doubled, these are set operators in the regex crate.
            '~' | '-' if class_depth > 0 && out.ends_with(next) => out.extend(['\\', next]),
            '+' if follows_quantifier => return Err("possessive quantifiers such as *+ are not supported".into()),
            '(' if class_depth == 0 && rest.starts_with("?>") => return Err("atomic groups are not supported".into()),
            '(' if class_depth == 0 && sets_unicode_classes(rest) => return Err("the flag U is not supported".into()),
            _ => {
                after_quantifier = class_depth == 0 && matches!(next, '*' | '+' | '?' | '}');
                out.push(next);
            }
        }
    }
    Ok(out)
}

/// In the regex crate, `U` would swap greedy and lazy.
fn sets_unicode_classes(group: &str) -> bool {
    let is_flag = |flag: &char| flag.is_ascii_alphabetic() || *flag == '-';
    group.strip_prefix('?').is_some_and(|flags| flags.chars().take_while(is_flag).any(|flag| flag == 'U'))
}

fn escape(rest: &mut &str, out: &mut String) -> Result<(), String> {
    const POSIX: &str = "Lower Upper ASCII Alpha Digit Alnum Punct Graph Print Blank Cntrl XDigit Space";
    let letter = take(rest).ok_or("it ends in a backslash")?;
    let not = if letter.is_ascii_uppercase() { "^" } else { "" };
    let text = match letter {
        'd' | 'D' => format!("[{not}0-9]"),
        'w' | 'W' => format!("[{not}0-9A-Za-z_]"),
        's' | 'S' => format!("[{not}[:space:]]"),
        'h' | 'H' => format!(r"[{not}\t\p{{Zs}}]"),
        'v' | 'V' => format!(r"[{not}\n-\r\x85\u2028\u2029]"),
        'e' => r"\x1b".into(),
        'Z' => r"\z".into(),
        'Q' => {
            let quoted;
            (quoted, *rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            regex::escape(quoted)
        }
        'p' | 'P' if rest.starts_with('{') => {
            let name;
            (name, *rest) = rest[1..].split_once('}').ok_or("a brace is not closed")?;
            match POSIX.split(' ').any(|posix| posix == name) {
                true => format!("[{not}[:{}:]]", name.to_ascii_lowercase()),
                false => format!(r"\{letter}{{{name}}}"),
            }
        }
        'x' if rest.starts_with('{') => {
            let code;
            (code, *rest) = rest.split_once('}').ok_or("a brace is not closed")?;
            format!(r"\x{code}}}")
        }
        _ if letter.is_ascii_alphanumeric() => format!(r"\{letter}"),
        _ => regex::escape(letter.encode_utf8(&mut [0; 4])),
    };
    out.push_str(&text);
    Ok(())
}

fn take(rest: &mut &str) -> Option<char> {
    let mut chars = rest.chars();
    let next = chars.next();
    *rest = chars.as_str();
    next
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_mean_in_java() {
        for (java, matches, differs) in [
            (r"a|b\.log", "b.log", "ab.log"),
            (r"\d+", "12", "١٢"),
            (r"[\w-]+", "a-b", "é"),
            (r"\Qa+b.\E.*", "a+b.log", "aab.log"),
            (r"\p{Alpha}+", "ab", "é"),
            (r"\p{L}+", "é", "1"),
            (r"\<a\>", "<a>", "a"),
            (r"[[:alpha:]]", ":", "b"),
            (r"[*+]\++", "*++", "*"),
        ] {
            let pattern = Pattern::whole(java).unwrap();
            assert!(pattern.is_match(matches.as_bytes()) && !pattern.is_match(differs.as_bytes()), "{java}");
        }
    }

    #[test]
    fn what_cannot_be_done_is_refused_with_the_cause() {
        for (java, cause) in [
            (r".*+\.log", "possessive"),
            (r"a{2}+", "possessive"),
            (r"(?>a)", "atomic"),
            (r"(?!gz).*", "look-around"),
            (r"(a)\1", "backreferences"),
            (r"*.log", "repetition"),
            (r"a)(b", "unopened"),
        ] {
            let error = Pattern::whole(java).unwrap_err();
            assert!(error.contains(cause), "{java}: {error}");
        }
    }
}
