//! Small edits to a Flume configuration.

use std::fmt::{self, Display};
use std::ops::Deref;

/// The text of a configuration with one property a line. It dereferences to `str`.
#[derive(Clone, Debug)]
pub struct Config(String);

impl Config {
    pub fn new(text: &str) -> Config {
        Config(text.lines().map(|line| format!("{}\n", line.trim_start())).collect())
    }

    /// Replaces the property's value, or adds the property.
    #[must_use]
    pub fn set(self, key: &str, value: impl Display) -> Config {
        let Config(rest) = self.retain(|other| other != key);
        Config(format!("{rest}{key} = {value}\n"))
    }

    /// Drops every property whose key starts with `prefix`.
    #[must_use]
    pub fn without(self, prefix: &str) -> Config {
        self.retain(|key| !key.starts_with(prefix))
    }

    /// Replaces `from`, which must occur, everywhere.
    #[must_use]
    pub fn replace(self, from: &str, to: impl Display) -> Config {
        assert!(self.contains(from), "the configuration has no {from}");
        Config(self.0.replace(from, &to.to_string()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.lines().map(split).rfind(|(other, _)| *other == key).map(|(_, value)| value)
    }

    fn retain(self, keep: impl Fn(&str) -> bool) -> Config {
        Config(self.split_inclusive('\n').filter(|line| keep(split(line).0)).collect())
    }
}

fn split(line: &str) -> (&str, &str) {
    let (key, value) = line.split_once([' ', '=']).unwrap_or((line, ""));
    (key, value.trim_start_matches([' ', '=']).trim_end())
}

impl Deref for Config {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self)
    }
}
