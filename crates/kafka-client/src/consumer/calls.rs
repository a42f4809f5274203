//! The two questions to the leader of some partitions: for their records, and for their ends.

use super::visible::{StoredBatch, visible};
use super::{ConsumerSettings, Partition, by_topic, clamped, millis};
use crate::messages::fetch_request::{FetchPartition, FetchTopic};
use crate::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use crate::messages::{FetchRequest, ListOffsetsRequest};
use crate::{Connection, ResponseError};
use flumen_core::{Doing, Result};
use std::collections::BTreeMap;

/// The protocol's times for the two ends of a partition.
const EARLIEST: i64 = -2;
const LATEST: i64 = -1;
/// A follower answers later versions too, so a reader would stay with a former leader however far that fell behind.
const FETCH_VERSION: i16 = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Position {
    At(i64),
    /// With the offset that was out of range.
    Unknown(Option<i64>),
}

pub enum Answer {
    Records {
        batches: Vec<StoredBatch>,
        next: i64,
        end: i64,
    },
    OutOfRange,
    Ends {
        first: i64,
        end: i64,
    },
    /// The leader has changed, or is about to.
    Elsewhere,
}

pub type Answers = Result<BTreeMap<Partition, Result<Answer>>>;

pub async fn fetch(broker: &Connection, settings: &ConsumerSettings, asked: &[(Partition, Position)]) -> Answers {
    let offsets = asked.iter().filter_map(|(partition, position)| match position {
        Position::At(offset) => Some((partition, *offset)),
        Position::Unknown(_) => None,
    });
    let entries = offsets.clone().map(|(partition, offset)| {
        let entry = FetchPartition::default().with_partition(partition.number).with_fetch_offset(offset);
        (partition, entry.with_partition_max_bytes(clamped(settings.partition_max_bytes.get())))
    });
    let request = (FetchRequest::default().with_isolation_level(settings.isolation as i8))
        .with_max_wait_ms(millis(settings.fetch_max_wait.0))
        .with_min_bytes(clamped(settings.fetch_min_bytes))
        .with_max_bytes(clamped(broker.env().budget.scaled(settings.fetch_max_bytes.get() as usize) as u64))
        .with_topics(by_topic(entries, |name, entries| {
            FetchTopic::default().with_topic(name).with_partitions(entries)
        }));
    let offsets: BTreeMap<_, _> = offsets.collect();
    let response = broker.call_within(settings.fetch_max_wait.0, FETCH_VERSION, |_| request).await?;
    crate::check(response.error_code).doing(|| format!("cannot fetch from {broker}"))?;

    let mut answers = BTreeMap::new();
    for topic in response.responses {
        for data in topic.partitions {
            let partition = Partition::new(&topic.topic, data.partition_index);
            let Some(&from) = offsets.get(&partition) else { continue };
            let end = data.high_watermark;
            let answer = refused(data.error_code)
                .unwrap_or_else(|| visible(data, from).map(|(batches, next)| Answer::Records { batches, next, end }));
            answers.insert(partition, answer);
        }
    }
    Ok(answers)
}

pub async fn ends(broker: &Connection, settings: &ConsumerSettings, asked: &[(Partition, Position)]) -> Answers {
    let mut answers = BTreeMap::new();
    for time in [EARLIEST, LATEST] {
        let entries = asked.iter().map(|(partition, _)| {
            (partition, ListOffsetsPartition::default().with_partition_index(partition.number).with_timestamp(time))
        });
        let topics =
            by_topic(entries, |name, entries| ListOffsetsTopic::default().with_name(name).with_partitions(entries));
        let request = ListOffsetsRequest::default().with_replica_id((-1).into()).with_topics(topics);
        let response = broker.call(5, |_| request.with_isolation_level(settings.isolation as i8)).await?;
        for topic in response.topics {
            for found in topic.partitions {
                let answer = (answers.entry(Partition::new(&topic.name, found.partition_index)))
                    .or_insert(Ok(Answer::Ends { first: found.offset, end: found.offset }));
                match (refused(found.error_code), &mut *answer) {
                    (Some(refusal), _) => *answer = refusal,
                    (None, Ok(Answer::Ends { end, .. })) => *end = found.offset,
                    (None, _) => {}
                }
            }
        }
    }
    Ok(answers)
}

fn refused(code: i16) -> Option<Result<Answer>> {
    Some(match ResponseError::try_from_code(code)? {
        ResponseError::OffsetOutOfRange => Ok(Answer::OutOfRange),
        ResponseError::NotLeaderOrFollower | ResponseError::OffsetNotAvailable => Ok(Answer::Elsewhere),
        refusal => Err(crate::refusal(refusal)),
    })
}
