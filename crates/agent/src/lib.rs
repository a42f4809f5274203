//! Runs a plan: lends, retries, checkpoints, sets aside and stops.
//!
//! It knows components only through the contracts in `flumen_core::component`, but for the memory channel, through
//! which it passes dead letters.

mod channel;
pub mod control;
pub mod counts;
pub mod dead_letters;
mod drain;
mod intake;
mod live;
mod marks;
mod reload;
mod shutdown;
mod sink;
mod source;

pub use drain::WorkLeft;
pub use intake::chain::{Chain, Rejected, Step};
pub use intake::selector::Router;
pub use live::{Live, Reload, Seen, View, ViewedChannel};

use channel::OpenChannel;
use control::Controls;
use dead_letters::Ciphers;
use flumen_core::component::{Context, Launch, Stop};
use flumen_core::env::{Lock, Task, spawn};
use flumen_core::plan::Plan;
use flumen_core::stats::{self, Role, Stats};
use flumen_core::{Doing, Env, Error, Result};
use futures_util::FutureExt;
use shutdown::Phase;
use sink::{Closer, Drainer};
use source::{Feed, Ports};
use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Options {
    pub env: Env,
    /// For state that the configuration gives no place.
    pub state_dir: PathBuf,
    pub launch: Arc<Launch>,
}

/// A running agent. Dropping it ends everything at once, as a crash would.
pub struct Agent {
    site: Site,
    plan: Plan,
    /// Of the plan's channels.
    channel_ids: Vec<u64>,
    live: Live,
    runs_sources: bool,
    // These three also have what a reload has removed, until its events are delivered.
    feeds: Vec<Feed>,
    channels: Vec<OpenChannel>,
    sinks: Vec<Drainer>,
    closers: Vec<Closer>,
    channels_opened: u64,
    /// That of every sink, once the intake has ended.
    last_phase: Option<Phase>,
    marks: Vec<Task>,
    _teller: Task,
    _lock: Lock,
}

/// What all of an agent's components share.
struct Site {
    env: Env,
    /// Tells it from other agents of its name.
    id: u64,
    state_dir: PathBuf,
    launch: Arc<Launch>,
    /// Fires when the agent's intake ends.
    stopping: Stop,
    controls: Controls,
    ports: Arc<Ports>,
}

impl Site {
    fn context(&self, role: Role, name: &str) -> Context {
        let (stats, state_dir) = (Stats::new(role, name), component_state_dir(&self.state_dir, role, name));
        stats.set(stats::START_TIME, self.env.now_ms() as u64);
        stats.marks().lock().agent_id = self.id;
        Context { env: self.env.clone(), stats, state_dir, launch: self.launch.clone() }
    }
}

/// Where a component keeps state for which the configuration gives no place.
pub fn component_state_dir(state_dir: &Path, role: Role, name: &str) -> PathBuf {
    state_dir.join(format!("{}-{}", role.word(), as_file_name(name)))
}

/// A component's name may hold anything but a dot, and must stay one step of a path.
fn as_file_name(name: &str) -> String {
    name.replace('%', "%25").replace('/', "%2F").replace('.', "%2E").replace('\0', "%00")
}

impl Agent {
    /// Nothing flows unless every component starts.
    pub async fn start(plan: &Plan, options: Options) -> Result<Self> {
        Self::start_after(&[], plan, options).await
    }

    /// Also empties what the agent's last run has left of these plans, oldest first. See [`Self::earlier_plans`].
    pub async fn start_after(earlier: &[Plan], plan: &Plan, options: Options) -> Result<Self> {
        Self::start_with(earlier, plan, true, options).await
    }

    /// To deliver what the channels hold. The interceptors still start, since their keys seal dead letters.
    pub async fn start_without_sources(earlier: &[Plan], plan: &Plan, options: Options) -> Result<Self> {
        Self::start_with(earlier, plan, false, options).await
    }

    async fn start_with(earlier: &[Plan], plan: &Plan, runs_sources: bool, options: Options) -> Result<Self> {
        let Options { env, state_dir, launch } = options;
        let (folder, ports) = (state_dir.clone(), Ports::over(env.net.clone()));
        let env = Env { net: ports.clone(), budget: env.budget.with_memory(launch.memory_bytes), ..env };
        let lock =
            env.blocking(move |disk| disk.lock_folder(&folder)).await.doing(|| "the state folder (--state-dir)")?;
        let (id, live) = (counts::agent_id(&env, &state_dir).await, Live::default());
        let teller = spawn(counts::telling::run(env.clone(), live.clone(), state_dir.clone()));
        let mut agent = Self {
            site: Site { env, id, state_dir, launch, stopping: Stop::new(), controls: Controls::default(), ports },
            plan: Plan::default(),
            channel_ids: Vec::new(),
            live,
            runs_sources,
            feeds: Vec::new(),
            channels: Vec::new(),
            sinks: Vec::new(),
            closers: Vec::new(),
            channels_opened: 0,
            last_phase: None,
            marks: Vec::new(),
            _teller: teller,
            _lock: lock,
        };
        agent.apply(earlier, plan).await.map(|()| agent)
    }

    pub fn controls(&self) -> Controls {
        self.site.controls.clone()
    }

    pub fn live(&self) -> Live {
        self.live.clone()
    }

    /// Of the sources, then the channels, then the sinks.
    pub fn stats(&self) -> Vec<Stats> {
        self.live.now().stats().cloned().collect()
    }

    fn feeds_by_name(&self) -> BTreeMap<&str, &Feed> {
        self.feeds.iter().map(|feed| (feed.planned.name.as_str(), feed)).collect()
    }

    fn channel(&self, id: u64) -> &OpenChannel {
        // Only those of earlier plans are out of order.
        let sought = self.channels.binary_search_by_key(&id, |open| open.id).ok().map(|at| &self.channels[at]);
        sought.or_else(|| self.channels.iter().find(|open| open.id == id)).expect("a channel outlasts its sinks")
    }

    fn sinks_of(&self, channel: u64) -> impl Iterator<Item = &Drainer> {
        self.sinks.iter().filter(move |sink| sink.post.channel == channel)
    }

    /// Its sinks, with those that have an earlier channel to empty first.
    fn sinks_for(&self, open: &OpenChannel) -> Vec<&Stats> {
        let is_due = |sink: &Drainer| open.sinks.iter().any(|post| post.planned.name == sink.post.planned.name);
        self.sinks.iter().filter(|sink| sink.post.channel == open.id || is_due(sink)).map(|sink| &sink.stats).collect()
    }
}

/// Blocks. There is a context for each source.
pub fn start_interceptors(plan: &Plan, contexts: &[Context], env: &Env) -> Result<(Vec<Chain>, Ciphers)> {
    let sources = plan.sources.iter().zip(contexts);
    let chains = sources.map(|(source, it)| Chain::start(&source.interceptors, it).doing(|| it.stats.label()));
    let chains: Vec<_> = chains.collect::<Result<_>>()?;
    Ciphers::new(plan, &chains, env).map(|ciphers| (chains, ciphers))
}

/// The values of each key, in their order.
fn grouped<K: Ord, V>(pairs: impl IntoIterator<Item = (K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    pairs.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

/// Turns a component's panic into an error, so that it is restarted instead of dying unnoticed.
async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
        Err(Error::retry(format_args!("internal error: {}", message.unwrap_or("a panic"))))
    })
}
