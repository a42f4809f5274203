//! `examples/custom-agent`, built as its own project.

use crate::{FLUMEN, Folder, outcome};
use flumen_testkit::{Agent, Config};
use std::path::Path;
use std::process::Command;

#[test]
#[ignore = "slow: builds a second agent"]
fn an_agent_with_a_source_and_a_sink_of_its_own_builds_and_runs() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let (example, profile_dir) = (root.join("examples/custom-agent"), Path::new(FLUMEN).parent().unwrap());
    // With our versions and our target folder, the libraries need not be fetched, and most are built already.
    std::fs::copy(root.join("Cargo.lock"), example.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(&example).args(["build", "--offline", "--target-dir"]).arg(profile_dir.parent().unwrap());
    let (code, output) = outcome(cargo.args(profile_dir.ends_with("release").then_some("--release")));
    assert!(code == 0 && !output.contains("warning"), "{output}");

    let binary = profile_dir.join("custom-agent");
    let config = Config::new(&std::fs::read_to_string(example.join("flume.conf")).unwrap());
    let mut agent = Agent::flumen(&binary, &config).start();
    agent.wait_for_log("\n2 alive\n");
    assert!(agent.metrics().get("SINK.out", "EventDrainSuccessCount") > 0);
    assert_eq!(agent.terminate().code(), Some(0));
    assert!(agent.log().contains("source beat: beating every 100ms"), "{}", agent.log());

    let rejecting = Agent::flumen(&binary, &config.clone().set("a1.sinks.out.header", "other")).start();
    rejecting.wait_for_log("it has no header other");

    let wrong = config.set("a1.sources.beat.type", "com.example.HeartbeatSource").set("a1.sources.beat.period", 0);
    let folder = Folder::with(&[("a.conf", &wrong)]);
    let (code, output) = outcome(&mut folder.command_of(&binary, "check -f a.conf"));
    assert!(code == 1 && output.contains("a1.sources.beat.period: must be at least 1"), "{output}");
}
