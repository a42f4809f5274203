//! The producer's id, and its transactions.
//!
//! A transaction begins with the first record after a commit. It carries a mark: a text that is stored as the metadata
//! of a consumer offset, in a group named after the transactional id. So the mark can be read if and only if the
//! transaction was committed.

use super::{Acks, Producer, bad_topic};
use crate::Request;
use crate::{Client, Connection, Coordinator, refusal, text};
use flumen_core::retry::Backoff;
use flumen_core::{Doing, Result};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::add_partitions_to_txn_request::AddPartitionsToTxnTopic;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestTopic;
use kafka_protocol::messages::txn_offset_commit_request::{
    TxnOffsetCommitRequestPartition, TxnOffsetCommitRequestTopic,
};
use kafka_protocol::messages::*;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::Instant;

/// The coordinator is still ending the transaction before, which takes a few milliseconds.
const BUSY_PAUSE: Duration = Duration::from_millis(5);
/// The first transaction of a cluster waits this long at most for Kafka to create its own topics.
const COORDINATOR_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Session {
    /// The producer id and epoch.
    pub identity: Option<(i64, i16)>,
    /// The cluster does not allow idempotence, and the configuration does not ask for it.
    is_anonymous: bool,
    /// Those of the open transaction.
    partitions: BTreeMap<String, BTreeSet<i32>>,
    /// By [`Coordinator`].
    coordinators: [Option<Connection>; 2],
}

impl Producer {
    /// Gets a producer id, if one is wanted and there is none.
    pub(super) async fn identify(&mut self) -> Result<()> {
        let is_wanted = self.settings.idempotence.unwrap_or(self.settings.acks == Acks::All);
        if !is_wanted || self.session.identity.is_some() || self.session.is_anonymous {
            return Ok(());
        }
        let timeout = self.settings.transaction_timeout.0.as_millis().try_into().unwrap_or(i32::MAX);
        let request = InitProducerIdRequest::default().with_transaction_timeout_ms(timeout);
        let reply = if self.settings.transactional_id.is_some() {
            let request = request.with_transactional_id(Some(self.id()));
            let reply = self.coordinate(Coordinator::Transaction, 4, |_| request.clone(), |reply| reply.error_code);
            reply.await.doing(|| "cannot begin transactions")?
        } else {
            let reply = ask_for_id(&self.client, request.with_transactional_id(None)).await?;
            match ResponseError::try_from_code(reply.error_code) {
                None => reply,
                // Before Kafka 2.8 it took an ACL that Flume did not need.
                Some(ResponseError::ClusterAuthorizationFailed) if self.settings.idempotence.is_none() => {
                    let why = "this user lacks the IdempotentWrite ACL, so a retry may repeat records";
                    log::warn!(target: self.client.stats().label(), "{why}");
                    self.session.is_anonymous = true;
                    return Ok(());
                }
                Some(error) => return Err(refusal(error).doing("cannot get a producer id")),
            }
        };
        self.session.identity = Some((reply.producer_id.0, reply.producer_epoch));
        for topic in self.outbox.lock().topics.values_mut() {
            topic.partitions.iter_mut().for_each(|it| (it.sequence, it.acknowledged_at) = (0, None));
        }
        Ok(())
    }

