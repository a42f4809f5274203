//! `flumen check`

use crate::configuration::FileArgs;
use flumen_config::{Diagnostic, Flow, Printable};
use flumen_core::Result;
use flumen_core::plan::Plan;
use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The agent to check [default: all in the file]
    #[arg(short, long, value_name = "AGENT")]
    name: Option<String>,
    #[command(flatten)]
    file: FileArgs,
    /// Exit with 1 on warnings too
    #[arg(long)]
    strict: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (text, launch, catalog) = (args.file.read()?, args.file.launch(), flumen_components::catalog());
    let agents = args.name.map_or_else(|| flumen_config::agents(&text), |name| vec![name]);

    // A set, since a stray line is reported for each agent.
    let mut diagnostics = BTreeSet::new();
    let mut plans = Vec::new();
    for agent in &agents {
        let loaded = flumen_config::load(&text, agent, &catalog, &launch);
        diagnostics.extend(loaded.diagnostics);
        plans.extend(loaded.plan);
    }
    if agents.is_empty() {
        let fix = "an agent lists its components, as in a1.channels = c1";
        diagnostics.insert(Diagnostic::error(0, "", "there is no agent", fix));
    }

    match print(&args.file.conf_file, &diagnostics, &plans) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        printed => printed?,
    }
    let has_failed = diagnostics.iter().any(|diagnostic| args.strict || diagnostic.is_error());
    Ok(if has_failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

fn print(file: &Path, diagnostics: &BTreeSet<Diagnostic>, plans: &[Plan]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    for diagnostic in diagnostics {
        writeln!(out, "{}", diagnostic.in_file(file))?;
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
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let counted = |count, word| format!("{count} {word}{}", if count == 1 { "" } else { "s" });
    writeln!(out, "{}, {}", counted(errors, "error"), counted(diagnostics.len() - errors, "warning"))
}
