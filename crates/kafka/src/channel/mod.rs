//! The Kafka channel: a producer towards its sources, and towards its sinks a reader that feeds a memory channel.
//!
//! The memory channel keeps the ledger, and confirms a batch to the reader once a sink has finished it. For the
//! hourly counts the topic is an end and a new beginning, since nobody can tell which agent will read an event.

mod inlet;

use crate::reader::{Decoder, Reader};
use async_trait::async_trait;
use flumen_channels::MemoryChannel;
use flumen_core::component::{
    Backlog, Channel, ChannelSettings, Context, DeadLetters, Describe, Intake, Lender, Offer, Receipt, Stop, Trial,
};
use flumen_core::counts::{Counts, Hour, Page, Tag};
use flumen_core::env::{Disk, Task, spawn};
use flumen_core::fair::Turn;
use flumen_core::id::BatchId;
use flumen_core::settings::{Check, Section, Setting, Settings};
use flumen_core::{Result, settings, stats};
use flumen_kafka_client::consumer::{ConsumerSettings, Reset, Subscription};
use flumen_kafka_client::{
    Access, Client, Layout, Producer, ProducerSettings, Properties, Servers, ZooKeeper, check_topic_name,
};
use inlet::{Inlet, Writer};
use parking_lot::Mutex;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

settings! {
    /// Keeps events in a Kafka topic. Any agent may put events in, and the sinks of all agents in one consumer group
    /// share them.
    pub struct KafkaChannel as "org.apache.flume.channel.kafka.KafkaChannel" {
        /// The names of Flume 1.6 still stand for the keys that replaced them: `brokerList`, `topic`, `groupId` and
        /// `readSmallestOffset`.
        _old_names: OldNames = "brokerList",
        /// The brokers that are asked first.
        pub(crate) servers: Servers = "kafka.bootstrap.servers",
        /// The topic, which no other channel should use unless it shares the events.
        pub(crate) topic: String = "kafka.topic" or "flume-channel",
        /// Values are Flume events in Avro. Otherwise they are bare bodies, and only the header `key` survives.
        flume_format: bool = "parseAsFlumeEvent" or "true",
        /// The header that holds an event's partition.
        partition_header: Option<String> = "partitionIdHeader",
        /// The partition of an event without that header.
        default_partition: Option<u64> = "defaultPartitionId",
        /// The properties of Java's producer.
        producer: Properties<ProducerSettings> = "kafka.producer.*",
        /// The properties of Java's consumer. `auto.offset.reset` is `earliest` unless set.
        consumer: Properties<ConsumerSettings> = "kafka.consumer.*",
        /// The bytes of dead letters and postponed events that it and each sink may store before the flow waits.
        dead_letter_capacity: NonZeroU64 = "deadLetterCapacity" or "1073741824",
        /// The cluster's ZooKeeper, for `migrateZookeeperOffsets`.
        zookeeper: Option<ZooKeeper> = "zookeeperConnect",
        /// In a partition where the group has no offset, go on from the one that Flume 1.6 or older left in ZooKeeper.
        migrates_offsets: bool = "migrateZookeeperOffsets" or "true",
    }
    unneeded { "kafka.pollTimeout" => "an idle channel waits at the broker" }
}

/// What is read ahead of the sinks. It must be delivered before the partitions can move to another agent.
const READ_AHEAD: [(&str, &str); 2] = [("capacity", "1000000"), ("byteCapacity", "2097152")];
/// The memory channel's figures that would be wrong for a topic.
const OF_THE_TOPIC: &[stats::Metric] = &[
    stats::EVENT_PUT_ATTEMPT,
    stats::EVENT_PUT_SUCCESS,
    stats::CHANNEL_SIZE,
    stats::CHANNEL_CAPACITY,
    stats::CHANNEL_WAITING,
    stats::CHANNEL_BYTES,
    stats::CHANNEL_BYTE_CAPACITY,
];

