//! A configuration's keys, gathered from one file or several.

use crate::properties::{self, Entries};
use crate::{Diagnostic, Printable, filters, layout, substitute, wiring};
use flumen_core::component::{Catalog, Launch};
use flumen_core::plan::Plan;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Default)]
pub struct Configuration {
    entries: Entries,
    diagnostics: Vec<Diagnostic>,
    /// Lines are numbered through all files. Each file has its name, and the number of the lines before it.
    files: Vec<(String, usize)>,
}

/// Whether the commands of external config filters are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commands {
    Run,
    Skip,
}

pub struct Loaded {
    /// `None` if any diagnostic is an error, or a component needs the output of a command that was skipped.
    pub plan: Option<Plan>,
    /// In the order of their lines.
    pub diagnostics: Vec<Diagnostic>,
}

impl Configuration {
    /// Its keys replace those of the files before it.
    pub fn add(&mut self, name: &str, text: &[u8]) {
        let before = self.last_line();
        let mut diagnostics = Vec::new();
        for (key, mut entry) in properties::parse(text, &mut diagnostics) {
            entry.line += before;
            self.entries.insert(key, entry);
        }
        self.diagnostics.extend(diagnostics.into_iter().map(|it| Diagnostic { line: it.line + before, ..it }));
        self.files.push((name.into(), before));
    }

    fn last_line(&self) -> usize {
        self.entries.values().map(|entry| entry.line).max().unwrap_or_default()
    }

    /// The names of its agents, sorted.
    pub fn agents(&self) -> Vec<String> {
        layout::agents(&self.entries).into_iter().map(String::from).collect()
    }

    /// Checks one agent. Contacts nothing.
    pub fn load(&self, agent: &str, catalog: &Catalog, launch: &Arc<Launch>, commands: Commands) -> Loaded {
        let (mut entries, mut diagnostics) = (self.entries.clone(), self.diagnostics.clone());
        substitute::expand_all(&mut entries, launch, &mut diagnostics);

        // What is wrong with another agent does no harm to this one.
        let agents = layout::agents(&entries);
        diagnostics.retain(|found| {
            let owner = found.key.split_once('.').map_or(agent, |(owner, _)| owner);
            owner == agent || !agents.contains(owner)
        });

        let plan = layout::arrange(&entries, agent, launch, &mut diagnostics).and_then(|mut layout| {
            let unfilled = filters::apply(&mut layout, commands, &mut diagnostics);
            let mut found = Vec::new();
            let plan = wiring::connect(layout, self.hash(), catalog, &mut found);
            diagnostics.extend(found.into_iter().filter_map(|it| unfilled.excuse(it)));
            plan
        });
        // Where a comment has spoiled a name, the error says so.
        let wrong_lines = BTreeSet::from_iter(diagnostics.iter().filter(|it| it.is_error()).map(|it| it.line));
        diagnostics.retain(|it| !(it.message == properties::TRAILING_COMMENT && wrong_lines.contains(&it.line)));
        diagnostics.sort();
        diagnostics.dedup();
        Loaded { plan: plan.filter(|_| !diagnostics.iter().any(Diagnostic::is_error)), diagnostics }
    }

    /// The names of its files.
    pub fn name(&self) -> String {
        Vec::from_iter(self.files.iter().map(|(name, _)| name.as_str())).join(", ")
    }

    /// The file and the line in it, unless the problem is one of the whole configuration.
    pub fn place_of(&self, diagnostic: &Diagnostic) -> Option<(&str, usize)> {
        let (name, before) = self.files.iter().rfind(|(_, before)| *before < diagnostic.line)?;
        Some((name, diagnostic.line - before))
    }

    /// `flume.conf:12: warning: ...`, as compilers write it.
    pub fn show(&self, diagnostic: &Diagnostic) -> String {
        let place = self.place_of(diagnostic).map_or_else(|| self.name(), |(file, line)| format!("{file}:{line}"));
        format!("{}: {}", Printable(&place), diagnostic.without_place())
    }

    /// Comments, blanks and the order of lines do not count.
    pub fn hash(&self) -> String {
        let pairs =
            self.entries.iter().flat_map(|(key, entry)| [key.as_bytes(), b"=", entry.value.trim().as_bytes(), b"\n"]);
        format!("{:08x}", flumen_core::checksum(&Vec::from_iter(pairs)))
    }

    /// Whether only comments, blanks and the order of lines differ.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.to_properties() == other.to_properties() && self.diagnostics.len() == other.diagnostics.len()
    }

    /// As one file, with every `${...}` as it was written.
    pub fn to_properties(&self) -> String {
        properties::write(&self.entries)
    }
}
