//! The Kafka source on a real broker.

use std::thread::sleep;
use std::time::Duration;

use flumen_testkit::{Config, Kafka, KafkaRecord, free_port, read_folder, wait_until};

use crate::reading::{Topic, check, start};

const SOURCE: &str = "SOURCE.r1";

fn consumer(config: Config, key: &str, value: impl std::fmt::Display) -> Config {
    config.set(&format!("a1.sources.r1.kafka.consumer.{key}"), value)
}

#[test]
fn each_record_arrives_once_through_kills_and_no_start_waits_for_the_dead_member() {
    for (name, is_durable) in [("kills-file", true), ("kills-memory", false)] {
        let mut topic = Topic::create(name, 3);
        // Far longer than the test would wait.
        let config = consumer(topic.source("a"), "session.timeout.ms", 900_000);
        let config = consumer(config, "max.partition.fetch.bytes", 100_000);
        let mut agent = start(&if is_durable { config.file_channel(&topic.path("channel")) } else { config });
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..6 {
            topic.produce_lines(8000);
            agent.restart();
            agent.wait_for_metric(SOURCE, "KafkaAssignedPartitions", 3);
            sleep(Duration::from_millis(rng.u64(..150)));
            agent.kill();
        }
        agent.restart();
        topic.wait_until_committed();
        assert!(agent.terminate().success());
        topic.assert_exactly_once();
        assert_eq!(topic.kafka.members(name), [0; 0]);
    }
}

#[test]
fn a_new_group_begins_at_the_end_and_a_crash_does_not_skip_what_came_since() {
    let topic = Topic::create("latest", 1);
    topic.produce(&["old"]);
    let mut agent = start(&topic.source("a").without("a1.sources.r1.kafka.consumer.auto.offset.reset"));
    topic.wait_until_committed();
    agent.kill();
    topic.produce(&["new"]);
    agent.restart();
    assert_eq!(topic.wait_for_output("a", 1), ["new"]);
}

#[test]
fn without_a_reset_policy_a_partition_with_no_offset_is_reported_and_not_read() {
    let topic = Topic::create("no-reset", 1);
    topic.produce(&["old"]);
    let mut agent = start(&consumer(topic.source("a"), "auto.offset.reset", "none"));
    agent.wait_for_log("cannot read no-reset-0: it has no valid offset, and auto.offset.reset is none");
    assert!(agent.terminate().success());
    assert_eq!((topic.output("a").len(), topic.committed()), (0, vec![-1]));
}

#[test]
fn a_static_member_keeps_its_place_while_it_is_stopped() {
    let topic = Topic::create("static", 1);
    let config = consumer(topic.source("a"), "session.timeout.ms", 900_000);
    let mut agent = start(&consumer(config, "group.instance.id", "host-1"));
    topic.wait_for_members(&[1]);
    assert!(agent.terminate().success());
    assert_eq!(topic.kafka.members(topic.name), [1]);
    std::fs::remove_dir_all(agent.state_dir()).unwrap();
    topic.produce(&["later"]);
    agent.restart();
    assert_eq!(topic.wait_for_output("a", 1), ["later"]);
}

#[test]
#[ignore = "slow"]
fn a_second_agent_joins_and_leaves_ten_times_while_both_are_behind() {
    let mut topic = Topic::create("behind", 6);
    topic.produce_lines(600_000);
    let slow = |agent| {
        (consumer(topic.source(agent), "max.partition.fetch.bytes", 200_000).set("a1.sources.r1.interceptors", "i1"))
            .set("a1.sources.r1.interceptors.i1.type", "rate_limit")
            .set("a1.sources.r1.interceptors.i1.eventsPerSecond", 8000)
    };
    let (mut first, mut second) = (start(&slow("first")), start(&slow("second")));
    for _ in 0..10 {
        second.wait_for_metric(SOURCE, "KafkaAssignedPartitions", 3);
        topic.wait_for_members(&[3, 3]);
        sleep(Duration::from_millis(300));
        assert!(second.terminate().success());
        topic.wait_for_members(&[6]);
        second.restart();
    }
    topic.wait_until_committed();
    assert!(first.terminate().success() && second.terminate().success());
    topic.assert_exactly_once();
    assert!(!topic.output("second").is_empty());
}

