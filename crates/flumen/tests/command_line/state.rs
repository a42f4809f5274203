//! Which state folder an agent takes, and which one a command accepts as an agent's.

use crate::{FLUMEN, Folder, counting, log_until, state_dir_of};
use flumen_testkit::Agent;
use std::fs;

#[test]
fn an_agent_keeps_its_default_folder_when_its_file_is_moved() {
    let folder = Folder::with(&[("1/flume.conf", &counting(0))]);
    let agent = |number: u8| folder.command(&format!("agent -n a1 -f {number}/flume.conf"));
    let first = state_dir_of(&mut agent(1));
    fs::rename(folder.path("1"), folder.path("2")).unwrap();
    assert_eq!(state_dir_of(&mut agent(2)), first);
    folder.write("2/flume.conf", &counting(1));
    assert_eq!(state_dir_of(&mut agent(2)), first);
    // An agent that is killed at once may have written no history.
    fs::create_dir_all(first.join("history")).unwrap();
    folder.expect("why --at 1s -f 2/flume.conf", 0, first.to_str().unwrap());
    folder.expect("why --at 1s -n a2", 1, "For a stopped agent's history");

    // Moved and edited at once, it may be another agent.
    fs::rename(folder.path("2"), folder.path("3")).unwrap();
    folder.write("3/flume.conf", &counting(2));
    let log = log_until(&mut agent(3), "agent a1 started");
    assert!(log.contains(&format!("restart with --state-dir {}", first.display())), "{log}");
    assert_eq!(fs::read_dir(folder.path(".flumen")).unwrap().count(), 2);
}

#[test]
fn a_new_file_in_the_place_of_a_moved_one_does_not_take_that_agents_folder() {
    let folder = Folder::with(&[("flume.conf", &counting(0))]);
    let state_dir = |file: &str| state_dir_of(&mut folder.command(&format!("agent -n a1 -f {file}")));
    let first = state_dir("flume.conf");
    fs::rename(folder.path("flume.conf"), folder.path("web.conf")).unwrap();
    assert_eq!(state_dir("web.conf"), first);
    folder.write("flume.conf", &counting(1));
    let second = state_dir("flume.conf");
    assert_ne!(second, first);
    assert_eq!([state_dir("web.conf"), state_dir("flume.conf")], [first, second.clone()]);
    fs::remove_file(folder.path("web.conf")).unwrap();
    assert_eq!(state_dir("flume.conf"), second);
}

#[test]
fn drain_accepts_only_the_folder_in_which_this_agent_has_run() {
    let folder = Folder::with(&[("empty/.keep", "")]);
    let config = counting(3).file_channel(&folder.path("channel"));
    folder.write("own.conf", &config);
    state_dir_of(&mut folder.command("agent -n a1 -f own.conf --state-dir states/own"));
    for wrong in ["empty", "states", "missing"] {
        folder.expect(&format!("drain -n a1 -f own.conf --state-dir {wrong}"), 1, "no agent has run in");
    }
    folder.expect("drain -n a1 -f own.conf --state-dir new --state-lost", 0, "is drained");
    let mut other = Agent::flumen(FLUMEN, &counting(1)).start();
    folder.expect(
        &format!("drain -n a1 -f own.conf --state-dir {}", other.state_dir().display()),
        1,
        "belongs to agent",
    );
    assert!(other.exit_status().is_none());

    folder.expect("drain -n a1 -f own.conf --state-dir states/own", 0, "is drained");
    fs::rename(folder.path("channel"), folder.path("elsewhere")).unwrap();
    folder.expect("drain -n a1 -f own.conf --state-dir states/own", 1, "the folders of channel c1 are not there");
}
