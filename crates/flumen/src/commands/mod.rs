//! One file for each command.

mod agent;
mod check;

use flumen_core::Result;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run an agent until SIGTERM or SIGINT
    #[command(alias = "node")]
    Agent(agent::Args),
    /// Show a configuration's problems, then each flow and its promise. Starts and contacts nothing
    Check(check::Args),
}

impl Command {
    /// An error is logged, and makes the exit code 1.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Agent(args) => agent::run(args),
            Self::Check(args) => check::run(args),
        }
    }
}
