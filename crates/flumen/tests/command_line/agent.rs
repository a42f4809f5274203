//! `flumen agent`: its options, its signals and its log.

use crate::{FLUMEN, Folder, counting, state_dir_of};
use flumen_testkit::{Agent, AgentOptions, Signal, free_port, wait_for, wait_until};
use std::process::{Command, Stdio};

fn flumen(config: &str) -> AgentOptions {
    Agent::flumen(FLUMEN, config)
}

#[test]
fn seq_makes_exactly_its_total_and_the_logger_shows_each_event() {
    let mut agent = flumen(&counting(10_001).set("a1.sinks.k1.maxBytesToLog", 4)).start();
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 10_001);
    assert_eq!(agent.terminate().code(), Some(0));

    let log = agent.log();
    let events = log.lines().filter(|line| line.contains(" INFO  sink k1: Event: { headers:{} body: 3"));
    let bodies = events.map(|line| line.rsplit(' ').nth(1).unwrap());
    assert!(bodies.eq((0..10_001).map(|number| format!("{:.4}", number.to_string()))));
    assert_eq!(log.matches("agent a1 started").count(), 1);
}

#[test]
fn events_that_look_alike_are_not_folded() {
    let mut agent = flumen(&counting(50).set("a1.sinks.k1.maxBytesToLog", 0)).start();
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 50);
    agent.terminate();
    assert_eq!(agent.log().matches("Event: { headers:{} body: }\n").count(), 50);
}

#[test]
fn a_hang_up_ends_nothing_and_an_interrupt_stops_an_endless_flow() {
    let mut agent = flumen(&counting(0).without("a1.sources.r1.totalEvents").set("a1.sinks.k1.type", "null")).start();
    agent.signal(Signal::HUP);
    let drained = agent.metrics().get("SINK.k1", "EventDrainSuccessCount");
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", drained + 100_000);
    agent.signal(Signal::INT);
    assert_eq!(agent.wait_for_exit().code(), Some(0));
    assert!(agent.log().contains("stopping on SIGINT") && !agent.log().contains("ERROR"), "{}", agent.log());
}

#[test]
fn a_dead_sink_is_logged_once_with_a_count_and_does_not_hold_up_the_stop() {
    let mut agent = flumen(&counting(5).avro_sink("k1", free_port())).arg("--drain-timeout=1").start();
    agent.wait_for_metric("SINK.k1", "ConnectionFailedCount", 3);
    assert_eq!(agent.terminate().code(), Some(0));

    let log = agent.log();
    let (counts, firsts): (Vec<_>, Vec<_>) =
        log.lines().filter(|line| line.contains("will retry")).partition(|line| line.contains("(repeated "));
    assert!(firsts.len() == 1 && !counts.is_empty(), "{log}");
    assert!(log.contains("the agent stopped before they could be delivered"), "{log}");
}

#[test]
fn a_log_that_nobody_reads_does_not_hold_up_the_stop() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("flume.conf"), &*counting(1_000_000)).unwrap();
    let mut command = Command::new(FLUMEN);
    command.current_dir(&dir).args("agent -n a1 -f flume.conf --state-dir state --drain-timeout 0".split(' '));
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let unread = child.stderr.take().unwrap();
    wait_until("the pipe to fill", || rustix::io::ioctl_fionread(&unread).unwrap() > 60_000);

    rustix::process::kill_process(rustix::process::Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(wait_for("the agent to exit", || child.try_wait().unwrap()).code(), Some(0));
}

#[test]
fn a_wrong_configuration_is_named_and_nothing_starts() {
    let mut agent = flumen(&counting(1).replace("= logger", "= loger").set("a1.sinks.k2.type", "null")).spawn();
    assert_eq!(agent.wait_for_exit().code(), Some(1));
    let log = agent.log();
    assert!(log.contains("flume.conf:7: error: a1.sinks.k1.type") && log.contains("flume.conf:10: warning"), "{log}");
    assert!(!agent.state_dir().exists());
}

#[test]
fn a_second_agent_on_one_state_folder_is_refused() {
    let first = flumen(&counting(0)).start();
    let mut second = Command::new(FLUMEN);
    second.args(["agent", "-n", "a1", "-f"]).arg(first.config_file()).arg("--state-dir").arg(first.state_dir());
    let output = second.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains(first.state_dir().to_str().unwrap()), "{output:?}");
}

#[test]
fn flume_ngs_command_lines_run_and_each_file_has_its_own_state() {
    let config = counting(0).set("a1.sinks.k1.type", "${sys:sink}");
    let folder = Folder::with(&[("one.conf", &config), ("two.conf", &config), ("conf/log4j2.xml", "")]);
    let state_of = |words: &str| state_dir_of(&mut folder.command(words));
    let state_dir = state_of("agent -n a1 -f one.conf -Dsink=null");
    assert!(state_dir.is_dir() && state_dir.parent() == Some(&folder.path(".flumen")));

    let jvm = "-Xmx2g -XX:+UseG1GC -agentlib:jdwp=x -agentpath:/x -javaagent:x.jar -C x.jar --plugins-path x";
    let long = "--conf conf --conf-file conf/../one.conf -name a1 --no-reload-conf -Dflume.root.logger=INFO,console";
    assert_eq!(state_of(&format!("-Dsink=null agent {jvm} {long}")), state_dir);
    assert_ne!(state_of("agent -Dsink=null -c conf -n a1 -f two.conf"), state_dir);
    assert_ne!(state_of("agent -Dsink=null -n a1 -f one.conf -f two.conf"), state_dir);
    assert_eq!(state_of(&format!("agent -Dsink=null -n a1 -u file:{}", folder.path("one.conf").display())), state_dir);
}

#[test]
fn the_log_can_be_json_and_can_leave_out_levels() {
    let config = counting(1).set("a1.sinks.k1.colour", "red");
    let mut agent = flumen(&config).arg("--log-format=json").start();
    agent.wait_for_log("Event: ");
    agent.terminate();
    let lines: Vec<serde_json::Value> = agent.log().lines().map(|line| line.parse().unwrap()).collect();
    assert!(lines.iter().all(|line| line["time"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok()));
    assert!(lines[0]["level"] == "WARN" && lines.iter().any(|line| line["target"] == "sink k1"), "{lines:#?}");

    let mut quiet = flumen(&config).arg("--log-level=warn").spawn();
    quiet.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 1);
    // It goes on until it is told to stop, though it has nothing to say.
    let uptime = || quiet.get("/status").unwrap().1.parse::<serde_json::Value>().unwrap()["uptime_seconds"].as_f64();
    flumen_testkit::wait_until("a second to pass", || uptime().unwrap() >= 1.0);
    assert!(quiet.terminate().success());
    assert_eq!(quiet.log().lines().count(), 1, "{}", quiet.log());
}

#[test]
fn the_limit_on_open_files_is_raised() {
    let agent = flumen(&counting(0)).wrapper(["prlimit", "--nofile=100:900"]).start();
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", agent.pid())).unwrap();
    let open_files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    assert_eq!(open_files.split_whitespace().collect::<Vec<_>>(), ["900", "900", "files"]);
}
