//! What becomes of an event: its topic, partition, key and value, or a dead letter.

use flumen_testkit::{Format, Kafka, KafkaRecord, Lines};

use super::{Flow, SINK, dead_letters, report, values};

#[test]
fn keys_go_to_the_partitions_that_java_gives_them_and_keep_their_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let letter = |random: &mut fastrand::Rng| random.choice(['a', 'Z', '7', 'é', '日', '🦀']).unwrap();
    let keys: Vec<String> = (0..300).map(|n| (0..n % 23).map(|_| letter(&mut random)).collect()).collect();
    let line = |n: usize| (&keys[n * 7 % 300], format!(r#"{{"key":"{}","n":{n}}}"#, keys[n * 7 % 300]));
    let lines: Vec<_> = (0..30_000).map(line).collect();

    let (kafka, flow) = (Kafka::shared(), Flow::shared("keyed", 7).json_headers("key"));
    flow.append(lines.iter().map(|line| &line.1));
    let agent = flow.deliver(lines.len());
    kafka.create_topic("keyed-by-java", 7);
    let record =
        |(key, line): &(&String, String)| KafkaRecord { key: Some(key.as_bytes().into()), ..KafkaRecord::new(&**line) };
    kafka.produce("keyed-by-java", lines.iter().map(record), &[]);

    let read = |topic| kafka.read(topic).into_iter().map(|record| KafkaRecord { timestamp: 0, ..record });
    assert_eq!(read("keyed").count(), lines.len());
    assert!(read("keyed").eq(read("keyed-by-java")));
    assert!(agent.metrics().find(SINK, "KafkaEventSendTimer").is_some());
    assert_eq!(agent.metrics().get(SINK, "RollbackCount"), 0);
}

#[test]
fn java_reads_every_codec_and_records_without_keys_spread_over_all_partitions() {
    let kafka = Kafka::shared();
    for (codec, acks) in [("none", "0"), ("gzip", "1"), ("snappy", "all"), ("lz4", "all"), ("zstd", "-1")] {
        let (topic, mut lines) = (format!("codec-{codec}"), Lines::new(Format::Access, 0));
        let flow = Flow::shared(&topic, 3).producer("compression.type", codec).producer("acks", acks);
        lines.append_to(flow.log_file(), 15_000);
        let _agent = flow.deliver(15_000);
        flumen_testkit::wait_until("the broker to have all", || {
            kafka.end_offsets(&topic).iter().sum::<i64>() == 15_000
        });
        assert!(report(kafka, &topic, &lines).is_exactly_once(), "{codec}");
        assert!(kafka.end_offsets(&topic).iter().all(|&end| end > 2000), "{:?}", kafka.end_offsets(&topic));
    }
}

#[test]
fn the_round_robin_partitioner_deals_record_by_record() {
    let class = "org.apache.kafka.clients.producer.RoundRobinPartitioner";
    let flow = Flow::shared("dealt", 3).json_headers("key").producer("partitioner.class", class);
    flow.append([r#"{"key":"same"}"#; 9]);
    flow.deliver(9);
    assert_eq!(Kafka::shared().end_offsets("dealt"), [3, 3, 3]);
}

#[test]
fn headers_choose_topic_partition_and_time_and_bad_ones_block_nothing() {
    let kafka = Kafka::shared();
    kafka.create_topic("by-header", 3);
    let flow = (Flow::shared("app-web-1970", 3).json_headers("topic app part timestamp trace"))
        .with("kafka.topic", "app-%{app}-%Y")
        .with("partitionIdHeader", "part")
        .with("defaultPartitionId", 2)
        .with("timestampHeader", "timestamp")
        .with("header.trace", "trace-id");
    let good = [
        r#"{"app":"web","timestamp":1000000000,"trace":"t1"}"#,
        r#"{"app":"web","timestamp":1000000001,"part":0}"#,
        r#"{"topic":"by-header","timestamp":"soon"}"#,
    ];
    let bad = [
        (r#"{"topic":"no spaces"}"#, "a topic's name has"),
        (r#"{"app":"a/b","timestamp":1}"#, "a topic's name has"),
        (r#"{"app":"web"}"#, "no timestamp header"),
        (r#"{"topic":"by-header","part":"x"}"#, "not a partition's number"),
        (r#"{"topic":"by-header","part":-1}"#, "not a partition's number"),
        (r#"{"topic":"by-header","part":3}"#, "no partition with the number"),
        (r#"{"topic":"__consumer_offsets","part":0}"#, "InvalidTopicException"),
    ];
    flow.append(bad.map(|bad| bad.0).into_iter().chain(good));
    let agent = flow.deliver(10);

    let shown = |record: KafkaRecord| (record.partition, record.timestamp, record.text(), record.headers);
    let trace = vec![("trace-id".to_string(), Some(b"t1".to_vec()))];
    assert_eq!(
        kafka.read("app-web-1970").into_iter().map(shown).collect::<Vec<_>>(),
        [(0, 1_000_000_001, good[1].into(), vec![]), (2, 1_000_000_000, good[0].into(), trace)]
    );
    let [record] = &kafka.read("by-header")[..] else { panic!("expected one record") };
    assert!(record.text() == good[2] && record.key.is_none() && record.timestamp > 1_700_000_000_000);
    agent.wait_for_metric(SINK, "DeadLetterEventCount", 7);
    let (bodies, letters) = (dead_letters(&agent, &["--raw"]), dead_letters(&agent, &[]));
    assert!(bad.iter().all(|(body, reason)| bodies.contains(body) && letters.contains(reason)), "{letters}");
}

#[test]
fn the_flume_event_format_is_a_bare_avro_datum_and_a_topic_header_can_be_ignored() {
    let flow = Flow::shared("as-flume", 1).json_headers("topic");
    let flow = flow.with("useFlumeEventFormat", true).with("allowTopicOverride", false);
    let flow = flow.edit(|config| config.without("a1.sources.r1.fileHeader").without("a1.sources.r1.headers"));
    flow.append([r#"{"topic":"v"}"#, "1"]);
    flow.deliver(2);
    assert_eq!(values(Kafka::shared(), "as-flume"), ["\x02\x0atopic\x02v\x00\x1a{\"topic\":\"v\"}", "\x00\x021"]);
}

#[test]
fn oversized_records_become_dead_letters_and_batches_shrink_to_the_topics_limit() {
    let kafka = Kafka::shared();
    for (topic, is_transactional) in [("small", false), ("small-exact", true)] {
        kafka.create_topic_with(topic, 1, &[("max.message.bytes", "20000")]);
        let mut flow = Flow::to(&kafka.servers(), topic).file_channel();
        if is_transactional {
            flow = flow.producer("transactional.id", topic);
        }
        let mut lines = Lines::new(Format::Access, 0);
        for too_large in [2_000_000, 21_000] {
            lines.append_to(flow.log_file(), 2000);
            flow.append(["x".repeat(too_large)]);
        }
        lines.append_to(flow.log_file(), 2000);
        let agent = flow.deliver(6002);
        flumen_testkit::wait_until("the commit's marker", || report(kafka, topic, &lines).lost == 0);
        report(kafka, topic, &lines).assert_exact();
        assert_eq!(dead_letters(&agent, &["--raw"]).lines().map(str::len).collect::<Vec<_>>(), [2_000_000, 21_000]);
        let reasons = dead_letters(&agent, &[]);
        assert!(reasons.contains("max.request.size") && reasons.contains("max.message.bytes"));
    }
}

#[test]
fn a_compacted_topic_refuses_only_the_records_without_a_key() {
    let kafka = Kafka::shared();
    kafka.create_topic_with("compacted", 1, &[("cleanup.policy", "compact")]);
    let flow = Flow::to(&kafka.servers(), "compacted").json_headers("key");
    flow.append([r#"{"key":"a"}"#, "1", r#"{"key":"b"}"#, "2"]);
    let agent = flow.deliver(4);
    assert_eq!(values(kafka, "compacted"), [r#"{"key":"a"}"#, r#"{"key":"b"}"#]);
    assert_eq!(dead_letters(&agent, &["--raw"]), "1\n2\n");
}

#[test]
fn a_default_partition_that_does_not_exist_is_reported_until_it_does() {
    let (kafka, flow) = (Kafka::shared(), Flow::shared("grown", 1).with("defaultPartitionId", 1));
    flow.append(["waits"]);
    let agent = flow.start();
    agent.wait_for_log("defaultPartitionId is 1, but the partitions of grown end at 0");
    kafka.grow_topic("grown", 2);
    agent.wait_for_metric(SINK, "EventDrainSuccessCount", 1);
    assert_eq!(kafka.end_offsets("grown"), [0, 1]);
}

#[test]
fn a_topic_that_is_deleted_and_comes_back_smaller_gets_what_follows() {
    let (kafka, flow) = (Kafka::shared(), Flow::shared("reborn", 4).json_headers("key"));
    let lines: Vec<_> = (0..40).map(|n| format!(r#"{{"key":"{n}"}}"#)).collect();
    flow.append(&lines[..20]);
    let agent = flow.deliver(20);
    kafka.delete_topic("reborn");
    flow.append(&lines[20..]);
    agent.wait_for_metric(SINK, "EventDrainSuccessCount", 40);
    let mut found = values(kafka, "reborn");
    found.sort();
    assert_eq!(found, lines[20..]);
}

#[test]
fn a_missing_topic_from_a_header_is_a_dead_letter_only_while_another_topic_works() {
    let kafka = Kafka::options().set("auto.create.topics.enable", "false").start();
    let flow = Flow::to(&kafka.servers(), "unused").json_headers("topic");
    let lines = [r#"{"topic":"late"}"#, r#"{"topic":"never"}"#];
    flow.append(&lines[..1]);
    let agent = flow.start();
    agent.wait_for_log("cannot write to topic late");
    kafka.create_topic("late", 1);
    flow.append(&lines[1..]);
    agent.wait_for_metric(SINK, "DeadLetterEventCount", 1);
    agent.wait_for_metric("CHANNEL.c1", "EventTakeSuccessCount", 2);
    assert_eq!(values(&kafka, "late"), lines[..1]);
    assert_eq!(dead_letters(&agent, &["--raw"]).trim_end(), lines[1]);
}
