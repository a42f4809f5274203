//! The flumen agent as a library, for building one that has sources and sinks of your own.
//!
//! A component declares its keys with [`settings!`], and implements the traits in [`source`] or [`sink`]. [`main`] is
//! the whole command line. `docs/extending.md` is the guide, and `examples/custom-agent` a complete agent.

mod allocator;
mod commands;
mod configuration;
mod control;
mod flume_ng;
mod launch;
mod logging;
mod monitoring;
mod output;
mod quantity;
mod runtime;
mod state;
mod systemd;

pub use flumen_core::batch::Headers;
pub use flumen_core::component::{Claim, Context, Describe, Trial};
pub use flumen_core::{Batch, Doing, Error, Result, settings};

/// What is needed to write a source.
pub mod source {
    pub use flumen_core::component::{Intake, Offer, Receipt, Source, SourcePromise, SourceSettings, Stop, until};
}

/// What is needed to write a sink.
pub mod sink {
    pub use flumen_core::component::{Checkpoint, Delivery, Notebook, Pace, SetAside, Sink, SinkPromise, SinkSettings};
}

use clap::Parser;
use flumen_core::component::{Catalog, Type};
use settings::Settings;
use std::process::ExitCode;
use std::sync::OnceLock;

/// The types that an agent has besides flumen's own. Where a name is taken, they come first.
#[derive(Default)]
pub struct Types {
    catalog: Catalog,
    /// Their log lines are shown as flumen's own are.
    crates: Vec<&'static str>,
}

impl Types {
    /// Adds a source, under the names that its [`settings!`] give.
    pub fn source<S: Settings + source::SourceSettings>(mut self) -> Self {
        self.catalog.sources.push(Type::source::<S>());
        self.logging_crate_of::<S>()
    }

    /// Adds a sink, under the names that its [`settings!`] give.
    pub fn sink<S: Settings + sink::SinkSettings>(mut self) -> Self {
        self.catalog.sinks.push(Type::sink::<S>());
        self.logging_crate_of::<S>()
    }

    fn logging_crate_of<S>(mut self) -> Self {
        self.crates.extend(std::any::type_name::<S>().split("::").next());
        self
    }
}

#[derive(Parser)]
#[command(
    version,
    about,
    after_help = "Examples:
  flumen check -f flume.conf
  flumen agent -n a1 -f flume.conf
  flumen why"
)]
struct CommandLine {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    launch: launch::Args,
    #[command(flatten)]
    log: logging::LogArgs,
}

/// Runs the command that the process's arguments name.
///
/// Call it once, first thing, before any thread starts: it changes the environment, and to take in `flume-env.sh` it
/// executes the program a second time.
pub fn main(Types { catalog: extra, crates }: Types) -> ExitCode {
    allocator::tune();
    let mut catalog = flumen_components::catalog();
    catalog.sources.splice(..0, extra.sources);
    catalog.sinks.splice(..0, extra.sinks);
    CATALOG.get_or_init(|| catalog);

    let CommandLine { command, launch, log } = CommandLine::parse_from(flume_ng::translate(std::env::args_os()));
    let prepared = launch.prepare(command.may_run_scripts());
    log.install(crates);
    let code = prepared.and_then(|()| if launch.dry_run { launch::describe() } else { command.run() });
    let code = code.unwrap_or_else(|error| {
        log::error!("{error}");
        ExitCode::FAILURE
    });
    log::logger().flush();
    code
}

static CATALOG: OnceLock<Catalog> = OnceLock::new();

/// Every type that a configuration may name.
fn catalog() -> &'static Catalog {
    CATALOG.get().expect("main has set it")
}
