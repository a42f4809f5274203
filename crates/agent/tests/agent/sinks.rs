//! Retrying, failing over, replicating and stopping.

use super::*;
use flumen_core::counts::{Hour, Row};
use flumen_core::plan::{PlannedGroup, Processor};
use std::os::unix::fs::MetadataExt;

#[tokio::test]
async fn a_sink_that_panics_is_restarted_and_gets_its_batch_again() {
    let ((plan, targets), state) = (plan(&[0], &[]), tempfile::tempdir().unwrap());
    targets[0].set(Some(('b', Fault::PanicOnce)));
    let agent = Started::new(&plan, &[], &state).await;
    agent.send(&["a1", "b1"]);
    targets[0].wait_for(&["a1", "b1"]).await;
    assert_eq!(agent.stats("k0").get(Metric("EventWriteFail")), 1);
}

#[tokio::test]
async fn a_sink_with_a_wide_window_gets_larger_writes_than_its_channel_holds() {
    let ((plan, targets), state) = (plan(&[0], &[("capacity", "1")]), tempfile::tempdir().unwrap());
    targets[0].0.lock().unwrap().window_bytes = Some(64 << 20);
    let agent = Started::new(&plan, &[], &state).await;
    let lines = Vec::from_iter((0..100).map(|number| number.to_string()));
    lines.iter().for_each(|line| agent.send(&[line]));
    targets[0].wait_for(&Vec::from_iter(lines.iter().map(String::as_str))).await;
    assert!(targets[0].0.lock().unwrap().writes < lines.len());
}

#[tokio::test]
async fn failover_moves_on_for_any_error_and_comes_back() {
    let ((mut plan, targets), state) = (plan(&[0, 0], &[]), tempfile::tempdir().unwrap());
    let longest_rest = Duration::from_millis(100);
    plan.groups.push(PlannedGroup {
        name: "g".into(),
        sinks: vec![1, 0],
        processor: Processor::Failover,
        longest_rest,
    });
    let agent = Started::new(&plan, &[], &state).await;
    agent.send(&["a1"]);
    targets[1].wait_for(&["a1"]).await;

    targets[1].set(Some(('b', Fault::Fail)));
    agent.send(&["b1"]);
    targets[0].wait_for(&["b1"]).await;
    assert_eq!(agent.stats("k1").fault().unwrap().0, "the target is down");

    targets[1].set(None);
    until(|| {
        agent.send(&["c"]);
        agent.stats("k1").fault().is_none()
    })
    .await;
    agent.send(&["d1"]);
    until(|| targets[1].delivered().contains(&"d1".into())).await;
}

#[tokio::test]
async fn a_full_required_channel_slows_the_source_and_repeats_nothing_in_the_other() {
    let ((plan, targets), state) = (plan(&[0, 1], &[("capacity", "1")]), tempfile::tempdir().unwrap());
    targets[1].set(Some(('a', Fault::Fail)));
    let agent = Started::new(&plan, &[], &state).await;
    let lines = ["a1", "a2", "a3", "a4", "a5"];
    agent.send(&lines[..1]);
    agent.wait_for("k1", "EventWriteFail", 5).await;
    lines[1..].iter().for_each(|line| agent.send(&[line]));
    until(|| agent.stats("r").activities().iter().any(|(what, _)| what == "waiting for room in c1")).await;
    targets[1].set(None);
    for target in targets {
        target.wait_for(&lines).await;
    }
}

#[tokio::test]
async fn a_full_optional_channel_does_not_hold_the_source() {
    let ((plan, targets), state) =
        (plan(&[0, 1], &[("capacity", "1"), ("keep-alive", "1")]), tempfile::tempdir().unwrap());
    targets[1].set(Some(('a', Fault::Fail)));
    let agent = Started::new(&plan, &[1], &state).await;
    agent.send(&["a"]);
    agent.wait_for("k1", "EventWriteFail", 6).await;
    (1..200).for_each(|_| agent.send(&["a"]));
    targets[0].wait_for(&["a"; 200]).await;
    assert!(agent.stats("r").get(Metric("OptionalChannelSkippedCount")) > 0);
}

#[tokio::test]
async fn a_stop_drains_the_memory_channel() {
    let ((plan, targets), state) = (plan(&[0], &[("capacity", "100000")]), tempfile::tempdir().unwrap());
    targets[0].set(Some(('a', Fault::Fail)));
    let agent = Started::new(&plan, &[], &state).await;
    (0..500).for_each(|_| agent.send(&["a"; 100]));
    agent.wait_for("r", "EventAcceptedCount", 50_000).await;
    targets[0].set(None);
    agent.stop().await;
    assert_eq!(targets[0].delivered().len(), 50_000);
}

#[tokio::test]
async fn with_a_dead_sink_a_stop_ends_at_its_deadline_and_the_next_start_delivers_what_was_left() {
    let ((plan, targets), state) = (plan(&[0], &[]), tempfile::tempdir().unwrap());
    targets[0].set(Some(('a', Fault::Fail)));
    // The second stop finds what the first one left still undelivered.
    for lines in [["a1", "a2"], ["a3", "a4"]] {
        let started = Started::new(&plan, &[], &state).await;
        lines.iter().for_each(|line| started.send(&[line]));
        started.wait_for("r", "EventAcceptedCount", 2).await;
        tokio::time::timeout(Duration::from_secs(60), started.agent.stop(Duration::from_millis(100))).await.unwrap();
    }
    for file in dead_letters::files(&state) {
        assert_eq!(std::fs::metadata(file.path).unwrap().mode() & 0o077, 0, "others may read the events");
    }

    targets[0].set(None);
    let started = Started::new(&plan, &[], &state).await;
    started.send(&["a5"]);
    targets[0].wait_for(&["a1", "a2", "a3", "a4", "a5"]).await;
    until(|| dead_letters::files(&state).is_empty()).await;
    let view = started.agent.live().now();
    let (channel, now) = (view.channels[0].channel.upgrade().unwrap(), Hour::of(Env::real().now_ms()));
    let pages = [channel.counts(Hour(now.0 - 1)).await.unwrap(), channel.counts(now).await.unwrap()];
    let rows = || pages.iter().flat_map(|page| &page.rows);
    assert_eq!((rows().map(|row| row.figures.delivered()).sum::<u64>(), rows().map(Row::lost).sum::<u64>()), (5, 0));
}

#[tokio::test(start_paused = true)]
async fn no_new_event_overtakes_what_a_stop_has_left_while_the_sink_still_fails() {
    let ((plan, targets), state) = (plan(&[0], &[]), tempfile::tempdir().unwrap());
    targets[0].set(Some(('a', Fault::Fail)));
    let started = Started::new(&plan, &[], &state).await;
    started.send(&["a"]);
    started.wait_for("r", "EventAcceptedCount", 1).await;
    started.agent.stop(Duration::ZERO).await;

    let started = Started::new(&plan, &[], &state).await;
    started.send(&["b"]);
    // By then a failing folder's pauses would be longer than the sink's own.
    started.wait_for("k0", "EventWriteFail", 12).await;
    let attempts = started.stats("c0").get(Metric("EventTakeAttemptCount"));
    targets[0].set(None);
    targets[0].wait_for(&["a", "b"]).await;
    assert_eq!(attempts, 0);
}
