//! Where an agent's state folder is, and whose a given one is.

use flumen_core::component::Launch;
use flumen_core::{Env, Error, Result, value_file};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The packages' units give each agent a folder in this one.
pub const OF_SERVICES: &str = "/var/lib/flumen";
const IN_HOME: &str = ".flumen";
const FILE_NAME: &str = "last-run.v1";

/// What an agent notes in its state folder at each start and reload.
#[derive(PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub agent: String,
    /// Where its configuration is: whole paths, and URLs without their secrets.
    pub places: Vec<String>,
    /// A hash of those places, secrets included.
    identity: String,
    /// The hash of the configuration's keys and values.
    pub configuration: String,
}

impl Run {
    pub fn new(agent: &str, places: Vec<String>, identities: &[Vec<u8>]) -> Self {
        let identity = format!("{:016x}", twox_hash::XxHash3_64::oneshot(&identities.join(&0)));
        Self { agent: agent.into(), places, identity, configuration: String::new() }
    }

    /// `None` if no agent has run there.
    pub fn last_in(state_dir: &Path) -> Result<Option<Self>> {
        value_file::read(&*Env::real().disk, &state_dir.join(FILE_NAME))
    }

    /// For an agent that is about to lock the folder. If another has the lock, that start fails and says so.
    pub fn note_before_start(&self, state_dir: &Path) {
        if let Ok(_lock) = Env::real().disk.lock_folder(state_dir) {
            self.note(state_dir);
        }
    }

    /// The caller holds the folder's lock. Blocks.
    pub fn note(&self, state_dir: &Path) {
        if !Self::last_in(state_dir).is_ok_and(|last| last.as_ref() == Some(self))
            && let Err(error) = value_file::write(&*Env::real().disk, &state_dir.join(FILE_NAME), self)
        {
            log::warn!("{error}");
        }
    }

    /// Its configuration may have been edited or moved since, but not both.
    pub fn is_same_agent(&self, other: &Self) -> bool {
        self.agent == other.agent && (self.identity == other.identity || self.configuration == other.configuration)
    }

    fn has_lost_a_file(&self) -> bool {
        self.places.iter().map(Path::new).any(|it| it.is_absolute() && it.try_exists().is_ok_and(|exists| !exists))
    }

    /// Many agents on one host are all called `a1`, so their configurations' places tell them apart.
    pub fn default_folder(&self, launch: &Launch) -> Result<PathBuf> {
        let home = launch.properties.get("user.home").map(PathBuf::from).or_else(std::env::home_dir);
        let home = home.ok_or_else(|| Error::retry("the user has no home folder; give --state-dir"))?;
        let name = format!("{}-{}", self.agent.replace('/', "_"), self.identity);
        Ok(std::path::absolute(home)?.join(IN_HOME).join(name))
    }

    /// The default folder, unless the agent has one from before its file was moved, or another has moved away with it.
    pub fn follow_move(&self, default: PathBuf) -> PathBuf {
        let is_forsaken = |folder: &Path, last: &Self| last.has_lost_a_file() && !is_in_use(folder);
        let present = Self::last_in(&default).ok().flatten();
        if default.exists() && present.as_ref().is_none_or(|last| last.identity == self.identity) {
            return default;
        }
        let namesakes = self.namesakes_beside(&default);
        let is_moved =
            |(folder, last): &&(PathBuf, Self)| last.configuration == self.configuration && is_forsaken(folder, last);
        let moved: Vec<_> = namesakes.iter().filter(is_moved).collect();
        match (namesakes.iter().find(|(_, last)| last.identity == self.identity), &moved[..]) {
            (Some((folder, _)), _) | (None, [(folder, _)]) => folder.clone(),
            _ if present.is_none_or(|last| is_forsaken(&default, &last)) => default,
            _ => {
                let mut spares = (2u32..).map(|number| default.with_added_extension(number.to_string()));
                spares.find(|spare| !spare.join(FILE_NAME).exists()).expect("one of them is free")
            }
        }
    }

    /// For an agent that is about to make this default folder.
    pub fn warn_of_forsaken(&self, state_dir: &Path) {
        if state_dir.exists() {
            return;
        }
        for (folder, last) in self.namesakes_beside(state_dir) {
            if (last.configuration == self.configuration || last.has_lost_a_file()) && !is_in_use(&folder) {
                let (agent, places, folder) = (&self.agent, last.places.join(" "), folder.display());
                log::warn!(
                    "starting with a new state folder; if the stopped agent {agent} of {places} was this one, \
                     restart with --state-dir {folder}, or what it left unfinished stays so"
                );
            }
        }
    }

    /// None if `folder` is no default one.
    fn namesakes_beside(&self, folder: &Path) -> Vec<(PathBuf, Self)> {
        let parent = folder.parent().filter(|parent| parent.ends_with(IN_HOME));
        let with_run = |folder: PathBuf| Self::last_in(&folder).ok()?.map(|last| (folder, last));
        parent.into_iter().flat_map(folders_in).filter_map(with_run).filter(|(_, it)| it.agent == self.agent).collect()
    }
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

pub fn is_in_use(state_dir: &Path) -> bool {
    crate::control::state_dirs().is_ok_and(|running| running.iter().any(|it| is_same_file(it, state_dir)))
}

/// Those of agents that were started without `--state-dir`, or by the units. They may be stopped.
pub fn usual_folders() -> Vec<PathBuf> {
    let parents = std::env::home_dir().map(|home| home.join(IN_HOME)).into_iter().chain([OF_SERVICES.into()]);
    parents.flat_map(|parent| folders_in(&parent)).collect()
}

pub fn folders_in(parent: &Path) -> Vec<PathBuf> {
    std::fs::read_dir(parent).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// What root wrote in the place of another user's agent, that agent could not open.
pub fn refuse_root_in(state_dir: &Path) -> Result<()> {
    match std::fs::metadata(state_dir.join(FILE_NAME)).map(|file| file.uid()) {
        Ok(owner @ 1..) if rustix::process::geteuid().is_root() => Err(Error::retry(format_args!(
            "the agent in {} is stopped, and could not open files of root's; run this under sudo -u '#{owner}'",
            state_dir.display()
        ))),
        _ => Ok(()),
    }
}
