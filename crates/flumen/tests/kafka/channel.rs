//! The Kafka channel on a real broker.

use std::fs;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use flumen_testkit::{Agent, Checker, Config, Format, Kafka, KafkaRecord, Lines, free_port, wait_until};

use crate::reading::{Topic, check, start};

const CHANNEL: &str = "CHANNEL.c1";

#[test]
fn tailed_lines_reach_the_topic_and_an_agent_without_sinks_joins_no_group() {
    let mut topic = Topic::create("tailed", 3);
    let config = Config::taildir_to_kafka(&topic.path("tailer"), topic.kafka, topic.name);
    let (is_valid, text) = check(&config);
    assert!(is_valid && text.contains("at least once") && !text.contains("no sink"), "{text}");
    topic.lines.append_to(Config::logs_dir(&topic.path("tailer")).join("app.log"), 50_000);
    let mut agent = start(&config);
    agent.wait_for_metric(CHANNEL, "EventPutSuccessCount", 50_000);
    assert_eq!(topic.committed(), [-1; 3]);
    assert!(agent.terminate().success());
    agent.restart();
    assert!(agent.terminate().success());

    let mut checker = Checker::new(Format::Access);
    topic.kafka.read_lines(topic.name, &mut checker);
    assert!(checker.report([&topic.lines]).is_exactly_once(), "{}", checker.report([&topic.lines]));
}

#[test]
fn an_oversized_event_becomes_a_dead_letter_and_blocks_nothing() {
    let topic = Topic::create_with("oversized", 1, &[("max.message.bytes", "3000000")]);
    let dir = topic.path("tailer");
    let config = Config::collector(&dir, 0).without("a1.sinks").without("a1.channels");
    fs::write(Config::logs_dir(&dir).join("app.log"), format!("before\n{}\nafter\n", "x".repeat(2_000_000))).unwrap();
    let config = Config::new(&format!("{config}{}", topic.channel("a")));
    let mut agent = start(&config);
    topic.wait_for_output("a", 2);
    topic.wait_until_committed();
    assert_eq!(topic.output("a"), ["before", "after"]);
    let metrics = agent.metrics();
    let counts = ["DeadLetterEventCount", "EventPutSuccessCount", "EventTakeSuccessCount", "ChannelSize"];
    assert_eq!(counts.map(|name| metrics.get(CHANNEL, name)), [1, 2, 2, 0]);
    assert_eq!(audit(&[&agent], ["dead_letters"]), (vec!["dead_letters".into()], [1]));

    fs::write(agent.config_file(), &*config.set("a1.channels.c1.kafka.producer.max.request.size", 3_000_000)).unwrap();
    agent.restart();
    agent.dead_letters(&["replay"]);
    wait_until("the replay to be counted", || audit(&[&agent], ["dead_letters"]) == (vec![], [0]));
    assert_eq!(topic.wait_for_output("a", 3).len(), 3);
}

/// The kinds of the gaps that the agents show, and the sums of these figures. A test may span midnight.
fn audit<const N: usize>(agents: &[&Agent], figures: [&str; N]) -> (Vec<String>, [u64; N]) {
    let (mut gaps, mut sums) = (Vec::new(), [0; N]);
    for day in ["yesterday", "today"] {
        let urls = agents.iter().map(|agent| format!("--url={}", agent.url()));
        let output =
            Command::new(env!("CARGO_BIN_EXE_flumen")).args(["audit", "--json", "--day", day]).args(urls).output();
        let report: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
        let items = |name: &str| report[name].as_array().unwrap();
        gaps.extend(items("gaps").iter().map(|gap| gap["kind"].as_str().unwrap().to_owned()));
        for (sum, figure) in sums.iter_mut().zip(figures) {
            *sum += items("counts").iter().map(|line| line[figure].as_u64().unwrap()).sum::<u64>();
        }
    }
    (gaps, sums)
}

