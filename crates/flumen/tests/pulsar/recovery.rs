//! Topics that are missing, grow and move, and connections that fail.

use crate::*;
use flumen_testkit::{Direction, Proxy, wait_until};
use std::collections::BTreeSet;

#[test]
fn a_missing_topic_is_named_at_start_and_a_restart_loses_nothing_to_deduplication() {
    let (pulsar, topic) = (Pulsar::shared(), "persistent://public/strict/late");
    pulsar.create_strict_namespace("public/strict");
    let job = Job::new(topic, &[("producerName", "only")]);
    let mut agent = job.start();
    agent.wait_for_log(&format!("cannot write to {topic}: the topic does not exist"));
    job.append(&["waited"]);
    pulsar.create_topic(topic, 0);
    wait_for_events(&agent, 1);

    job.assert_trial(None);
    Job::new(topic, &[("producerName", "only")]).start().wait_for_log("another producer has this producerName");

    assert!(agent.terminate().success());
    job.append(&["after a restart"]);
    agent.restart();
    wait_for_events(&agent, 1);
    assert_eq!(values(pulsar, topic), ["waited", "after a restart"]);
}

#[test]
fn connect_creates_no_topic_and_names_a_wrong_port() {
    let pulsar = Pulsar::shared();
    let job = Job::new("tried", &[]);
    job.assert_trial(Some("the topic does not exist"));
    // Creating a topic that exists would fail.
    pulsar.create_topic("tried", 2);
    job.assert_trial(None);
    assert_eq!(pulsar.read("tried"), []);
    for (port, words) in [(pulsar.http_port(), "binary port"), (pulsar.tls_port(), "useTLS")] {
        Job::to(&format!("localhost:{port}"), "tried", &[]).assert_trial(Some(words));
    }
}

#[test]
fn new_partitions_are_used_without_a_restart() {
    let pulsar = Pulsar::shared();
    pulsar.create_topic("growing", 2);
    let job = Job::new("growing", &[("autoUpdatePartitionsInterval", "1")]).with_headers();
    let agent = job.deliver(&["{}"]);
    pulsar.grow_topic("growing", 4);
    let mut written = 1;
    wait_until("the sink to see the partitions", || {
        job.append(&["{}"]);
        written += 1;
        agent.log().contains("now has 4 partitions")
    });
    job.append(&keyed(&["a", "b", "c", "d"]));
    wait_for_events(&agent, written + 4);
    let messages = pulsar.read("growing");
    assert_eq!(messages.len(), written + 4);
    assert_eq!(String::from_iter(messages.into_iter().filter_map(|message| message.key)), "dabc");
}

#[test]
fn a_topic_that_moves_while_idle_is_no_failure_and_a_dead_host_is_passed_over() {
    let pulsar = Pulsar::shared();
    let job = Job::to(&format!("127.0.0.1:{},localhost:{}", flumen_testkit::free_port(), pulsar.port()), "moving", &[]);
    let agent = job.deliver(&["before"]);
    pulsar.unload_topic("moving");
    agent.wait_for_metric("SINK.k1", "ConnectionClosedCount", 1);
    job.append(&["after"]);
    wait_for_events(&agent, 2);
    assert_eq!((values(pulsar, "moving"), failures(&agent)), (vec!["before".into(), "after".into()], 0));
}

#[test]
fn a_topic_that_refuses_every_message_makes_events_wait() {
    let job = Job::new("ended", &[]);
    let agent = job.deliver(&["stored"]);
    Pulsar::shared().terminate_topic("ended");
    job.append(&["waits"]);
    agent.wait_for_log("the topic was terminated");
    agent.wait_for_metric("SINK.k1", "EventWriteFail", 3);
    assert_eq!((agent.metrics().get("CHANNEL.c1", "ChannelSize"), dead_letters(&agent)), (1, String::new()));
}

#[test]
fn a_topic_that_demands_a_schema_is_named_and_events_wait() {
    let (pulsar, job) = (Pulsar::shared(), Job::new("typed", &[]));
    pulsar.demand_schema("typed", true);
    job.assert_trial(Some("the topic demands a schema"));
    job.append(&["waited"]);
    let agent = job.start();
    agent.wait_for_log("the topic demands a schema");
    pulsar.demand_schema("typed", false);
    wait_for_events(&agent, 1);
    assert_eq!((values(pulsar, "typed"), dead_letters(&agent)), (vec!["waited".into()], String::new()));
}

