//! The life of a command.

use super::listeners::next_tier;
use super::*;
use flumen_testkit::{free_port, holds_within, wait_until};
use std::time::Duration;

fn shell(command: &str) -> String {
    format!("type = exec; shell = /bin/sh -c; command = {command}")
}

fn is_alive(pid: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_command_and_its_children_end_with_the_agent_however_it_ends() {
    let child = "sh -c 'trap \"\" TERM && echo $$ && exec sleep 600'";
    for is_killed in [false, true] {
        let command = format!("{child} | cat & trap 'echo bye && exit' TERM && echo $$ && wait");
        let flows = Flows::new(&[("r", shell(&command))]);
        let mut agent = flows.flumen().start();
        let events = flows.wait_for("r", 2);
        assert!(bodies(&events).into_iter().all(is_alive));
        if is_killed {
            agent.kill();
        } else {
            assert!(agent.terminate().success());
            assert_eq!(flows.events("r")[2].body, "bye");
        }
        wait_until("the processes to end", || !bodies(&events).into_iter().any(is_alive));
    }
}

#[test]
fn a_dead_command_shows_in_the_log_and_the_metrics_and_may_be_restarted() {
    let flows = Flows::new(&[
        ("dead", shell("echo no such table >&2 && exit 3") + "; logStdErr = true"),
        ("missing", "type = exec; command = /no/such/program --password=hunter2".into()),
        ("again", "type = exec; command = echo x; restart = true; restartThrottle = 20".into()),
        ("alive", "type = exec; command = cat".into()),
    ]);
    let agent = flows.flumen().start();
    agent.wait_for_log("source dead: standard error: no such table");
    agent.wait_for_log("source dead: /bin/sh has ended with exit status: 3; restart is off");
    agent.wait_for_log("source missing: cannot run /no/such/program: No such file");
    flows.wait_for("again", 3);
    agent.wait_for_metric("SOURCE.alive", "CommandRunning", 1);
    let metrics = agent.metrics();
    for (name, running, failures) in [("dead", 0, 1), ("missing", 0, 1), ("alive", 1, 0)] {
        let source = format!("SOURCE.{name}");
        assert_eq!(["CommandRunning", "CommandFailCount"].map(|key| metrics.get(&source, key)), [running, failures]);
        assert_eq!(metrics.0[&source]["Fault"].is_string(), failures > 0);
    }
    assert!(metrics.get("SOURCE.again", "CommandStartCount") >= 3 && !agent.log().contains("hunter2"));
}

#[test]
fn with_a_full_channel_the_command_waits() {
    const LINES: usize = 30_000;
    let next = free_port();
    let flows = Flows::new(&[("r", format!("type = exec; command = seq -f %0999.0f {LINES}"))]).sending_to("r", next);
    let agent = flows.flumen().start();
    agent.wait_for_metric("SOURCE.r", "EventAcceptedCount", 1);
    let has_ended = || agent.metrics().get("SOURCE.r", "CommandRunning") == 0;
    assert!(!holds_within(Duration::from_millis(1500), has_ended));
    let (out, _next) = next_tier(next);
    agent.wait_for_log("seq has ended, and restart is off");
    assert!(out.wait_for("r", LINES).iter().map(|event| event.body.parse()).eq((1..=LINES).map(Ok)));
}

#[test]
fn check_names_taildir_the_missing_shell_and_the_key_that_syslog_reads() {
    let flows = Flows::new(&[
        ("tail", "type = exec; command = /usr/bin/tail -n0 -F /var/log/app.log".into()),
        ("pipe", "type = exec; command = tail -n 5 app.log | sort".into()),
        ("udp", "type = syslogudp; bind = 127.0.0.1; port = 5140".into()),
    ]);
    let file = flows.dir.path().join("flume.conf");
    std::fs::write(&file, &*flows.config).unwrap();
    let output =
        std::process::Command::new(env!("CARGO_BIN_EXE_flumen")).args(["check", "-f"]).arg(file).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    for expected in ["the source taildir", "set shell = /bin/sh -c", "did you mean host?", "0 errors, 2 warnings"] {
        assert!(text.contains(expected), "{text}");
    }
}
