//! A problem in a configuration, and how it is shown.

use flumen_core::settings::Severity;
use std::fmt::{self, Display, Write};
use std::path::Path;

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

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// `flume.conf:12: warning: ...`, as compilers write it.
    pub fn in_file(&self, file: &Path) -> String {
        let line = if self.line == 0 { String::new() } else { format!(":{}", self.line) };
        format!("{}{line}: {}", Printable(&file.to_string_lossy()), self.without_place())
    }

    fn without_place(&self) -> String {
        let severity = if self.is_error() { "error" } else { "warning" };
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

/// Shows text on one line, escaping whatever would steer a terminal or cannot be seen.
pub struct Printable<'a>(pub &'a str);

impl Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            let is_unseen = character.is_control()
                || (character.is_whitespace() && character != ' ')
                || matches!(character, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}')
                || matches!(character, '\u{2060}'..='\u{2069}' | '\u{feff}');
            if is_unseen { write!(f, "{}", character.escape_default()) } else { f.write_char(character) }
        })
    }
}
