//! One file for each command.

mod agent;
mod channel;
mod check;
mod connect;
mod deadletter;
mod decrypt;
mod drain;
mod export;
mod keygen;
mod test;

use flumen_core::component::{Context, Launch};
use flumen_core::plan::{Plan, PlannedSource};
use flumen_core::stats::{Role, Stats};
use flumen_core::{Batch, Env, Error, Result};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run an agent until SIGTERM or SIGINT
    #[command(alias = "node")]
    Agent(agent::Args),
    /// Show a configuration's problems, then each flow and its promise. Contacts nothing without --connect
    Check(check::Args),
    /// Pass standard input through a source's interceptors and selector, and show each event. Starts no source
    Test(test::Args),
    /// Stop an agent's intake, deliver all that it holds, close its files and end it. It may be running or stopped
    Drain(drain::Args),
    /// Show, verify or export the file channels of a stopped agent
    #[command(subcommand)]
    Channel(channel::Action),
    /// List, show, replay or delete the events that interceptors and sinks have set aside
    #[command(subcommand)]
    Deadletter(deadletter::Action),
    /// Make a key file, or add a new active key to one
    Keygen(keygen::Args),
    /// Copy standard input to standard output, with each encrypted value decrypted
    Decrypt(decrypt::Args),
}

impl Command {
    /// An error is logged, and makes the exit code 1.
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Agent(args) => agent::run(args),
            Self::Check(args) => check::run(args),
            Self::Test(args) => test::run(args),
            Self::Drain(args) => drain::run(args),
            Self::Channel(action) => channel::run(action),
            Self::Deadletter(action) => deadletter::run(action),
            Self::Keygen(args) => keygen::run(args),
            Self::Decrypt(args) => decrypt::run(args),
        }
    }
}

/// The error for a component that the command line asks for in vain.
fn lacking(plan: &Plan, kind: &str, name: Option<&String>) -> Error {
    let name = name.map(|name| format!(" named {name}")).unwrap_or_default();
    Error::retry(format_args!("agent {} has no {kind}{name}", plan.agent))
}

/// For interceptors that run without their source. They keep no state.
fn dry_context(source: &PlannedSource, launch: Arc<Launch>) -> Context {
    Context { env: Env::real(), stats: Stats::new(Role::Source, &source.name), state_dir: Default::default(), launch }
}

/// One line, with whatever could steer a terminal escaped.
fn show_event(out: &mut dyn Write, title: impl Display, batch: &Batch, event: usize) -> io::Result<()> {
    let headers: BTreeMap<_, _> = batch.headers(event).collect();
    writeln!(out, "{title}  {headers:?} {:?}", String::from_utf8_lossy(batch.body(event)))
}

/// Standard output, buffered. Once a reader such as `head` has seen enough, the process ends as on SIGPIPE.
fn output() -> impl Write {
    struct Quiet;

    fn end_if_unread<T>(result: io::Result<T>) -> io::Result<T> {
        match result {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(141),
            other => other,
        }
    }

    impl Write for Quiet {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            end_if_unread(io::stdout().write(bytes))
        }

        fn flush(&mut self) -> io::Result<()> {
            end_if_unread(io::stdout().flush())
        }
    }

    io::BufWriter::new(Quiet)
}
