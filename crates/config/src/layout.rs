//! Sorts one agent's keys by component: `<agent>.<kind>.<name>.<key>`.

use crate::Diagnostic;
use crate::properties::{Entries, Entry, shown};
use crate::suggest::{did_you_mean, nearest};
use flumen_core::component::Launch;
use flumen_core::settings::{Problem, Property, Section, Severity, Spec};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

const KINDS: [&str; 5] = ["sources", "channels", "sinks", "sinkgroups", "configfilters"];

/// The components that an agent lists, in its order.
pub struct Layout {
    pub agent: String,
    pub sources: Vec<Part>,
    pub channels: Vec<Part>,
    pub sinks: Vec<Part>,
    pub groups: Vec<Part>,
    pub filters: Vec<Part>,
}

/// The names that have a list of components.
pub fn agents(entries: &Entries) -> BTreeSet<&str> {
    let lists = entries.keys().filter_map(|key| key.split_once('.')).filter(|(_, kind)| KINDS[..3].contains(kind));
    lists.map(|(agent, _)| agent).collect()
}

/// `None` if there is no such agent.
pub fn arrange(entries: &Entries, agent: &str, launch: &Arc<Launch>, found: &mut Vec<Diagnostic>) -> Option<Layout> {
    let agents = agents(entries);
    if !agents.contains(agent) {
        let fix = match Vec::from_iter(agents).join(", ") {
            names if names.is_empty() => format!("list its components in {agent}.sources, .channels and .sinks"),
            names => format!("the file has {names}"),
        };
        found.push(Diagnostic::error(0, "", format_args!("there is no agent {agent}"), fix));
        return None;
    }

    let mut lists = KINDS.map(|kind| listed(entries, &format!("{agent}.{kind}"), launch, found));
    let listed_at = lists.each_ref().map(|parts| places(parts));
    let mut unlisted = BTreeMap::<(usize, &str), (usize, &str)>::new();
    for (key, entry) in entries {
        let (kind, name, below) = match key.splitn(4, '.').collect::<Vec<_>>()[..] {
            [owner, _, ..] if owner != agent && agents.contains(owner) => continue,
            [owner, kind] if owner == agent && KINDS.contains(&kind) => continue,
            [owner, kind, name, below] if owner == agent && KINDS.contains(&kind) => (kind, name, below),
            _ => {
                found.extend((!entry.is_variable).then(|| stray(key, entry, &agents)));
                continue;
            }
        };
        let kind = KINDS.iter().position(|known| *known == kind).expect("it matched one");
        match listed_at[kind].get(name).map(|&at| &mut lists[kind][at]) {
            Some(_) if entry.value.is_empty() => {
                found.push(Diagnostic::warning(entry.line, key, "is empty, so it is ignored", "remove it"));
            }
            Some(part) => {
                let property = Property { value: entry.value.clone(), line: entry.line, was_read: entry.is_variable };
                part.section.properties.insert(below.into(), property);
            }
            None if entry.is_variable => {}
            None => {
                let first = unlisted.entry((kind, name)).or_insert((entry.line, key));
                *first = (*first).min((entry.line, key));
            }
        }
    }
    for ((kind, name), (line, key)) in unlisted {
        let list = format!("{agent}.{}", KINDS[kind]);
        let list_it = "list it there, or remove them";
        let fix = match listed_at.iter().position(|listed| listed.contains_key(name)) {
            Some(other) => format!("did you mean {agent}.{}.{name}?", KINDS[other]),
            // With a type of its own, it is a whole component and no slip of another's name.
            None if entries.contains_key(&format!("{list}.{name}.type")) => list_it.into(),
            None => did_you_mean(name, names(&lists[kind]), list_it),
        };
        found.push(Diagnostic::warning(
            line,
            key,
            format_args!("{name} is not in {list}, so its keys are ignored"),
            fix,
        ));
    }

    let [sources, channels, sinks, groups, filters] = lists;
    if channels.is_empty() {
        found.push(Diagnostic::error(0, &format!("{agent}.channels"), "is required", "list the agent's channels"));
    }
    if sources.is_empty() && sinks.is_empty() {
        let fix = format_args!("list them in {agent}.sources and {agent}.sinks");
        found.push(Diagnostic::error(0, "", format_args!("agent {agent} has neither sources nor sinks"), fix));
    }
    Some(Layout { agent: agent.into(), sources, channels, sinks, groups, filters })
}

fn listed(entries: &Entries, list: &str, launch: &Arc<Launch>, found: &mut Vec<Diagnostic>) -> Vec<Part> {
    let Some(Entry { value, line, .. }) = entries.get(list) else { return Vec::new() };
    if value.contains(',') {
        found.push(Diagnostic::error(*line, list, "has a comma among its names", "part them by blanks"));
    }
    let mut words: Vec<_> = value.split_ascii_whitespace().flat_map(|word| word.split_terminator(',')).collect();
    if let Some(comment) = words.iter().position(|word| word.starts_with('#')) {
        found.push(Diagnostic::error(*line, list, "has a # among its names", "a comment needs a line of its own"));
        words.truncate(comment);
    }
    let mut seen = BTreeSet::new();
    words.retain(|name| !name.is_empty() && seen.insert(*name));
    let part = |name: &str| {
        if name.contains('.') {
            found.push(Diagnostic::error(
                *line,
                list,
                format_args!("{name} holds a dot, which no name may"),
                "rename it",
            ));
        }
        let section = Section { prefix: format!("{list}.{name}."), launch: launch.clone(), ..Section::default() };
        Part { name: name.into(), prefix: format!("{list}.{name}"), listed_on: *line, section, known: None }
    };
    words.into_iter().map(part).collect()
}

