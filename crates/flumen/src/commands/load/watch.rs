//! Follows the agents' channels through `/metrics`, which Flume and flumen both serve.

use crate::control::{self, Client};
use flumen_core::Result;
use flumen_core::stats::{self, Metric};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub const PERIOD: Duration = Duration::from_millis(250);
/// Flume's sources look for new lines at least every 5 s.
const QUIET: Duration = Duration::from_secs(6);

#[derive(clap::Args)]
#[command(next_help_heading = "Whose channels to watch (by default, all your agents on this host)")]
#[group(skip)]
pub struct Args {
    /// The monitoring port of an agent, flumen's or Flume's. Give one for each
    #[arg(long, value_name = "http://HOST:PORT", conflicts_with = "check")]
    url: Vec<String>,
    /// The local agents whose state is in this folder, or below it. May be repeated
    #[arg(long, value_name = "DIR", conflicts_with = "check")]
    state_dir: Vec<PathBuf>,
    /// Watch none
    #[arg(long, conflicts_with_all = ["url", "state_dir", "check"])]
    no_agents: bool,
}

#[derive(Serialize)]
pub struct Watch {
    pub agents: Vec<Agent>,
    /// `None` without agents.
    pub drained: Option<bool>,
    /// From the last event's sending to the last delivery that was seen.
    pub drain_seconds: f64,
}

#[derive(Serialize)]
pub struct Agent {
    pub name: String,
    pub channels: BTreeMap<String, Channel>,
    /// Of the files that it tails. Flume does not tell.
    pub unread_bytes: u64,
    pub most_unread_bytes: u64,
    /// Why it did not answer the last time.
    pub error: Option<String>,
    #[serde(skip)]
    client: Client,
    #[serde(skip)]
    accepted: u64,
    #[serde(skip)]
    accepted_before: u64,
    #[serde(skip)]
    has_read_all: bool,
}

#[derive(Default, Serialize)]
pub struct Channel {
    pub events: u64,
    pub most_events: u64,
    pub capacity: u64,
    #[serde(skip)]
    taken: u64,
    /// Once so many are taken, it has passed on all that it held at the start of a round.
    #[serde(skip)]
    mark: u64,
}

impl Args {
    /// Fails unless each agent answers.
    pub async fn begin(&self) -> Result<Watch> {
        let clients = if self.no_agents { Vec::new() } else { control::several(&self.url, &self.state_dir).await? };
        let mut agents = Vec::new();
        for client in clients {
            let mut agent = Agent {
                name: client.to_string(),
                channels: BTreeMap::new(),
                unread_bytes: 0,
                most_unread_bytes: 0,
                error: None,
                client,
                accepted: 0,
                accepted_before: 0,
                has_read_all: false,
            };
            agent.ask().await?;
            agents.push(Agent { accepted_before: agent.accepted, ..agent });
        }
        Ok(Watch { agents, drained: None, drain_seconds: 0.0 })
    }
}

impl Agent {
    async fn ask(&mut self) -> Result<()> {
        let components: BTreeMap<String, Value> = self.client.get("/metrics").await?;
        let value = |of: &Value, Metric(key)| of[key].as_str().and_then(|it| it.parse::<u64>().ok()).unwrap_or(0);
        let sources = components.iter().filter(|(name, _)| name.starts_with("SOURCE."));
        let sum = |metric| sources.clone().map(|(_, source)| value(source, metric)).fold(0, u64::saturating_add);
        (self.accepted, self.unread_bytes) = (sum(stats::EVENT_ACCEPTED), sum(stats::UNREAD_BYTES));
        self.most_unread_bytes = self.most_unread_bytes.max(self.unread_bytes);
        // A reload removes a channel only when it is empty.
        self.channels.values_mut().for_each(|channel| channel.events = 0);
        for (name, now) in components.iter().filter_map(|(name, it)| Some((name.strip_prefix("CHANNEL.")?, it))) {
            let channel = self.channels.entry(name.into()).or_default();
            (channel.events, channel.taken) = (value(now, stats::CHANNEL_SIZE), value(now, stats::EVENT_TAKE_SUCCESS));
            channel.capacity = value(now, stats::CHANNEL_CAPACITY);
            channel.most_events = channel.most_events.max(channel.events);
        }
        Ok(())
    }
}

impl Watch {
    pub async fn ask(&mut self) {
        let ask = async |agent: &mut Agent| agent.error = agent.ask().await.err().map(|error| error.to_string());
        join_all(self.agents.iter_mut().map(ask)).await;
    }

    fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.agents.iter().flat_map(|agent| agent.channels.values())
    }

    pub fn held_events(&self) -> u64 {
        self.channels().map(|channel| channel.events).fold(0, u64::saturating_add)
    }

    /// Returns once all is delivered that was on its way when the load ended. Other traffic may keep the channels from
    /// ever being empty, so each must pass on what it holds, as many times as an event could meet a channel.
    pub async fn drain(&mut self, events_in_files: u64, mut show: impl FnMut(&Self)) {
        if self.agents.is_empty() {
            return;
        }
        self.drained = Some(false);
        let (start, mut counts_before, mut rounds) = (Instant::now(), Vec::new(), None);
        loop {
            self.ask().await;
            show(self);
            let accepted = self.agents.iter().map(|agent| agent.accepted);
            let counts: Vec<_> = accepted.chain(self.channels().map(|channel| channel.taken)).collect();
            let is_still = counts == counts_before && self.held_events() == 0;
            if !is_still {
                (self.drain_seconds, counts_before) = (start.elapsed().as_secs_f64(), counts);
            }
            let is_quiet = start.elapsed().as_secs_f64() > self.drain_seconds + QUIET.as_secs_f64();
            let have_passed = self.channels().all(|channel| channel.events == 0 || channel.taken >= channel.mark);
            let all_answer = self.agents.iter().all(|agent| agent.error.is_none());
            match rounds {
                None if all_answer && self.have_read(events_in_files, is_quiet) => rounds = Some(self.mark()),
                Some(left) if all_answer && (is_still || (have_passed && left <= 1)) => break,
                Some(left) if all_answer && have_passed => rounds = Some(self.mark().min(left - 1)),
                _ => {}
            }
            tokio::time::sleep(PERIOD).await;
        }
        self.drained = Some(true);
    }

    pub fn took_nothing(&self) -> bool {
        self.agents.iter().all(|agent| agent.error.is_none() && agent.accepted == agent.accepted_before)
    }

    /// Whether the sources have come to the end of the log files.
    fn have_read(&mut self, events: u64, is_quiet: bool) -> bool {
        let has_all = |agent: &Agent| agent.accepted.saturating_sub(agent.accepted_before) >= events;
        let seem_done = is_quiet && !self.took_nothing() || self.agents.iter().any(has_all);
        self.agents.iter_mut().for_each(|agent| agent.has_read_all |= seem_done && agent.unread_bytes == 0);
        events == 0 || self.agents.iter().all(|agent| agent.has_read_all)
    }

    /// Begins a round. Returns the number of channels.
    fn mark(&mut self) -> usize {
        let channels = self.agents.iter_mut().flat_map(|agent| agent.channels.values_mut());
        channels.for_each(|channel| channel.mark = channel.taken.saturating_add(channel.events));
        self.channels().count()
    }
}
