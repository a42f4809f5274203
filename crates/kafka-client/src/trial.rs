//! What `check --connect` tries of a cluster.

use crate::{Client, ClientSettings, Servers, check, refusal, text};
use flumen_core::component::{Context, Trial};
use flumen_core::{Error, Result};
use futures_util::future::try_join_all;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, TopicName};
use std::collections::BTreeSet;

/// The first version of Metadata that tells what a user may do to a topic.
const TELLS_ACCESS: i16 = 8;

/// Kafka's codes for these operations.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    Read = 3,
    Write = 4,
}

impl Access {
    /// Logs in. Given a topic, also looks at it and reaches its leaders. No topic is created and no group is joined.
    pub fn trial(self, context: &Context, servers: &Servers, settings: &ClientSettings, topic: Option<&str>) -> Trial {
        let what = match (self, topic) {
            (_, None) => format!("log in to {servers}"),
            (Self::Read, Some(topic)) => format!("read {topic} on {servers}"),
            (Self::Write, Some(topic)) => format!("write to {topic} on {servers}"),
        };
        let (context, servers, settings) = (context.clone(), servers.clone(), settings.clone());
        let topic = topic.map(String::from);
        Trial::new(what, async move {
            let client = Client::new(&context, &servers, &settings);
            match topic {
                Some(topic) => self.try_topic(&client, &topic).await,
                None => client.metadata(Some(&[]), false).await.map(drop),
            }
        })
    }

    async fn try_topic(self, client: &Client, name: &str) -> Result<()> {
        let found = client.metadata(Some(&[name]), false).await?.remove(name);
        let topic = found.ok_or_else(|| Error::retry("Kafka says nothing of the topic"))?.map_err(refusal)?;
        let leaders: Option<BTreeSet<i32>> = topic.leaders.into_iter().collect();
        let leaders = leaders.ok_or_else(|| Error::retry("a partition has no leader"))?;
        let request = |version| {
            MetadataRequest::default()
                .with_topics(Some(vec![MetadataRequestTopic::default().with_name(Some(TopicName(text(name))))]))
                .with_allow_auto_topic_creation(version < 4)
                .with_include_topic_authorized_operations(version >= TELLS_ACCESS)
        };
        // A broker's advertised address may be out of reach although the bootstrap server is not.
        let ask = |leader| async move { client.broker(leader)?.call(9, request).await };
        for topic in try_join_all(leaders.into_iter().map(ask)).await?.iter().flat_map(|reply| &reply.topics) {
            check(topic.error_code)?;
            // An older broker's answer reads as negative.
            let allowed = topic.topic_authorized_operations;
            if allowed >= 0 && allowed & (1 << self as i32) == 0 {
                return Err(Error::retry(format_args!("this user lacks the {self:?} ACL on the topic")));
            }
        }
        Ok(())
    }
}
