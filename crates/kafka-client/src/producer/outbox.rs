//! The records that wait for a broker, by topic and partition. Nothing here does I/O.

use super::layout::{Layout, check_topic_name, partition_of_key};
use super::settings::{Partitioner, ProducerSettings};
use super::topic::{Chunk, Selection, TopicQueue};
use crate::records::{Compression, Shape, Writer};
use flumen_core::{Batch, Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Events that can never be delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Its place among those that were queued.
    pub batch: usize,
    pub events: Vec<u32>,
    /// Quotes nothing of the events.
    pub reason: String,
}

pub struct Outbox {
    pub layout: Layout,
    pub topics: BTreeMap<String, TopicQueue>,
    /// Kept until all is acknowledged, since a record batch that is too large is encoded again in parts.
    pub batches: Vec<Batch>,
    refused: Refused,
    compression: Compression,
    partitioner: Partitioner,
    max_request_bytes: usize,
}

/// By reason, the batch and place of each event.
#[derive(Default)]
struct Refused(BTreeMap<String, Vec<(u32, u32)>>);

impl Refused {
    fn add(&mut self, reason: &str, events: impl Iterator<Item = (u32, u32)>) {
        match self.0.get_mut(reason) {
            Some(known) => known.extend(events),
            None => drop(self.0.insert(reason.into(), events.collect())),
        }
    }
}

const QUICK_RUNS: usize = 200;
const TOO_LARGE: &str = "the record is larger than kafka.producer.max.request.size";
const NO_SUCH_PARTITION: &str = "the topic has no partition with the number in the partition header";

impl Outbox {
    pub fn new(layout: Layout, settings: &ProducerSettings) -> Self {
        Self {
            layout,
            topics: BTreeMap::new(),
            batches: Vec::new(),
            refused: Refused::default(),
            compression: settings.compression(),
            partitioner: settings.partitioner(),
            max_request_bytes: settings.max_request_bytes.get().min(i32::MAX as u64) as usize,
        }
    }

    /// Whether the survey is too little work to change threads for.
    pub fn is_quick_to_survey(&self) -> bool {
        let names = self.layout.routing_headers();
        self.batches.iter().flat_map(|batch| batch.header_runs_of(&names)).nth(QUICK_RUNS).is_none()
    }

    /// The topics that the events go to, each with the number of partitions that they expect it to have.
    pub fn survey(&mut self) -> BTreeMap<String, usize> {
        let (layout, mut wanted) = (&mut self.layout, BTreeMap::<String, usize>::new());
        for batch in &self.batches {
            let runs = batch.header_runs_of(&layout.routing_headers());
            for run in runs {
                let Ok(partition) = layout.partition_of(batch, run.start) else { continue };
                let partition = partition.or(layout.default_partition.map(|partition| partition as usize));
                let needed = partition.unwrap_or(0).saturating_add(1);
                let Ok(topic) = layout.topic_of(batch, run.start) else { continue };
                match wanted.get_mut(topic) {
                    Some(most) => *most = needed.max(*most),
                    None if check_topic_name(topic).is_ok() => drop(wanted.insert(topic.into(), needed)),
                    None => {}
                }
            }
        }
        wanted
    }

    /// Encodes every event. The topics of the survey must be known.
    pub fn fill(&mut self, now_ms: i64) -> Result<()> {
        let mut shape = Shape::default();
        self.topics.values_mut().for_each(TopicQueue::take_turn);
        for (place, batch) in (0..).zip(self.batches.clone()) {
            self.layout.runs(&batch).try_for_each(|run| self.route(place, run, now_ms, &mut shape))?;
        }
        self.close();
        Ok(())
    }

    /// Finds new partitions for records that wait for one that is gone, as when a topic was created anew.
    pub fn reroute_strays(&mut self, now_ms: i64) {
        let (mut shape, mut strays) = (Shape::default(), BTreeSet::new());
        let default = self.layout.default_partition.unwrap_or(0) as usize;
        for topic in self.topics.values_mut().filter(|topic| !topic.is_configured || default < topic.count()) {
            strays.extend(topic.take_strays().flat_map(|chunk| chunk.events.iter().collect::<Vec<_>>()));
        }
        for (batch, event) in strays {
            let routed = self.route(batch, event as usize..event as usize + 1, now_ms, &mut shape);
            routed.expect("records that wait for a missing default partition were left where they are");
        }
        self.close();
    }

