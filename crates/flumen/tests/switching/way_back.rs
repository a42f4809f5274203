//! `flumen drain` and `flumen channel export`.

use crate::{FLUMEN, Site, assert_says, command, command_for};
use flumen_testkit::{Agent, Checker, Config, Format, Lines, Report, files_under, free_port, read_folder, wait_until};
use std::fs;
use std::path::Path;
use std::process::Stdio;

fn flumen(config: &str) -> Agent {
    Agent::flumen(FLUMEN, config).start()
}

/// Listens on `port`, and writes to the site's `out`.
fn receiver(site: &Site, port: u16) -> Config {
    let config = Config::aggregator(&site.path("receiver"), port).file_roll("k1", &site.path("out"));
    config.set("a1.sources.r1.compression-type", "deflate")
}

/// A collector that has read so many lines into its channel.
fn collector_with(site: &Site, count: u64, config: Config) -> (Agent, Lines) {
    let mut lines = Lines::new(Format::Access, 0);
    lines.append_to(Config::logs_dir(&site.path("")).join("app.log"), count);
    let agent = flumen(&config);
    agent.wait_for_metric("CHANNEL.c1", "ChannelSize", count);
    (agent, lines)
}

fn report(out: &Path, lines: &Lines) -> Report {
    let mut checker = Checker::new(Format::Access);
    read_folder(out, &mut checker);
    checker.report([lines])
}

#[test]
fn a_running_agent_stops_its_intake_and_waits_for_its_sink_however_long() {
    let (site, port) = (Site::new(), free_port());
    let (mut collector, lines) = collector_with(&site, 1000, Config::collector(&site.path(""), port));
    let elsewhere = command("drain", &collector.config_file(), &site.path("other-state"));
    assert_says(elsewhere, 1, &["no agent has run in"]);
    let gives_up = command_for(&collector, "drain --timeout 1");
    assert_says(gives_up, 1, &["left: channel c1 holds 1000 events; sink k1: ", "goes on draining"]);
    Lines::new(Format::Access, 1).append_to(Config::logs_dir(&site.path("")).join("later.log"), 10);

    let mut waiting = command_for(&collector, "drain").stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    std::io::Read::read_exact(waiting.stderr.as_mut().unwrap(), &mut [0]).unwrap();
    let mut receiver = flumen(&receiver(&site, port));
    assert!(waiting.wait().unwrap().success() && collector.wait_for_exit().success());
    assert!(fs::read_to_string(site.path("flume/taildir_position.json")).unwrap().contains("200000"));
    assert_says(command_for(&receiver, "drain"), 0, &["agent a1 is drained"]);
    assert!(receiver.wait_for_exit().success());
    report(&site.path("out"), &lines).assert_exact();
}

#[test]
fn a_channel_that_is_looked_for_in_the_wrong_home_folder_is_not_called_drained() {
    let site = Site::new();
    let config = site.config().without("a1.channels.c1.").set("a1.channels.c1.type", "file");
    fs::write(site.path("flume.conf"), &*config).unwrap();
    let mut drain = command("drain", &site.path("flume.conf"), &site.path("state"));
    drain.env("HOME", site.path("other-user"));
    assert_says(drain, 1, &["no agent has run in"]);
}

