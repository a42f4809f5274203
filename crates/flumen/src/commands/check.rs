//! `flumen check`

use crate::configuration::FileArgs;
use crate::launch;
use flumen_config::{Commands, Configuration, Diagnostic, Flow, Printable};
use flumen_core::budget::MEMORY_PROPERTY;
use flumen_core::plan::Plan;
use flumen_core::settings::Severity;
use flumen_core::{Env, Error, Result};
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    file: FileArgs,
    /// Exit with 1 on warnings too
    #[arg(long)]
    strict: bool,
    /// Source flume-env.sh, fetch URLs and run external config filters, as `agent` does. --connect implies it
    #[arg(long)]
    resolve: bool,
    #[command(flatten)]
    connect: super::connect::Args,
    #[command(flatten, next_help_heading = "Accepted from an agent's command line")]
    run: super::agent::RunArgs,
    /// Where the agent keeps its state
    #[arg(long = "state-dir", value_name = "DIR")]
    _state_dir: Option<PathBuf>,
}

impl Args {
    pub fn resolves(&self) -> bool {
        self.resolve || self.connect.connect
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (mut options, launch) = (args.file.options()?, launch::get());
    options.problems.extend(args.run.problem());
    if !args.resolves() {
        if let Some(url) = options.places.iter().find(|place| place.is_remote()) {
            return Err(Error::retry(format_args!("check contacts nothing by itself; --resolve lets it fetch {url}")));
        }
        if let Some(script) = launch::script(launch.conf_dir.as_deref()) {
            let message = format_args!("{} is not sourced, so what it sets is missing here", script.display());
            let problem = Diagnostic::warning(0, "", message, "--resolve sources it");
            options.problems.push(Diagnostic { severity: Severity::Note, ..problem });
        }
    }
    let configuration = options.read()?;
    let (agents, commands) =
        (options.agents(&configuration), if args.resolves() { Commands::Run } else { Commands::Skip });

    // A set, since a stray line is reported for each agent.
    let mut diagnostics = BTreeSet::new();
    let mut plans = Vec::new();
    for agent in &agents {
        let loaded = configuration.load(agent, crate::catalog(), &launch, commands);
        diagnostics.extend(loaded.diagnostics);
        diagnostics.extend(loaded.plan.as_ref().and_then(|plan| weigh(plan, launch.memory_bytes)));
        plans.extend(loaded.plan);
    }
    if agents.is_empty() {
        let fix = "an agent lists its components, as in a1.channels = c1";
        diagnostics.insert(Diagnostic::error(0, "", "there is no agent", fix));
    }

    let report = Report { of_options: &options.problems, configuration: &configuration, diagnostics };
    match report.print(&plans) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        printed => printed?,
    }
    let has_connected = super::connect::run(&args.connect, &plans, &launch)?;
    let has_failed = report.count(Severity::Error) > 0 || (args.strict && report.count(Severity::Warning) > 0);
    Ok(if has_failed || !has_connected { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// What the memory limit would do to the plan, if the agent ran where this command does.
fn weigh(plan: &Plan, memory_bytes: Option<usize>) -> Option<Diagnostic> {
    let budget = Env::real().budget.with_memory(memory_bytes);
    budget.divide(plan);
    let fix = format!("the limit is that of -D{MEMORY_PROPERTY}, or else of the cgroup or the machine");
    budget
        .remark()
        .map(|(severity, remark)| Diagnostic { severity, ..Diagnostic::warning(0, &plan.agent, remark, &fix) })
}

struct Report<'a> {
    of_options: &'a [Diagnostic],
    configuration: &'a Configuration,
    diagnostics: BTreeSet<Diagnostic>,
}

impl Report<'_> {
    fn count(&self, severity: Severity) -> usize {
        self.of_options.iter().chain(&self.diagnostics).filter(|it| it.severity == severity).count()
    }

    fn print(&self, plans: &[Plan]) -> io::Result<()> {
        let mut out = io::stdout().lock();
        for problem in self.of_options {
            writeln!(out, "{problem}")?;
        }
        for diagnostic in &self.diagnostics {
            writeln!(out, "{}", self.configuration.show(diagnostic))?;
        }
        for plan in plans {
            writeln!(out, "agent {}", Printable(&plan.agent))?;
            for source in &plan.sources {
                for step in flumen_config::steps(plan, source) {
                    writeln!(out, "  {}: {}", Printable(&source.name), Printable(&step))?;
                }
            }
            for Flow { route, promise } in flumen_config::flows(plan) {
                writeln!(out, "  {}\n    promise: {}", Printable(&route), Printable(&promise))?;
            }
        }
        let counted = |severity, word| match self.count(severity) {
            1 => format!("1 {word}"),
            count => format!("{count} {word}s"),
        };
        writeln!(out, "{}, {}", counted(Severity::Error, "error"), counted(Severity::Warning, "warning"))
    }
}
