//! A channel of the running agent.

use crate::dead_letters::{Keeper, KeptLetterbox, Letterbox, Owner, Seal};
use crate::shutdown::SAVE_TIMEOUT;
use crate::sink::Post;
use flumen_core::Result;
use flumen_core::component::{Channel, Claims, Context, Stop};
use flumen_core::plan::{Plan, PlannedChannel};
use flumen_core::stats::Stats;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// How long a leaving channel that is empty keeps its sinks for what its sources may still put.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct OpenChannel {
    /// Tells it from the channel of the same name that it replaces.
    pub id: u64,
    pub planned: PlannedChannel,
    pub channel: Arc<dyn Channel>,
    pub stats: Stats,
    /// The folder of its ledger and dead letters.
    pub home: PathBuf,
    /// Also that of its sinks.
    pub seal: Seal,
    pub letterbox: Option<KeptLetterbox>,
    pub stop: Stop,
    /// As the last plan that had the channel named them.
    pub sinks: Vec<Post>,
    /// Of that plan.
    pub plan_hash: String,
    /// The plan no longer has it. It closes once it is empty.
    pub is_leaving: bool,
    /// It is leaving, and has no more events to deliver.
    pub is_spent: bool,
    /// Only of one that is leaving.
    empty_since: Option<Instant>,
    /// Until it begins.
    unbegun: Option<(Letterbox, Keeper)>,
    feeders: Arc<()>,
}

/// Held by a wiring that may still put batches into a channel.
#[derive(Clone, PartialEq, Eq)]
pub struct Feeder {
    pub channel: u64,
    keep_alive: Duration,
    _count: Arc<()>,
}

impl OpenChannel {
    pub async fn open(id: u64, planned: &PlannedChannel, context: Context, seal: Seal, stop: Stop) -> Result<Self> {
        let settings = &planned.settings;
        let channel = settings.open(context.clone()).await?;
        let unbegun = match settings.may_reject() {
            true => Some(Letterbox::open(&context, seal.clone(), settings.dead_letter_capacity()).await?),
            false => None,
        };
        let (home, stats, planned) = (home_of(planned, &context).await, context.stats, planned.clone());
        let (letterbox, sinks, plan_hash, is_leaving, is_spent, empty_since, feeders) = Default::default();
        Ok(Self {
            id,
            planned,
            channel,
            stats,
            home,
            seal,
            letterbox,
            stop,
            sinks,
            plan_hash,
            is_leaving,
            is_spent,
            empty_since,
            unbegun,
            feeders,
        })
    }

    pub fn begin(&mut self, agent: &str) {
        // A sink may come later, once it has emptied another channel.
        for Post { planned, .. } in &self.sinks {
            self.channel.lender(&planned.name, planned.settings.doubt_timeout());
        }
        let owner = Owner::Channel(self.channel.clone());
        self.letterbox = self.unbegun.take().map(|opened| KeptLetterbox::new(opened, owner, self.stop.clone()));
        let dead_letters = self.letterbox.as_ref().map(|it| Arc::new(it.letterbox.clone()) as _);
        self.channel.begin(agent, self.stop.clone(), dead_letters);
    }

    /// Whether it can take up these settings while it is open.
    pub fn can_become(&self, wanted: &PlannedChannel) -> bool {
        let is_fixed = |(key, _): &(&String, &String)| *key != "type" && !wanted.settings.is_adjustable(key);
        (&self.planned.name, self.planned.type_name) == (&wanted.name, wanted.type_name)
            && self.planned.properties.iter().filter(is_fixed).eq(wanted.properties.iter().filter(is_fixed))
            && !self.stop.is_cancelled()
    }

    pub fn adjust(&mut self, (plan, at): (&Plan, usize), sinks: Vec<Post>, seal: &Seal) {
        let wanted = &plan.channels[at];
        self.sinks = sinks;
        (self.planned, self.plan_hash) = (wanted.clone(), plan.hash.clone());
        (self.is_leaving, self.is_spent, self.empty_since) = (false, false, None);
        self.channel.adjust(&*wanted.settings);
        self.seal.follow(seal);
        self.letterbox.iter().for_each(|it| it.set_capacity(wanted.settings.dead_letter_capacity()));
    }

