//! `why --at`.

use crate::{FLUMEN, assert_says, flumen, names, receiver, status, stress, wait_until_well};
use flumen_status::Cause;
use flumen_testkit::{free_port, output_of, wait_until, why};
use std::process::Command;

#[test]
fn a_stall_of_seconds_is_found_after_a_crash_and_when_the_agent_is_stopped() {
    let port = free_port();
    let mut next = flumen(&receiver(port)).start();
    let mut agent = flumen(&stress(1000).avro_sink("k1", port).replace("a1.", "long-gone.")).name("long-gone").start();
    wait_until_well(&agent);
    let before = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(1);
    next.freeze();
    names(&agent, Cause::SlowNextAgent);
    let during = jiff::Timestamp::now().to_string();
    next.thaw();
    wait_until_well(&agent);
    agent.restart();

    let stall = format!("for a confirmation on 127.0.0.1:{port}");
    let remote = output_of(Command::new(FLUMEN).args(["why", "--at", &during, "--url", &agent.url()]));
    assert_says(&String::from_utf8_lossy(&remote), &[&stall, "From "]);
    assert!(agent.terminate().success());
    let at = |time: &str| why::run(FLUMEN, &agent, &["why", "--at", time]);
    assert_eq!(at(&during).as_bytes(), remote);
    assert_says(&at(&before.to_string()), &["Nothing held a flow back.", "Within half an hour of that:", &stall]);
    assert_says(&at("0s"), &["The agent was not running."]);
    assert_says(&at("3 days ago"), &["The history has nothing for that time."]);

    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join(".flumen")).unwrap();
    std::fs::rename(agent.state_dir(), home.path().join(".flumen/long-gone-0123456789abcdef")).unwrap();
    // An agent of another name that does not answer is not in the way.
    next.freeze();
    let mut by_name = Command::new(FLUMEN);
    by_name.args(["why", "--at", &during, "-n", "long-gone"]).env("HOME", home.path());
    assert_eq!(output_of(&mut by_name), remote);
}

#[test]
fn an_error_reaches_neither_the_history_with_a_secret_nor_the_terminal_with_an_escape() {
    let config = stress(10).set("a1.sinks.k1.type", "http");
    let url = format!("http://user:hunter2secret@127.0.0.1:{}/in?token=hunter3secret", free_port());
    let agent = flumen(&config.set("a1.sinks.k1.endpoint", url).replace("k1", "k\\u001b1")).start();
    let text = names(&agent, Cause::Failing);
    assert!(text.contains("Sink k\\u{1b}1 has") && !text.contains('\x1b'), "{text}");
    let history = || {
        let mut bytes = Vec::new();
        flumen_testkit::read_folder(agent.state_dir().join("history"), &mut bytes);
        String::from_utf8(bytes).unwrap()
    };
    wait_until("its record", || history().contains("failing"));
    for text in [history(), format!("{:?}", status(&agent)), text] {
        assert!(!text.contains("hunter"), "{text}");
    }
}