#[test]
fn a_killed_agent_is_drained_without_its_sources_and_its_files_get_their_names() {
    let site = Site::new();
    let config = Config::collector(&site.path(""), 1).file_channel(&site.path("channel")).without("a1.sinks.k1.");
    let keys = [("type", "hdfs"), ("channel", "c1"), ("hdfs.fileType", "DataStream"), ("hdfs.rollInterval", "0")];
    let keys = keys.into_iter().chain([("hdfs.rollCount", "0"), ("hdfs.rollSize", "0")]);
    let config = keys.fold(config, |config, (key, value)| config.set(&format!("a1.sinks.k1.{key}"), value));
    let config = config.set("a1.sinks.k1.hdfs.path", format!("file://{}", site.path("out").display()));
    let (mut lines, log) = (Lines::new(Format::Access, 0), Config::logs_dir(&site.path("")).join("app.log"));
    lines.append_to(&log, 1000);
    let mut agent = flumen(&config);
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 1000);
    agent.kill();
    Lines::new(Format::Access, 1).append_to(&log, 10);

    assert_says(command_for(&agent, "drain"), 0, &["is drained"]);
    assert!(files_under(site.path("out")).iter().all(|file| file.extension().unwrap() != "tmp"));
    report(&site.path("out"), &lines).assert_exact();

    // The ten new lines have no timestamp, so they become dead letters, which Flume would never deliver.
    fs::write(agent.config_file(), &*config.clone().replace("/out", "/out/%Y")).unwrap();
    agent.restart();
    agent.wait_for_metric("SINK.k1", "DeadLetterEventCount", 10);
    assert_says(command_for(&agent, "drain"), 1, &["left: sink k1 has set events aside"]);
    fs::write(agent.config_file(), &*config).unwrap();
    assert_says(command_for(&agent, "deadletter replay"), 0, &[]);
    assert_says(command_for(&agent, "drain"), 0, &["is drained"]);
    let bytes: u64 = files_under(site.path("out")).iter().map(|file| file.metadata().unwrap().len()).sum();
    assert_eq!(bytes, 1010 * 200);
}

/// A stopped collector whose file channel holds so many lines.
fn stopped_with(site: &Site, count: u64) -> (Agent, Lines) {
    let config = Config::collector(&site.path(""), 1).file_channel(&site.path("channel")).without("a1.sinks");
    let (mut agent, lines) = collector_with(site, count, config);
    assert_says(command_for(&agent, "channel export -H 127.0.0.1 -p 1"), 1, &["is locked"]);
    assert!(agent.terminate().success());
    (agent, lines)
}

#[test]
fn an_export_to_flumen_that_is_killed_and_run_again_delivers_once() {
    let (site, port) = (Site::new(), free_port());
    let (agent, lines) = stopped_with(&site, 200_000);
    let export = |port, more| command_for(&agent, &format!("channel export -H 127.0.0.1 -p {port}{more}"));
    assert_says(export(port, " --timeout 1"), 1, &["left: channel c1 holds 200000 events", "refused"]);
    assert_says(export(port, " --set batchsize=1"), 1, &["--set batchsize: the avro sink has no such key"]);
    assert_says(command_for(&agent, "drain --timeout 0"), 1, &["holds 200000 events, and has no sink"]);

    // A receiver that has no sink fills up, so the export cannot end before it is killed.
    let stuck = flumen(&receiver(&site, port).without("a1.sinks").set("a1.channels.c1.capacity", 10_000));
    let mut first = export(port, "").stderr(Stdio::null()).spawn().unwrap();
    stuck.wait_for_metric("CHANNEL.c1", "ChannelSize", 10_000);
    first.kill().and_then(|()| first.wait()).unwrap();
    drop(stuck);
    let receiver = flumen(&receiver(&site, port));
    assert_says(export(port, ""), 0, &["has exported channel c1"]);
    assert_says(command_for(&receiver, "drain"), 0, &[]);
    report(&site.path("out"), &lines).assert_exact();
    assert_says(command_for(&agent, "channel show"), 0, &["0 events in 0 batches"]);
}

#[test]
fn an_export_reaches_java_flume() {
    let (site, port) = (Site::new(), free_port());
    let _flume = Agent::flume(&receiver(&site, port)).start();
    let (agent, lines) = stopped_with(&site, 5000);
    let words =
        format!("channel export c1 -H 127.0.0.1 -p {port} --set compression-type=deflate --set batch-size=1000");
    assert_says(command_for(&agent, &words), 0, &["has exported"]);
    wait_until("Flume to write every line", || report(&site.path("out"), &lines).lost == 0);
    report(&site.path("out"), &lines).assert_exact();
}
