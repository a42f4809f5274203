//! The Kafka source.

use crate::channel::KafkaChannel;
use crate::reader::{Decoder, Reader};
use crate::sink::KafkaSink;
use async_trait::async_trait;
use flumen_core::component::{Context, Describe, Intake, Source, SourcePromise, SourceSettings, Stop, Trial};
use flumen_core::settings::{Check, Commas, Prefixed, Section, Setting};
use flumen_core::{Result, settings};
use flumen_java::Pattern;
use flumen_kafka_client::consumer::{ConsumerSettings, Subscription};
use flumen_kafka_client::{Access, Properties, Servers, ZooKeeper, check_topic_name};
use std::any::Any;
use std::sync::Arc;

settings! {
    /// Reads Kafka topics as a member of a consumer group. It replays after a crash, so each record enters the
    /// channels once.
    pub struct KafkaSource as "org.apache.flume.source.kafka.KafkaSource" {
        /// The names of Flume 1.6 still stand for the keys that replaced them: `topic` and `groupId`.
        _old_names: OldNames = "topic",
        /// The brokers that are asked first.
        servers: Brokers = "kafka.bootstrap.servers",
        /// The topics to read.
        topics: Option<Commas<String>> = "kafka.topics",
        /// Read the topics whose whole name matches, in place of `kafka.topics`.
        pattern: Option<Pattern> = "kafka.topics.regex",
        /// The properties of Java's consumer. `auto.offset.reset` is `latest` unless set.
        consumer: Properties<ConsumerSettings> = "kafka.consumer.*",
        /// Values are Flume events in Avro, with their headers.
        flume_format: bool = "useFlumeEventFormat" or "false",
        /// Give each event a header with its topic.
        sets_topic_header: bool = "setTopicHeader" or "true",
        /// The name of that header.
        topic_header: String = "topicHeader" or "topic",
        /// The record header to copy into the event header of this name.
        copied: Prefixed<String> = "header.*",
        /// The cluster's ZooKeeper, which lists the brokers if `kafka.bootstrap.servers` is not set.
        zookeeper: Option<ZooKeeper> = "zookeeperConnect",
        /// In a partition where the group has no offset, go on from the one that Flume 1.6 or older left in ZooKeeper.
        migrates_offsets: bool = "migrateZookeeperOffsets" or "true",
    }
    unneeded {
        "batchSize" => "batches grow with the load",
        "batchDurationMillis" => "no record waits for a batch to fill",
        "backoffSleepIncrement" => "an idle source waits at the broker",
        "maxBackoffSleep" => "an idle source waits at the broker",
    }
}

/// Must be read before the keys that it sets.
#[derive(Clone, Debug)]
struct OldNames;

impl Setting for OldNames {
    const EXPECTS: &'static str = "text";

    fn read(section: &mut Section, _: &str, _: Option<&str>) -> Option<Self> {
        section.rename("topic", "kafka.topics");
        section.rename("groupId", "kafka.consumer.group.id");
        Some(Self)
    }
}

#[derive(Clone, Debug)]
struct Brokers(Servers);

impl Setting for Brokers {
    const EXPECTS: &'static str = <Servers as Setting>::EXPECTS;
    const REQUIRED: bool = true;

    fn read(section: &mut Section, key: &str, _: Option<&str>) -> Option<Self> {
        if section.is_set(key) || !section.is_set("zookeeperConnect") {
            return Servers::read(section, key, None).map(Self);
        }
        let protocol = section.take("kafka.consumer.security.protocol").unwrap_or("PLAINTEXT".into());
        let zookeeper = ZooKeeper::read(section, "zookeeperConnect", None)?;
        Some(Self(Servers::in_zookeeper(&zookeeper, &protocol.to_ascii_uppercase())))
    }
}

impl KafkaSource {
    fn subscription(&self) -> Subscription {
        match self.pattern.as_ref().map(Pattern::whole) {
            Some(whole) => Subscription::Matching(Arc::new(move |topic| {
                whole.matcher().is_match(topic.as_bytes()).unwrap_or(false)
            })),
            None => Subscription::Listed(self.topics.iter().flat_map(|list| list.0.clone()).collect()),
        }
    }

    fn topic_header(&self) -> Option<&str> {
        self.sets_topic_header.then_some(&self.topic_header)
    }
}

impl Check for KafkaSource {
    fn check(&self, section: &mut Section) {
        if let Some(why) = self.topics.iter().flat_map(|list| &list.0).find_map(|name| check_topic_name(name).err()) {
            section.error("kafka.topics", why, "commas part the names");
        }
        match (&self.topics, &self.pattern) {
            (None, None) => section.error("kafka.topics", "is required", "list the topics, or set kafka.topics.regex"),
            (Some(_), Some(_)) => section.warn("kafka.topics", "is ignored, as kafka.topics.regex is set", "remove it"),
            _ => {}
        }
    }
}

impl Describe for KafkaSource {
    fn place(&self) -> String {
        let topics = match self.subscription() {
            Subscription::Listed(names) => Vec::from_iter(names).join(","),
            Subscription::Matching(_) => "matching topics".into(),
        };
        format!("{topics} on {}", self.servers.0)
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        let trial = |topic: Option<&str>| Access::Read.trial(context, &self.servers.0, &self.consumer.client, topic);
        match self.subscription() {
            Subscription::Listed(names) => names.iter().map(|name| trial(Some(name.as_str()))).collect(),
            Subscription::Matching(_) => vec![trial(None)],
        }
    }
}

#[async_trait]
impl SourceSettings for KafkaSource {
    fn promise(&self) -> SourcePromise {
        SourcePromise::Replays
    }

    fn may_reject(&self) -> bool {
        true
    }

    fn check_downstream(&self, next: &dyn Any, is_intercepted: bool, section: &mut Section) {
        let (servers, topic, override_header) =
            match (next.downcast_ref::<KafkaSink>(), next.downcast_ref::<KafkaChannel>()) {
                (Some(sink), _) => {
                    (&sink.servers, &*sink.topic, sink.allows_topic_override.then_some(&*sink.topic_header))
                }
                (_, Some(channel)) => (&channel.servers, &*channel.topic, None),
                _ => return,
            };
        let (key, cause, fix) = if override_header.is_some_and(|header| Some(header) == self.topic_header()) {
            let cause = "gives each event the name of its topic, which the Kafka sink prefers to its own kafka.topic";
            ("setTopicHeader", cause, "set it to false, or allowTopicOverride on the sink")
        } else if self.subscription().includes(topic) {
            let key = if self.pattern.is_some() { "kafka.topics.regex" } else { "kafka.topics" };
            (key, "includes a topic that this flow writes to", "write to another topic")
        } else {
            return;
        };
        match servers.overlap(&self.servers.0) {
            // An interceptor may well set another topic, or drop what has come round.
            true if is_intercepted => section.warn(key, format_args!("{cause}, so events may loop for ever"), fix),
            true => section.error(key, format_args!("{cause}, so events would loop for ever"), fix),
            false => {}
        }
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        let decoder = Decoder {
            flume_format: self.flume_format,
            tells_place: true,
            topic_header: self.topic_header().map(String::from),
            copied: self.copied.0.clone(),
        };
        let reader = Reader::open(&context, &self.servers.0, &self.consumer, self.subscription(), decoder).await?;
        Ok(Box::new(reader.with_old_offsets(self.zookeeper.as_ref().filter(|_| self.migrates_offsets))))
    }
}

#[async_trait]
impl Source for Reader {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        self.read(&*intake, &stop).await;
        Ok(())
    }
}
