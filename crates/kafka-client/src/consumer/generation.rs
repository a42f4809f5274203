//! The time between two rebalances, in which a member owns some partitions.

use super::coordinator::Group;
use super::{Partition, Subscription, by_topic};
use crate::messages::offset_commit_request::{OffsetCommitRequestPartition, OffsetCommitRequestTopic};
use crate::messages::offset_fetch_request::OffsetFetchRequestTopic;
use crate::messages::{HeartbeatRequest, OffsetCommitRequest, OffsetFetchRequest};
use crate::{ResponseError, StrBytes, text};
use flumen_core::env::{Task, spawn};
use flumen_core::{Doing, Result};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

/// How often topics are looked up, unless `metadata.max.age.ms` is less.
const TOPICS_PERIOD: Duration = Duration::from_secs(30);
/// The same while a listed topic is missing, or none matches the pattern.
const MISSING_TOPIC_PERIOD: Duration = Duration::from_secs(1);

/// Heartbeats go on until it is dropped.
pub struct Generation {
    pub partitions: Vec<Partition>,
    /// Fires when the member should stop reading, commit, and join again.
    pub ending: CancellationToken,
    /// Fires, with `ending`, when others may have the partitions already.
    pub lost: CancellationToken,
    group: Arc<Group>,
    number: i32,
    member: StrBytes,
    _tasks: Vec<Task>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Committed {
    pub offset: i64,
    /// Whatever its committer attached.
    pub note: String,
}

impl Generation {
    pub(super) fn begin(
        group: Arc<Group>,
        number: i32,
        member: StrBytes,
        partitions: Vec<Partition>,
        watched: Vec<Watched>,
    ) -> Self {
        let lost = CancellationToken::new();
        let ending = lost.child_token();
        let heartbeat = (HeartbeatRequest::default().with_group_id(group.id()))
            .with_generation_id(number)
            .with_member_id(member.clone())
            .with_group_instance_id(group.instance());
        let beating = spawn(beat(group.clone(), heartbeat, ending.clone(), lost.clone()));
        let watching = watched.into_iter().map(|topics| spawn(topics.watch(group.clone(), ending.clone())));
        let _tasks = watching.chain([beating]).collect();
        Self { partitions, ending, lost, group, number, member, _tasks }
    }

    /// The group's offsets in those of the partitions that have one.
    pub async fn committed(&self) -> Result<BTreeMap<Partition, Committed>> {
        let topics =
            by_topic(self.partitions.iter().map(|partition| (partition, partition.number)), |name, numbers| {
                OffsetFetchRequestTopic::default().with_name(name).with_partition_indexes(numbers)
            });
        let request = OffsetFetchRequest::default().with_group_id(self.group.id()).with_topics(Some(topics));
        let answer = self.group.call(Duration::ZERO, 5, request).await?;
        self.group.check(answer.error_code)?;
        let mut offsets = BTreeMap::new();
        for topic in answer.topics {
            for found in topic.partitions {
                let partition = Partition::new(&topic.name, found.partition_index);
                self.group.check(found.error_code).doing(|| &partition)?;
                if found.committed_offset >= 0 {
                    let note = found.metadata.unwrap_or_default().to_string();
                    offsets.insert(partition, Committed { offset: found.committed_offset, note });
                }
            }
        }
        Ok(offsets)
    }

    /// Returns each partition's result. The coordinator refuses them all once this generation is over.
    pub async fn commit(&self, offsets: &BTreeMap<Partition, i64>, note: &str) -> Result<Vec<(Partition, Result<()>)>> {
        let entries = offsets.iter().map(|(partition, &offset)| {
            let entry = OffsetCommitRequestPartition::default().with_partition_index(partition.number);
            (partition, entry.with_committed_offset(offset).with_committed_metadata(Some(text(note))))
        });
        let topics = by_topic(entries, |name, entries| {
            OffsetCommitRequestTopic::default().with_name(name).with_partitions(entries)
        });
        let request = (OffsetCommitRequest::default().with_group_id(self.group.id()))
            .with_generation_id_or_member_epoch(self.number)
            .with_member_id(self.member.clone())
            .with_group_instance_id(self.group.instance())
            .with_topics(topics);
        let answer = self.group.call(Duration::ZERO, 7, request).await?;
        let results = answer.topics.iter().flat_map(|topic| {
            (topic.partitions.iter())
                .map(|done| (Partition::new(&topic.name, done.partition_index), self.group.check(done.error_code)))
        });
        Ok(results.collect())
    }
}

async fn beat(group: Arc<Group>, heartbeat: HeartbeatRequest, ending: CancellationToken, lost: CancellationToken) {
    let _on_return = lost.drop_guard();
    let session = group.settings.session_timeout.0;
    let mut expiry = Instant::now() + session;
    loop {
        sleep(group.settings.heartbeat_interval.0).await;
        let sent = Instant::now();
        let answer = timeout_at(expiry, group.call(Duration::ZERO, 3, heartbeat.clone())).await;
        match answer.ok().and_then(Result::ok).map(|answer| group.refusal(answer.error_code)) {
            Some(None) => expiry = sent + session,
            Some(Some(ResponseError::RebalanceInProgress)) => {
                expiry = sent + session;
                ending.cancel();
            }
            Some(Some(refusal)) if !refusal.is_retriable() => {
                return log::warn!(target: group.client.stats().label(), "lost its partitions: {}", crate::refusal(refusal));
            }
            _ if Instant::now() >= expiry => {
                group.disconnect();
                return log::warn!(target: group.client.stats().label(), "lost its partitions: the coordinator does not answer");
            }
            _ => {}
        }
    }
}

/// Topics as they were when the partitions were dealt out.
pub(super) struct Watched {
    subscription: Subscription,
    pub counts: BTreeMap<String, usize>,
}

impl Watched {
    pub async fn now(subscription: Subscription, group: &Group) -> Result<Self> {
        Ok(Self { counts: subscription.look_up(group).await?, subscription })
    }

    async fn watch(self, group: Arc<Group>, ending: CancellationToken) {
        let is_complete = match &self.subscription {
            Subscription::Listed(names) => names.len() == self.counts.len(),
            Subscription::Matching(_) => !self.counts.is_empty(),
        };
        let usual = group.client.metadata_max_age().clamp(MISSING_TOPIC_PERIOD, TOPICS_PERIOD);
        loop {
            sleep(if is_complete { usual } else { MISSING_TOPIC_PERIOD }).await;
            if self.subscription.look_up(&group).await.is_ok_and(|counts| counts != self.counts) {
                return ending.cancel();
            }
        }
    }
}