#[test]
fn the_audit_follows_events_into_the_topic_and_out_of_it() {
    let (mut topic, port) = (Topic::create("audited", 2), free_port());
    let (dir, no_gaps) = (topic.path("collector"), Vec::<String>::new());
    let collector = start(&Config::collector(&dir, port));
    let config = Config::aggregator(&topic.path("aggregator"), port).without("a1.sinks");
    let mut aggregator = start(&config.kafka_channel(topic.kafka, topic.name));
    topic.lines.append_to(Config::logs_dir(&dir).join("app.log"), 20_000);
    let counted = |aggregator: &Agent| audit(&[&collector, aggregator], ["read", "sent_on", "received", "delivered"]);
    wait_until("equal counts", || counted(&aggregator) == (no_gaps.clone(), [20_000; 4]));
    aggregator.restart();
    assert_eq!(counted(&aggregator), (no_gaps.clone(), [20_000; 4]));

    let reader = start(&topic.channel("reader"));
    wait_until("the reader's counts", || audit(&[&reader], ["read", "delivered"]) == (no_gaps.clone(), [20_000; 2]));
    topic.assert_exactly_once();
}

#[test]
fn the_old_key_names_work_and_a_header_or_the_default_chooses_the_partition() {
    let topic = Topic::create("old-names", 3);
    let (dir, key) = (topic.path("tailer"), |name| format!("a1.channels.c1.{name}"));
    let tailer = Config::collector(&dir, 0).without("a1.sinks").without("a1.channels");
    let config = Config::new(&format!("{tailer}{}", topic.channel("a").without(&key("kafka."))))
        .set(&key("brokerList"), topic.kafka.servers())
        .set(&key("topic"), topic.name)
        .set(&key("groupId"), topic.name)
        .set(&key("readSmallestOffset"), false)
        .set(&key("defaultPartitionId"), 1)
        .set(&key("partitionIdHeader"), "shard")
        .set("a1.sources.r1.filegroups", "f1 f2")
        .set("a1.sources.r1.filegroups.f2", Config::logs_dir(&dir).join("other").display())
        .set("a1.sources.r1.headers.f2.shard", 2);
    topic.kafka.produce(topic.name, [KafkaRecord { partition: 0, ..KafkaRecord::new("before") }], &[]);
    let _agent = start(&config);
    wait_until("a position in each partition", || topic.committed() == [1, 0, 0]);
    for (file, count) in [("app.log", 1), ("other", 2)] {
        fs::write(Config::logs_dir(&dir).join(file), format!("{file}\n")).unwrap();
        topic.wait_for_output("a", count);
    }
    assert_eq!(topic.output("a"), ["app.log", "other"]);
    let records: Vec<_> = topic.kafka.read(topic.name).iter().map(|record| (record.partition, record.text())).collect();
    assert_eq!(records, [(0, "before".into()), (1, "app.log".into()), (2, "other".into())]);
}

#[test]
fn nothing_is_confirmed_while_the_brokers_are_out_of_reach() {
    let mut topic = Topic::create("unreachable", 1);
    let dir = topic.path("tailer");
    let config = Config::taildir_to_kafka(&dir, topic.kafka, topic.name);
    topic.lines.append_to(Config::logs_dir(&dir).join("app.log"), 100);
    let mut agent = start(&config.clone().replace(&topic.kafka.servers(), format!("127.0.0.1:{}", free_port())));
    agent.wait_for_metric(CHANNEL, "EventPutAttemptCount", 100);
    agent.wait_for_log("will retry");
    assert_eq!(audit(&[&agent], ["on_its_way", "delivered"]), (vec!["on_its_way".into()], [100, 0]));
    assert!(agent.terminate().success());

    fs::write(agent.config_file(), &*config).unwrap();
    agent.restart();
    agent.wait_for_metric(CHANNEL, "EventPutSuccessCount", 100);
    assert_eq!(topic.kafka.end_offsets(topic.name), [100]);
    assert_eq!(audit(&[&agent], ["read", "delivered"]), (vec![], [100, 100]));
}

