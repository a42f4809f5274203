//! One round: the first waiting record batches of each partition go to its leader, without a wait between them.
//!
//! A broker refuses a batch whose predecessor it lacks, by their sequence numbers. So only the first one's failure says
//! anything. The others stay in line, and if the broker has them after all, it drops them as repeats.

use super::topic::{Chunk, Partition, Selection};
use super::{Acks, Producer, Setback, bad_topic};
use crate::records::seal;
use crate::{Connection, refusal, text};
use bytes::{Bytes, BytesMut};
use flumen_core::error::printable;
use flumen_core::{Error, Result};
use futures_util::FutureExt;
use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{ProduceRequest, TopicName, TransactionalId};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::Instant;

/// Later versions change how transactions work.
const NEWEST_VERSION: i16 = 9;
/// A broker knows a repeat only among a producer's last five batches in the partition.
const MOST_IN_FLIGHT: usize = 5;
/// A broker that does not know the producer takes any sequence number. It is sure to for this long after a write.
const REMEMBERED: Duration = Duration::from_secs(10);

/// What one request carries.
#[derive(Default)]
struct Load {
    bytes: usize,
    topics: Vec<TopicProduceData>,
}

impl Load {
    fn add(&mut self, topic: &str, partition: usize, records: Bytes) {
        self.bytes += records.len();
        let data = PartitionProduceData::default().with_index(partition as i32).with_records(Some(records));
        if self.topics.last().is_none_or(|last| last.name.as_str() != topic) {
            self.topics.push(TopicProduceData::default().with_name(TopicName(text(topic))));
        }
        self.topics.last_mut().expect("there is one now").partition_data.push(data);
    }
}

impl Producer {
    pub(super) async fn round(&mut self) -> Result<(), Setback> {
        self.identify().await.map_err(Setback::Lasting)?;
        self.add_partitions().await.map_err(Setback::Lasting)?;
        let (loads, mut worst) = self.load();
        let sends = loads.into_iter().map(|(place, broker, load)| self.send(broker, load).map(move |it| (place, it)));
        let mut written = BTreeMap::new();
        for (place, reply) in join_all(sends).await {
            let outcomes = match reply {
                Ok(outcomes) => outcomes,
                Err(error) => {
                    worst.get_or_insert(Setback::Passing(error));
                    continue;
                }
            };
            for (topic, outcome) in outcomes {
                let written = written.entry((topic.clone(), outcome.index)).or_insert(0);
                if is_written(&outcome) && *written == place {
                    *written += 1;
                    self.take_first(&topic, outcome.index as usize, true);
                } else if place == 0
                    && let Err(setback) = self.settle_failure(&topic, outcome).await
                    && !matches!(worst, Some(Setback::Lasting(_)))
                {
                    worst = Some(setback);
                }
            }
        }
        worst.map_or(Ok(()), Err)
    }

    /// The requests of this round, each with the place in line of its batches, and why a partition is left out.
    fn load(&self) -> (Vec<(usize, Connection, Load)>, Option<Setback>) {
        let (mut full, mut filling, mut left_out) = (Vec::new(), BTreeMap::new(), None);
        for (name, topic) in &mut self.outbox.lock().topics {
            for index in 0..topic.partitions.len() {
                let (leader, partition) = (topic.leader(index), &mut topic.partitions[index]);
                if partition.chunks.is_empty() {
                    continue;
                }
                let Some((id, broker)) = leader.and_then(|id| Some((id, self.client.broker(id).ok()?))) else {
                    left_out = Some(Error::retry(format_args!("partition {index} of {name} has no leader")));
                    continue;
                };
                for (place, records) in self.seal_first(partition).into_iter().enumerate() {
                    let (_, load) = filling.entry((place, id)).or_insert_with(|| (broker.clone(), Load::default()));
                    if load.bytes > 0 && (load.bytes + records.len()) as u64 > self.settings.max_request_bytes.get() {
                        full.push((place, broker.clone(), std::mem::take(load)));
                    }
                    load.add(name, index, records);
                }
            }
        }
        full.extend(filling.into_iter().map(|((place, _), (broker, load))| (place, broker, load)));
        full.sort_by_key(|(place, ..)| *place);
        (full, left_out.map(Setback::Passing))
    }

    /// The record batches of a partition that may be in flight together, ready to be sent.
    fn seal_first(&self, Partition { sequence, acknowledged_at, chunks, .. }: &mut Partition) -> Vec<Bytes> {
        let is_known = acknowledged_at.take().is_some_and(|at| at.elapsed() < REMEMBERED);
        let most = if is_known && self.session.identity.is_some() { MOST_IN_FLIGHT } else { 1 };
        let (mut sequence, is_transactional) = (*sequence, self.settings.transactional_id.is_some());
        let seal_next = |chunk: &mut Chunk| {
            let mut bytes = BytesMut::from(std::mem::take(&mut chunk.bytes));
            match self.session.identity {
                Some((id, epoch)) => seal(&mut bytes, id, epoch, sequence, is_transactional),
                None => seal(&mut bytes, -1, -1, -1, false),
            }
            (chunk.bytes, sequence) = (bytes.freeze(), sequence_after(sequence, chunk));
            chunk.bytes.clone()
        };
        chunks.iter_mut().take(most).map(seal_next).collect()
    }