    pub fn leave(&mut self) {
        self.is_leaving = true;
        // Others go on filling a shared channel, so only what has been read from it is delivered.
        if self.planned.settings.is_shared() {
            self.stop.cancel();
        }
    }

    pub fn note_idleness(&mut self, is_spent: bool) {
        self.is_spent = is_spent;
        let is_idle = self.is_leaving && self.has_feeder() && self.channel.backlog().events == 0;
        self.empty_since = is_idle.then(|| self.empty_since.unwrap_or_else(Instant::now));
    }

    /// Also if it only waits for a source to end, which may be waiting for one of its sinks to get to another channel.
    pub fn can_spare_sinks(&self) -> bool {
        self.is_spent || self.empty_since.is_some_and(|since| since.elapsed() >= PATIENCE)
    }

    pub fn feeder(&self, wanted: &PlannedChannel) -> Feeder {
        Feeder { channel: self.id, keep_alive: wanted.settings.keep_alive(), _count: self.feeders.clone() }
    }

    pub fn has_feeder(&self) -> bool {
        Arc::strong_count(&self.feeders) > 1
    }

    /// What keeps its folders locked.
    pub fn lockers(&self) -> impl Iterator<Item = Weak<dyn Channel>> {
        self.letterbox.iter().map(|kept| &kept.letterbox.channel).chain([&self.channel]).map(Arc::downgrade)
    }

    pub async fn close(&self) {
        let (backlog, label) = (self.channel.backlog(), self.stats.label());
        if backlog.at_risk > 0 {
            log::error!(target: label, "{} events were not delivered in time, and are lost", backlog.at_risk);
        }
        match backlog.events - backlog.at_risk {
            0 => {}
            kept => log::info!(target: label, "{kept} events will be delivered after the next start"),
        }
        if timeout(SAVE_TIMEOUT, self.channel.close()).await.is_err() {
            log::warn!(target: label, "the ledger could not be synced in time");
        }
        if let Some(letterbox) = &self.letterbox {
            letterbox.close().await;
        }
    }
}

/// Tasks that were just ended may hold a channel for a moment longer, and the next reload or start wants its folders.
pub async fn unlocked(lockers: &[Weak<dyn Channel>]) {
    let deadline = Instant::now() + SAVE_TIMEOUT;
    while lockers.iter().any(|it| it.strong_count() > 0) && Instant::now() < deadline {
        sleep(Duration::from_millis(1)).await;
    }
}

/// The folders of the open channels, each with its channel's label.
#[derive(Default)]
pub struct Folders {
    homes: BTreeMap<PathBuf, String>,
    claims: Claims<String>,
}

impl Folders {
    pub fn of(channels: &[OpenChannel]) -> Self {
        let mut folders = Self::default();
        channels.iter().for_each(|open| folders.add(open));
        folders
    }

    pub fn add(&mut self, open: &OpenChannel) {
        self.homes.insert(open.home.clone(), open.stats.label().into());
        self.claims.extend(open.planned.settings.claims().into_iter().map(|claim| (claim, open.stats.label().into())));
    }

    /// The open channel that has a folder which this one needs.
    pub async fn holder(&self, planned: &PlannedChannel, context: &Context) -> Option<String> {
        let (home, claims) = (home_of(planned, context).await, planned.settings.claims());
        let claimant = claims.iter().find_map(|claim| self.claims.colliding_with(claim).next());
        self.homes.get(&home).or(claimant.map(|(_, label)| label)).cloned()
    }
}

async fn home_of(planned: &PlannedChannel, context: &Context) -> PathBuf {
    let (settings, state_dir) = (planned.settings.clone(), context.state_dir.clone());
    context.env.blocking(move |disk| settings.home(disk, &state_dir)).await
}