#[test]
fn an_operators_reset_is_obeyed_in_both_directions() {
    let topic = Topic::create("reset", 1);
    topic.produce(&["0", "1", "2"]);
    let mut agent = start(&topic.source("a"));
    for (offset, more) in [(1, ["3", "4"]), (6, ["5", "6"])] {
        topic.wait_until_committed();
        assert!(agent.terminate().success());
        topic.kafka.commit(topic.name, topic.name, 0, offset);
        topic.produce(&more);
        agent.restart();
    }
    topic.wait_until_committed();
    assert_eq!(topic.output("a"), ["0", "1", "2", "1", "2", "3", "4", "6"]);
}

#[test]
fn records_that_retention_took_are_counted_and_named_and_the_rest_is_read() {
    let topic = Topic::create("trimmed", 1);
    topic.produce(&["0", "1", "2", "3", "4"]);
    topic.kafka.commit(topic.name, topic.name, 0, 1);
    topic.kafka.trim(topic.name, 0, 3);
    let agent = start(&consumer(topic.source("a"), "auto.offset.reset", "latest"));
    assert_eq!(topic.wait_for_output("a", 2), ["3", "4"]);
    agent.wait_for_log("offsets 1 to 2 of trimmed-0 were deleted before they were read");
    assert_eq!(agent.metrics().get(SOURCE, "KafkaMissedOffsets"), 2);
}

#[test]
fn a_topic_that_is_deleted_and_made_again_is_read_from_its_start() {
    let topic = Topic::create("again", 1);
    topic.produce(&["0", "1", "2"]);
    let agent = start(&consumer(topic.source("a"), "allow.auto.create.topics", false));
    topic.wait_until_committed();
    topic.kafka.delete_topic(topic.name);
    topic.kafka.create_topic(topic.name, 1);
    topic.produce(&["new"]);
    assert_eq!(topic.wait_for_output("a", 4), ["0", "1", "2", "new"]);
    topic.wait_until_committed();
    assert_eq!(agent.metrics().get(SOURCE, "KafkaOffsetOutOfRangeCount"), 1);
}

#[test]
fn latest_skips_nothing_of_a_topic_that_was_made_again_and_has_outgrown_the_position() {
    let topic = Topic::create("outgrown", 1);
    let mut agent = start(&consumer(topic.source("a"), "auto.offset.reset", "latest"));
    wait_until("a position", || topic.committed() == [0]);
    topic.produce(&["old"]);
    topic.wait_until_committed();
    assert!(agent.terminate().success());
    topic.kafka.delete_topic(topic.name);
    topic.kafka.create_topic(topic.name, 1);
    topic.produce(&["0", "1", "2"]);
    agent.restart();
    assert_eq!(topic.wait_for_output("a", 4), ["old", "0", "1", "2"]);
    agent.wait_for_log("outgrown-0 was deleted and made again");
}

#[test]
fn latest_skips_nothing_when_the_offset_lies_beyond_the_end() {
    let topic = Topic::create("beyond", 1);
    topic.produce(&["0", "1"]);
    topic.kafka.commit(topic.name, topic.name, 0, 7);
    let agent = start(&consumer(topic.source("a"), "auto.offset.reset", "latest"));
    assert_eq!(topic.wait_for_output("a", 2), ["0", "1"]);
    agent.wait_for_log("beyond-0 now ends before offset 7");
}

#[test]
fn read_committed_passes_over_aborted_transactions() {
    let topic = Topic::create("transactions", 1);
    let commit =
        |value| topic.kafka.produce(topic.name, [KafkaRecord::new(value)], &[("transactional.id", topic.name)]);
    commit("first");
    topic.kafka.produce_aborted(topic.name, [KafkaRecord::new("aborted")]);
    commit("second");
    let _committed = start(&consumer(topic.source("a"), "isolation.level", "read_committed"));
    let _all = start(&consumer(topic.source("b"), "group.id", "transactions-all"));
    topic.wait_until_committed();
    assert_eq!(topic.output("a"), ["first", "second"]);
    assert_eq!(topic.wait_for_output("b", 3), ["first", "aborted", "second"]);
}

