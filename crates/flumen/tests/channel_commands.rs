//! `flumen channel` and `flumen deadletter` on what a real agent left behind.

use flumen_testkit::{Agent, files_under, outcome, wait_until};
use std::fs;
use std::path::Path;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

/// Ten events without a timestamp header, into a file channel, and on to `sink` if there is one.
fn config(dir: &Path, sink: &str) -> String {
    let dir = dir.display();
    format!(
        "a1.sources = r1\na1.sources.r1.type = seq\na1.sources.r1.totalEvents = 10\na1.sources.r1.channels = c1
         a1.channels = c1\na1.channels.c1.type = file\na1.channels.c1.minimumRequiredSpace = 0
         a1.channels.c1.checkpointDir = {dir}/checkpoint\na1.channels.c1.dataDirs = {dir}/data
         {sink}"
    )
}

/// The exit code, and standard output followed by standard error.
fn run(agent: &Agent, words: &[&str]) -> (i32, String) {
    outcome(agent.command(words).args(["--log-level", "error"]))
}

#[test]
fn a_stopped_channel_is_shown_and_verified() {
    let dir = tempfile::tempdir().unwrap();
    let mut agent = Agent::flumen(FLUMEN, &config(dir.path(), "")).start();
    agent.wait_for_metric("CHANNEL.c1", "EventPutSuccessCount", 10);
    let (code, text) = run(&agent, &["channel", "show"]);
    assert!(code == 1 && text.contains("data is locked"), "{text}");
    assert!(agent.terminate().success());

    let (code, text) = run(&agent, &["channel", "verify", "c1"]);
    assert!(code == 0 && text.contains("10 events in") && text.contains("every queued batch is whole"), "{text}");

    let segment =
        files_under(dir.path().join("data")).into_iter().find(|path| path.to_str().unwrap().contains("batches-"));
    let mut bytes = fs::read(segment.as_ref().unwrap()).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(segment.unwrap(), bytes).unwrap();
    let (code, text) = run(&agent, &["channel", "verify"]);
    assert!(code == 1 && text.contains("1 batches are damaged or missing"), "{text}");
    assert!(run(&agent, &["channel", "show", "c2"]).1.contains("has no file channel named c2"));
}

#[test]
fn dead_letters_are_listed_shown_and_replayed_once_the_configuration_is_mended() {
    let dir = tempfile::tempdir().unwrap();
    let out = dir.path().join("out");
    let sink = format!(
        "a1.sinks = k1\na1.sinks.k1.type = hdfs\na1.sinks.k1.channel = c1\na1.sinks.k1.hdfs.path = file://{}/%Y
         a1.sinks.k1.hdfs.fileType = DataStream\na1.sinks.k1.hdfs.rollCount = 0\na1.sinks.k1.hdfs.rollSize = 0\n",
        out.display()
    );
    let mut agent = Agent::flumen(FLUMEN, &config(dir.path(), &sink)).start();
    agent.wait_for_metric("SINK.k1", "DeadLetterEventCount", 10);
    assert!(agent.terminate().success());

    let (_, list) = run(&agent, &["deadletter", "list"]);
    assert!(list.contains("sink k1  10 events") && list.contains("timestamp"), "{list}");
    assert!(run(&agent, &["deadletter", "show"]).1.contains("\n  {} \"7\"\n"));
    let bodies = "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n";
    assert_eq!(run(&agent, &["deadletter", "show", "--raw", list.split(' ').next().unwrap()]).1, bodies);
    assert_eq!(run(&agent, &["deadletter", "delete"]).0, 2, "deleting needs a name");
    assert_eq!(run(&agent, &["deadletter", "replay", "dead-0"]).0, 1);

    let mended = config(dir.path(), &(sink + "a1.sinks.k1.hdfs.useLocalTimeStamp = true"));
    let mended = mended.replace("totalEvents = 10", "totalEvents = 0");
    assert!(!agent.log().contains("is gone"));
    fs::write(agent.config_file(), mended.replace("k1", "renamed")).unwrap();
    agent.restart();
    agent.wait_for_log("dead-letters/k1 holds undelivered events of a component that is gone");

    fs::write(agent.config_file(), mended).unwrap();
    agent.restart();
    assert_eq!(run(&agent, &["deadletter", "replay"]).0, 0);
    wait_until("the dead letters to go", || run(&agent, &["deadletter", "list"]).1.is_empty());
    assert!(agent.terminate().success());
    assert_eq!(files_under(&out).iter().map(|path| fs::read_to_string(path).unwrap()).collect::<String>(), bodies);
}