/// Must be read before the keys that it sets.
#[derive(Clone, Debug)]
struct OldNames;

impl Setting for OldNames {
    const EXPECTS: &'static str = <Servers as Setting>::EXPECTS;

    fn read(section: &mut Section, _: &str, _: Option<&str>) -> Option<Self> {
        if let Some(smallest) = section.properties.get_mut("readSmallestOffset") {
            smallest.value = if smallest.value.eq_ignore_ascii_case("true") { "earliest" } else { "latest" }.into();
        }
        section.rename("readSmallestOffset", "kafka.consumer.auto.offset.reset");
        section.rename("brokerList", "kafka.bootstrap.servers");
        section.rename("topic", "kafka.topic");
        section.rename("groupId", "kafka.consumer.group.id");
        Some(Self)
    }
}

impl Check for KafkaChannel {
    fn check(&self, section: &mut Section) {
        if let Err(why) = check_topic_name(&self.topic) {
            section.error("kafka.topic", why, "");
        }
        if self.default_partition > Some(i32::MAX as u64) {
            section.error("defaultPartitionId", "is not a partition's number", "");
        }
        if self.producer.own.transactional_id.is_some() {
            section.error("kafka.producer.transactional.id", "works only in a Kafka sink", "remove it");
        }
    }
}

impl Describe for KafkaChannel {
    fn place(&self) -> String {
        format!("{} on {}", self.topic, self.servers)
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        [(Access::Write, &self.producer.client), (Access::Read, &self.consumer.client)]
            .map(|(access, client)| access.trial(context, &self.servers, client, Some(&self.topic)))
            .into()
    }
}

#[async_trait]
impl ChannelSettings for KafkaChannel {
    fn is_durable(&self) -> bool {
        true
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn keep_alive(&self) -> Duration {
        Duration::from_secs(3)
    }

    fn transaction_capacity(&self) -> u64 {
        u64::MAX
    }

    fn dead_letter_capacity(&self) -> u64 {
        self.dead_letter_capacity.get()
    }

    fn may_reject(&self) -> bool {
        true
    }

    fn home(&self, _: &dyn Disk, state_dir: &Path) -> PathBuf {
        state_dir.into()
    }

    async fn open(&self, context: Context) -> Result<Arc<dyn Channel>> {
        let memory = MemoryChannel::read(&mut Section::of(READ_AHEAD)).expect("valid settings");
        let outlet = memory.open(Context { stats: context.stats.ignoring(OF_THE_TOPIC), ..context.clone() }).await?;

        let mut consumer = self.consumer.clone();
        consumer.own.reset.get_or_insert(Reset::Earliest);
        let topic = Subscription::Listed([self.topic.clone()].into());
        let decoder = Decoder { flume_format: self.flume_format, ..Decoder::default() };
        let reader = Reader::open(&context, &self.servers, &consumer, topic, decoder).await?;
        let reader = reader.with_old_offsets(self.zookeeper.as_ref().filter(|_| self.migrates_offsets));

        let layout = Layout {
            flume_format: self.flume_format,
            partition_header: self.partition_header.clone(),
            default_partition: self.default_partition.map(|partition| partition as i32),
            ..Layout::new(&self.topic)
        };
        let client = Client::new(&context, &self.servers, &self.producer.client);
        let (inlet, writer) = Inlet::new(Producer::new(client, &self.producer.own, layout), outlet.clone(), &context);
        Ok(Arc::new(Topic {
            name: context.stats.name().into(),
            inlet,
            outlet,
            has_sinks: AtomicBool::new(false),
            unbegun: Mutex::new(Some((writer, reader))),
            writing: Mutex::default(),
            reading: Mutex::default(),
        }))
    }
}

struct Topic {
    name: String,
    inlet: Inlet,
    outlet: Arc<dyn Channel>,
    has_sinks: AtomicBool,
    unbegun: Mutex<Option<(Writer, Reader)>>,
    writing: Mutex<Option<Task>>,
    reading: Mutex<Option<Task>>,
}

#[async_trait]
impl Channel for Topic {
    fn begin(&self, agent: &str, stop: Stop, dead_letters: Option<Arc<dyn DeadLetters>>) {
        let (writer, reader) = self.unbegun.lock().take().expect("a channel begins once");
        let dead_letters = dead_letters.expect("the channel may reject");
        *self.writing.lock() = Some(spawn(writer.run(dead_letters.clone())));
        // An agent without sinks must not take partitions from those that have some.
        if self.has_sinks.load(Ordering::Relaxed) {
            let tag = Tag::new(Hour::default(), agent, &self.name);
            let intake = ToSinks { outlet: self.outlet.clone(), dead_letters, tag };
            *self.reading.lock() = Some(spawn(async move { reader.read(&intake, &stop).await }));
        }
    }

