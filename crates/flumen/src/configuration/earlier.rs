//! Copies of the configurations whose file channels a reload has yet to empty, so that a restart goes on with that.

use super::place::Place;
use super::{Configured, backup};
use flumen_agent::Agent;
use flumen_config::{Commands, Configuration};
use flumen_core::plan::{Plan, PlannedChannel};
use flumen_core::{Env, Error, Result};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Earlier {
    folder: PathBuf,
    /// The hashes for which there are copies.
    kept: BTreeSet<String>,
}

impl Earlier {
    /// With the plans of the copies, oldest first. Blocks.
    pub fn read(configured: &Configured) -> (Self, Vec<Plan>) {
        let folder = configured.state_dir.join("earlier");
        let mut files: Vec<_> = fs::read_dir(&folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
        files.retain(|file| file.extension().is_some_and(|it| it == "properties"));
        files.sort_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
        let plan = |file: &PathBuf| {
            let cannot = |error: &Error| log::error!("{error}, so the channels that it alone has are not emptied");
            plan_of(file, configured).inspect_err(cannot).ok()
        };
        let plans: Vec<_> = files.iter().filter_map(plan).collect();
        (Self { folder, kept: plans.iter().map(|plan| plan.hash.clone()).collect() }, plans)
    }

    /// Call it before a reload replaces `running`, which was made of `configuration`. It fails if a restart could then
    /// not find the events of a channel.
    pub(super) async fn keep(&mut self, configuration: &Configuration, running: &Plan, next: &Plan) -> Result<()> {
        let durable: Vec<_> = running.channels.iter().filter(|it| it.settings.is_durable()).collect();
        if durable.is_empty() {
            return Ok(());
        }
        let (hash, text) = (configuration.hash(), configuration.to_properties());
        let path = self.path(&hash);
        let stays = |old: &&PlannedChannel| {
            next.channels.iter().any(|it| it.name == old.name && it.properties == old.properties)
        };
        match Env::real().blocking(move |_| backup::save(&path, &text)).await {
            Ok(()) => _ = self.kept.insert(hash),
            Err(error) if durable.iter().all(stays) => log::warn!("{error}"),
            Err(error) => return Err(error.doing("a restart would forget the channels that this replaces")),
        }
        Ok(())
    }

    pub async fn forget_emptied(&mut self, agent: &Agent) {
        let needed = agent.earlier_plans();
        for hash in Vec::from_iter(self.kept.extract_if(.., |hash| !needed.contains(hash))) {
            let path = self.path(&hash);
            if let Err(error) = Env::real().blocking(move |disk| disk.remove_if_there(&path)).await {
                log::warn!("cannot delete the copy of configuration {hash} in {}: {error}", self.folder.display());
            }
        }
    }

    fn path(&self, hash: &str) -> PathBuf {
        self.folder.join(format!("{hash}.properties"))
    }
}

fn plan_of(file: &Path, Configured { plan, launch, .. }: &Configured) -> Result<Plan> {
    let (place, mut configuration) = (Place::File(file.into()), Configuration::default());
    configuration.add(&place.to_string(), &place.read(None)?);
    let loaded = configuration.load(&plan.agent, crate::catalog(), launch, Commands::Run);
    loaded.plan.ok_or_else(|| Error::retry(format_args!("{place} has errors")))
}
