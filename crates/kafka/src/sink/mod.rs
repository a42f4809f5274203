//! The Kafka sink: `plain` loses nothing, and `exact` uses transactions so that it repeats nothing either.

mod exact;
mod notes;
mod plain;
mod topics;

use async_trait::async_trait;
use flumen_core::component::{Claim, Context, Describe, Notebook, SetAside, Sink, SinkPromise, SinkSettings, Trial};
use flumen_core::settings::{Check, Millis, Prefixed, Section, Setting};
use flumen_core::stats::{self, Metric, Stats};
use flumen_core::{Batch, Result, settings};
use flumen_kafka_client::{Access, Client, Layout, Producer, ProducerSettings, Properties, Servers, check_topic_name};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use topics::EventTopics;

pub const SEND_TIMER: Metric = Metric("KafkaEventSendTimer");
pub const ROLLBACKS: Metric = Metric("RollbackCount");

settings! {
    /// Writes each event as a Kafka record, with the header `key` as its key.
    pub struct KafkaSink as "org.apache.flume.sink.kafka.KafkaSink" {
        /// Flume 1.6's names still stand for the keys that replaced them: `brokerList`, `topic`, `batchSize` and
        /// `requiredAcks`.
        _old_names: OldNames = "brokerList",
        /// The brokers that are asked first.
        pub servers: Servers = "kafka.bootstrap.servers",
        /// May hold escapes such as `%{header}`, unless `allowTopicOverride` is false.
        pub topic: String = "kafka.topic" or "default-flume-topic",
        /// Lets a header choose the topic.
        pub allows_topic_override: bool = "allowTopicOverride" or "true",
        /// The name of that header.
        pub topic_header: String = "topicHeader" or "topic",
        /// The partition of events without `partitionIdHeader`. Otherwise the key chooses, as in Java.
        default_partition: Option<u64> = "defaultPartitionId",
        /// The header that holds an event's partition.
        partition_header: Option<String> = "partitionIdHeader",
        /// The header that holds a record's time, in milliseconds. Otherwise it is the clock's.
        timestamp_header: Option<String> = "timestampHeader",
        /// `header.a = b` copies the event's header `a` to the record's header `b`.
        headers: Prefixed<String> = "header.*",
        /// Writes headers and body together, as an Avro `AvroFlumeEvent`.
        flume_format: bool = "useFlumeEventFormat" or "false",
        /// The properties of Kafka's Java producer, which kafka.md lists.
        producer: Properties<ProducerSettings> = "kafka.producer.*",
        /// With transactions, the milliseconds for which batches wait for this sink when it cannot learn whether their
        /// commit succeeded. Then another sink of the channel may take them, and they may arrive twice.
        doubt_timeout: Millis = "in-doubt-timeout" or "300000",
    }
    unneeded {
        "flumeBatchSize" => "a request takes what is waiting",
        "serializer.class" => "Flume has ignored it since 1.7",
        "key.serializer.class" => "Flume has ignored it since 1.7",
    }
}

/// Must be read before the keys that it sets.
#[derive(Clone, Debug)]
struct OldNames;

impl Setting for OldNames {
    const EXPECTS: &'static str = <Servers as Setting>::EXPECTS;

    fn read(section: &mut Section, _: &str, _: Option<&str>) -> Option<Self> {
        section.rename("brokerList", "kafka.bootstrap.servers");
        section.rename("topic", "kafka.topic");
        section.rename("requiredAcks", "kafka.producer.acks");
        section.rename("batchSize", "flumeBatchSize");
        section.take("flumeBatchSize");
        Some(Self)
    }
}

