//! Events that a sink sets aside.

use super::*;
use flumen_agent::dead_letters::{LetterFile, folder};

pub fn files(state: &tempfile::TempDir) -> Vec<LetterFile> {
    LetterFile::list(&*Env::real().disk, &folder(&state.path().join("channel-c0"), "k0")).unwrap()
}

fn stored(state: &tempfile::TempDir) -> Vec<String> {
    let letters = files(state).into_iter().flat_map(|file| file.letters(&*Env::real().disk).unwrap());
    letters
        .map(|letter| String::from_utf8_lossy(letter.unwrap().events(&Default::default()).unwrap().body(0)).into())
        .collect()
}

#[tokio::test]
async fn a_bad_event_blocks_nothing_and_is_replayed_once_after_a_restart() {
    let ((plan, targets), state) = (plan(&[0], &[]), tempfile::tempdir().unwrap());
    targets[0].set(Some(('b', Fault::Reject)));
    let agent = Started::new(&plan, &[], &state).await;
    agent.send(&["a1", "b1", "a2", "b2"]);
    targets[0].wait_for(&["a1", "a2"]).await;
    assert_eq!(agent.stats("k0").get(Metric("EventDrainSuccessCount")), 2);
    agent.stop().await;
    assert_eq!(stored(&state), ["b1", "b2"]);

    targets[0].set(None);
    files(&state)[0].ask_for_replay(&*Env::real().disk).unwrap();
    let agent = Started::new(&plan, &[], &state).await;
    until(|| files(&state).is_empty()).await;
    agent.stop().await;
    assert_eq!(targets[0].delivered(), ["a1", "a2", "b1", "b2"]);
}

#[tokio::test]
async fn a_replay_that_is_rejected_again_stays_a_dead_letter() {
    let ((plan, targets), state) = (plan(&[0], &[]), tempfile::tempdir().unwrap());
    targets[0].set(Some(('b', Fault::Reject)));
    let agent = Started::new(&plan, &[], &state).await;
    agent.send(&["b1", "a1"]);
    targets[0].wait_for(&["a1"]).await;
    let first = files(&state).remove(0);
    first.ask_for_replay(&*Env::real().disk).unwrap();
    until(|| !first.path.exists()).await;
    agent.stop().await;
    assert_eq!(stored(&state), ["b1"]);
}

#[tokio::test]
async fn what_a_rewound_write_set_aside_is_stored_once() {
    let ((plan, targets), state) = (plan(&[0], &[]), tempfile::tempdir().unwrap());
    let agent = Started::new(&plan, &[], &state).await;
    agent.send(&["a1"]);
    targets[0].wait_for(&["a1"]).await;
    // The next checkpoint is a second away, so these two batches most likely share it.
    targets[0].set(Some(('b', Fault::Reject)));
    agent.send(&["b1"]);
    agent.wait_for("k0", "DeadLetterEventCount", 1).await;
    targets[0].set(Some(('c', Fault::PanicOnce)));
    agent.send(&["c1"]);
    agent.wait_for("k0", "EventWriteFail", 1).await;
    agent.stop().await;
    let mut everywhere = [targets[0].delivered(), stored(&state)].concat();
    everywhere.sort();
    assert_eq!(everywhere, ["a1", "b1", "c1"]);
}

#[tokio::test]
async fn a_full_store_makes_the_flow_wait_until_an_operator_deletes() {
    let ((plan, targets), state) = (plan(&[0], &[("deadLetterCapacity", "1")]), tempfile::tempdir().unwrap());
    targets[0].set(Some(('b', Fault::Reject)));
    let agent = Started::new(&plan, &[], &state).await;
    agent.send(&["b1", "a1"]);
    targets[0].wait_for(&["a1"]).await;
    agent.send(&["a2"]);
    agent.wait_for("c0", "ChannelSize", 1).await;
    assert!(agent.stats("k0").activities()[0].0.starts_with("waiting for room"));
    assert_eq!(agent.stats("k0").get(Metric("EventDrainAttemptCount")), 2);
    files(&state)[0].delete(&*Env::real().disk).unwrap();
    targets[0].wait_for(&["a1", "a2"]).await;
}

#[tokio::test]
async fn postponed_events_follow_by_themselves_in_order() {
    let ((plan, targets), state) = (plan(&[0], &[]), tempfile::tempdir().unwrap());
    targets[0].set(Some(('b', Fault::Postpone)));
    let agent = Started::new(&plan, &[], &state).await;
    agent.send(&["b1", "a1", "b2"]);
    targets[0].wait_for(&["a1"]).await;
    agent.stop().await;

    let agent = Started::new(&plan, &[], &state).await;
    agent.send(&["b3", "a2"]);
    targets[0].wait_for(&["a1", "a2"]).await;
    targets[0].set(None);
    agent.send(&["b4"]);
    targets[0].wait_for(&["a1", "a2", "b1", "b2", "b3", "b4"]).await;
    until(|| files(&state).is_empty()).await;
}

#[tokio::test]
async fn a_damaged_letter_spares_its_neighbours() {
    let ((plan, targets), state) = (plan(&[0], &[]), tempfile::tempdir().unwrap());
    targets[0].set(Some(('b', Fault::Postpone)));
    let agent = Started::new(&plan, &[], &state).await;
    agent.send(&["b1", "b2", "b3", "a1"]);
    targets[0].wait_for(&["a1"]).await;
    agent.stop().await;
    let path = files(&state).remove(0).path;
    let mut bytes = std::fs::read(&path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    std::fs::write(&path, bytes).unwrap();

    targets[0].set(None);
    let agent = Started::new(&plan, &[], &state).await;
    targets[0].wait_for(&["a1", "b1", "b3"]).await;
    until(|| !path.exists()).await;
    agent.stop().await;
    assert_eq!(stored(&state).len(), 1);
}