    /// Makes the partitions that records wait for a part of the transaction.
    pub(super) async fn add_partitions(&mut self) -> Result<()> {
        if self.settings.transactional_id.is_none() {
            return Ok(());
        }
        let mut new = Vec::new();
        for (name, topic) in &self.outbox.lock().topics {
            let added = self.session.partitions.get(name);
            let waiting = (0..).zip(&topic.partitions).filter(|(_, partition)| !partition.chunks.is_empty());
            let indexes = waiting.map(|(index, _)| index).filter(|index| !added.is_some_and(|set| set.contains(index)));
            new.push((name.clone(), indexes.collect::<Vec<_>>()));
        }
        // One request for each topic, since a topic that may not be written fails the whole of its request.
        for (name, indexes) in new.into_iter().filter(|(_, indexes)| !indexes.is_empty()) {
            let ((producer, epoch), topic) = (self.identity(), AddPartitionsToTxnTopic::default());
            let request = AddPartitionsToTxnRequest::default()
                .with_v3_and_below_transactional_id(self.id())
                .with_v3_and_below_producer_id(producer)
                .with_v3_and_below_producer_epoch(epoch)
                .with_v3_and_below_topics(vec![
                    topic.with_name(TopicName(text(&name))).with_partitions(indexes.clone()),
                ]);
            let is_chosen = !self.is_configured(&name);
            let is_forbidden = |code| is_chosen && code == ResponseError::TopicAuthorizationFailed.code();
            let code = |reply: &AddPartitionsToTxnResponse| {
                let results = reply.results_by_topic_v3_and_below.iter().flat_map(|topic| &topic.results_by_partition);
                first_error(results.map(|result| result.partition_error_code))
            };
            let unless_forbidden = |reply: &_| Some(code(reply)).filter(|&code| !is_forbidden(code)).unwrap_or(0);
            let reply = self.coordinate(Coordinator::Transaction, 3, |_| request.clone(), unless_forbidden).await;
            match ResponseError::try_from_code(code(&reply.doing(|| format!("cannot add {name} to the transaction"))?))
            {
                None => self.session.partitions.entry(name).or_default().extend(indexes),
                Some(error) if self.is_hopeless(&name, error, &mut None).await => {
                    self.outbox.lock().give_up(&name, &bad_topic(error));
                }
                Some(error) => return Err(refusal(error).doing(format_args!("cannot add {name} to the transaction"))),
            }
        }
        Ok(())
    }

    /// The topic that the open transaction's mark will be filed under. `None` if no transaction is open.
    pub fn marked_topic(&self) -> Option<String> {
        let configured = self.session.partitions.keys().find(|topic| self.is_configured(topic));
        configured.or(self.session.partitions.keys().next()).cloned()
    }

    /// Adds the mark to the open transaction.
    pub async fn mark(&mut self, topic: &str, mark: &str) -> Result<()> {
        let ((producer, epoch), id) = (self.identity(), self.id());
        let request = AddOffsetsToTxnRequest::default()
            .with_transactional_id(id.clone())
            .with_producer_id(producer)
            .with_producer_epoch(epoch)
            .with_group_id(self.group());
        let added = self.coordinate(Coordinator::Transaction, 3, |_| request.clone(), |reply| reply.error_code);
        added.await.doing(|| "cannot mark the transaction")?;

        let offset = TxnOffsetCommitRequestPartition::default().with_committed_metadata(Some(text(mark)));
        let topic = TxnOffsetCommitRequestTopic::default().with_name(TopicName(text(topic)));
        let request = TxnOffsetCommitRequest::default()
            .with_group_id(self.group())
            .with_transactional_id(id)
            .with_producer_id(producer)
            .with_producer_epoch(epoch)
            .with_topics(vec![topic.with_partitions(vec![offset])]);
        let code = |reply: &TxnOffsetCommitResponse| {
            first_error(reply.topics.iter().flat_map(|topic| &topic.partitions).map(|result| result.error_code))
        };
        let stored = self.coordinate(Coordinator::Group, 3, |_| request.clone(), code);
        stored.await.map(drop).doing(|| "cannot mark the transaction, which takes the Read ACL on the topic")
    }

    /// If this fails, only the mark can tell whether the transaction was committed.
    pub async fn commit(&mut self) -> Result<()> {
        let (producer, epoch) = self.identity();
        let request = EndTxnRequest::default()
            .with_transactional_id(self.id())
            .with_producer_id(producer)
            .with_producer_epoch(epoch)
            .with_committed(true);
        let ended = self.coordinate(Coordinator::Transaction, 3, |_| request.clone(), |reply| reply.error_code);
        ended.await.doing(|| "cannot commit the transaction")?;
        self.session.partitions.clear();
        Ok(())
    }

