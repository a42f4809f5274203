//! Asks `flumen why` about an agent, as its operator would.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{Agent, PATIENCE, holds_within, output_of};

/// From a fault to its diagnosis.
const PROMISE: Duration = Duration::from_secs(10);
const BLAMELESS: [&str; 3] = ["burst", "paused", "throttled"];

/// What a command prints about the agent. It must succeed.
#[track_caller]
pub fn run(binary: &str, agent: &Agent, words: &[&str]) -> String {
    String::from_utf8(output_of(Command::new(binary).args(words).arg("--state-dir").arg(agent.state_dir())))
        .expect("text")
}

fn findings(binary: &str, agent: &Agent) -> Vec<Value> {
    let mut report: Value = serde_json::from_str(&run(binary, agent, &["why", "--json"])).expect("JSON");
    serde_json::from_value(report["findings"].take()).expect("a list")
}

fn blames(finding: &Value) -> bool {
    !BLAMELESS.iter().any(|cause| finding["cause"] == *cause)
}

/// Asserts that `why` gives this cause in time, and blames nothing else meanwhile. Returns its words.
#[track_caller]
pub fn names(binary: &str, agent: &Agent, cause: &str) -> String {
    let (began, mut last) = (Instant::now(), Vec::new());
    let is_named = holds_within(PROMISE, || {
        last = findings(binary, agent);
        assert!(last.iter().all(|it| it["cause"] == cause || !blames(it)), "not {cause}: {last:#?}");
        last.iter().any(|it| it["cause"] == cause)
    });
    assert!(is_named, "no {cause} in {PROMISE:?}: {last:#?}");
    let text = run(binary, agent, &["why"]);
    println!("after {:.1?}: {text}", began.elapsed());
    text
}

#[track_caller]
pub fn blames_nothing(binary: &str, agents: &[&Agent], time: Duration) {
    let blamed = || agents.iter().flat_map(|agent| findings(binary, agent)).find(blames);
    let mut found = None;
    let is_blamed = holds_within(time, || {
        found = blamed();
        found.is_some()
    });
    assert!(!is_blamed, "{found:#?}");
}

/// Waits until `why` has blamed nothing for a few seconds on end.
#[track_caller]
pub fn wait_until_well(binary: &str, agent: &Agent) {
    let mut since = Instant::now();
    let is_well = holds_within(PATIENCE, || {
        if findings(binary, agent).iter().any(blames) {
            since = Instant::now();
        }
        since.elapsed() > Duration::from_secs(3)
    });
    assert!(is_well, "{}", run(binary, agent, &["why"]));
}
