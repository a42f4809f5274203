//! The way to a field of a JSON text: `user.phones[0]`, `items[*].id`, `["odd.name"]`.

use flumen_core::settings::{Section, Value};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JsonPath(pub(crate) Vec<Step>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Key(String),
    Index(usize),
    EachElement,
}

impl JsonPath {
    /// To a member of the outermost object.
    pub fn member(name: &str) -> Self {
        Self(vec![Step::Key(name.into())])
    }
}

impl Value for JsonPath {
    const EXPECTS: &'static str = "a JSON path, such as user.id, items[0] or items[*].id";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let rooted = text.strip_prefix('$').filter(|rest| rest.starts_with(['.', '[']));
        let text =
            rooted.map_or_else(|| if text.starts_with('[') { text.into() } else { format!(".{text}") }, String::from);
        let (mut rest, mut steps) = (text.as_str(), Vec::new());
        while !rest.is_empty() {
            let (step, after) = step(rest).ok_or_else(String::new)?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }
}

impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(depth, step)| match step {
            Step::Key(key) if key.contains(['.', '[']) => write!(f, "['{key}']"),
            Step::Key(key) => write!(f, "{}{key}", if depth == 0 { "" } else { "." }),
            Step::Index(index) => write!(f, "[{index}]"),
            Step::EachElement => f.write_str("[*]"),
        })
    }
}

fn step(text: &str) -> Option<(Step, &str)> {
    if let Some(text) = text.strip_prefix('.') {
        let (key, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        return (!matches!(key, "" | "*")).then(|| (Step::Key(key.into()), rest));
    }
    for (open, close) in [("[\"", "\"]"), ("['", "']")] {
        if let Some(text) = text.strip_prefix(open) {
            return text.split_once(close).map(|(key, rest)| (Step::Key(key.into()), rest));
        }
    }
    let (index, rest) = text.strip_prefix('[')?.split_once(']')?;
    Some((if index == "*" { Step::EachElement } else { Step::Index(index.parse().ok()?) }, rest))
}
