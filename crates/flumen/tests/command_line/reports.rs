//! The commands' reports as JSON, and their progress on a terminal.

use crate::{FLUMEN, Folder, counting};
use flumen_testkit::{Agent, Config, free_port, outcome, outcome_given};
use serde_json::{Value, json};
use std::fs;
use std::process::Command;

/// The command must end so, and print nothing but lines of JSON.
#[track_caller]
fn values(command: &mut Command, input: &str, code: i32) -> Vec<Value> {
    let (ended, output, log) = outcome_given(command.arg("--json"), input.as_bytes());
    assert_eq!(ended, code, "{command:?}\n{output}{log}");
    output.lines().map(|line| line.parse().unwrap()).collect()
}

#[track_caller]
fn value(command: &mut Command, code: i32) -> Value {
    let [only] = <[Value; 1]>::try_from(values(command, "", code)).unwrap();
    only
}

#[test]
fn version_keygen_and_test() {
    let folder = Folder::with(&[("flume.conf", &counting(1))]);
    let versions = json!({ "flumen": env!("CARGO_PKG_VERSION"), "flume": "1.11.0" });
    assert_eq!(value(&mut folder.command("version"), 0), versions);
    let added = value(&mut folder.command("keygen keys"), 0);
    assert!(fs::read_to_string(folder.path("keys")).unwrap().contains(added["key"].as_str().unwrap()));
    let shown = values(&mut folder.command("test -f flume.conf --source r1 -H k=v"), "a\n\x1b\n", 0);
    assert_eq!(shown[1]["event"], json!({ "headers": { "k": "v" }, "body": "\x1b" }));
    assert!(shown.len() == 2 && shown[0]["fate"].as_str().unwrap().contains("c1"), "{shown:?}");
}

#[test]
fn check_gives_each_problem_its_file_and_line_and_each_trial_its_outcome() {
    let config = counting(1).avro_sink("k1", free_port());
    let folder = Folder::with(&[("base.conf", &config), ("site.conf", "\na1.channels.c1.capasity = 5")]);
    let check = |more: &str, code| value(&mut folder.command(&format!("check -f base.conf -f site.conf{more}")), code);
    let report = check("", 0);
    let problem = &report["problems"][0];
    let told = ["severity", "file", "line", "key"].map(|key| problem[key].clone());
    assert_eq!(json!(told), json!(["warning", "site.conf", 2, "a1.channels.c1.capasity"]));
    assert!(report["passed"] == true && report["warnings"] == 1 && report["agents"][0]["name"] == "a1", "{report}");
    assert!(report["agents"][0]["flows"][0]["route"].as_str().unwrap().starts_with("r1 (seq) -> c1"));
    assert_eq!(check(" --strict", 1)["passed"], false);
    let trial = &check(" --connect", 1)["trials"][0];
    assert!(trial["component"] == "a1.sinks.k1" && trial["error"].as_str().unwrap().contains("refused"), "{trial}");
}

#[test]
fn a_secret_stays_out_of_json() {
    let config = counting(1).set("a1.configfilters", "f").set("a1.configfilters.f.type", "env");
    let folder = Folder::with(&[("flume.conf", &config.file_roll("k1", "/logs/${f['WORD']}".as_ref()))]);
    let report = value(folder.command("check -f flume.conf").env("WORD", "hunter\"2"), 0).to_string();
    assert!(report.contains("/logs/(hidden)") && !report.contains("hunter"), "{report}");
}

/// Ten events without a time, for a sink that needs one.
fn undeliverable(folder: &Folder) -> Config {
    let config = counting(10).file_channel(&folder.path("channel")).set("a1.sinks.k1.type", "hdfs");
    config.set("a1.sinks.k1.hdfs.path", format!("file://{}/%Y", folder.path("out").display()))
}