    /// Adds a run of events with the same headers.
    fn route(&mut self, place: u32, run: Range<usize>, now_ms: i64, shape: &mut Shape) -> Result<()> {
        let Self { layout, topics, batches, refused, .. } = self;
        let batch = &batches[place as usize];
        let mut refuse = |reason: &str, events: Range<usize>| {
            refused.add(reason, events.map(|event| (place, event as u32)));
            Ok(())
        };
        let (named, default) = (layout.partition_of(batch, run.start), layout.default_partition);
        let key = layout.shape(batch, run.start, now_ms, shape).filter(|_| self.partitioner == Partitioner::ByKey);
        let (named, name) = match named.and_then(|named| Ok((named, layout.topic_of(batch, run.start)?))) {
            Ok(found) => found,
            Err(reason) => return refuse(reason, run),
        };
        let Some(topic) = topics.get_mut(name) else {
            return refuse(check_topic_name(name).expect_err("a legal name was looked up"), run);
        };
        let count = match &topic.leaders {
            Ok(leaders) => leaders.len(),
            Err(reason) => return refuse(reason, run),
        };
        let fixed = match (named, default) {
            (Some(partition), _) if partition >= count => return refuse(NO_SUCH_PARTITION, run),
            (None, Some(partition)) if partition as usize >= count && !topic.is_configured => {
                return refuse("the event's topic has no partition with the number in defaultPartitionId", run);
            }
            (None, Some(partition)) if partition as usize >= count => {
                return Err(Error::retry(format_args!(
                    "defaultPartitionId is {partition}, but the partitions of {name} end at {}",
                    count - 1
                )));
            }
            _ => named.or(default.map(|partition| partition as usize)).or(key.map(|key| partition_of_key(&key, count))),
        };

        let mut rest = run;
        while !rest.is_empty() {
            if Writer::HEADER_BYTES + shape.most_bytes(batch.body(rest.start)) > self.max_request_bytes {
                refuse(TOO_LARGE, rest.start..rest.start + 1)?;
                rest.start += 1;
                continue;
            }
            let events = (place, batch, rest.clone());
            rest.start += match fixed {
                Some(partition) => topic.append(partition, events, shape, usize::MAX),
                None if self.partitioner == Partitioner::RoundRobin => topic.append_in_turn(events, shape, 1),
                None => topic.append_in_turn(events, shape, TopicQueue::STICKY_BYTES),
            };
        }
        Ok(())
    }

    fn close(&mut self) {
        self.topics.values_mut().for_each(|topic| topic.close(self.compression));
    }

    /// Encodes these events of a partition again, to go before the rest.
    pub fn put_back(&mut self, topic: &str, partition: usize, events: impl Iterator<Item = (u32, u32)>, now_ms: i64) {
        let (topic, mut shape) = (self.topics.get_mut(topic).expect("it has records"), Shape::default());
        let later = std::mem::take(&mut topic.partitions[partition].chunks);
        for (place, event) in events {
            let (batch, event) = (&self.batches[place as usize], event as usize);
            self.layout.shape(batch, event, now_ms, &mut shape);
            topic.append(partition, (place, batch, event..event + 1), &shape, usize::MAX);
        }
        topic.close(self.compression);
        topic.partitions[partition].chunks.extend(later);
    }

    pub fn refuse(&mut self, events: &Selection, reason: &str) {
        self.refused.add(reason, events.iter());
    }

    /// Refuses all that waits for a topic which an event chose, and which cannot be written.
    pub fn give_up(&mut self, name: &str, reason: &str) {
        let topic = self.topics.get_mut(name).expect("it has records");
        for Chunk { events, .. } in topic.partitions.iter_mut().flat_map(|partition| partition.chunks.drain(..)) {
            self.refused.add(reason, events.iter());
        }
    }

    pub fn topic(&mut self, name: &str, random: u64) -> &mut TopicQueue {
        let new = || TopicQueue::new(name == self.layout.topic, self.max_request_bytes, random);
        self.topics.entry(name.into()).or_insert_with(new)
    }

    pub fn is_empty(&self) -> bool {
        self.topics.values().all(TopicQueue::is_empty)
    }

    /// Forgets the events, and returns those that were refused.
    pub fn clear(&mut self) -> Vec<Refusal> {
        self.batches.clear();
        self.topics.values_mut().for_each(TopicQueue::clear);
        let mut refusals = Vec::new();
        for (reason, mut events) in std::mem::take(&mut self.refused.0) {
            events.sort_unstable();
            refusals.extend(events.chunk_by(|a, b| a.0 == b.0).map(|events| Refusal {
                batch: events[0].0 as usize,
                events: events.iter().map(|event| event.1).collect(),
                reason: reason.clone(),
            }));
        }
        refusals
    }
}
