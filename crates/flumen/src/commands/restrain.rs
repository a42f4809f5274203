//! `flumen pause`, `throttle` and `resume`

use crate::control::{self, AgentAddress};
use crate::output::Format;
use crate::runtime;
use flumen_config::Printable;
use flumen_core::Result;
use flumen_core::stats::Restraint;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Action {
    /// Have a source take in nothing, or a sink deliver nothing. Its events wait
    #[command(after_help = "Example:\n  flumen pause k1")]
    Pause {
        #[command(flatten)]
        force: Force,
        #[command(flatten)]
        which: Which,
    },
    /// Limit the rate of a source or a sink
    #[command(after_help = "Examples:\n  flumen throttle k1 5MB/s\n  flumen throttle r1 2000")]
    Throttle {
        #[command(flatten)]
        force: Force,
        /// Events a second, or bytes with a unit such as KB or MB
        #[arg(index = 2, value_parser = control::throttle)]
        rate: Restraint,
        #[command(flatten)]
        which: Which,
    },
    /// End a pause or a throttle
    #[command(after_help = "Example:\n  flumen resume k1")]
    Resume(Which),
}

#[derive(clap::Args)]
pub struct Force {
    /// Even a source on UDP, which then loses datagrams
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct Which {
    /// A source or a sink, as k1 or sink.k1
    #[arg(index = 1)]
    component: String,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    agent: AgentAddress,
}

pub fn run(action: Action) -> Result<ExitCode> {
    let (Which { component, format, agent }, restraint, force) = match action {
        Action::Pause { which, force } => (which, Some(Restraint::Paused), force.force),
        Action::Throttle { which, rate, force } => (which, Some(rate), force.force),
        Action::Resume(which) => (which, None, false),
    };
    let change = runtime::block_on(async { agent.find().await?.restrain(&component, restraint, force).await })?;
    let end = if change.now.is_some() { ", until `flumen resume` or until the agent stops" } else { "" };
    format.print(&change, |out| writeln!(out, "{}{end}", Printable(&change.to_string())))?;
    Ok(ExitCode::SUCCESS)
}
