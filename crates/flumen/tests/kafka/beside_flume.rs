//! The source and the channel on the same topics and in the same groups as Java Flume.

use std::collections::BTreeSet;
use std::fs;

use flumen_testkit::{Config, KafkaRecord};

use crate::reading::{Topic, merged, start, start_java, with_headers};

/// Each line's headers, sorted, and its body.
fn sorted(lines: Vec<String>) -> BTreeSet<(BTreeSet<String>, String)> {
    let event = |line: String| {
        let (headers, body) = line[1..].split_once("} ").unwrap();
        (headers.split(", ").map(String::from).collect(), body.into())
    };
    lines.into_iter().map(event).collect()
}

#[test]
fn both_make_the_same_events_of_a_record_and_read_each_others_channel() {
    let [plain, wrapped, channel] = ["same-plain", "same-wrapped", "same-channel"].map(|name| Topic::create(name, 2));
    let record = |value: &[u8]| KafkaRecord { timestamp: 1_700_000_000_123, partition: 1, ..KafkaRecord::new(value) };
    let header = |name: &str, value: &str| (name.into(), Some(value.into()));
    let records = [
        record(b"bare"),
        KafkaRecord { key: Some("clé".into()), ..record(b"keyed") },
        KafkaRecord { value: None, ..record(b"") },
        KafkaRecord { headers: vec![header("theirs", "1"), header("theirs", "2"), header("x", "3")], ..record(b"h") },
    ];
    plain.kafka.produce(plain.name, records, &[]);
    let embedded = b"\x06\x06key\x06old\x12timestamp\x027\x0atopic\x02t\0\x04hi";
    let records = [record(b"\0\x04hi"), KafkaRecord { key: Some("new".into()), ..record(embedded) }];
    wrapped.kafka.produce(wrapped.name, records, &[]);

    let config = |agent: &str| {
        let group = |topic: &Topic| format!("{}-{agent}", topic.name);
        let source = |topic: &Topic| {
            with_headers(topic.source(agent)).set("a1.sources.r1.kafka.consumer.group.id", group(topic))
        };
        let tailer = Config::collector(&channel.path(agent), 0).without("a1.sinks").without("a1.channels");
        fs::write(Config::logs_dir(&channel.path(agent)).join("app.log"), format!("from {agent}\n")).unwrap();
        let both_ends = with_headers(Config::new(&format!("{tailer}{}", channel.channel(agent))))
            .set("a1.sources.r1.headers.f1.key", agent)
            .set("a1.sources.r1.headers.f1.tier", "web")
            .set("a1.channels.c1.parseAsFlumeEvent", true)
            .set("a1.channels.c1.kafka.consumer.group.id", group(&channel));
        let plain = source(&plain).set("a1.sources.r1.header.ours", "theirs");
        merged([plain, source(&wrapped).set("a1.sources.r1.useFlumeEventFormat", true), both_ends])
    };
    let _agents = (start_java(&config("java")), start(&config("flumen")));
    for (topic, count) in [(&plain, 4), (&wrapped, 2), (&channel, 2)] {
        let [java, flumen] = ["java", "flumen"].map(|agent| sorted(topic.wait_for_output(agent, count)));
        assert_eq!(flumen, java);
    }
    assert!(plain.output("flumen")[0].contains("timestamp=1700000000123"));
    assert!(channel.output("flumen").iter().all(|line| line.contains("tier=web")));
}

#[test]
fn both_share_a_group_whoever_leads_it_and_take_over_each_others_offsets() {
    let mut topics = [
        ("led-range", "RangeAssignor"),
        ("led-turns", "RoundRobinAssignor"),
        ("led-sticky", "CooperativeStickyAssignor"),
        ("joined-range", "RangeAssignor"),
        ("joined-sticky", "CooperativeStickyAssignor"),
    ]
    .map(|(name, assignor)| (Topic::create(name, 4), format!("org.apache.kafka.clients.consumer.{assignor}")));
    let sources = |topics: &[(Topic, String)], agent: &str| merged(topics.iter().map(|(topic, _)| topic.source(agent)));
    let deliver = |topics: &mut [(Topic, String)], shares: &[i64]| {
        topics.iter().for_each(|(topic, _)| topic.wait_for_members(shares));
        topics.iter_mut().for_each(|(topic, _)| topic.produce_lines(400));
        topics.iter().for_each(|(topic, _)| topic.wait_until_committed());
    };

    // The member that is there first leads the group.
    let _leader = start(&sources(&topics[..3], "flumen"));
    deliver(&mut topics[..3], &[4]);
    let mut java = start_java(&merged(topics.iter().map(|(topic, assignor)| {
        (topic.source("java").set("a1.sources.r1.kafka.consumer.partition.assignment.strategy", assignor))
            .set("a1.sources.r1.kafka.consumer.heartbeat.interval.ms", 500)
            .set("a1.sources.r1.batchDurationMillis", 200)
            .set("a1.sources.r1.maxBackoffSleep", 100)
    })));
    deliver(&mut topics[3..], &[4]);
    let _follower = start(&sources(&topics[3..], "flumen"));
    deliver(&mut topics, &[2, 2]);
    for ((topic, _), count) in topics.iter().zip([200, 200, 200, 600, 600]) {
        assert_eq!(topic.wait_for_output("java", count).len(), count);
    }
    java.terminate();
    deliver(&mut topics, &[4]);
    topics.iter().for_each(|(topic, _)| topic.assert_exactly_once());
}
