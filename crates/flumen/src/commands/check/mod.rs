//! `flumen check`

mod connect;
mod report;

use crate::configuration::FileArgs;
use crate::launch;
use crate::output::{self, Format};
use flumen_config::{Commands, Diagnostic};
use flumen_core::budget::MEMORY_PROPERTY;
use flumen_core::plan::Plan;
use flumen_core::settings::Severity;
use flumen_core::{Env, Error, Result};
use report::Report;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flumen check -f flume.conf
  flumen check -c conf -n a1 -f flume.conf --connect --strict --json")]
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
    connect: connect::Args,
    #[command(flatten)]
    format: Format,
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

    let mut report = Report::new(&options.problems, &configuration, &diagnostics, &plans);
    // People get each part as soon as it is known.
    if !args.format.json {
        output::print(|out| report.write(out))?;
    }
    report.trials = connect::run(&args.connect, &plans, args.format)?;
    let has_connected = report.trials.iter().all(|trial| trial.error.is_none());
    report.passed = has_connected && report.errors == 0 && !(args.strict && report.warnings > 0);
    args.format.print(&report, |_| Ok(()))?;
    Ok(output::exit_code(report.passed))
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
