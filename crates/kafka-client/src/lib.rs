//! A Kafka client that works on whole batches and takes Java's client properties.
//!
//! From the bottom: `link` is one socket, `connection` keeps one open to a broker, and `client` knows the cluster.
//! `records` is the format of the data, which the producer writes straight from a batch's buffer.

mod client;
mod connection;
pub mod consumer;
mod link;
mod producer;
pub mod records;
mod request;
mod security;
mod settings;
mod trial;
mod zookeeper;

pub use client::Client;
pub use flumen_zookeeper::ZooKeeper;
pub use producer::{Layout, Producer, ProducerSettings, Refusal, Topics, check_topic_name};
pub use settings::{ClientSettings, Properties, Servers};
pub use trial::Access;
pub use zookeeper::old_offsets;

use client::{Coordinator, Topic};
use connection::Connection;
use flumen_core::{Error, Result};
use kafka_protocol::protocol::StrBytes;
use kafka_protocol::{ResponseError, messages};
use request::Request;

fn text(text: &str) -> StrBytes {
    StrBytes::from_string(text.into())
}

/// Fails unless a reply's error code is 0.
fn check(code: i16) -> Result<()> {
    ResponseError::try_from_code(code).map_or(Ok(()), |error| Err(refusal(error)))
}

/// A broker's error under the name that Kafka's own logs use, with the usual cause.
fn refusal(error: ResponseError) -> Error {
    use ResponseError::*;
    let cause = match error {
        UnknownTopicOrPartition => "the topic does not exist",
        LeaderNotAvailable => "a partition has no leader",
        MessageTooLarge => "the record is larger than the topic's max.message.bytes",
        NotEnoughReplicas | NotEnoughReplicasAfterAppend => "fewer replicas are in sync than min.insync.replicas",
        TopicAuthorizationFailed => "this user lacks an ACL on the topic",
        GroupAuthorizationFailed => "this user lacks the Read ACL on the group",
        TransactionalIdAuthorizationFailed => "this user lacks the Write ACL on the transactional id",
        ClusterAuthorizationFailed => "this user lacks an ACL on the cluster",
        ProducerFenced | InvalidProducerEpoch => {
            "another producer uses this transactional.id, or the transaction outlasted transaction.timeout.ms"
        }
        InvalidTransactionTimeout => "transaction.timeout.ms is above the broker's transaction.max.timeout.ms",
        CoordinatorNotAvailable => "Kafka's own topics are not ready, or need more replicas than there are brokers",
        _ => return Error::retry(format_args!("Kafka answered {error}")),
    };
    Error::retry(format_args!("{cause} ({error})"))
}
