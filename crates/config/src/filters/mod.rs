//! Config filters, which put secrets in place of `${name['KEY']}`.

mod external;
mod hadoop;

use crate::layout::{Layout, Part};
use crate::properties::trim;
use crate::suggest::did_you_mean;
use crate::{Commands, Diagnostic, secrets, types};
use flumen_core::component::{Launch, Type};
use flumen_core::settings::{Check, Section, Settings, Severity, Spec};
use flumen_core::{Result, settings};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

trait Filter {
    fn runs_command(&self) -> bool {
        false
    }

    /// `None` if it has no such key. An error holds no secret.
    fn value(&self, key: &str, launch: &Launch) -> Result<Option<String>>;
}

settings! {
    /// Gives the environment variable that the key names.
    struct Variables as "env" | "org.apache.flume.configfilter.EnvironmentVariableConfigFilter" {}
}

impl Check for Variables {}

impl Filter for Variables {
    fn value(&self, key: &str, launch: &Launch) -> Result<Option<String>> {
        Ok(launch.variables.get(key).cloned())
    }
}

fn all_types() -> [Type<dyn Filter>; 3] {
    fn of<S: Settings + Filter>() -> Type<dyn Filter> {
        Type { spec: S::SPEC, read: |section| Some(Arc::new(S::read_checked(section)?)) }
    }
    [of::<Variables>(), of::<external::External>(), of::<hadoop::CredentialStore>()]
}

pub fn specs() -> Vec<&'static Spec> {
    all_types().iter().map(|known| known.spec).collect()
}

/// The filter and the key of `name['KEY']`, `name["KEY"]` or `name[KEY]`.
pub fn reference(text: &str) -> Option<(&str, &str)> {
    let (name, key) = text.strip_suffix(']')?.split_once('[')?;
    let unquoted = ['\'', '"'].iter().find_map(|&quote| key.strip_prefix(quote)?.strip_suffix(quote));
    Some((name, unquoted.unwrap_or(key)))
}

/// Fills in the values of the agent's components.
pub fn apply(layout: &mut Layout, commands: Commands, found: &mut Vec<Diagnostic>) -> Unfilled {
    let mut filters = Filters { by_name: BTreeMap::new(), commands, answers: BTreeMap::new() };
    for mut part in std::mem::take(&mut layout.filters) {
        let filter = types::FILTERS.read(&mut part, &all_types());
        filters.by_name.insert(part.name.clone(), filter.map(|(_, filter)| filter));
        found.extend(part.diagnostics(&[]));
    }
    let mut unfilled = Unfilled::default();
    let lists = [&mut layout.sources, &mut layout.channels, &mut layout.sinks, &mut layout.groups];
    for Part { prefix, section, .. } in lists.into_iter().flatten() {
        for key in section.keys_matching("*") {
            let mut own = Section { launch: section.launch.clone(), ..Section::default() };
            let property = section.properties.get_mut(&key).expect("it matched");
            let whole_key = format!("{prefix}.{key}");
            if !filters.fill(&mut property.value, &mut own) {
                unfilled.keys.insert(whole_key.clone());
                unfilled.components.insert(prefix.clone());
            }
            found.extend(own.problems.into_iter().map(|it| Diagnostic::of(property.line, whole_key.clone(), it)));
        }
        section.properties.retain(|_, property| !property.value.is_empty());
    }
    unfilled
}

struct Filters {
    /// `None` for one that has errors.
    by_name: BTreeMap<String, Option<Arc<dyn Filter>>>,
    commands: Commands,
    /// Each filter is asked once for each key.
    answers: BTreeMap<(String, String), Result<Option<String>>>,
}

enum Answer {
    Secret(String),
    /// The text stays as it is, as in Flume.
    None,
    /// There is no telling what the value would be.
    Unknown,
}

impl Filters {
    /// Returns whether the value is now what a running agent would have.
    fn fill(&mut self, value: &mut String, problems: &mut Section) -> bool {
        let (mut filled, mut is_known) = (String::new(), true);
        let mut pieces = value.split("${");
        filled.extend(pieces.next());
        for piece in pieces {
            let found = piece.split_once('}').and_then(|(inside, after)| Some((reference(inside)?, after)));
            match found.map(|((name, key), after)| (self.ask(name, key, problems), after)) {
                Some((Answer::Secret(secret), after)) => filled.extend([&*secret, after]),
                other => {
                    is_known &= !matches!(other, Some((Answer::Unknown, _)));
                    filled.extend(["${", piece]);
                }
            }
        }
        *value = trim(&filled).into();
        is_known
    }

    fn ask(&mut self, name: &str, key: &str, problems: &mut Section) -> Answer {
        const STAYS: &str = "so its ${...} stays as it is written";
        let filter = match self.by_name.get(name) {
            Some(Some(filter)) => filter,
            Some(None) => return Answer::Unknown,
            None => {
                let names = self.by_name.keys().map(String::as_str);
                let fix = did_you_mean(name, names, "list the filter in the agent's configfilters");
                problems.warn("", format_args!("names no config filter of the agent, {STAYS}"), fix);
                return Answer::None;
            }
        };
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
            let fix = "a key has only letters, digits, - and _";
            problems.warn("", format_args!("asks filter {name} for a key that Flume does not take, {STAYS}"), fix);
            return Answer::None;
        }
        if filter.runs_command() && self.commands == Commands::Skip {
            problems.note("", format_args!("is not checked, as it needs the command of filter {name}"), RESOLVE);
            return Answer::Unknown;
        }
        match self.answers.entry((name.into(), key.into())).or_insert_with(|| filter.value(key, &problems.launch)) {
            Ok(Some(secret)) => {
                secrets::remember(trim(secret));
                Answer::Secret(secret.clone())
            }
            Ok(None) => {
                problems.warn("", format_args!("filter {name} has no value for {key:.100}, {STAYS}"), "");
                Answer::None
            }
            Err(error) => {
                problems.error("", format_args!("filter {name} cannot give {key:.100}: {error}"), "");
                Answer::Unknown
            }
        }
    }
}

const RESOLVE: &str = "--resolve runs it";

/// The keys whose values are unknown, and their components. Each has been reported.
#[derive(Default)]
pub struct Unfilled {
    keys: BTreeSet<String>,
    components: BTreeSet<String>,
}

impl Unfilled {
    /// Takes back the blame for what may follow from an unknown value, such as a store that does not open.
    pub fn excuse(&self, found: Diagnostic) -> Option<Diagnostic> {
        let component = Vec::from_iter(found.key.split('.').take(3)).join(".");
        if !found.is_error() || found.message == "is required" || !self.components.contains(&component) {
            return Some(found).filter(|it| !(self.keys.contains(&it.key) && it.message.starts_with("must be")));
        }
        let fix = "this may be for want of a filter's value".into();
        (!self.keys.contains(&found.key)).then_some(Diagnostic { severity: Severity::Note, fix, ..found })
    }
}
