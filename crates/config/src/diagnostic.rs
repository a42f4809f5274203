//! A problem in a configuration, and how it is shown.

use flumen_core::settings::{Problem, Severity};
use std::fmt::{self, Display, Write};

/// A file that is no configuration at all can have a key of any length.
const LONGEST_KEY_SHOWN: usize = 200;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Diagnostic {
    /// From 1. It is 0 for a problem of the whole file.
    pub line: usize,
    pub severity: Severity,
    /// The whole key, or empty.
    pub key: String,
    pub message: String,
    /// The likely fix, or empty.
    pub fix: String,
}

impl Diagnostic {
    pub fn error(line: usize, key: &str, message: impl ToString, fix: impl ToString) -> Self {
        Self { severity: Severity::Error, ..Self::warning(line, key, message, fix) }
    }

    pub fn warning(line: usize, key: &str, message: impl ToString, fix: impl ToString) -> Self {
        Self { line, severity: Severity::Warning, key: key.into(), message: message.to_string(), fix: fix.to_string() }
    }

    /// `key` is the whole key.
    pub fn of(line: usize, key: String, Problem { severity, message, fix, .. }: Problem) -> Self {
        Self { line, severity, key, message, fix }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn without_place(&self) -> String {
        let severity = match self.severity {
            Severity::Note => "note",
            Severity::Warning => "warning",
            Severity::Error => "error",
        };
        let key = if self.key.is_empty() { String::new() } else { format!("{:.LONGEST_KEY_SHOWN$}: ", self.key) };
        let fix = if self.fix.is_empty() { String::new() } else { format!("; {}", self.fix) };
        Printable(&format!("{severity}: {key}{}{fix}", self.message)).to_string()
    }
}

impl Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line > 0 {
            write!(f, "line {}: ", self.line)?;
        }
        f.write_str(&self.without_place())
    }
}

/// Shows text on one line and without secrets, escaping whatever would steer a terminal or cannot be seen.
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = crate::without_secrets(self.0);
        let (plain, rest) = text.split_at(text.bytes().take_while(|byte| matches!(byte, b' '..=b'~')).count());
        f.write_str(plain)?;
        rest.chars().try_for_each(|character| {
            let is_unseen = character.is_control()
                || (character.is_whitespace() && character != ' ')
                || matches!(character, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
                || matches!(character, '\u{2060}'..='\u{2069}' | '\u{feff}');
            if is_unseen { write!(f, "{}", character.escape_default()) } else { f.write_char(character) }
        })
    }
}