    /// The mark of the last committed transaction that filed one under this topic.
    pub async fn last_mark(&mut self, topic: &str) -> Result<Option<String>> {
        let asked =
            OffsetFetchRequestTopic::default().with_name(TopicName(text(topic))).with_partition_indexes(vec![0]);
        let request = OffsetFetchRequest::default().with_group_id(self.group()).with_topics(Some(vec![asked]));
        let code = |reply: &OffsetFetchResponse| {
            let results = reply.topics.iter().flat_map(|topic| &topic.partitions).map(|result| result.error_code);
            // A deleted topic took its records with it.
            let results = results.filter(|&code| code != ResponseError::UnknownTopicOrPartition.code());
            first_error([reply.error_code].into_iter().chain(results))
        };
        // A broker from before Kafka 2.5 cannot give a stable answer, and the request then fails to encode.
        let reply = self.coordinate(Coordinator::Group, 7, |_| request.clone().with_require_stable(true), code).await;
        let reply = reply.doing(|| "cannot read the mark of the last transaction")?;
        let mut marks = reply.topics.iter().flat_map(|topic| &topic.partitions);
        Ok(marks.next().and_then(|found| found.metadata.as_ref()).map(|mark| mark.to_string()))
    }

    /// Calls a coordinator until `code` finds no error in its reply. Each of these requests is safe to repeat.
    async fn coordinate<R: Request>(
        &mut self,
        kind: Coordinator,
        newest: i16,
        build: impl Fn(i16) -> R,
        code: impl Fn(&R::Response) -> i16,
    ) -> Result<R::Response> {
        let deadline = Instant::now() + self.settings.delivery_timeout.0.min(COORDINATOR_PATIENCE);
        let id = match kind {
            Coordinator::Group => self.group().0,
            Coordinator::Transaction => self.id().0,
        };
        let mut backoff = Backoff::default();
        loop {
            let slot = &mut self.session.coordinators[kind as usize];
            let reply = async {
                let known = match slot.take() {
                    Some(known) => known,
                    None => self.client.coordinator(kind, &id).await?,
                };
                slot.insert(known).call(newest, &build).await
            };
            let (error, is_busy) = match reply.await {
                Err(error) => (error, false),
                Ok(reply) => match ResponseError::try_from_code(code(&reply)) {
                    None => return Ok(reply),
                    Some(error @ ResponseError::ConcurrentTransactions) => (refusal(error), true),
                    Some(error) if error.is_retriable() => (refusal(error), false),
                    Some(error) => return Err(refusal(error)),
                },
            };
            if Instant::now() >= deadline {
                return Err(error);
            }
            slot.take_if(|_| !is_busy);
            tokio::time::sleep(if is_busy { BUSY_PAUSE } else { backoff.pause() }).await;
        }
    }

    fn id(&self) -> TransactionalId {
        TransactionalId(text(self.settings.transactional_id.as_deref().expect("transactions are on")))
    }

    /// Not the bare id, which may also name a group that reads the topic. The mark would set its offset back to 0.
    fn group(&self) -> GroupId {
        GroupId(text(&format!("{}.flumen", self.id().as_str())))
    }

    fn identity(&self) -> (ProducerId, i16) {
        let (id, epoch) = self.session.identity.expect("a transaction is open");
        (ProducerId(id), epoch)
    }
}

/// A broker that has just started has no ids to give for a moment.
async fn ask_for_id(client: &Client, request: InitProducerIdRequest) -> Result<InitProducerIdResponse> {
    let (deadline, mut backoff) = (Instant::now() + client.request_timeout(), Backoff::default());
    loop {
        let reply = client.ask(4, |_| request.clone()).await?;
        let may_pass = ResponseError::try_from_code(reply.error_code).is_some_and(|error| error.is_retriable());
        if !may_pass || Instant::now() >= deadline {
            return Ok(reply);
        }
        backoff.wait().await;
    }
}

/// The code that made the others be "not attempted".
fn first_error(mut codes: impl Iterator<Item = i16>) -> i16 {
    codes.find(|&code| code != 0 && code != ResponseError::OperationNotAttempted.code()).unwrap_or(0)
}
