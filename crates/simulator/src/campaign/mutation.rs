//! Ways to break the promise from outside the agent, to show that the checks can fail.

use super::properties::OUTPUT;
use super::{Report, Scenario, run_until};
use async_trait::async_trait;
use flumen_core::component::{Backlog, Channel, ChannelSettings, Context, Describe, Lender, Offer, Receipt};
use flumen_core::component::{Interceptor, InterceptorSettings, Traits};
use flumen_core::env::Disk;
use flumen_core::fair::Turn;
use flumen_core::{Env, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub struct Mutation {
    pub name: &'static str,
    /// A scenario that must catch it.
    pub scenario: &'static str,
    pub(super) flaw: Flaw,
}

#[derive(Clone, Copy)]
pub(super) enum Flaw {
    /// The disk ignores the syncs of these files.
    Unsynced(fn(&Path) -> bool),
    /// Each offer gets a fresh id, so no channel can drop a repeat.
    FreshIds,
    /// Interceptors that change their ways at each start say that they do not.
    FalselyRepeatable,
}

pub const MUTATIONS: &[Mutation] = &[
    unsynced("unsynced-segments", "file-hdfs", |path| has_step(path, "batches-")),
    unsynced("unsynced-file-ledger", "file-hdfs", |path| has_step(path, "ledger.")),
    unsynced("unsynced-memory-ledger", "memory-hdfs", |path| has_step(path, "ledger.")),
    unsynced("unsynced-taildir-journal", "memory-hdfs", |path| has_step(path, "taildir")),
    unsynced("unsynced-hdfs-output", "memory-hdfs", |path| path.starts_with(OUTPUT)),
    unsynced("unsynced-file-roll-output", "file-file-roll", |path| path.starts_with(OUTPUT)),
    Mutation { name: "fresh-ids", scenario: "memory-hdfs", flaw: Flaw::FreshIds },
    Mutation { name: "fresh-ids-after-a-hop", scenario: "network-faults", flaw: Flaw::FreshIds },
    Mutation { name: "falsely-repeatable", scenario: "rerouting", flaw: Flaw::FalselyRepeatable },
];

impl Mutation {
    /// Runs its scenario until a run fails, or for so long that one should have.
    pub fn hunt(&self, first_seed: u64) -> Report {
        let scenario = Scenario::named(self.scenario).expect("a scenario's name");
        run_until(scenario, first_seed, Some(self), |report| !report.failures.is_empty() || report.runs == 100)
    }
}

const fn unsynced(name: &'static str, scenario: &'static str, files: fn(&Path) -> bool) -> Mutation {
    Mutation { name, scenario, flaw: Flaw::Unsynced(files) }
}

/// Whether the name of the file, or of a folder above it, begins so.
fn has_step(path: &Path, beginning: &str) -> bool {
    path.iter().any(|name| name.to_string_lossy().starts_with(beginning))
}

pub(super) struct Repeatable(pub Arc<dyn InterceptorSettings>);

impl Describe for Repeatable {}

impl InterceptorSettings for Repeatable {
    fn start(&self, context: &Context) -> Result<Arc<dyn Interceptor>> {
        self.0.start(context)
    }

    fn traits(&self) -> Traits {
        Traits { repeatable: true, ..self.0.traits() }
    }
}

pub(super) struct FreshIds(pub Arc<dyn ChannelSettings>);

impl Describe for FreshIds {}

#[async_trait]
impl ChannelSettings for FreshIds {
    fn is_durable(&self) -> bool {
        self.0.is_durable()
    }

    fn keep_alive(&self) -> Duration {
        self.0.keep_alive()
    }

    fn transaction_capacity(&self) -> u64 {
        self.0.transaction_capacity()
    }

    fn dead_letter_capacity(&self) -> u64 {
        self.0.dead_letter_capacity()
    }

    fn home(&self, disk: &dyn Disk, state_dir: &Path) -> PathBuf {
        self.0.home(disk, state_dir)
    }

    async fn open(&self, context: Context) -> Result<Arc<dyn Channel>> {
        Ok(Arc::new(Restamping { env: context.env.clone(), channel: self.0.open(context).await? }))
    }
}

struct Restamping {
    env: Env,
    channel: Arc<dyn Channel>,
}

#[async_trait]
impl Channel for Restamping {
    fn put(&self, mut offer: Offer) -> Receipt {
        offer.stamp.iter_mut().for_each(|stamp| stamp.id.run = self.env.new_run());
        self.channel.put(offer)
    }

    async fn room(&self, bytes: usize) -> Turn {
        self.channel.room(bytes).await
    }

    fn has_room(&self) -> bool {
        self.channel.has_room()
    }

    fn lender(&self, sink: &str, doubt_timeout: Duration) -> Arc<dyn Lender> {
        self.channel.lender(sink, doubt_timeout)
    }

    fn backlog(&self) -> Backlog {
        self.channel.backlog()
    }

    async fn close(&self) {
        self.channel.close().await;
    }
}