    /// Returns one outcome for each partition of the load.
    async fn send(&self, broker: Connection, load: Load) -> Result<Vec<(TopicName, PartitionProduceResponse)>> {
        let places = |topic: &TopicProduceData| {
            topic.partition_data.iter().map(|data| (topic.name.clone(), data.index)).collect::<Vec<_>>()
        };
        let mut asked: BTreeSet<_> = load.topics.iter().flat_map(places).collect();
        let request = ProduceRequest::default()
            .with_transactional_id(self.settings.transactional_id.as_deref().map(|id| TransactionalId(text(id))))
            .with_acks(self.settings.acks as i16)
            .with_timeout_ms(self.client.request_timeout().as_millis().try_into().unwrap_or(i32::MAX))
            .with_topic_data(load.topics);
        if self.settings.acks == Acks::None {
            broker.tell(NEWEST_VERSION, request).await?;
            let taken = |(topic, index)| (topic, PartitionProduceResponse::default().with_index(index));
            return Ok(asked.into_iter().map(taken).collect());
        }
        let mut outcomes = Vec::with_capacity(asked.len());
        for topic in broker.call(NEWEST_VERSION, |_| request).await?.responses {
            let answers = topic.partition_responses.into_iter().map(|outcome| (topic.name.clone(), outcome));
            outcomes.extend(answers.filter(|(topic, outcome)| asked.remove(&(topic.clone(), outcome.index))));
        }
        if asked.is_empty() { Ok(outcomes) } else { Err(Error::retry(format_args!("{broker} left out a partition"))) }
    }

    async fn settle_failure(&mut self, topic: &TopicName, outcome: PartitionProduceResponse) -> Result<(), Setback> {
        use ResponseError::*;
        let (name, index) = (topic.as_str(), outcome.index as usize);
        let error = ResponseError::try_from_code(outcome.error_code).expect("the batch was not written");
        let failure = || refusal(error).doing(format_args!("cannot write to partition {index} of {name}"));
        match error {
            MessageTooLarge | RecordListTooLarge | InvalidRecord | InvalidTimestamp => {
                self.take_apart(name, error, outcome).await;
                Ok(())
            }
            TopicAuthorizationFailed | InvalidTopicException if self.is_hopeless(name, error, &mut None).await => {
                let reason = bad_topic(error);
                let chunk = self.take_first(name, index, false);
                self.outbox.lock().refuse(&chunk.events, &reason);
                Ok(())
            }
            // The broker has forgotten this producer, as after a long rest or a truncated log.
            OutOfOrderSequenceNumber | UnknownProducerId | InvalidProducerEpoch
                if self.settings.transactional_id.is_none() =>
            {
                self.session.identity = None;
                Err(Setback::Passing(failure()))
            }
            _ if error.is_retriable() => Err(Setback::Passing(failure())),
            _ => Err(Setback::Lasting(failure())),
        }
    }

    fn take_first(&self, topic: &str, partition: usize, was_written: bool) -> Chunk {
        let mut outbox = self.outbox.lock();
        let partition = &mut outbox.topics.get_mut(topic).expect("it was sent").partitions[partition];
        let chunk = partition.chunks.pop_front().expect("it was sent");
        if was_written {
            partition.sequence = sequence_after(partition.sequence, &chunk);
            partition.acknowledged_at = Some(Instant::now());
        }
        chunk
    }

    /// The broker wrote none of the batch, because of some record in it or of its size. Refuses the records that are
    /// known to be at fault, and lines up the rest again in smaller batches.
    async fn take_apart(&self, topic: &str, error: ResponseError, outcome: PartitionProduceResponse) {
        let (index, now_ms) = (outcome.index as usize, self.client.env().now_ms());
        let Chunk { events, plain_bytes, .. } = self.take_first(topic, index, false);
        let mut named: BTreeSet<_> = outcome.record_errors.iter().map(|error| error.batch_index as usize).collect();
        let count = events.len();
        named.retain(|&record| record < count);
        if count == 1 {
            named.insert(0);
        }
        let detail = outcome.record_errors.first().and_then(|error| error.batch_index_error_message.as_ref());
        let reason = match detail {
            Some(detail) => format!("{}: {}", refusal(error), printable(detail.as_str())),
            None => refusal(error).to_string(),
        };
        let is_size = matches!(error, ResponseError::MessageTooLarge | ResponseError::RecordListTooLarge);
        let topic = topic.to_string();
        self.work(move |outbox| {
            let (mut bad, mut good) = (Selection::default(), Selection::default());
            for (record, (batch, event)) in events.iter().enumerate() {
                if named.contains(&record) { &mut bad } else { &mut good }.add(batch, event..event + 1);
            }
            outbox.refuse(&bad, &reason);
            let queue = outbox.topics.get_mut(&topic).expect("it was sent");
            let usual = queue.chunk_bytes;
            if named.is_empty() {
                queue.chunk_bytes = usual.min(plain_bytes / 2);
            }
            outbox.put_back(&topic, index, good.iter(), now_ms);
            // Only a limit on size holds for later batches too.
            if !is_size {
                outbox.topics.get_mut(&topic).expect("it was sent").chunk_bytes = usual;
            }
        })
        .await;
    }
}

fn is_written(outcome: &PartitionProduceResponse) -> bool {
    matches!(ResponseError::try_from_code(outcome.error_code), None | Some(ResponseError::DuplicateSequenceNumber))
}

fn sequence_after(sequence: i32, chunk: &Chunk) -> i32 {
    sequence.wrapping_add(chunk.events.len() as i32) & i32::MAX
}
