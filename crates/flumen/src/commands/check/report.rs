//! What `flumen check` has found.

use super::connect::Tried;
use flumen_config::{Configuration, Diagnostic, Printable};
use flumen_core::plan::{Plan, PlannedSource};
use flumen_core::settings::Severity;
use serde::Serialize;
use std::collections::BTreeSet;
use std::io::{self, Write};

#[derive(Serialize)]
pub struct Report<'a> {
    problems: Vec<Problem<'a>>,
    /// Those without errors.
    agents: Vec<Agent<'a>>,
    pub trials: Vec<Tried>,
    pub errors: usize,
    pub warnings: usize,
    pub passed: bool,
}

#[derive(Serialize)]
struct Problem<'a> {
    severity: &'static str,
    file: Option<&'a str>,
    line: Option<usize>,
    key: &'a str,
    message: &'a str,
    fix: &'a str,
    /// All of that in one line.
    text: String,
}

#[derive(Serialize)]
struct Agent<'a> {
    name: &'a str,
    steps: Vec<Step<'a>>,
    flows: Vec<Flow>,
}

/// What an interceptor or a selector does.
#[derive(Serialize)]
struct Step<'a> {
    source: &'a str,
    text: String,
}

#[derive(Serialize)]
struct Flow {
    route: String,
    promise: String,
}

impl<'a> Report<'a> {
    pub fn new(
        of_options: &'a [Diagnostic],
        configuration: &'a Configuration,
        of_configuration: &'a BTreeSet<Diagnostic>,
        plans: &'a [Plan],
    ) -> Self {
        let count = |severity| of_options.iter().chain(of_configuration).filter(|it| it.severity == severity).count();
        let in_files =
            of_configuration.iter().map(|it| Problem::new(it, configuration.place_of(it), configuration.show(it)));
        Self {
            problems: of_options.iter().map(|it| Problem::new(it, None, it.to_string())).chain(in_files).collect(),
            agents: plans.iter().map(Agent::of).collect(),
            trials: Vec::new(),
            errors: count(Severity::Error),
            warnings: count(Severity::Warning),
            passed: false,
        }
    }

    /// All but the trials.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.problems.iter().try_for_each(|problem| writeln!(out, "{}", problem.text))?;
        for Agent { name, steps, flows } in &self.agents {
            writeln!(out, "agent {}", Printable(name))?;
            for Step { source, text } in steps {
                writeln!(out, "  {}: {}", Printable(source), Printable(text))?;
            }
            for Flow { route, promise } in flows {
                writeln!(out, "  {}\n    promise: {}", Printable(route), Printable(promise))?;
            }
        }
        let counted = |count, word| format!("{count} {word}{}", if count == 1 { "" } else { "s" });
        writeln!(out, "{}, {}", counted(self.errors, "error"), counted(self.warnings, "warning"))
    }
}

impl<'a> Problem<'a> {
    fn new(
        Diagnostic { severity, key, message, fix, .. }: &'a Diagnostic,
        place: Option<(&'a str, usize)>,
        text: String,
    ) -> Self {
        let severity = match severity {
            Severity::Note => "note",
            Severity::Warning => "warning",
            Severity::Error => "error",
        };
        let (file, line) = place.unzip();
        Self { severity, file, line, key, message, fix, text }
    }
}

impl<'a> Agent<'a> {
    fn of(plan: &'a Plan) -> Self {
        let steps = |source: &'a PlannedSource| {
            flumen_config::steps(plan, source).into_iter().map(|text| Step { source: &source.name, text })
        };
        let flows = flumen_config::flows(plan).into_iter().map(|it| Flow { route: it.route, promise: it.promise });
        Self { name: &plan.agent, steps: plan.sources.iter().flat_map(steps).collect(), flows: flows.collect() }
    }
}