/// A key that belongs to no component.
fn stray(key: &str, entry: &Entry, agents: &BTreeSet<&str>) -> Diagnostic {
    let fix = match key.splitn(3, '.').collect::<Vec<_>>()[..] {
        _ if key.starts_with("//") || key.starts_with(';') => "a comment begins with #".into(),
        [owner, _, ..] if !agents.contains(owner) => {
            did_you_mean(owner, agents.iter().copied(), "it begins with no agent's name")
        }
        [owner, kind, ..] if !KINDS.contains(&kind) => match nearest(kind, KINDS) {
            Some(meant) => format!("did you mean {owner}.{meant}?"),
            None => format!("after {owner} comes one of {}", KINDS.join(", ")),
        },
        [owner, kind, below] => format!("keys look like {owner}.{kind}.<name>.{below}"),
        _ => "keys look like <agent>.sinks.<name>.<key>".into(),
    };
    let message = if shown(key).is_empty() { "this line is ignored" } else { "is ignored" };
    Diagnostic::warning(entry.line, shown(key), message, fix)
}

pub fn names(parts: &[Part]) -> impl Iterator<Item = &str> {
    parts.iter().map(|part| part.name.as_str())
}

/// Each one's place, by its name.
pub fn places(parts: &[Part]) -> BTreeMap<String, usize> {
    names(parts).map(String::from).zip(0..).collect()
}

/// One listed component and its keys.
pub struct Part {
    pub name: String,
    /// `a1.sinks.k1`
    pub prefix: String,
    pub section: Section,
    listed_on: usize,
    /// The keys of its type. Without a type, there is no telling which keys are wrong.
    known: Option<&'static Spec>,
}

impl Part {
    pub fn is_of_type(&mut self, spec: &'static Spec) {
        self.known = Some(spec);
    }

    /// The key and value of a batch size that has no meaning here, but has in Flume.
    pub fn unneeded_batch_size(&self) -> Option<(&'static str, u64)> {
        let keys = self.known?.unneeded.iter().map(|(key, _)| *key).filter(|key| key.ends_with("atchSize"));
        keys.filter_map(|key| Some((key, self.section.properties.get(key)?.value.parse().ok()?))).next()
    }

    pub fn values(&self) -> BTreeMap<String, String> {
        self.section.properties.iter().map(|(key, property)| (key.clone(), property.value.clone())).collect()
    }

    /// The part that a key of this one lists, such as an interceptor. Its keys count as read here.
    pub fn child(&mut self, list: &str, name: &str) -> Self {
        let below = format!("{list}.{name}.");
        let properties = (self.section.properties.iter())
            .filter_map(|(key, property)| Some((key.strip_prefix(&below)?.to_string(), property.clone())));
        let section =
            Section { properties: properties.collect(), launch: self.section.launch.clone(), ..Section::default() };
        self.pass_over(&below);
        let (prefix, listed_on) = (format!("{}.{list}.{name}", self.prefix), self.section.properties[list].line);
        Self { name: name.into(), prefix, section, listed_on, known: None }
    }

    /// Counts all keys that begin so as read, when an error has already spoken for them.
    pub fn pass_over(&mut self, prefix: &str) {
        let below = self.section.properties.iter_mut().filter(|(key, _)| key.starts_with(prefix));
        below.for_each(|(_, property)| property.was_read = true);
    }

    /// Its problems, and the keys that nothing read. `wiring` are the keys that any type of its kind has.
    pub fn diagnostics(mut self, wiring: &[&str]) -> Vec<Diagnostic> {
        // The keys below a choice that is wrong, such as a user's own serializer, are that choice's to judge.
        let errors = self.section.problems.iter().filter(|it| it.severity == Severity::Error);
        for prefix in errors.map(|it| format!("{}.", it.key)).collect::<Vec<_>>() {
            self.pass_over(&prefix);
        }
        if let Some(spec) = self.known {
            let known = [&Vec::from_iter(spec.names()), wiring].concat();
            let type_name = spec.alias.rsplit('.').next().unwrap_or_default();
            let unread = self.section.properties.iter().filter(|(_, property)| !property.was_read);
            for key in unread.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                let fix = did_you_mean(&key, known.iter().copied(), "remove it");
                self.section.warn(&key, format_args!("is ignored, as {type_name} has no such key"), fix);
            }
            for (name, why) in spec.parts().iter().flat_map(|part| part.unneeded) {
                for key in self.section.keys_matching(name) {
                    self.section.note(&key, format_args!("has no meaning here, as {why}"), "");
                }
            }
        }
        let Section { properties, problems, .. } = self.section;
        let first_line = properties.values().map(|property| property.line).min().unwrap_or(self.listed_on);
        let diagnostic = |problem: Problem| {
            let key = &problem.key;
            let line = properties.get(key).map_or(first_line, |property| property.line);
            let key = if key.is_empty() { self.prefix.clone() } else { format!("{}.{key}", self.prefix) };
            Diagnostic::of(line, key, problem)
        };
        problems.into_iter().map(diagnostic).collect()
    }
}
