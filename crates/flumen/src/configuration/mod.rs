//! From the options that name a configuration to its plan and its state folder.

mod backup;
mod edits;
mod http;
mod options;
mod place;

pub use options::FileArgs;
pub use place::read_properties;

use crate::launch;
use flumen_config::{Commands, Configuration, Diagnostic};
use flumen_core::component::Launch;
use flumen_core::plan::Plan;
use flumen_core::settings::Severity;
use flumen_core::{Error, Result};
use options::Options;
use place::Place;
use std::path::PathBuf;
use std::sync::Arc;

/// The options of each command that works on one agent.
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
    pub state_dir: PathBuf,
    pub launch: Arc<Launch>,
}

impl AgentArgs {
    pub fn load(&self) -> Result<Configured> {
        self.load_and(|_, _| ())
    }

    /// For `agent`, the one command that writes the copy which `-b` asks for, and that outlasts an edit.
    pub fn load_to_run(&self) -> Result<Configured> {
        self.load_and(|options, configuration| {
            backup::save(options, configuration);
            let file = |place: &Place| if let Place::File(path) = place { Some(path.clone()) } else { None };
            edits::warn_of(options.places.iter().filter_map(file).collect());
        })
    }

    fn load_and(&self, when_loaded: impl FnOnce(&Options, &Configuration)) -> Result<Configured> {
        let (options, launch) = (self.file.options()?, launch::get());
        let Some(agent) = &options.agent else { options::exit_for_want_of("--name <AGENT>") };
        let configuration = options.read()?;
        let plan = options.plan(&configuration)?;
        when_loaded(&options, &configuration);
        let state_dir = match &self.state_dir {
            Some(given) => std::path::absolute(given)?,
            None => default_state_dir(agent, &options.places, &launch)?,
        };
        Ok(Configured { plan, state_dir, launch })
    }
}

/// Many agents on one host are all called `a1`, so their files' paths tell them apart.
fn default_state_dir(agent: &str, places: &[Place], launch: &Launch) -> Result<PathBuf> {
    let home = launch.properties.get("user.home").map(PathBuf::from).or_else(std::env::home_dir);
    let home = home.ok_or_else(|| Error::retry("the user has no home folder; give --state-dir"))?;
    let identities: Vec<_> = places.iter().map(Place::identity).collect::<Result<_>>()?;
    let hash = xxhash_rust::xxh3::xxh3_64(&identities.join(&0));
    Ok(std::path::absolute(home)?.join(".flumen").join(format!("{}-{hash:016x}", agent.replace('/', "_"))))
}

impl Options {
    /// Every file, in order. If one cannot be had, the backup stands in for all.
    pub fn read(&self) -> Result<Configuration> {
        let mut configuration = Configuration::default();
        for place in &self.places {
            match place.read(self.login.as_ref()) {
                Ok(text) => configuration.add(&place.to_string(), &text),
                Err(error) => return backup::read(self, error),
            }
        }
        Ok(configuration)
    }

    /// The plan of the named agent, or of the only one. Logs every problem, and fails if one is an error.
    pub fn plan(&self, configuration: &Configuration) -> Result<Plan> {
        let name = configuration.name();
        let [agent] = &self.agents(configuration)[..] else {
            let count = configuration.agents().len();
            return Err(Error::retry(format_args!("{name} has {count} agents; name one with -n")));
        };
        self.problems.iter().for_each(|problem| log_problem(problem, &problem.to_string()));
        if self.problems.iter().any(Diagnostic::is_error) {
            return Err(Error::retry("the options have errors"));
        }
        let loaded = configuration.load(agent, crate::catalog(), &launch::get(), Commands::Run);
        loaded.diagnostics.iter().for_each(|problem| log_problem(problem, &configuration.show(problem)));
        loaded.plan.ok_or_else(|| Error::retry(format_args!("{name} has errors")))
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
