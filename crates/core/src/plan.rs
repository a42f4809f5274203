//! A checked configuration of one agent: what the agent runs and `check` describes.

use crate::component::{ChannelSettings, InterceptorSettings, OnError, SinkSettings, SourceSettings};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

/// Components name each other by their place in these lists.
#[derive(Clone, Default)]
pub struct Plan {
    pub agent: String,
    /// Of the configuration's keys and values as written, so agents that share a file agree on it.
    pub hash: String,
    pub sources: Vec<PlannedSource>,
    pub channels: Vec<PlannedChannel>,
    pub sinks: Vec<PlannedSink>,
    pub groups: Vec<PlannedGroup>,
}

impl Plan {
    /// For each channel, the places of its sources and sinks.
    pub fn ends(&self) -> Vec<Ends> {
        let mut ends = vec![Ends::default(); self.channels.len()];
        for (at, source) in self.sources.iter().enumerate() {
            source.channels().into_iter().for_each(|channel| ends[channel].sources.push(at));
        }
        self.sinks.iter().enumerate().for_each(|(at, sink)| ends[sink.channel].sinks.push(at));
        ends
    }

    /// For each sink, its group and its place in that.
    pub fn memberships(&self) -> Vec<Option<(&PlannedGroup, usize)>> {
        let mut all = vec![None; self.sinks.len()];
        for group in &self.groups {
            group.sinks.iter().enumerate().for_each(|(rank, &sink)| all[sink] = Some((group, rank)));
        }
        all
    }
}

#[derive(Clone, Default)]
pub struct Ends {
    pub sources: Vec<usize>,
    pub sinks: Vec<usize>,
}

#[derive(Clone)]
pub struct PlannedSource {
    pub name: String,
    pub type_name: &'static str,
    pub settings: Arc<dyn SourceSettings>,
    /// The channels that must hold their share of a batch before it is confirmed.
    pub required: Vec<usize>,
    /// The channels that only ever get events if they have room.
    pub optional: Vec<usize>,
    pub interceptors: Vec<PlannedInterceptor>,
    pub selector: Selector,
    /// With those of its interceptors and selector. By them the agent notices an edit. They may hold secrets.
    pub properties: BTreeMap<String, String>,
}

impl PlannedSource {
    pub fn channels(&self) -> BTreeSet<usize> {
        self.required.iter().chain(&self.optional).copied().collect()
    }

    pub fn feeds(&self, channel: usize) -> bool {
        self.required.contains(&channel) || self.optional.contains(&channel)
    }

    /// Whether one batch may become several.
    pub fn splits(&self) -> bool {
        self.interceptors.iter().any(|interceptor| interceptor.settings.traits().splits)
    }

    /// Whether a batch may be divided: into parts, among channels, or between channels and dead letters.
    pub fn divides(&self) -> bool {
        let dead_letters =
            |it: &PlannedInterceptor| it.settings.traits().may_reject && it.on_error == OnError::DeadLetter;
        !self.divides_only_for_letters() || self.interceptors.iter().any(dead_letters)
    }

    /// Whether each channel gets all that is left of a batch, unless some of its events become dead letters.
    pub fn divides_only_for_letters(&self) -> bool {
        self.selector == Selector::Replicating && !self.splits()
    }

    /// The first interceptor that may have a batch divided differently when it is offered again.
    pub fn unsteady_interceptor(&self) -> Option<&PlannedInterceptor> {
        let is_read_after = |at: usize, header: &String| {
            let mut later = self.interceptors[at + 1..].iter().flat_map(|later| &later.properties);
            matches!(&self.selector, Selector::Multiplexing { header: routed_by, .. } if routed_by == header)
                || later.any(|(key, value)| key != "type" && (key.contains(header) || value.contains(header)))
        };
        let is_unsteady = |&(at, PlannedInterceptor { settings, .. }): &(usize, &PlannedInterceptor)| {
            !settings.traits().repeatable || settings.varying_headers().iter().any(|header| is_read_after(at, header))
        };
        self.interceptors.iter().enumerate().find(is_unsteady).map(|found| found.1).filter(|_| self.divides())
    }
}

#[derive(Clone)]
pub struct PlannedInterceptor {
    pub name: String,
    pub type_name: &'static str,
    pub settings: Arc<dyn InterceptorSettings>,
    pub on_error: OnError,
    /// They may hold secrets.
    pub properties: BTreeMap<String, String>,
}

/// Which of a source's channels get an event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Selector {
    /// All of them.
    #[default]
    Replicating,
    /// Those that the value of a header is mapped to.
    Multiplexing { header: String, routes: BTreeMap<String, Route>, default: Route },
    /// One of them. Each batch is cut into equal shares, and the first goes to the next in turn, or to any.
    LoadBalancing { is_random: bool },
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    pub required: Vec<usize>,
    pub optional: Vec<usize>,
}

#[derive(Clone)]
pub struct PlannedChannel {
    pub name: String,
    pub type_name: &'static str,
    pub settings: Arc<dyn ChannelSettings>,
    /// They may hold secrets.
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct PlannedSink {
    pub name: String,
    pub type_name: &'static str,
    pub settings: Arc<dyn SinkSettings>,
    pub channel: usize,
    /// They may hold secrets.
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct PlannedGroup {
    pub name: String,
    /// For failover, the highest priority comes first.
    pub sinks: Vec<usize>,
    pub processor: Processor,
    /// The longest pause before a failed member is tried again.
    pub longest_rest: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    /// A member takes new batches only while all before it fail.
    Failover,
    /// The members work in parallel, and take batches in turn.
    LoadBalance,
}
