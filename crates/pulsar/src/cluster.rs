//! Finds a topic's partitions, and the broker that owns each.

use crate::PulsarSink;
use crate::link::Link;
use crate::wire::{self, AskPartitions, Command, Lookup, OpenProducer, Owner};
use flumen_core::component::Context;
use flumen_core::limits::MAX_PULSAR_PARTITIONS;
use flumen_core::{Address, Error, Result};
use futures_util::future::try_join_all;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::Mutex;

/// As in Java.
const MAX_REDIRECTS: usize = 20;
const LOOKUPS_AT_ONCE: usize = 64;

/// Where to connect, and the broker behind that if it is a proxy.
type Route = (Address, Option<Address>);

pub struct Cluster {
    context: Context,
    settings: Arc<PulsarSink>,
    links: Mutex<BTreeMap<Route, Arc<Link>>>,
    /// Of the hosts in `serviceUrl`, the one that is asked.
    host: usize,
}

/// A producer on one partition, or on a topic that has none.
pub struct Partition {
    pub link: Arc<Link>,
    pub id: u64,
    pub producer_name: String,
    pub next_sequence: u64,
}

impl Cluster {
    pub fn new(context: Context, settings: Arc<PulsarSink>) -> Self {
        let host = context.env.machine.random() as usize % settings.service.hosts.len();
        Self { context, settings, links: Mutex::default(), host }
    }

    /// Opens a producer on each partition from `known` on. The broker may create the topic.
    pub async fn open(&mut self, known: usize) -> Result<Vec<Partition>> {
        let name = self.settings.producer_name.clone();
        self.open_as(name.as_deref(), known, true).await
    }

    /// Does all but send. It creates no topic, and leaves `producerName` to the agent that may be running.
    pub async fn try_out(mut self) -> Result<()> {
        if self.service().await?.looks_without_creating {
            self.open_as(None, 0, false).await.map(drop)
        } else {
            self.owner(&self.settings.topic.0).await.map(drop)
        }
    }

    async fn open_as(&mut self, name: Option<&str>, known: usize, may_create: bool) -> Result<Vec<Partition>> {
        let service = self.service().await?;
        let topic = &self.settings.topic.0;
        let ask = |request| AskPartitions { topic: Some(topic.clone()), request, may_create: Some(may_create) };
        let Command::Partitions(reply) =
            service.call("a lookup", |request| Command::AskPartitions(ask(request))).await?
        else {
            return Err(stray());
        };
        wire::check(reply.error, reply.text())?;
        let topics: Vec<_> = match reply.count() {
            0 => vec![topic.clone()],
            count @ ..=MAX_PULSAR_PARTITIONS => {
                (0..count).map(|number| format!("{topic}-partition-{number}")).collect()
            }
            count => return Err(Error::retry(format_args!("it has {count} partitions, over {MAX_PULSAR_PARTITIONS}"))),
        };
        let fresh: Vec<_> = (0..).zip(topics).skip(known).collect();
        let mut partitions = Vec::with_capacity(fresh.len());
        for some in fresh.chunks(LOOKUPS_AT_ONCE) {
            partitions.extend(try_join_all(some.iter().map(|(id, topic)| self.open_one(topic, *id, name))).await?);
        }
        Ok(partitions)
    }

    async fn open_one(&self, topic: &str, id: u64, name: Option<&str>) -> Result<Partition> {
        let link = self.owner(topic).await?;
        let open = |request| OpenProducer {
            topic: Some(topic.into()),
            producer: Some(id),
            request,
            name: name.map(String::from),
            is_named_by_user: Some(name.is_some()),
        };
        let Command::Opened(opened) = link.call("a producer", |request| Command::OpenProducer(open(request))).await?
        else {
            return Err(stray());
        };
        // A topic that removes repeats would drop every id up to the last that it has under this name.
        let next_sequence = opened.last_sequence.and_then(|last| u64::try_from(last).ok()).map_or(0, |last| last + 1);
        Ok(Partition { link, id, producer_name: opened.name.unwrap_or_default(), next_sequence })
    }

    /// The first host of `serviceUrl` that lets us in.
    async fn service(&mut self) -> Result<Arc<Link>> {
        let (hosts, mut errors) = (&self.settings.service.hosts, Vec::new());
        for _ in hosts {
            match self.link((hosts[self.host].clone(), None)).await {
                Ok(link) => return Ok(link),
                Err(error) => errors.push(error.to_string()),
            }
            self.host = (self.host + 1) % hosts.len();
        }
        errors.sort();
        Err(Error::retry(errors.join("; ")))
    }

    async fn owner(&self, topic: &str) -> Result<Arc<Link>> {
        let service = &self.settings.service.hosts[self.host];
        let (mut link, mut is_authoritative) = (self.link((service.clone(), None)).await?, None);
        for _ in 0..=MAX_REDIRECTS {
            let lookup = |request| Command::Lookup(Lookup { topic: Some(topic.into()), request, is_authoritative });
            let Command::Owner(owner) = link.call("a lookup", lookup).await? else { return Err(stray()) };
            wire::check(owner.error, owner.text())?;
            let has_tls = self.settings.security.has_tls();
            let url = if has_tls { owner.tls_url() } else { owner.url() };
            let lacking =
                || format!("the topic's broker has no address {} TLS", if has_tls { "with" } else { "without" });
            let broker = Address::parse(url).ok_or_else(|| Error::retry(lacking()))?;
            link = self
                .link(if owner.is_behind_proxy() { (service.clone(), Some(broker)) } else { (broker, None) })
                .await?;
            if owner.outcome() != Owner::REDIRECT {
                return Ok(link);
            }
            is_authoritative = owner.is_authoritative;
        }
        Err(Error::retry(format_args!("the brokers passed the lookup on over {MAX_REDIRECTS} times")))
    }

    async fn link(&self, route: Route) -> Result<Arc<Link>> {
        let mut links = self.links.lock().await;
        if let Some(link) = links.get(&route).filter(|link| link.is_open()) {
            return Ok(link.clone());
        }
        let link = Arc::new(Link::open(&self.context, &self.settings, &route.0, route.1.as_ref()).await?);
        links.insert(route, link.clone());
        Ok(link)
    }
}

fn stray() -> Error {
    Error::retry("the broker answered another question than it was asked")
}
