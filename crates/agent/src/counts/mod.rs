//! An agent's hourly counts, as `flumen audit` gets them from a running or a stopped one.

pub(crate) mod telling;

pub use telling::{Heard, read_heard, read_told};

use crate::{Site, View};
use flumen_channels::counts::read_counts;
use flumen_core::counts::{Hour, Page, Row};
use flumen_core::env::Disk;
use flumen_core::plan::Plan;
use flumen_core::{Doing, Env, Error, Result, value_file};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const INDEX: &str = "channels.v1";

/// What one agent has counted for one hour.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sheet {
    /// `HOST/AGENT`.
    pub agent: String,
    /// Tells agents of one name apart. It is drawn once for each state folder.
    pub id: u64,
    pub hour: Hour,
    /// When it was made, if the agent was running.
    pub at_ms: Option<i64>,
    /// By name. Those without counts are left out.
    pub channels: Vec<(String, Page)>,
}

impl Sheet {
    /// Whether the agent can have read more in that hour.
    pub fn is_early(&self) -> bool {
        self.at_ms.is_some_and(|at_ms| at_ms < self.hour.end_ms())
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.channels.iter().flat_map(|(_, page)| &page.rows)
    }
}

/// Where the ledgers are, of the channels that an agent has now or had once.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Index {
    agent: String,
    id: u64,
    names: BTreeMap<PathBuf, String>,
}

impl Index {
    fn read(disk: &dyn Disk, state_dir: &Path) -> Result<Self> {
        let missing = || Error::retry(format_args!("{} is not the state folder of an agent", state_dir.display()));
        value_file::read(disk, &state_dir.join(INDEX))?.ok_or_else(missing)
    }

    fn sheet(&self, hour: Hour, at_ms: Option<i64>, pages: Vec<Page>) -> Sheet {
        let channels = self.names.values().cloned().zip(pages).filter(|(_, page)| *page != Page::default()).collect();
        Sheet { agent: self.agent.clone(), id: self.id, hour, at_ms, channels }
    }
}

pub(crate) fn sender(plan: &Plan, env: &Env) -> String {
    format!("{}/{}", env.machine.host_name(), plan.agent)
}

/// A new one is saved along with the first channel.
pub(crate) async fn agent_id(env: &Env, state_dir: &Path) -> u64 {
    let (new, state_dir) = (env.machine.random(), state_dir.to_owned());
    env.blocking(move |disk| Index::read(disk, &state_dir).map_or(new, |index| index.id)).await
}

/// Notes where the channels' ledgers are. The agent runs without that, so a full disk does not keep it from starting.
pub(crate) async fn note_channels(Site { env, id, state_dir, .. }: &Site, plan: &Plan, homes: Vec<PathBuf>) {
    let (agent, id, state_dir) = (sender(plan, env), *id, state_dir.clone());
    let names = Vec::from_iter(plan.channels.iter().map(|channel| channel.name.clone()));
    let note = move |disk: &dyn Disk| {
        let before = Index::read(disk, &state_dir).unwrap_or_default();
        let mut now = Index { agent, id, ..before.clone() };
        for (home, name) in homes.into_iter().map(|home| std::path::absolute(&home).unwrap_or(home)).zip(names) {
            // A state folder may be moved or copied, and then read on another machine.
            let within =
                std::path::absolute(&state_dir).ok().and_then(|it| Some(home.strip_prefix(it).ok()?.to_owned()));
            now.names.insert(within.unwrap_or(home), name);
        }
        if now != before {
            return value_file::write(disk, &state_dir.join(INDEX), &now);
        }
        // A kill may have left its name unsynced. A power cut would then change an id that others already wait for.
        disk.sync_folder(&state_dir).doing(|| format!("cannot sync {}", state_dir.display()))
    };
    if let Err(error) = env.blocking(note).await {
        log::warn!("{error}; `flumen audit` may miss a channel");
    }
}

/// Of a running agent.
pub async fn sheet(env: &Env, view: &View, state_dir: &Path, hour: Hour) -> Result<Sheet> {
    let (at_ms, folder) = (env.now_ms(), state_dir.to_owned());
    let index = env.blocking(move |disk| Index::read(disk, &folder)).await?;
    let mut pages = Vec::new();
    for home in index.names.keys().map(|home| state_dir.join(home)) {
        let is_there =
            |it: &&crate::ViewedChannel| std::path::absolute(&it.home).ok() == std::path::absolute(&home).ok();
        pages.push(match view.channels.iter().find(is_there).and_then(|it| it.channel.upgrade()) {
            Some(channel) => channel.counts(hour).await?,
            None => env.blocking(move |disk| read_counts(disk, &home, hour)).await?,
        });
    }
    Ok(index.sheet(hour, Some(at_ms), pages))
}

/// Of a stopped agent.
pub fn read_sheet(disk: &dyn Disk, state_dir: &Path, hour: Hour) -> Result<Sheet> {
    let index = Index::read(disk, state_dir)?;
    let pages = index.names.keys().map(|home| read_counts(disk, &state_dir.join(home), hour));
    Ok(index.sheet(hour, None, pages.collect::<Result<_>>()?))
}

/// Also if they cannot be read, so that an audit names the folder.
pub fn has_counts(disk: &dyn Disk, state_dir: &Path) -> bool {
    let index = state_dir.join(INDEX);
    disk.metadata(&index).is_ok() || value_file::refuse_newer(disk, &index).is_err()
}
