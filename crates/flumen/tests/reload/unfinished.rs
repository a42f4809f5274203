//! The agent stops, drains or crashes before a reload has emptied the channel that it replaced.

use crate::*;
use std::os::unix::fs::PermissionsExt;

/// A file channel holds 100 events for a next tier that is down, and a memory channel has replaced it.
fn half_reloaded(site: &Site, next_port: u16) -> (Agent, Sender) {
    let stuck = site.config.clone().avro_sink("k1", next_port);
    let (mut agent, mut sender) = (start(&stuck.clone().file_channel(&site.path("queue"))), site.sender());
    sender.send(100);
    agent.wait_for_metric("CHANNEL.c1", "ChannelSize", 100);
    assert_outcome(&reload(&mut agent, &stuck.replace("c1", "c2")), "applied", "removed channel c1");
    (agent, sender)
}

fn next_tier(site: &Site, port: u16) -> Agent {
    start(&site.config.clone().set("a1.sources.r1.type", "avro").set("a1.sources.r1.port", port))
}

fn copies(agent: &Agent) -> Vec<PathBuf> {
    flumen_testkit::files_under(agent.state_dir().join("earlier"))
}

#[test]
fn a_stop_delivers_the_new_memory_channel_after_the_old_channel() {
    let (site, port) = (Site::new(), free_port());
    let (mut agent, mut sender) = half_reloaded(&site, port);
    sender.send(100);
    agent.wait_for_metric("CHANNEL.c2", "ChannelSize", 100);
    agent.signal(Signal::TERM);
    agent.wait_for_log("stopping on");
    let _next_tier = next_tier(&site, port);
    assert!(agent.wait_for_exit().success() && !agent.log().contains("are lost"));
    site.wait_for_exactly(&sender);
}

#[test]
fn a_drain_empties_both_channels() {
    let (site, port) = (Site::new(), free_port());
    let (agent, mut sender) = half_reloaded(&site, port);
    sender.send(100);
    agent.wait_for_metric("CHANNEL.c2", "ChannelSize", 100);
    let mut draining = agent.command(&["drain"]).spawn().unwrap();
    agent.wait_for_log("draining");
    let _next_tier = next_tier(&site, port);
    assert!(draining.wait().unwrap().success());
    site.wait_for_exactly(&sender);
}

#[test]
fn after_a_crash_the_next_start_empties_the_removed_channel_first() {
    let (site, port) = (Site::new(), free_port());
    let (mut agent, mut sender) = half_reloaded(&site, port);
    agent.restart();
    let [copy] = &copies(&agent)[..] else { panic!("one copy") };
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o077, 0);
    sender.stream = site.sender().stream;
    sender.send(100);
    let _next_tier = next_tier(&site, port);
    site.wait_for_exactly(&sender);
    wait_until("the copy to go", || copies(&agent).is_empty());
}

#[test]
fn after_a_crash_a_drain_empties_the_removed_channel() {
    let (site, port) = (Site::new(), free_port());
    let (mut agent, sender) = half_reloaded(&site, port);
    agent.kill();
    let _next_tier = next_tier(&site, port);
    assert!(agent.command(&["drain"]).status().unwrap().success());
    site.wait_for_exactly(&sender);
}

#[test]
fn the_dead_letters_of_a_removed_file_channel_are_named() {
    let site = Site::new();
    let by_header = site.config.clone().without("a1.sinks.k1.sink").set("a1.sinks.k1.type", "hdfs");
    let by_header = by_header.set("a1.sinks.k1.hdfs.path", format!("file://{}/%Y", site.path("out").display()));
    let (mut agent, mut sender) = (start(&by_header.file_channel(&site.path("queue"))), site.sender());
    sender.send(1);
    agent.wait_for_metric("CHANNEL.c1", "EventTakeSuccessCount", 1);
    reload(&mut agent, &site.config);
    agent.wait_for_log(EMPTIED);
    assert!(agent.log().contains("dead-letters/k1 holds undelivered events"), "{}", agent.log());
}

#[test]
fn a_file_channel_is_not_replaced_if_a_restart_would_forget_it() {
    let site = Site::new();
    let config = site.config.clone().file_channel(&site.path("queue"));
    let mut agent = start(&config);
    std::fs::write(agent.state_dir().join("earlier"), "no folder").unwrap();
    assert_outcome(&reload(&mut agent, &site.config), "refused", "a restart would forget the channels");
    assert_outcome(&reload(&mut agent, &config.set("a1.sinks.k1.sink.rollInterval", 7)), "applied", "changed sink k1");
}
