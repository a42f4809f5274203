//! From the options that name a configuration to its plan and its state folder.

use flumen_core::component::Launch;
use flumen_core::limits::MIB;
use flumen_core::plan::Plan;
use flumen_core::{Doing, Error, Result};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

const LONGEST_FILE: usize = 4 * MIB;

/// The options of each command that works on one agent.
#[derive(clap::Args)]
pub struct AgentArgs {
    /// The agent's name in the configuration
    #[arg(short, long, value_name = "AGENT")]
    name: String,
    #[command(flatten)]
    file: FileArgs,
    /// For state that the configuration gives no place [default: ~/.flumen/<AGENT>-<hash of FILE's path>]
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
        let (plan, path, launch) = (self.file.load(Some(&self.name))?, &self.file.conf_file, self.file.launch());
        let state_dir = match &self.state_dir {
            Some(given) => std::path::absolute(given)?,
            None => default_state_dir(&self.name, path, &launch)?,
        };
        Ok(Configured { plan, state_dir, launch })
    }
}

/// Many agents on one host are all called `a1`, so the file's path tells them apart.
fn default_state_dir(agent: &str, file: &Path, launch: &Launch) -> Result<PathBuf> {
    let home = launch.properties.get("user.home").map(PathBuf::from).or_else(std::env::home_dir);
    let home = home.ok_or_else(|| Error::retry("the user has no home folder; give --state-dir"))?;
    // Links are not followed: a deployment that points one at a new version must keep its state.
    let mut path = PathBuf::new();
    for component in std::path::absolute(file)?.components() {
        match component {
            Component::ParentDir => drop(path.pop()),
            _ => path.push(component),
        }
    }
    let hash = xxhash_rust::xxh3::xxh3_64(path.as_os_str().as_encoded_bytes());
    Ok(std::path::absolute(home)?.join(".flumen").join(format!("{}-{hash:016x}", agent.replace('/', "_"))))
}

/// The options that say how to read a configuration.
#[derive(clap::Args)]
pub struct FileArgs {
    /// The configuration, a Flume properties file
    #[arg(short = 'f', long, value_name = "FILE")]
    pub conf_file: PathBuf,
    /// A folder that holds Hadoop's site files
    #[arg(short, long, value_name = "DIR")]
    conf: Option<PathBuf>,
    /// A system property, as in -Dflume.monitoring.type=http
    #[arg(short = 'D', value_name = "NAME=VALUE")]
    properties: Vec<String>,
}

impl FileArgs {
    /// The plan of this agent, or of the file's only one. Logs every problem, and fails if one is an error.
    pub fn load(&self, agent: Option<&str>) -> Result<Plan> {
        let (text, path) = (self.read()?, &self.conf_file);
        let agents = agent.map_or_else(|| flumen_config::agents(&text), |name| vec![name.into()]);
        let [agent] = &agents[..] else {
            return Err(Error::retry(format_args!("{} has {} agents; name one with -n", path.display(), agents.len())));
        };
        let loaded = flumen_config::load(&text, agent, &flumen_components::catalog(), &self.launch());
        for diagnostic in &loaded.diagnostics {
            let level = if diagnostic.is_error() { log::Level::Error } else { log::Level::Warn };
            log::log!(level, "{}", diagnostic.in_file(path));
        }
        loaded.plan.ok_or_else(|| Error::retry(format_args!("{} has errors", path.display())))
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let mut text = Vec::new();
        let cannot_read = || format!("cannot read {}", self.conf_file.display());
        let file = std::fs::File::open(&self.conf_file).doing(cannot_read)?;
        if file.take(LONGEST_FILE as u64 + 1).read_to_end(&mut text).doing(cannot_read)? > LONGEST_FILE {
            return Err(Error::retry("a configuration may have at most 4 MiB").doing(cannot_read()));
        }
        Ok(text)
    }

    pub fn launch(&self) -> Arc<Launch> {
        let properties = self.properties.iter().map(|text| text.split_once('=').unwrap_or((text, "")));
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        Arc::new(Launch {
            conf_dir: self.conf.clone(),
            properties: properties.map(|(name, value)| (name.into(), value.into())).collect(),
            variables: std::env::vars_os().filter_map(as_text).collect(),
        })
    }
}
