//! One file for each command.

mod agent;
mod channel;
mod check;
mod deadletter;

use flumen_core::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run an agent until SIGTERM or SIGINT
    #[command(alias = "node")]
    Agent(agent::Args),
    /// Show a configuration's problems, then each flow and its promise. Starts and contacts nothing
    Check(check::Args),
    /// Show or verify the file channels of a stopped agent
    Channel(channel::Args),
    /// List, show, replay or delete the events that sinks have set aside
    Deadletter(deadletter::Args),
}

impl Command {
    /// An error is logged, and makes the exit code 1.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Agent(args) => agent::run(args),
            Self::Check(args) => check::run(args),
            Self::Channel(args) => channel::run(args),
            Self::Deadletter(args) => deadletter::run(args),
        }
    }
}
