//! Keeps the producer's knowledge of topics fresh.

use super::topic::TopicQueue;
use super::{Producer, bad_topic};
use crate::{refusal, text};
use flumen_core::retry::Backoff;
use flumen_core::{Doing, Result};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, TopicName};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;

/// How long a topic may take to be created, or a leader to move, before that counts as a failure.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// How long a topic or partition that events asked for in vain is taken to be missing still.
const ABSENCE: Duration = Duration::from_secs(1);
/// Events that choose topics could otherwise make the producer remember any number.
const MAX_IDLE_TOPICS: usize = 1000;
/// The bit for writing among a topic's authorized operations.
const MAY_WRITE: i32 = 1 << 4;
/// What stands for those operations if the broker is too old to tell them.
const UNTOLD: i32 = i32::MIN;

impl Producer {
    /// Makes these topics known. Each comes with the number of partitions that it is expected to have.
    pub(super) async fn look_up(&mut self, wanted: &BTreeMap<String, usize>) -> Result<()> {
        let (max_age, started, mut backoff) = (self.client.metadata_max_age(), Instant::now(), Backoff::default());
        let mut unknown: Vec<&str> = Vec::new();
        // Those that were missing before are not waited for again, so that they do not slow the others.
        let mut new = Vec::new();
        {
            let outbox = self.outbox.lock();
            for (name, &partitions) in wanted {
                let life = |topic: &TopicQueue| if topic.count() < partitions { ABSENCE } else { max_age };
                match outbox.topics.get(name) {
                    Some(topic) if topic.looked_up.elapsed() < life(topic) => continue,
                    Some(topic) if topic.leaders.is_err() => {}
                    _ => new.push(name.as_str()),
                }
                unknown.push(name);
            }
        }
        self.forget_idle_topics(wanted);
        while !unknown.is_empty() {
            let failed = self.describe(&unknown).await?;
            unknown.clear();
            let mut others_work = None;
            for (name, error) in failed {
                if error.is_retriable() && new.contains(&name) && started.elapsed() < PATIENCE {
                    unknown.push(name);
                } else if !self.is_hopeless(name, error, &mut others_work).await {
                    return Err(refusal(error)).doing(|| format!("cannot write to topic {name}"));
                } else {
                    self.set_leaders(name, Err(bad_topic(error)));
                }
            }
            if !unknown.is_empty() {
                backoff.wait().await;
            }
        }
        Ok(())
    }

    /// Asks again about the topics that records have waited for since a setback.
    pub(super) async fn refresh(&mut self, waited: Duration) {
        let waiting = |(name, topic): (&String, &TopicQueue)| (!topic.is_empty()).then(|| name.clone());
        let names: Vec<String> = self.outbox.lock().topics.iter().filter_map(waiting).collect();
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        // If no broker answers, the next round says so.
        let mut others_work = None;
        for (name, error) in self.describe(&names).await.unwrap_or_default() {
            if waited >= PATIENCE && self.is_hopeless(name, error, &mut others_work).await {
                let reason = bad_topic(error);
                self.outbox.lock().give_up(name, &reason);
                self.set_leaders(name, Err(reason));
            }
        }
        let now_ms = self.client.env().now_ms();
        self.work(move |outbox| outbox.reroute_strays(now_ms)).await;
    }

    /// Takes note of the leaders of these topics, and returns those that have none to tell.
    async fn describe<'a>(&self, names: &[&'a str]) -> Result<Vec<(&'a str, ResponseError)>> {
        let (mut found, mut failed) = (self.client.metadata(Some(names), true).await?, Vec::new());
        for &name in names {
            match found.remove(name).unwrap_or(Err(ResponseError::UnknownTopicOrPartition)) {
                Ok(topic) => self.set_leaders(name, Ok(topic.leaders)),
                Err(error) => failed.push((name, error)),
            }
        }
        Ok(failed)
    }

    fn set_leaders(&self, name: &str, leaders: Result<Vec<Option<i32>>, String>) {
        self.outbox.lock().topic(name, self.client.env().machine.random()).set_leaders(leaders);
    }

    /// Whether events are to blame for choosing this topic, rather than the cluster or the configuration.
    /// `others_work` keeps the cluster's answer for further topics.
    pub(super) async fn is_hopeless(&self, topic: &str, error: ResponseError, others_work: &mut Option<bool>) -> bool {
        if self.is_configured(topic) {
            return false;
        }
        match (error, *others_work) {
            (ResponseError::InvalidTopicException, _) => true,
            (ResponseError::UnknownTopicOrPartition | ResponseError::TopicAuthorizationFailed, known) => match known {
                Some(works) => works,
                None => *others_work.insert(self.another_topic_works(topic).await),
            },
            _ => false,
        }
    }

    /// Asks about the topics in use first, since the list of all may be long.
    async fn another_topic_works(&self, except: &str) -> bool {
        let in_use = |(name, topic): (&String, &TopicQueue)| {
            (topic.count() > 0).then(|| MetadataRequestTopic::default().with_name(Some(TopicName(text(name)))))
        };
        let in_use: Vec<_> = self.outbox.lock().topics.iter().filter_map(in_use).collect();
        let works = |topic: &MetadataResponseTopic| {
            let operations = topic.topic_authorized_operations;
            (topic.error_code == 0 && !topic.is_internal && topic.name.as_ref().is_some_and(|it| it.as_str() != except))
                && (operations == UNTOLD || operations & MAY_WRITE != 0)
                && topic.partitions.iter().all(|partition| partition.leader_id.0 >= 0)
        };
        for topics in [Some(in_use), None] {
            let request = |version| {
                (MetadataRequest::default().with_topics(topics.clone()))
                    .with_allow_auto_topic_creation(version < 4)
                    .with_include_topic_authorized_operations(version >= 8)
            };
            if self.client.ask(9, request).await.is_ok_and(|reply| reply.topics.iter().any(works)) {
                return true;
            }
        }
        false
    }

    pub(super) fn is_configured(&self, topic: &str) -> bool {
        self.outbox.lock().layout.topic == topic
    }

    fn forget_idle_topics(&mut self, wanted: &BTreeMap<String, usize>) {
        let mut outbox = self.outbox.lock();
        if outbox.topics.len() <= wanted.len() + MAX_IDLE_TOPICS {
            return;
        }
        // A topic's sequence numbers can be forgotten only together with the producer id.
        let may_start_over = self.settings.transactional_id.is_none();
        outbox.topics.retain(|name, topic| wanted.contains_key(name) || (topic.leaders.is_ok() && !may_start_over));
        if may_start_over {
            self.session = Default::default();
        }
    }
}
