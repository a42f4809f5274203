//! Classes that throw, crash and hang, and agents that are killed.

use super::*;
use flumen_testkit::{Checker, Format, Lines};
use std::time::Duration;

fn letters(agent: &Agent, words: &str) -> String {
    let mut command = Command::new(FLUMEN);
    command.arg("deadletter").args(words.split(' ')).args(["-n", "a1", "-f"]).arg(agent.config_file());
    let (code, out, log) = run(command.arg("--state-dir").arg(agent.state_dir()).env_remove("FLUME_HOME"), "");
    assert!(code == 0 && jvms(&log).is_empty(), "{log}");
    out
}

#[test]
fn an_event_that_makes_a_class_throw_crash_or_hang_is_dead_lettered_and_the_rest_flow_in_order() {
    let dir = tempfile::tempdir().unwrap();
    let bad = ["throw secret", "exit", "halt", "hang", "hoard"];
    let good = |number: usize| format!("a{number}\nb{number}\n");
    let input: String = bad.iter().enumerate().map(|(at, bad)| format!("{}{bad}\n", good(at))).collect();
    fs::write(dir.path().join("input"), input + "print\nnulls\n").unwrap();
    let config = config(dir.path(), &["Dice", "Unruly"]).set(&format!("{LIST}.i2.flumen.timeout"), 2);
    let mut agent = flumen(&config.set(&format!("{LIST}.i2.flumen.batchSize"), 3)).arg("-Xmx32m").start();
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 12);
    agent.wait_for_metric("SOURCE.r1", "DeadLetterEventCount", 5);
    assert!(agent.terminate().success());

    assert_eq!(text_under(&dir.path().join("out")), (0..5).map(good).collect::<String>() + "print\nnulls\n");
    let shown = letters(&agent, "show --raw --decrypt");
    assert!(shown.lines().count() == 5 && bad.iter().all(|bad| shown.lines().any(|line| line == *bad)), "{shown}");
    let (listed, log) = (letters(&agent, "show"), agent.log());
    for reason in [
        "i2: threw java.lang.IllegalArgumentException at com.example.Users$Unruly.intercept(Users.java:",
        "i2: lost its JVM (exit status: 3)",
        "i2: lost its JVM (exit status: 4)",
        "i2: did not return within 2 s",
        "i2: threw java.lang.OutOfMemoryError",
    ] {
        assert!(listed.contains(reason), "{reason} is not in {listed}");
    }
    assert!(!log.contains("secret") && listed.matches("secret").count() == 1, "{log}");
    assert!(log.contains(r"java: raw \u{0}\u{1b}[2J"), "{log}");
    assert!(log.contains(&format!("library path {}/plugins.d/mine/native", HOME.display())), "{log}");
    assert!(jvms(&log).into_iter().all(has_ended));
}

/// Gives the class each piece of input in lists of one, once the piece before has passed.
fn in_lists_of_one(pieces: &[(&str, u64)]) -> (String, u64) {
    let dir = tempfile::tempdir().unwrap();
    let config = config(dir.path(), &["Unruly"]).set(&format!("{LIST}.i1.flumen.timeout"), 3);
    let mut agent = flumen(&config.set(&format!("{LIST}.i1.flumen.batchSize"), 1)).start();
    let mut input = fs::File::create(dir.path().join("input")).unwrap();
    for &(piece, delivered) in pieces {
        input.write_all(piece.as_bytes()).unwrap();
        agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", delivered);
    }
    let failed = agent.metrics().get("SOURCE.r1", "JavaInterceptorFailCount");
    assert!(agent.terminate().success());
    (text_under(&dir.path().join("out")), failed)
}

#[test]
fn the_timeout_holds_for_each_list_and_not_for_all_of_a_batch() {
    let input = "dawdle\n".repeat(15);
    assert_eq!(in_lists_of_one(&[(&input, 15)]), (input, 0));
}

#[test]
fn the_lists_before_and_after_one_that_fails_are_given_once() {
    for bad in ["throw secret", "crowd", "swell"] {
        let (out, _) = in_lists_of_one(&[(&format!("count\ncount\nfine\n{bad}\ncount\n"), 4)]);
        assert_eq!(out, "count 1\ncount 2\nfine\ncount 3\n", "{bad}");
    }
}

#[test]
fn ever_longer_events_reach_a_class_that_leaves_its_thread_interrupted() {
    let long = [5_000, 3_000_000].map(|bytes| "x".repeat(bytes) + "\ninterrupt\n");
    let (out, failed) = in_lists_of_one(&[("interrupt\n", 1), (&long[0], 2), (&long[1], 3)]);
    assert_eq!((out.lines().map(str::len).collect(), failed), (vec![9, 5_000, 3_000_000], 0));
}

