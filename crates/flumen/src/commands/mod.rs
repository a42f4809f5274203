//! One file or folder for each command.

mod agent;
mod audit;
mod avro_client;
mod channel;
mod check;
mod deadletter;
mod decrypt;
mod drain;
mod event;
mod export;
mod keygen;
mod load;
mod manual;
mod plan;
mod restrain;
mod tap;
mod test;
mod top;
mod version;
mod why;

use crate::output::Format;
use flumen_config::Diagnostic;
use flumen_core::component::SinkSettings;
use flumen_core::plan::Plan;
use flumen_core::settings::Section;
use flumen_core::{Error, Result};
use std::process::ExitCode;
use std::sync::Arc;

// Only the options of the command that runs are built, so that an agent does not keep the others' code in memory.
#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run an agent until SIGTERM or SIGINT
    #[command(alias = "node")]
    Agent(agent::Args),
    /// Show a configuration's problems, then each flow and its promise. Contacts nothing without --connect
    Check(check::Args),
    /// Pass standard input through a source's interceptors and selector, and show each event. Starts no source
    Test(test::Args),
    /// Say what holds each flow back, since when, and what to try. With --at, say what did
    Why(why::Args),
    /// Compare what each tier has counted in a day's hours, and name each gap. Exits 1 if there is one
    Audit(audit::Args),
    /// Show a running agent's rates, fill, lag and errors, live
    Top(top::Args),
    /// Show samples of the events that pass a source, an interceptor, a channel or a sink
    Tap(tap::Args),
    #[command(flatten)]
    Restrain(restrain::Action),
    /// Size a channel, its disk and the number of aggregators, and predict the size of files
    Plan(plan::Args),
    /// Stress-test a chain through log files or an avro source, and count what was lost or repeated
    Load(load::Args),
    /// Stop an agent's intake, deliver all that it holds, close its files and end it. It may be running or stopped
    Drain(drain::Args),
    /// Show, verify or export the file channels of a stopped agent
    #[command(subcommand, after_help = "Example:\n  flumen channel verify -n a1 -f flume.conf")]
    Channel(channel::Action),
    /// List, show, replay or delete the events that interceptors and sinks have set aside
    #[command(subcommand, after_help = "Example:\n  flumen deadletter list -n a1 -f flume.conf")]
    Deadletter(deadletter::Action),
    /// Make a key file, or add a new active key to one
    Keygen(keygen::Args),
    /// Copy standard input to standard output, with each encrypted value decrypted
    Decrypt(decrypt::Args),
    /// Send each line of standard input, a file or a folder to an avro source
    AvroClient(avro_client::Args),
    /// Show flumen's version, and the version of Flume that it stands in for
    #[command(after_help = "Example:\n  flumen version --json")]
    Version(Format),
    /// Print the script with which a shell completes flumen's commands and options
    #[command(after_help = "Example:\n  flumen completions bash > ~/.local/share/bash-completion/completions/flumen")]
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
    /// Print the manual page, in roff
    #[command(after_help = "Example:\n  flumen man | man -l -")]
    Man,
    #[command(hide = true)]
    Tool {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        _arguments: Vec<std::ffi::OsString>,
    },
}

impl Command {
    /// Whether `flume-env.sh` is sourced for it.
    pub fn may_run_scripts(&self) -> bool {
        match self {
            Self::Check(args) => args.resolves(),
            Self::Agent(_) | Self::Test(_) | Self::Load(_) | Self::AvroClient(_) => true,
            Self::Drain(_) | Self::Channel(_) | Self::Deadletter(_) => true,
            _ => false,
        }
    }

    /// An error is logged, and makes the exit code 1.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Agent(args) => agent::run(args),
            Self::Check(args) => check::run(args),
            Self::Test(args) => test::run(args),
            Self::Why(args) => why::run(args),
            Self::Audit(args) => audit::run(args),
            Self::Top(args) => top::run(args),
            Self::Tap(args) => tap::run(args),
            Self::Restrain(action) => restrain::run(action),
            Self::Plan(args) => plan::run(args),
            Self::Load(args) => load::run(args),
            Self::Drain(args) => drain::run(args),
            Self::Channel(action) => channel::run(action),
            Self::Deadletter(action) => deadletter::run(action),
            Self::Keygen(args) => keygen::run(args),
            Self::Decrypt(args) => decrypt::run(args),
            Self::AvroClient(args) => avro_client::run(args),
            Self::Version(format) => version::run(format),
            Self::Completions { shell } => manual::completions(shell),
            Self::Man => manual::man(),
            Self::Tool { .. } => {
                Err(Error::retry("flumen does not have Flume's tools; `flumen channel verify` checks a file channel"))
            }
        }
    }
}

/// The error for a component that the command line asks for in vain.
fn lacking(plan: &Plan, kind: &str, name: Option<&String>) -> Error {
    let name = name.map(|name| format!(" named {name}")).unwrap_or_default();
    Error::retry(format_args!("agent {} has no {kind}{name}", plan.agent))
}

/// A sink that options describe. Its problems are logged, with `label` before each key.
fn sink_of(alias: &str, section: &mut Section, label: &str) -> Result<Arc<dyn SinkSettings>> {
    section.launch = crate::launch::get();
    let known = crate::catalog().sinks.iter().rfind(|it| it.spec.alias == alias).expect("the catalog has it");
    let settings = (known.read)(section);
    for problem in std::mem::take(&mut section.problems) {
        let problem = Diagnostic::of(0, format!("{label}{}", problem.key), problem);
        crate::configuration::log_problem(&problem, &problem.to_string());
    }
    settings.ok_or_else(|| Error::retry("the sink's settings have errors"))
}