#[test]
fn every_codec_is_read_over_tls_with_a_login() {
    let topic = Topic::create("codecs", 1);
    let values = ["none", "gzip", "snappy", "lz4", "zstd"].map(|codec| {
        let value = codec.repeat(20_000);
        topic.kafka.produce(topic.name, [KafkaRecord::new(&*value)], &[("compression.type", codec)]);
        value
    });
    let (user, password) = (Kafka::USER, Kafka::PASSWORD);
    let module = "org.apache.kafka.common.security.scram.ScramLoginModule";
    let settings = [
        ("security.protocol", "SASL_SSL".into()),
        ("sasl.mechanism", "SCRAM-SHA-256".into()),
        ("sasl.jaas.config", format!(r#"{module} required username="{user}" password="{password}";"#)),
        ("ssl.truststore.location", topic.kafka.file("truststore.jks").display().to_string()),
    ];
    let config = topic.source("a").set("a1.sources.r1.kafka.bootstrap.servers", topic.kafka.servers_for("SASL_SSL"));
    let _agent = start(&settings.into_iter().fold(config, |config, (key, value)| consumer(config, key, value)));
    assert!(topic.wait_for_output("a", 5) == values);
}

#[test]
fn a_pattern_matches_whole_names_and_finds_new_topics_and_partitions() {
    let (topic, other) = (Topic::create("pattern-1", 1), Topic::create("pattern-1x", 1));
    topic.produce(&["first"]);
    other.produce(&["unwanted"]);
    let config = topic.source("a").without("a1.sources.r1.kafka.topics");
    let _agent =
        start(&consumer(config, "metadata.max.age.ms", 1000).set("a1.sources.r1.kafka.topics.regex", r"pattern-\\d"));
    topic.wait_for_output("a", 1);
    Topic::create("pattern-2", 1).produce(&["new topic"]);
    topic.wait_for_output("a", 2);
    topic.kafka.grow_topic(topic.name, 2);
    topic.kafka.produce(topic.name, [KafkaRecord { partition: 1, ..KafkaRecord::new("new partition") }], &[]);
    assert_eq!(topic.wait_for_output("a", 3), ["first", "new topic", "new partition"]);
}

#[test]
fn latest_skips_nothing_of_a_topic_or_partition_that_is_made_later() {
    let topic = Topic::create("later-1", 1);
    topic.produce(&["old"]);
    let config = topic.source("a").without("a1.sources.r1.kafka.topics");
    let config = consumer(consumer(config, "metadata.max.age.ms", 2000), "auto.offset.reset", "latest");
    Topic::create("later-x", 1).produce(&["old, and matched only later"]);
    let mut agent = start(&config.clone().set("a1.sources.r1.kafka.topics.regex", r"later-\\d"));
    topic.wait_until_committed();
    Topic::create("later-2", 1).produce(&["new topic"]);
    topic.wait_for_output("a", 1);
    assert!(agent.terminate().success());
    topic.kafka.grow_topic(topic.name, 2);
    topic.kafka.produce(topic.name, [KafkaRecord { partition: 1, ..KafkaRecord::new("new partition") }], &[]);
    agent.restart();
    topic.wait_for_output("a", 2);
    assert!(agent.terminate().success());
    Topic::create("later-3", 1).produce(&["made while stopped"]);
    std::fs::write(agent.config_file(), &*config.set("a1.sources.r1.kafka.topics.regex", "later-.")).unwrap();
    agent.restart();
    assert_eq!(topic.wait_for_output("a", 3), ["new topic", "new partition", "made while stopped"]);
    assert!(!agent.log().contains("later-x-0 is new"));
}

#[test]
fn keys_and_headers_that_are_not_text_are_copied_to_another_topic_unchanged() {
    let (from, to) = (Topic::create("binary-from", 1), Topic::create("binary-to", 1));
    let record = |number: u64| KafkaRecord {
        key: Some(number.to_be_bytes().into()),
        headers: vec![("trace".into(), Some(number.to_le_bytes().into()))],
        ..KafkaRecord::new("value")
    };
    from.kafka.produce(from.name, (126..131).map(record), &[]);
    let config = (from.source("a").without("a1.sinks.k1.sink.").file_channel(&from.path("channel")))
        .set("a1.sources.r1.setTopicHeader", false)
        .set("a1.sources.r1.header.trace", "trace")
        .set("a1.sinks.k1.type", "org.apache.flume.sink.kafka.KafkaSink")
        .set("a1.sinks.k1.kafka.bootstrap.servers", to.kafka.servers())
        .set("a1.sinks.k1.kafka.topic", to.name)
        .set("a1.sinks.k1.header.trace", "trace");
    let _agent = start(&config);
    wait_until("the copies", || to.kafka.end_offsets(to.name) == [5]);
    let parts = |record: KafkaRecord| (record.key, record.headers);
    assert!(to.kafka.read(to.name).into_iter().map(parts).eq((126..131).map(record).map(parts)));
}

#[test]
fn a_record_that_is_no_flume_event_becomes_a_dead_letter() {
    let topic = Topic::create("undecodable", 1);
    topic.produce(&["\0\x04hi", "plain text", "\0\x04ho"]);
    let agent = start(&topic.source("a").set("a1.sources.r1.useFlumeEventFormat", true));
    topic.wait_until_committed();
    assert_eq!(topic.output("a"), ["hi", "ho"]);
    agent.wait_for_log("a record of undecodable-0 is not a Flume event in Avro");
    assert_eq!(agent.metrics().get(SOURCE, "DeadLetterEventCount"), 1);
}

#[test]
fn a_source_keeps_its_partitions_while_its_channel_is_full() {
    let mut topic = Topic::create("full", 1);
    topic.produce_lines(30_000);
    let config = topic.source("a").without("a1.sinks").file_channel(&topic.path("channel"));
    let agent = start(&consumer(config, "session.timeout.ms", 3000).set("a1.channels.c1.capacity", 1000));
    wait_until("a commit", || topic.committed()[0] > 0);
    sleep(Duration::from_secs(4));
    assert_eq!(topic.kafka.members(topic.name), [1]);
    assert_eq!(agent.log().matches("reading [full-0]").count(), 1);
    let accepted = agent.metrics().get("CHANNEL.c1", "EventPutSuccessCount");
    assert!(accepted < 30_000 && topic.committed() == [accepted as i64], "{accepted}, {:?}", topic.committed());
}

#[test]
fn a_configuration_for_flume_1_6_finds_its_brokers_and_offsets_in_zookeeper() {
    let (kafka, dir) = (Kafka::options().zookeeper().start(), tempfile::tempdir().unwrap());
    kafka.create_topic("old", 1);
    kafka.produce_lines("old", 1, b"0\n1\n2\n");
    kafka.commit_in_zookeeper("veterans", "old", 0, 1);
    let config = Config::collector(dir.path(), 0).kafka_source(&kafka, "old").without("a1.sources.r1.kafka.");
    let mut agent = start(
        &(config.file_roll("k1", &dir.path().join("out")))
            .set("a1.sources.r1.zookeeperConnect", format!("127.0.0.1:{},{}", free_port(), kafka.zookeeper()))
            .set("a1.sources.r1.topic", "old")
            .set("a1.sources.r1.groupId", "veterans"),
    );
    wait_until("a commit in Kafka", || kafka.committed("veterans", "old") == [3]);
    assert!(agent.terminate().success());
    let mut output = Vec::new();
    read_folder(dir.path().join("out"), &mut output);
    assert_eq!(output, b"1\n2\n");
}

const COPY: &str = "a1.sources = r1
    a1.channels = c1
    a1.sinks = k1
    a1.sources.r1.type = org.apache.flume.source.kafka.KafkaSource
    a1.sources.r1.kafka.bootstrap.servers = one:9092,two:9092
    a1.sources.r1.topic = from
    a1.sources.r1.groupId = copiers
    a1.sources.r1.channels = c1
    a1.channels.c1.type = memory
    a1.sinks.k1.type = org.apache.flume.sink.kafka.KafkaSink
    a1.sinks.k1.kafka.bootstrap.servers = two:9092
    a1.sinks.k1.kafka.topic = to
    a1.sinks.k1.channel = c1";

#[test]
fn a_flow_that_would_feed_its_own_topic_is_refused_with_the_cure() {
    let (is_valid, text) = check(COPY);
    assert!(!is_valid && text.contains("setTopicHeader") && text.contains("would loop for ever"), "{text}");
    let cured = Config::new(COPY).set("a1.sources.r1.setTopicHeader", false);
    let mirror = Config::new(COPY).set("a1.sinks.k1.kafka.bootstrap.servers", "far:9092");
    for config in [&cured, &mirror] {
        let (is_valid, text) = check(config);
        assert!(is_valid && !text.contains("loop") && text.contains("from on one:9092"), "{text}");
    }
    let (is_valid, text) = check(&cured.set("a1.sinks.k1.kafka.topic", "from"));
    assert!(!is_valid && text.contains("includes a topic that this flow writes to"), "{text}");
}
