//! The types that a setting can have.

use super::{Section, Spec};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use zeroize::Zeroizing;

/// A type that one property's text parses to.
pub trait Value: Sized {
    /// Completes "must be ...".
    const EXPECTS: &'static str;
    /// What Flume runs on with when the text is wrong. Where it does, we warn and do the same.
    const IF_WRONG: IfWrong = IfWrong::Error;

    /// The error says more than [`Self::EXPECTS`] does, or is empty.
    fn parse(text: &str, section: &Section) -> Result<Self, String>;
}

pub enum IfWrong {
    Error,
    UseDefault,
    Use(&'static str),
}

/// A value that gives way to the key's default, with a warning, when it is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lenient<T>(pub T);

impl<T: Value> Value for Lenient<T> {
    const EXPECTS: &'static str = T::EXPECTS;
    const IF_WRONG: IfWrong = IfWrong::UseDefault;

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        T::parse(text, section).map(Self)
    }
}

/// The type of a field in [`settings!`](crate::settings!).
pub trait Setting: Sized {
    const EXPECTS: &'static str;
    const REQUIRED: bool = false;
    /// Further keys that it reads, for the reference page and for suggestions.
    const PART: Option<&'static Spec> = None;

    /// `None` after reporting an error.
    fn read(section: &mut Section, key: &str, default: Option<&str>) -> Option<Self>;
}

impl<T: Value> Setting for T {
    const EXPECTS: &'static str = T::EXPECTS;
    const REQUIRED: bool = true;

    fn read(section: &mut Section, key: &str, default: Option<&str>) -> Option<Self> {
        let text = required_text(section, key, default, T::EXPECTS)?;
        let detail = match T::parse(&text, section) {
            Ok(value) => return Some(value),
            Err(detail) => detail,
        };
        let stand_in = match T::IF_WRONG {
            IfWrong::Error => None,
            IfWrong::UseDefault => default,
            IfWrong::Use(text) => Some(text),
        };
        report_wrong(section, (key, &text), (T::EXPECTS, &detail), stand_in);
        T::parse(stand_in?, section).ok()
    }
}

// These two are apart from `read` so that they are compiled once, and not for each type in each crate.
fn required_text(section: &mut Section, key: &str, default: Option<&str>, expects: &str) -> Option<String> {
    let text = section.take(key).or(default.map(String::from));
    if text.is_none() {
        section.error(key, "is required", format_args!("set it to {expects}"));
    }
    text
}

fn report_wrong(
    section: &mut Section,
    (key, text): (&str, &str),
    (expects, detail): (&str, &str),
    stand_in: Option<&str>,
) {
    let message = if detail.is_empty() { format!("must be {expects}") } else { format!("must be {expects}: {detail}") };
    let fix = if text.contains(" #") { "a comment needs a line of its own" } else { "" };
    match stand_in {
        Some(stand_in) => section.warn(key, format_args!("{message}; using {stand_in}"), fix),
        None => section.error(key, message, fix),
    }
}

impl<T: Value> Setting for Option<T> {
    const EXPECTS: &'static str = T::EXPECTS;

    fn read(section: &mut Section, key: &str, _: Option<&str>) -> Option<Self> {
        if section.is_set(key) { T::read(section, key, None).map(Some) } else { Some(None) }
    }
}

/// All keys that match a name ending in `.*`, by what stands in place of the star.
#[derive(Clone, Debug)]
pub struct Prefixed<T>(pub BTreeMap<String, T>);

impl<T: Value> Setting for Prefixed<T> {
    const EXPECTS: &'static str = T::EXPECTS;

    fn read(section: &mut Section, name: &str, _: Option<&str>) -> Option<Self> {
        let values: Vec<_> = (section.keys_matching(name).iter())
            .map(|key| Some((key[name.len() - 1..].to_string(), T::read(section, key, None)?)))
            .collect();
        values.into_iter().collect::<Option<_>>().map(Self)
    }
}

impl Value for String {
    const EXPECTS: &'static str = "text";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        Ok(text.into())
    }
}

/// Text that no output may show.
#[derive(Clone)]
pub struct Secret(Zeroizing<String>);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(Zeroizing::new(text.into()))
    }

    pub fn text(&self) -> &str {
        &self.0
    }
}

impl Value for Secret {
    const EXPECTS: &'static str = "text";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        Ok(Self::new(text))
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("(hidden)")
    }
}

impl Value for bool {
    const EXPECTS: &'static str = "true or false";
    const IF_WRONG: IfWrong = IfWrong::Use("false");

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        text.to_ascii_lowercase().parse().map_err(|_| String::new())
    }
}

/// Made absolute. A leading `~/` is the user's home folder.
impl Value for PathBuf {
    const EXPECTS: &'static str = "a path";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let path = match text.strip_prefix("~/") {
            Some(below) => {
                let home = section.launch.properties.get("user.home").map(PathBuf::from).or_else(std::env::home_dir);
                home.ok_or("the user has no home folder")?.join(below)
            }
            None => text.into(),
        };
        std::path::absolute(path).map_err(|error| error.to_string())
    }
}

macro_rules! numbers {
    ($($type:ty: $expects:literal,)*) => {$(
        impl Value for $type {
            const EXPECTS: &'static str = $expects;

            fn parse(text: &str, _: &Section) -> Result<Self, String> {
                text.parse().map_err(|_| String::new())
            }
        }
    )*};
}

numbers! {
    i64: "a whole number",
    u64: "a whole number, 0 or more",
    std::num::NonZeroU64: "a whole number, 1 or more",
    u16: "a port number, up to 65535",
}

macro_rules! durations {
    ($($name:ident: $unit:path, $expects:literal,)*) => {$(
        /// A negative number is 0, which in Flume mostly means "never".
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $name(pub Duration);

        impl $name {
            pub fn unless_zero(self) -> Option<Duration> {
                Some(self.0).filter(|duration| !duration.is_zero())
            }
        }

        impl Value for $name {
            const EXPECTS: &'static str = $expects;

            fn parse(text: &str, section: &Section) -> Result<Self, String> {
                // Capped, since a deadline cannot lie further ahead than the clock counts.
                Ok(Self($unit(i64::parse(text, section)?.max(0) as u64).min(CENTURY)))
            }
        }
    )*};
}

const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

durations! {
    Seconds: Duration::from_secs, "a whole number of seconds",
    Millis: Duration::from_millis, "a whole number of milliseconds",
}

/// Names parted by blanks, without repeats.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Words(pub Vec<String>);

impl Value for Words {
    const EXPECTS: &'static str = "names parted by blanks";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let mut seen = std::collections::BTreeSet::new();
        Ok(Self(text.split_ascii_whitespace().filter(|word| seen.insert(*word)).map(String::from).collect()))
    }
}

/// Values parted by commas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commas<T>(pub Vec<T>);

impl<T: Value> Value for Commas<T> {
    const EXPECTS: &'static str = "a list parted by commas";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
        let items: Vec<T> = items.map(|item| T::parse(item, section)).collect::<Result<_, _>>()?;
        if items.is_empty() { Err(String::new()) } else { Ok(Self(items)) }
    }
}
