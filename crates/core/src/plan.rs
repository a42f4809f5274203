//! A checked configuration of one agent: what the agent runs and `check` describes.

use crate::component::{ChannelSettings, SinkSettings, SourceSettings};
use std::sync::Arc;
use std::time::Duration;

/// Components name each other by their place in these lists.
#[derive(Clone, Default)]
pub struct Plan {
    pub agent: String,
    pub sources: Vec<PlannedSource>,
    pub channels: Vec<PlannedChannel>,
    pub sinks: Vec<PlannedSink>,
    pub groups: Vec<PlannedGroup>,
}

#[derive(Clone)]
pub struct PlannedSource {
    pub name: String,
    pub type_name: &'static str,
    pub settings: Arc<dyn SourceSettings>,
    /// The channels that must hold a batch before it is confirmed.
    pub required: Vec<usize>,
    /// The channels that get a copy if they have room.
    pub optional: Vec<usize>,
}

#[derive(Clone)]
pub struct PlannedChannel {
    pub name: String,
    pub type_name: &'static str,
    pub settings: Arc<dyn ChannelSettings>,
}

#[derive(Clone)]
pub struct PlannedSink {
    pub name: String,
    pub type_name: &'static str,
    pub settings: Arc<dyn SinkSettings>,
    pub channel: usize,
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