    async fn room(&self, bytes: usize) -> Turn {
        self.inlet.room(bytes).await
    }

    fn has_room(&self) -> bool {
        self.inlet.has_room()
    }

    /// Only dead letters come with events and without counts.
    fn put(&self, offer: Offer) -> Receipt {
        let mut counts = Counts::default();
        counts.add(offer.events.tag(), |it| it.replayed = offer.events.len() as u64);
        self.inlet.put(offer, counts)
    }

    fn put_counted(&self, offer: Offer, mut counts: Counts) -> Receipt {
        counts.add(offer.events.tag(), |it| it.queued = offer.events.len() as u64);
        self.inlet.put(offer, counts)
    }

    async fn counts(&self, hour: Hour) -> Result<Page> {
        self.inlet.counts(hour).await
    }

    fn knows(&self, id: BatchId) -> bool {
        self.outlet.knows(id)
    }

    fn records_ids(&self) -> bool {
        true
    }

    fn lender(&self, sink: &str, doubt_timeout: Duration) -> Arc<dyn Lender> {
        self.has_sinks.store(true, Ordering::Relaxed);
        self.outlet.lender(sink, doubt_timeout)
    }

    fn entered(&self) -> Option<u64> {
        self.outlet.entered()
    }

    fn has_finished(&self, below: u64) -> bool {
        self.outlet.has_finished(below)
    }

    /// Only what is on its way into or out of the topic. None of it is confirmed to anybody.
    fn backlog(&self) -> Backlog {
        Backlog { events: self.inlet.events() + self.outlet.backlog().events, at_risk: 0 }
    }

    async fn close(&self) {
        self.inlet.close();
        self.writing.lock().take();
        self.outlet.close().await;
        let reading = self.reading.lock().take();
        if let Some(reading) = reading {
            let _ = reading.await;
        }
    }
}

struct ToSinks {
    outlet: Arc<dyn Channel>,
    dead_letters: Arc<dyn DeadLetters>,
    /// Without its hour.
    tag: Tag,
}

#[async_trait]
impl Intake for ToSinks {
    async fn offer(&self, offer: Offer) -> Receipt {
        if offer.events.is_empty() {
            return Receipt::confirmed();
        }
        let _turn = self.outlet.room(offer.events.held_bytes()).await;
        let hour = offer.stamp.and_then(|stamp| stamp.id.hour()).unwrap_or_default();
        let events = offer.events.with_tag(Some(Tag { hour, ..self.tag.clone() }.into()));
        let (mut counts, count) = (Counts::default(), events.len() as u64);
        counts.add(events.tag(), |it| (it.entered, it.passed) = (count, count));
        self.outlet.put_counted(Offer { events, ..offer }, counts)
    }

    fn keep_alive(&self) -> Duration {
        Duration::ZERO
    }

    fn dead_letters(&self) -> Option<Arc<dyn DeadLetters>> {
        Some(self.dead_letters.clone())
    }
}
