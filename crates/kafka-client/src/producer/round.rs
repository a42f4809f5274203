//! One round: the first waiting record batch of each partition goes to its leader.

use super::topic::{Chunk, Selection};
use super::{Acks, Producer, Setback, bad_topic};
use crate::records::seal;
use crate::{Connection, printable, refusal, text};
use bytes::BytesMut;
use flumen_core::{Error, Result};
use futures_util::future::join_all;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::PartitionProduceResponse;
use kafka_protocol::messages::{ProduceRequest, TopicName, TransactionalId};
use std::collections::{BTreeMap, BTreeSet};

/// Later versions change how transactions work.
const NEWEST_VERSION: i16 = 9;

/// What one request carries.
#[derive(Default)]
struct Load {
    bytes: usize,
    topics: Vec<TopicProduceData>,
}

impl Producer {
    pub(super) async fn round(&mut self) -> Result<(), Setback> {
        self.identify().await.map_err(Setback::Lasting)?;
        self.add_partitions().await.map_err(Setback::Lasting)?;
        let (loads, mut worst) = self.load();
        let replies = join_all(loads.into_iter().map(|(broker, load)| self.send(broker, load))).await;
        for reply in replies {
            let outcomes = match reply {
                Ok(outcomes) => outcomes,
                Err(error) => {
                    worst.get_or_insert(Setback::Passing(error));
                    continue;
                }
            };
            for (topic, outcome) in outcomes {
                if let Err(setback) = self.settle(&topic, outcome).await
                    && !matches!(worst, Some(Setback::Lasting(_)))
                {
                    worst = Some(setback);
                }
            }
        }
        worst.map_or(Ok(()), Err)
    }

    /// The requests of this round, and why a partition is left out.
    fn load(&self) -> (Vec<(Connection, Load)>, Option<Setback>) {
        let (mut full, mut filling, mut left_out) = (Vec::new(), BTreeMap::new(), None);
        let is_transactional = self.settings.transactional_id.is_some();
        for (name, topic) in &mut self.outbox.lock().topics {
            for index in 0..topic.partitions.len() {
                let (leader, partition) = (topic.leader(index), &mut topic.partitions[index]);
                let Some(chunk) = partition.chunks.front_mut() else { continue };
                let Some((id, broker)) = leader.and_then(|id| Some((id, self.client.broker(id).ok()?))) else {
                    left_out = Some(Error::retry(format_args!("partition {index} of {name} has no leader")));
                    continue;
                };
                let mut bytes = BytesMut::from(std::mem::take(&mut chunk.bytes));
                match self.session.identity {
                    Some((id, epoch)) => seal(&mut bytes, id, epoch, partition.sequence, is_transactional),
                    None => seal(&mut bytes, -1, -1, -1, false),
                }
                chunk.bytes = bytes.freeze();

                let (_, load): &mut (_, Load) = filling.entry(id).or_insert_with(|| (broker.clone(), Load::default()));
                if load.bytes > 0 && (load.bytes + chunk.bytes.len()) as u64 > self.settings.max_request_bytes.get() {
                    full.push((broker, std::mem::take(load)));
                }
                load.bytes += chunk.bytes.len();
                let data = PartitionProduceData::default().with_index(index as i32);
                let data = data.with_records(Some(chunk.bytes.clone()));
                match load.topics.last_mut().filter(|last| last.name.as_str() == name) {
                    Some(last) => last.partition_data.push(data),
                    None => load.topics.push(
                        TopicProduceData::default().with_name(TopicName(text(name))).with_partition_data(vec![data]),
                    ),
                }
            }
        }
        full.extend(filling.into_values());
        (full, left_out.map(Setback::Passing))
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

    async fn settle(&mut self, topic: &TopicName, outcome: PartitionProduceResponse) -> Result<(), Setback> {
        use ResponseError::*;
        let (name, index) = (topic.as_str(), outcome.index as usize);
        let error = match ResponseError::try_from_code(outcome.error_code) {
            None | Some(DuplicateSequenceNumber) => {
                self.take_first(name, index, true);
                return Ok(());
            }
            Some(error) => error,
        };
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
            partition.sequence = partition.sequence.wrapping_add(chunk.events.len() as i32) & i32::MAX;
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
            Some(detail) => format!("{}: {}", refusal(error), printable(detail)),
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
