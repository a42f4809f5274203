//! Puts Kafka into the example job.

use std::path::Path;

use crate::{Config, Kafka};

impl Config {
    /// Makes `r1` a Kafka source on `c1` that reads the topic from its start, in a group of the topic's name.
    #[must_use]
    pub fn kafka_source(self, kafka: &Kafka, topic: &str) -> Config {
        (self.without("a1.sources.r1.").set("a1.sources", "r1"))
            .set("a1.sources.r1.type", "org.apache.flume.source.kafka.KafkaSource")
            .set("a1.sources.r1.channels", "c1")
            .set("a1.sources.r1.kafka.bootstrap.servers", kafka.servers())
            .set("a1.sources.r1.kafka.topics", topic)
            .set("a1.sources.r1.kafka.consumer.group.id", topic)
            .set("a1.sources.r1.kafka.consumer.auto.offset.reset", "earliest")
    }

    /// Makes `c1` a Kafka channel of bare bodies, in a group of the topic's name.
    #[must_use]
    pub fn kafka_channel(self, kafka: &Kafka, topic: &str) -> Config {
        (self.without("a1.channels.c1.").set("a1.channels", "c1"))
            .set("a1.channels.c1.type", "org.apache.flume.channel.kafka.KafkaChannel")
            .set("a1.channels.c1.kafka.bootstrap.servers", kafka.servers())
            .set("a1.channels.c1.kafka.topic", topic)
            .set("a1.channels.c1.kafka.consumer.group.id", topic)
            .set("a1.channels.c1.parseAsFlumeEvent", false)
    }

    /// [`Config::collector`] with a Kafka channel and no sink.
    pub fn taildir_to_kafka(dir: &Path, kafka: &Kafka, topic: &str) -> Config {
        Config::collector(dir, 0).without("a1.sinks").kafka_channel(kafka, topic)
    }

    /// [`Config::aggregator`] with a Kafka source, writing gzip into a folder for each day of the records' times.
    pub fn kafka_to_hdfs(dir: &Path, kafka: &Kafka, topic: &str) -> Config {
        (Config::aggregator(dir, 0).kafka_source(kafka, topic))
            .without("a1.sinks.k1.hdfs.useLocalTimeStamp")
            .set("a1.sinks.k1.hdfs.fileType", "CompressedStream")
            .set("a1.sinks.k1.hdfs.codeC", "gzip")
    }
}