/// Runs `story` while a collector keeps the topic filling, and checks that no committed offset ever goes back.
fn under_load(topic: &mut Topic, story: impl FnOnce(&Topic)) {
    let dir = topic.path("tailer");
    let collector = start(&Config::taildir_to_kafka(&dir, topic.kafka, topic.name));
    let (is_over, mut lines) = (AtomicBool::new(false), Lines::new(Format::Access, 0));
    scope(|scope| {
        scope.spawn(|| {
            let mut before = topic.committed();
            while !is_over.load(Ordering::Relaxed) {
                lines.append_to(Config::logs_dir(&dir).join("app.log"), 500);
                let now = topic.committed();
                assert!(before.iter().zip(&now).all(|(before, now)| before <= now), "{before:?} became {now:?}");
                before = now;
                sleep(Duration::from_millis(100));
            }
        });
        let told = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| story(topic)));
        is_over.store(true, Ordering::Relaxed);
        told.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
    collector.wait_for_metric(CHANNEL, "EventPutSuccessCount", lines.count());
    topic.lines = lines;
    topic.wait_until_committed();
}

fn wait_until_delivering(agent: &Agent) {
    let before = agent.metrics().get(CHANNEL, "EventTakeAttemptCount");
    agent.wait_for_metric(CHANNEL, "EventTakeAttemptCount", before + 1);
}

#[test]
fn aggregators_join_leave_and_restart_under_load_and_each_event_arrives_once() {
    let mut topic = Topic::create("aggregators", 6);
    let mut first = start(&topic.channel("first"));
    under_load(&mut topic, |topic| {
        let mut second = start(&topic.channel("second"));
        topic.wait_for_members(&[3, 3]);
        for _ in 0..2 {
            let mut third = start(&topic.channel("third"));
            topic.wait_for_members(&[2, 2, 2]);
            wait_until_delivering(&third);
            assert!(third.terminate().success());
            topic.wait_for_members(&[3, 3]);
        }
        // Each takes the place of its predecessor, whether that led the group or not.
        for killed in [&mut first, &mut second] {
            wait_until_delivering(killed);
            killed.restart();
            wait_until_delivering(killed);
        }
        assert!(second.terminate().success());
        topic.wait_for_members(&[6]);
    });
    assert!(first.terminate().success());
    topic.assert_exactly_once();
    assert!(["first", "second", "third"].iter().all(|agent| !topic.output(agent).is_empty()));
}

#[test]
fn the_batches_of_an_aggregator_that_cannot_deliver_or_vanishes_go_to_the_other() {
    let mut topic = Topic::create("takeover", 2);
    let mut survivor = start(&topic.channel("survivor"));
    under_load(&mut topic, |topic| {
        let stuck = topic.channel("stuck").avro_sink("k1", free_port());
        let mut stuck = start(&stuck.set("a1.channels.c1.kafka.consumer.session.timeout.ms", 3000));
        for is_killed in [false, true] {
            topic.wait_for_members(&[1, 1]);
            wait_until("it to have fetched", || stuck.metrics().get(CHANNEL, "KafkaEventGetTimer") > 0);
            if is_killed {
                stuck.kill();
            } else {
                assert!(stuck.terminate().success());
            }
            topic.wait_for_members(&[2]);
            if !is_killed {
                stuck.restart();
            }
        }
    });
    assert!(survivor.terminate().success());
    topic.assert_exactly_once();
}

#[test]
#[ignore = "slow"]
fn an_aggregator_and_its_collector_outlast_a_broker_restart() {
    let (kafka, dir) = (Kafka::start(), tempfile::tempdir().unwrap());
    kafka.create_topic("t", 2);
    let out = dir.path().join("out");
    let agent = Config::collector(dir.path(), 0).kafka_channel(&kafka, "t").file_roll("k1", &out);
    let (mut agent, mut lines) = (start(&agent), Lines::new(Format::Access, 0));
    let log = Config::logs_dir(dir.path()).join("app.log");
    lines.append_to(&log, 100_000);
    agent.wait_for_metric(CHANNEL, "EventTakeAttemptCount", 1);
    kafka.kill();
    lines.append_to(&log, 10_000);
    kafka.restart();
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", lines.count());
    assert!(agent.terminate().success());
    let mut checker = Checker::new(Format::Access);
    flumen_testkit::read_folder(out, &mut checker);
    assert!(checker.report([&lines]).is_exactly_once(), "{}", checker.report([&lines]));
}