#[test]
fn dead_letters_a_replay_that_is_waited_for_and_a_drain() {
    let folder = Folder::with(&[]);
    let config = undeliverable(&folder);
    let mut agent = Agent::flumen(FLUMEN, &config).start();
    agent.wait_for_metric("SINK.k1", "DeadLetterEventCount", 10);
    let left = value(&mut agent.command(&["drain"]), 1);
    assert!(left["done"] == false && left["left"][0].as_str().unwrap().contains("set events aside"), "{left}");
    assert!(agent.wait_for_exit().success());

    let listed = value(&mut agent.command(&["deadletter", "list"]), 0);
    assert!(listed["events"] == 10 && listed["role"] == "sink" && listed["component"] == "k1", "{listed}");
    let shown = values(&mut agent.command(&["deadletter", "show"]), "", 0);
    let bodies = shown.iter().flat_map(|it| it["events"].as_array().unwrap()).map(|it| it["body"].as_str().unwrap());
    assert!(String::from_iter(bodies) == "0123456789" && shown[0]["file"] == listed["file"], "{shown:?}");

    let replay = |agent: &Agent| agent.command(&["deadletter", "replay", "--wait"]);
    let (code, text) = outcome(&mut replay(&agent));
    assert!(code == 1 && text.contains("waits for its next start"), "{text}");
    let config = config.set("a1.sources.r1.totalEvents", 0);
    fs::write(agent.config_file(), &*config).unwrap();
    agent.restart();
    agent.wait_for_metric("SINK.k1", "DeadLetterEventCount", 10);
    assert_eq!(values(&mut replay(&agent), "", 1).last().unwrap()["outcome"], "new");

    fs::write(agent.config_file(), &*config.set("a1.sinks.k1.hdfs.useLocalTimeStamp", true)).unwrap();
    agent.restart();
    assert!(values(&mut replay(&agent), "", 0).iter().all(|it| it["outcome"] == "asked"));
    assert_eq!(value(&mut agent.command(&["drain"]), 0), json!({ "agent": "a1", "done": true, "left": [] }));
}

#[test]
fn a_channel_is_reported_and_a_terminal_shows_progress_that_leaves_no_trace() {
    let folder = Folder::with(&[]);
    let config = counting(10).file_channel(&folder.path("channel")).without("a1.sinks");
    let mut agent = Agent::flumen(FLUMEN, &config).start();
    agent.wait_for_metric("CHANNEL.c1", "EventPutSuccessCount", 10);
    assert!(agent.terminate().success());
    for (action, is_verified) in [("show", false), ("verify", true)] {
        let report = value(&mut agent.command(&["channel", action]), 0);
        assert!(report["channel"] == "c1" && report["events"] == 10 && report["verified"] == is_verified, "{report}");
    }

    let export =
        agent.command(&["channel", "export", "-H", "127.0.0.1", "-p", &free_port().to_string(), "--timeout=2"]);
    let words = [export.get_program()].into_iter().chain(export.get_args()).map(|word| word.to_str().unwrap());
    let mut terminal = Command::new("script");
    terminal.env("TERM", "xterm").args(["-qec", &shlex::try_join(words).unwrap(), "/dev/null"]);
    let (code, screen) = outcome(&mut terminal);
    assert!(code == 1 && screen.contains("00:00:01 channel c1 holds 10 events"), "{screen:?}");
    assert!(screen.contains("\r\x1b[2Kleft: channel c1 holds 10 events"), "{screen:?}");
}

#[test]
fn an_export_is_not_done_while_a_killed_agents_file_is_unfinished() {
    let folder = Folder::with(&[]);
    let keys = [("useLocalTimeStamp", "true"), ("rollInterval", "0"), ("rollCount", "0"), ("rollSize", "0")];
    let set = |config: Config, (key, value)| config.set(&format!("a1.sinks.k1.hdfs.{key}"), value);
    let mut agent = Agent::flumen(FLUMEN, &keys.into_iter().fold(undeliverable(&folder), set)).start();
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 10);
    agent.kill();
    let port = free_port().to_string();
    let export = |code| value(&mut agent.command(&["channel", "export", "-H", "127.0.0.1", "-p", &port]), code);
    let left = export(1);
    assert!(left["left"][0].as_str().unwrap().starts_with("sink k1 has not finished"), "{left}");
    value(&mut agent.command(&["drain"]), 0);
    assert_eq!(export(0)["done"], true);
}

#[test]
fn a_command_whose_output_is_no_longer_read_ends_quietly_as_on_sigpipe() {
    let folder = Folder::with(&[("flume.conf", &counting(1))]);
    folder.expect("keygen keys", 0, "");
    for words in ["check -f flume.conf", "check -f flume.conf --json", "decrypt --key keys", "man", "completions zsh"] {
        let (_, unread) = std::io::pipe().unwrap();
        let input = fs::File::open(folder.path("flume.conf")).unwrap();
        // A process that another test has just forked may hold the reader for a moment.
        let mut command = folder.command_of("sh", "-c");
        command.arg(format!("(while echo; do sleep 0.1; done) 2>/dev/null; exec \"$0\" {words}")).arg(FLUMEN);
        let ended = command.stdin(input).stdout(unread).output().unwrap();
        assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stderr)), (Some(141), ""), "{words}");
    }
}
