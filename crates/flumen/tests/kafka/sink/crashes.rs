//! The agent or the broker dies under load.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread::sleep;
use std::time::Duration;

use flumen_testkit::{Agent, Config, Format, Kafka, Lines, free_port, wait_until};

use super::{Flow, SINK, dead_letters, report, values};

/// Adds a copy of the sink to its channel, with this transactional id.
pub fn with_twin(config: Config, id: &str) -> Config {
    let twin: String =
        config.lines().filter(|line| line.starts_with("a1.sinks.k1.")).map(|line| format!("{line}\n")).collect();
    let config = Config::new(&format!("{config}{}", twin.replace(".k1.", ".k2."))).set("a1.sinks", "k1 k2");
    config.set("a1.sinks.k2.kafka.producer.transactional.id", id)
}

/// Kills the agent while lines keep coming. Each round also has one record that the topic refuses.
fn assert_exactly_once(topic: &str, kills: usize, configure: impl FnOnce(Flow) -> Flow) {
    let kafka = Kafka::shared();
    kafka.create_topic_with(topic, 3, &[("max.message.bytes", "300000")]);
    let flow = configure(Flow::to(&kafka.servers(), topic).producer("transactional.id", topic));
    let (mut lines, mut random) = (Lines::new(Format::Access, 0), fastrand::Rng::with_seed(kills as u64));
    let mut agent = flow.start();
    for round in 0..kills {
        agent.wait_for_metric(SINK, "ConnectionCreatedCount", 1);
        flow.append([format!("{round:0>6}{}", "x".repeat(310_000))]);
        for _ in 0..random.usize(1..25) {
            lines.append_to(flow.log_file(), 150);
            sleep(Duration::from_millis(random.u64(..20)));
        }
        agent.restart();
    }
    wait_until("every line", || report(kafka, topic, &lines).lost == 0);
    wait_until("every dead letter", || dead_letters(&agent, &["--raw"]).lines().count() >= kills);
    assert!(agent.terminate().success());
    let found = report(kafka, topic, &lines);
    assert!(found.is_exactly_once(), "{found}");
    let mut rounds: Vec<usize> =
        dead_letters(&agent, &["--raw"]).lines().map(|line| line[..6].parse().unwrap()).collect();
    rounds.sort();
    assert_eq!(rounds, Vec::from_iter(0..kills));
}

#[test]
fn two_transactional_sinks_share_a_file_channel_through_kill_9() {
    assert_exactly_once("killed-twins", 15, |flow| flow.file_channel().edit(|config| with_twin(config, "twin")));
}

#[test]
#[ignore = "slow"]
fn a_hundred_kills_repeat_nothing() {
    assert_exactly_once("killed-often", 100, |flow| flow.edit(|config| with_twin(config, "often")));
}

/// One sink without transactions and one with, each on a topic of its own, while `story` happens to the brokers.
fn survive(kafka: &Kafka, servers: &str, story: impl FnOnce(&mut dyn FnMut(), &[Agent])) {
    let flow = |topic| Flow::to(servers, topic).producer("delivery.timeout.ms", 2000);
    let flows = [flow("plain"), flow("exact").producer("transactional.id", "exact")];
    let (agents, mut lines) = (flows.each_ref().map(Flow::start), Lines::new(Format::Access, 0));
    let mut write = || {
        for _ in 0..20 {
            let text = String::from_utf8(lines.take(300)).unwrap();
            flows.iter().for_each(|flow| flow.append(text.lines()));
            sleep(Duration::from_millis(10));
        }
    };
    story(&mut write, &agents);
    for (agent, topic) in agents.iter().zip(["plain", "exact"]) {
        agent.wait_for_metric(SINK, "EventDrainSuccessCount", lines.count());
        wait_until("the last commit", || report(kafka, topic, &lines).lost == 0);
        let found = report(kafka, topic, &lines);
        // Idempotence spares even the plain sink any repeat, as long as the agent lives.
        assert!(found.is_exactly_once(), "{topic}: {found}");
    }
}

#[test]
fn a_missing_topic_is_waited_for_unless_an_event_names_it() {
    let kafka = Kafka::options().set("auto.create.topics.enable", false).start();
    kafka.create_topic("other", 3);
    let flow = Flow::to(&kafka.servers(), "late").json_headers("topic");
    flow.append([r#"{"topic":"missing"}"#, r#"{"topic":"other"}"#]);
    let agent = flow.deliver(2);
    assert_eq!(dead_letters(&agent, &["--raw"]), "{\"topic\":\"missing\"}\n");
    flow.append(["1"]);
    agent.wait_for_log("cannot write to topic late: the topic does not exist");
    kafka.create_topic("late", 1);
    agent.wait_for_metric(SINK, "EventDrainSuccessCount", 2);
    assert_eq!(values(&kafka, "late"), ["1"]);
}

#[test]
#[ignore = "slow"]
fn leaders_move_to_another_broker_and_back() {
    let options = || Kafka::options().set("default.replication.factor", 2).set("num.partitions", 4);
    let first = options().set("leader.imbalance.check.interval.seconds", 1).start();
    // Kafka's own topics have one replica, which must be on the broker that stays.
    let early = Flow::to(&first.servers(), "early").producer("transactional.id", "early");
    first.create_topic("early", 1);
    early.append(["1"]);
    early.deliver(1);
    let port = free_port();
    let second = (options().set("process.roles", "broker").set("node.id", 2))
        .set("controller.quorum.voters", format!("1@127.0.0.1:{}", first.port() + 1))
        .set("listeners", format!("PLAINTEXT://127.0.0.1:{port}"))
        .start();
    let out = tempfile::tempdir().unwrap();
    let reader = Config::new("a1.sinks = k1\na1.channels = c1").file_roll("k1", out.path()).memory_channel();
    let mut reader = crate::reading::start(&reader.kafka_source(&first, "plain"));
    survive(&first, &format!("127.0.0.1:{port},{}", first.servers()), |write, agents| {
        let mut written = 0;
        let mut deliver = |rounds| {
            (0..rounds).for_each(|_| write());
            written += 6000 * rounds;
            agents.iter().for_each(|agent| agent.wait_for_metric(SINK, "EventDrainSuccessCount", written));
        };
        deliver(1);
        std::thread::scope(|scope| {
            scope.spawn(|| second.kill());
            deliver(2);
        });
        second.restart();
        deliver(20);
    });
    let mut written = values(&first, "plain");
    reader.wait_for_metric(SINK, "EventDrainSuccessCount", written.len() as u64);
    assert!(reader.terminate().success());
    let mut read = crate::reading::lines_under(out.path());
    written.sort();
    read.sort();
    assert!(read == written);
}

#[test]
fn a_server_that_is_silent_or_is_not_kafka_is_reported() {
    let replies: [(&[u8], &str); 4] = [
        (b"", "was silent for 300 ms"),
        (b"HTTP/1.1 400 Bad Request\r\n", "announced a reply of"),
        (b"\0\0\0\x0a\0\0\0\x07\0\0\0\0\0\0", "its reply to ApiVersions is not valid"),
        (b"\0\0\0\x0a\0\0\0\0\0\0\0\0\0\0", "of the Metadata request"),
    ];
    for (reply, words) in replies {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let flow = Flow::to(&listener.local_addr().unwrap().to_string(), "t");
        let flow = flow.producer("request.timeout.ms", if reply.is_empty() { 300 } else { 60_000 });
        let agent = flow.start();
        let (mut stream, _) = listener.accept().unwrap();
        stream.read_exact(&mut [0; 4]).and_then(|()| stream.write_all(reply)).unwrap();
        agent.wait_for_log(words);
    }
}
