//! A consumer in two halves that the caller joins: a [`Member`] of a group, and a [`Fetcher`] of partitions.
//!
//! Membership is kept up in a task of its own, so a caller that waits for a full channel keeps its partitions.

mod assign;
mod calls;
mod coordinator;
mod fetch;
mod generation;
mod member;
mod settings;
mod visible;

pub use fetch::{Fetched, Fetcher, Start};
pub use generation::{Committed, Generation};
pub use member::{Member, Subscription};
pub use settings::{ConsumerSettings, Reset};
pub use visible::StoredBatch;

use crate::messages::TopicName;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
}

impl Partition {
    pub fn new(topic: &str, number: i32) -> Self {
        Self { topic: topic.into(), number }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.number)
    }
}

/// Requests list their partitions under each topic. Topics keep the order in which they first appear.
fn by_topic<'a, P, T>(
    items: impl IntoIterator<Item = (&'a Partition, P)>,
    topic: impl Fn(TopicName, Vec<P>) -> T,
) -> Vec<T> {
    let (mut places, mut topics) = (BTreeMap::new(), Vec::new());
    for (partition, item) in items {
        let place = *places.entry(&partition.topic).or_insert_with(|| {
            topics.push((TopicName(crate::text(&partition.topic)), Vec::new()));
            topics.len() - 1
        });
        topics[place].1.push(item);
    }
    topics.into_iter().map(|(name, items)| topic(name, items)).collect()
}

/// For the protocol's 32-bit fields.
fn clamped(number: impl TryInto<i32>) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

fn millis(duration: Duration) -> i32 {
    clamped(duration.as_millis())
}
