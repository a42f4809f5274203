//! What is known of the cluster: its brokers, who leads each partition, and who coordinates what.

use crate::Request;
use crate::connection::{Connection, Dialer};
use crate::settings::{Address, ClientSettings, Servers};
use crate::{check, text};
use flumen_core::component::Context;
use flumen_core::error::printable;
use flumen_core::stats::Stats;
use flumen_core::{Doing, Env, Error, Result};
use futures_util::future::BoxFuture;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{FindCoordinatorRequest, MetadataRequest, TopicName};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

/// Clones share their connections.
#[derive(Clone)]
pub struct Client(Arc<Inner>);

struct Inner {
    dialer: Arc<Dialer>,
    servers: Servers,
    metadata_max_age: Duration,
    brokers: Mutex<BTreeMap<i32, Connection>>,
    /// The broker that last answered a question about the cluster.
    informant: Mutex<Option<Connection>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topic {
    pub is_internal: bool,
    /// Tells it from an earlier topic of its name. Brokers give one since Kafka 2.8.
    pub id: Option<u128>,
    /// The id of each partition's leader, if it has one.
    pub leaders: Vec<Option<i32>>,
}

type Topics = BTreeMap<String, Result<Topic, ResponseError>>;

#[derive(Clone, Copy, Debug)]
pub enum Coordinator {
    Group = 0,
    Transaction = 1,
}

impl Client {
    /// Contacts nothing.
    pub fn new(context: &Context, servers: &Servers, settings: &ClientSettings) -> Self {
        let client_id = settings.client_id.clone().unwrap_or_else(|| format!("flumen-{}", context.stats.name()));
        let dialer = Dialer {
            env: context.env.clone(),
            stats: context.stats.clone(),
            security: settings.security.clone(),
            client_id: text(&client_id),
            connect_timeout: settings.connect_timeout.0,
            request_timeout: settings.request_timeout.0,
            max_idle: settings.max_idle.unless_zero().unwrap_or(Duration::from_secs(u32::MAX.into())),
            round_trip: Mutex::default(),
        };
        Self(Arc::new(Inner {
            dialer: Arc::new(dialer),
            servers: servers.clone(),
            metadata_max_age: settings.metadata_max_age.0,
            brokers: Mutex::default(),
            informant: Mutex::default(),
        }))
    }

    pub(crate) fn env(&self) -> &Env {
        &self.0.dialer.env
    }

    pub(crate) fn stats(&self) -> &Stats {
        &self.0.dialer.stats
    }

    pub(crate) fn request_timeout(&self) -> Duration {
        self.0.dialer.request_timeout
    }

    /// To the nearest broker that has answered.
    pub(crate) fn round_trip(&self) -> Option<Duration> {
        *self.0.dialer.round_trip.lock()
    }

    pub(crate) fn metadata_max_age(&self) -> Duration {
        self.0.metadata_max_age
    }

    /// Describes these topics, or all. With `create`, a cluster that allows it begins to create those that it lacks.
    pub(crate) fn metadata<'a>(&'a self, topics: Option<&'a [&'a str]>, create: bool) -> BoxFuture<'a, Result<Topics>> {
        // Most of the client calls this, and each caller would otherwise get a copy of its code.
        Box::pin(self.look_up(topics, create))
    }

    async fn look_up(&self, topics: Option<&[&str]>, create: bool) -> Result<Topics> {
        let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(TopicName(text(name))));
        let request = |version| {
            MetadataRequest::default()
                .with_topics(topics.map(|topics| topics.iter().map(topic).collect()))
                .with_allow_auto_topic_creation(create || version < 4)
        };
        let reply = self.ask(10, request).await?;
        let mut brokers = self.0.brokers.lock();
        let mut before = std::mem::take(&mut *brokers);
        for broker in &reply.brokers {
            let address = advertised(&broker.host, broker.port);
            let known = before.remove(&broker.node_id.0).filter(|known| *known.address() == address);
            brokers.insert(broker.node_id.0, known.unwrap_or_else(|| Connection::new(&self.0.dialer, address)));
        }
        // A broker that has just started may list none.
        if brokers.is_empty() {
            *brokers = before;
        }
        Ok(reply.topics.iter().filter_map(|topic| Some((topic.name.as_ref()?.to_string(), describe(topic)))).collect())
    }

    /// The shared connection to a broker that [`Self::metadata`] named.
    pub(crate) fn broker(&self, id: i32) -> Result<Connection> {
        self.0.brokers.lock().get(&id).cloned().ok_or_else(|| Error::retry(format_args!("broker {id} is down")))
    }

    /// A new connection, so that no fetch delays what is sent on it.
    pub(crate) fn coordinator<'a>(&'a self, kind: Coordinator, key: &'a str) -> BoxFuture<'a, Result<Connection>> {
        Box::pin(async move {
            let reply =
                self.ask(3, |_| FindCoordinatorRequest::default().with_key(text(key)).with_key_type(kind as i8));
            let reply = reply.await?;
            check(reply.error_code).doing(|| format!("cannot find the coordinator of {key}"))?;
            Ok(Connection::new(&self.0.dialer, advertised(&reply.host, reply.port)))
        })
    }

    /// Asks whichever broker answers.
    pub(crate) async fn ask<R: Request>(&self, newest: i16, build: impl Fn(i16) -> R) -> Result<R::Response> {
        let informant = self.0.informant.lock().clone();
        if let Some(informant) = informant
            && let Ok(reply) = informant.call(newest, &build).await
        {
            return Ok(reply);
        }
        *self.0.informant.lock() = None;
        let mut failure = None;
        for address in self.addresses().await? {
            let connection = Connection::new(&self.0.dialer, address);
            match connection.call(newest, &build).await {
                Ok(reply) => {
                    *self.0.informant.lock() = Some(connection);
                    return Ok(reply);
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure.expect("there is at least one server"))
    }

    /// Those of the configuration, and then the other brokers.
    fn addresses(&self) -> BoxFuture<'_, Result<Vec<Address>>> {
        Box::pin(async {
            let listed = self.0.servers.brokers(self.env()).await?;
            let mut addresses = listed.clone();
            // A fleet with one list should not all ask its first broker.
            let first = self.env().machine.random() as usize % addresses.len();
            addresses.rotate_left(first);
            let learned = |broker: &&Connection| !listed.contains(broker.address());
            addresses.extend(self.0.brokers.lock().values().filter(learned).map(|broker| broker.address().clone()));
            Ok(addresses)
        })
    }
}

fn advertised(host: &str, port: i32) -> Address {
    Address { host: printable(host), port: port.try_into().unwrap_or(0) }
}

fn describe(topic: &MetadataResponseTopic) -> Result<Topic, ResponseError> {
    if let Some(error) = ResponseError::try_from_code(topic.error_code) {
        return Err(error);
    }
    let mut leaders = vec![None; topic.partitions.len()];
    for partition in &topic.partitions {
        if let Some(leader) = leaders.get_mut(partition.partition_index as usize) {
            *leader = Some(partition.leader_id.0).filter(|&id| id >= 0);
        }
    }
    if leaders.is_empty() {
        return Err(ResponseError::LeaderNotAvailable);
    }
    let id = Some(topic.topic_id.as_u128()).filter(|&id| id != 0);
    Ok(Topic { is_internal: topic.is_internal, id, leaders })
}
