//! From the options that name a configuration to its plan and its state folder.

mod backup;
mod earlier;
mod edits;
mod file_events;
mod http;
mod options;
mod place;
mod zookeeper;

pub use earlier::Earlier;
pub use edits::{Edits, Origin};
pub use options::FileArgs;
pub use place::read_properties;

use crate::launch;
use crate::state::Run;
use flumen_config::{Commands, Configuration, Diagnostic};
use flumen_core::component::Launch;
use flumen_core::plan::Plan;
use flumen_core::settings::Severity;
use flumen_core::{Error, Result};
use options::Options;
use place::Place;
use std::path::PathBuf;
use std::sync::Arc;

// The options of each command that works on one agent.
#[derive(clap::Args)]
pub struct AgentArgs {
    #[command(flatten)]
    file: FileArgs,
    /// For state that the configuration gives no place [default: ~/.flumen/<AGENT>-<hash of the files' paths>]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

/// An agent whose configuration has no errors.
pub struct Configured {
    pub plan: Plan,
    pub run: Run,
    pub state_dir: PathBuf,
    pub launch: Arc<Launch>,
}

/// What each of a configuration's places holds.
type Texts = Vec<Vec<u8>>;

impl AgentArgs {
    pub fn load(&self) -> Result<Configured> {
        self.load_to_run().map(|(configured, _)| configured)
    }

    pub fn load_to_run(&self) -> Result<(Configured, Origin)> {
        let (mut options, launch) = (self.file.options()?, launch::get());
        let Some(agent) = &options.agent else { options::exit_for_want_of("--name <AGENT>") };
        let identities: Vec<_> = options.places.iter().map(Place::identity).collect::<Result<_>>()?;
        let mut run = Run::new(agent, options.places.iter().map(Place::in_full).collect(), &identities);
        let state_dir = match &self.state_dir {
            Some(given) => std::path::absolute(given)?,
            None => run.default_folder(&launch)?,
        };
        let is_remote = options.places.iter().any(Place::is_remote);
        options.backup = options.backup.or(is_remote.then(|| state_dir.join(backup::DEFAULT_NAME)));

        let planned = |configuration, texts| Ok((options.plan(&configuration)?, configuration, texts));
        let from_backup = |cause| planned(backup::read(options.backup.as_ref(), cause)?, None);
        let (plan, configuration, texts) = match options.fetch() {
            // One bad edit on a server must not keep a whole fleet from starting.
            Ok(texts) if is_remote => planned(options.parse(&texts), Some(texts)).or_else(from_backup),
            Ok(texts) => planned(options.parse(&texts), Some(texts)),
            Err(error) => from_backup(error),
        }?;
        run.configuration = configuration.hash();
        let state_dir = if self.state_dir.is_some() || is_remote { state_dir } else { run.follow_move(state_dir) };
        Ok((Configured { plan, run, state_dir, launch }, Origin { options, configuration, texts }))
    }
}

impl Options {
    /// Every file, in order. If one cannot be had, the backup stands in for all.
    pub fn read(&self) -> Result<Configuration> {
        self.fetch().map(|texts| self.parse(&texts)).or_else(|error| backup::read(self.backup.as_ref(), error))
    }

    fn fetch(&self) -> Result<Texts> {
        self.places.iter().map(|place| place.read(self.login.as_ref())).collect()
    }

    fn parse(&self, texts: &Texts) -> Configuration {
        let mut configuration = Configuration::default();
        self.places.iter().zip(texts).for_each(|(place, text)| configuration.add(&place.to_string(), text));
        configuration
    }

    /// The plan of the named agent, or of the only one. Logs every problem, and fails if one is an error.
    pub fn plan(&self, configuration: &Configuration) -> Result<Plan> {
        let name = configuration.name();
        if self.agents(configuration).len() != 1 {
            let count = configuration.agents().len();
            return Err(Error::retry(format_args!("{name} has {count} agents; name one with -n")));
        }
        self.problems.iter().for_each(|problem| log_problem(problem, &problem.to_string()));
        if self.problems.iter().any(Diagnostic::is_error) {
            return Err(Error::retry("the options have errors"));
        }
        self.plan_or_first_error(configuration).map_err(|_| Error::retry(format_args!("{name} has errors")))
    }

    /// The error goes into the status, so it quotes no value: one that is malformed may still hold a password.
    fn plan_or_first_error(&self, configuration: &Configuration) -> Result<Plan, String> {
        let loaded =
            configuration.load(&self.agents(configuration)[0], crate::catalog(), &launch::get(), Commands::Run);
        loaded.diagnostics.iter().for_each(|problem| log_problem(problem, &configuration.show(problem)));
        let bare =
            |it: &Diagnostic| configuration.show(&Diagnostic::error(it.line, &it.key, "see the agent's log", ""));
        let first = || loaded.diagnostics.iter().find(|it| it.is_error()).map(bare);
        loaded.plan.ok_or_else(|| first().unwrap_or_default())
    }

    /// The named agent, or all.
    pub fn agents(&self, configuration: &Configuration) -> Vec<String> {
        self.agent.clone().map_or_else(|| configuration.agents(), |name| vec![name])
    }
}

pub fn log_problem(problem: &Diagnostic, text: &str) {
    match problem.severity {
        Severity::Note => log::debug!("{text}"),
        Severity::Warning => log::warn!("{text}"),
        Severity::Error => log::error!("{text}"),
    }
}