#[test]
fn a_fault_that_hits_every_event_is_reported_and_waited_out() {
    let dir = tempfile::tempdir().unwrap();
    let (input, down, mut lines) = (dir.path().join("input"), dir.path().join("down"), Lines::new(Format::Access, 0));
    let config = config(dir.path(), &["Unruly"]).set(&format!("{LIST}.i1.down"), down.display());
    fs::write(&down, "").unwrap();
    lines.append_to(&input, 500);
    let mut agent = flumen(&config).start();
    // First when nothing has ever passed, then with so few events that all could be bad.
    for (more, total) in [(0, 500), (3, 503)] {
        let failures = agent.metrics().get("SOURCE.r1", "GenericProcessingFail");
        fs::write(&down, "").unwrap();
        lines.append_to(&input, more);
        agent.wait_for_metric("SOURCE.r1", "GenericProcessingFail", failures + 2);
        fs::remove_file(&down).unwrap();
        agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", total);
    }
    agent.wait_for_log("interceptor i1: fails for every event that was tried: it threw java.lang.IllegalState");
    agent.wait_for_log("works again");
    assert_eq!(agent.metrics().get("SOURCE.r1", "RejectedEventCount"), 0);
    assert!(agent.terminate().success());
    let mut checker = Checker::new(Format::Access);
    read_folder(dir.path().join("out"), &mut checker);
    checker.report([&lines]).assert_exact();
}

#[test]
fn a_hung_jvm_ends_with_the_agent_whether_that_is_stopped_or_killed() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("input"), "first\nhang\n").unwrap();
    let config = config(dir.path(), &["Unruly"]).set(&format!("{LIST}.i1.flumen.timeout"), 100_000);
    let mut agent = flumen(&config).arg("--drain-timeout=0").start();
    agent.wait_for_log("java: hanging");
    assert!(agent.terminate().success() && !agent.log().contains("gave up"));
    assert!(has_ended(jvms(&agent.log())[0]));

    agent.restart();
    wait_until("the second hang", || agent.log().matches("java: hanging").count() == 2);
    agent.kill();
    wait_until("the JVM to end", || has_ended(jvms(&agent.log())[1]));

    fs::write(agent.config_file(), &*config.replace("Unruly", "Dice")).unwrap();
    agent.restart();
    wait_until("both lines", || text_under(&dir.path().join("out")) == "first\nhang\n");
    agent.kill();
    wait_until("the idle JVM to end", || has_ended(jvms(&agent.log())[2]));
}

/// Kills the agent and its JVM in turn, under load. Returns what the output folders hold together.
fn killed(dir: &Path, config: &Config, folders: &[&str], kills: u32) -> flumen_testkit::Report {
    let (mut lines, mut random) = (Lines::new(Format::Access, 0), fastrand::Rng::with_seed(1));
    let mut agent = flumen(config).start();
    for kill in 0..kills {
        for _ in 0..10 {
            lines.append_to(dir.join("input"), 500);
            std::thread::sleep(Duration::from_millis(random.u64(..100)));
        }
        if kill % 3 == 2 {
            let jvm = rustix::process::Pid::from_raw(jvms(&agent.log()).pop().unwrap().cast_signed()).unwrap();
            rustix::process::kill_process(jvm, flumen_testkit::Signal::KILL).unwrap();
        } else {
            agent.restart();
        }
    }
    let report = || {
        let mut checker = Checker::new(Format::Access);
        folders.iter().for_each(|folder| drop(read_folder(dir.join(folder), &mut checker)));
        checker.report([&lines])
    };
    wait_until("every line", || report().lost == 0);
    assert!(agent.terminate().success());
    assert_eq!(letters(&agent, "list"), "");
    report()
}

/// Its two sinks finish their batches at different times.
fn with_second_channel(config: Config, dir: &Path) -> Config {
    let config = config.set("a1.channels", "c1 c2").set("a1.sinks", "k1 k2").set("a1.sources.r1.channels", "c1 c2");
    config.set("a1.channels.c2.type", "memory").file_roll("k2", &dir.join("other")).set("a1.sinks.k2.channel", "c2")
}

#[test]
fn kills_leave_each_line_once_and_in_order_where_no_class_chooses_the_channel() {
    let dir = tempfile::tempdir().unwrap();
    let config = with_second_channel(config(dir.path(), &["Dice"]), dir.path());
    killed(dir.path(), &config.file_channel(dir.path()), &["other"], 4).assert_exact();
    assert!(text_under(&dir.path().join("out")) == text_under(&dir.path().join("other")));
}

#[test]
#[ignore = "slow: starts a dozen JVMs"]
fn kills_lose_no_line_where_a_class_chooses_the_channel_by_chance() {
    let dir = tempfile::tempdir().unwrap();
    let selector = [("type", "multiplexing"), ("header", "dice"), ("mapping.low", "c1"), ("default", "c2")];
    let config = with_second_channel(config(dir.path(), &["Dice"]), dir.path()).file_channel(dir.path());
    let config =
        selector.iter().fold(config, |it, (key, value)| it.set(&format!("a1.sources.r1.selector.{key}"), value));
    let report = killed(dir.path(), &config, &["out", "other"], 12);
    assert_eq!((report.lost, report.torn), (0, 0));
}