#[test]
fn a_backlog_over_its_quota_is_named_and_events_wait() {
    let (pulsar, job, lines) = (Pulsar::shared(), Job::new("full", &[]), numbered(101));
    let agent = job.deliver(&lines[..100]);
    pulsar.limit_backlog("full", 1000);
    // A broker looks at the backlog each minute, and when a producer connects.
    pulsar.unload_topic("full");
    agent.wait_for_metric("SINK.k1", "ConnectionClosedCount", 1);
    job.append(&lines[100..]);
    agent.wait_for_log("the topic's backlog is over its quota");
    pulsar.clear_backlog("full");
    wait_for_events(&agent, 101);
    assert_eq!((values(pulsar, "full"), dead_letters(&agent)), (lines, String::new()));
}

#[test]
fn a_silent_service_is_named_and_tried_again() {
    let proxy = Proxy::to(Pulsar::shared().port());
    proxy.drop_silently(Direction::Replies);
    let job = Job::to(&format!("127.0.0.1:{}", proxy.port()), "silent", &[("connectionTimeout", "1")]);
    job.append(&["waited"]);
    let agent = job.start();
    agent.wait_for_log("it was silent for 1000 ms");
    proxy.heal();
    wait_for_events(&agent, 1);
    assert_eq!(values(Pulsar::shared(), "silent"), ["waited"]);
}

/// A standalone broker has its clients come through `serviceUrl`, so the proxy carries the messages too.
#[test]
fn writes_do_not_wait_for_receipts_and_those_cut_off_are_sent_again_in_order() {
    let proxy = Proxy::to(Pulsar::shared().port());
    let (job, mut lines) = (Job::to(&format!("127.0.0.1:{}", proxy.port()), "cut", &[]), vec!["first ".repeat(50)]);
    let agent = job.deliver(&lines);
    proxy.drop_silently(Direction::Requests);
    for line in numbered(5) {
        job.append(&[&line]);
        lines.push(line);
        agent.wait_for_metric("SINK.k1", "EventDrainAttemptCount", lines.len() as u64);
    }
    wait_until("the status to name the wait", || agent.get("/status").unwrap().1.contains("a receipt"));
    assert_eq!((agent.metrics().get("SINK.k1", "EventDrainSuccessCount"), failures(&agent)), (1, 0));
    proxy.heal();
    proxy.cut();
    wait_for_events(&agent, lines.len());
    let mut seen = BTreeSet::new();
    assert!(values(Pulsar::shared(), "cut").into_iter().filter(|value| seen.insert(value.clone())).eq(lines));
}

#[test]
#[ignore = "slow: starts two brokers and a proxy"]
fn a_cluster_is_reached_by_redirects_and_through_its_proxy_and_outlasts_a_freeze() {
    let pulsar = Pulsar::cluster();
    let (token, authority) = (pulsar.token(3600), pulsar.file("ca.pem"));
    let keys = [
        ("authPluginClassName", security::TOKEN),
        ("authParamsString", &token),
        ("tlsTrustCertsFilePath", authority.to_str().unwrap()),
        ("batchingMaxBytes", "1000"),
        ("sendTimeout", "2"),
    ];
    let lines = numbered(2000);
    for (topic, port) in [("direct", pulsar.tls_port()), ("proxied", pulsar.proxy_tls_port())] {
        pulsar.create_topic(topic, 12);
        pulsar.grant(topic);
        let job = Job::to(&format!("pulsar+ssl://localhost:{port}"), topic, &keys);
        let agent = job.deliver(&lines[1..]);
        job.assert_trial(None);
        assert_eq!(pulsar.owners(topic), 2);

        pulsar.signal(flumen_testkit::Signal::STOP);
        let before = failures(&agent);
        job.append(&lines[..1]);
        agent.wait_for_metric("SINK.k1", "EventWriteFail", before + 1);
        pulsar.signal(flumen_testkit::Signal::CONT);
        wait_for_events(&agent, lines.len());
        assert!(BTreeSet::from_iter(&values(&pulsar, topic)) == BTreeSet::from_iter(&lines), "{topic}");
        assert!(agent.log().contains("it was silent for 2000 ms"));
        assert_eq!(agent.log().contains(&format!("behind localhost:{port}")), topic == "proxied");
    }
}