impl Check for KafkaSink {
    fn check(&self, section: &mut Section) {
        if self.default_partition.is_some_and(|partition| i32::try_from(partition).is_err()) {
            section.error("defaultPartitionId", "is not a partition's number", "");
        }
        let has_escapes = self.topic.contains('%');
        let checked = match has_escapes && self.allows_topic_override {
            true => EventTopics::check(&self.topic, &section.launch),
            false => check_topic_name(&self.topic).map_err(String::from),
        };
        if let Err(why) = checked {
            let is_literal = has_escapes && !self.allows_topic_override;
            section.error("kafka.topic", why, if is_literal { "escapes need allowTopicOverride = true" } else { "" });
        }
    }
}

impl Describe for KafkaSink {
    fn place(&self) -> String {
        format!("{} on {}", self.topic, self.servers)
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        let fixed = Some(&*self.topic).filter(|topic| !topic.contains('%'));
        vec![Access::Write.trial(context, &self.servers, &self.producer.client, fixed)]
    }

    fn claims(&self) -> Vec<Claim> {
        let claim = |id: &String| Claim::Name { key: "kafka.producer.transactional.id", name: id.clone() };
        self.producer.own.transactional_id.iter().map(claim).collect()
    }
}

#[async_trait]
impl SinkSettings for KafkaSink {
    fn promise(&self) -> SinkPromise {
        match self.producer.own.transactional_id {
            Some(_) => SinkPromise::ExactlyOnce,
            None => SinkPromise::AtLeastOnce,
        }
    }

    fn doubt_timeout(&self) -> Duration {
        self.doubt_timeout.0
    }

    async fn start(&self, context: Context, notebook: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        context.stats.declare(&[SEND_TIMER, ROLLBACKS]);
        let mut layout = Layout {
            flume_format: self.flume_format,
            partition_header: self.partition_header.clone(),
            default_partition: self.default_partition.map(|partition| partition as i32),
            timestamp_header: self.timestamp_header.clone(),
            headers: self.headers.0.clone().into_iter().collect(),
            ..Layout::new(&self.topic)
        };
        if self.allows_topic_override {
            let topics = EventTopics::new(&self.topic, &self.topic_header, &context).await?;
            layout.topic = topics.fixed().unwrap_or_default().into();
            layout.topics = Some(Box::new(topics));
        }
        let client = Client::new(&context, &self.servers, &self.producer.client);
        let sender = Sender { producer: Producer::new(client, &self.producer.own, layout), stats: context.stats };
        Ok(match self.producer.own.transactional_id {
            Some(_) => Box::new(exact::Exact::new(context.env, sender, notebook)),
            None => Box::new(plain::Plain::new(context.env, sender)),
        })
    }
}

/// A producer that keeps Flume's counters.
struct Sender {
    producer: Producer,
    stats: Stats,
}

/// Of one batch: each reason, and the events that can never be delivered for it.
type Refused = Vec<(String, Vec<u32>)>;

impl Sender {
    async fn connect(&mut self) -> Result<()> {
        let _activity = self.stats.doing("connecting to Kafka");
        let connected = self.producer.connect().await;
        self.stats.add(if connected.is_ok() { stats::CONNECTION_CREATED } else { stats::CONNECTION_FAILED }, 1);
        connected
    }

    async fn queue(&mut self, batches: &[Batch]) -> Result<()> {
        self.producer.queue(batches.to_vec()).await.inspect_err(|_| self.stats.add(ROLLBACKS, 1))
    }

    /// Returns what was refused of each of the batches that were queued.
    async fn flush(&mut self, batches: usize) -> Result<Vec<Refused>> {
        let started = Instant::now();
        let refusals = self.producer.flush().await.inspect_err(|_| self.stats.add(ROLLBACKS, 1))?;
        self.stats.add(SEND_TIMER, started.elapsed().as_millis() as u64);
        let mut refused = vec![Refused::new(); batches];
        refusals.into_iter().for_each(|refusal| refused[refusal.batch].push((refusal.reason, refusal.events)));
        Ok(refused)
    }
}

fn set_aside(batch: &Batch, refused: &Refused, aside: &mut SetAside) {
    for (reason, events) in refused {
        aside.reject(batch.select(events.iter().map(|&event| event as usize)), reason);
    }
}
