//! Kills, power cuts and failing disks, by seed.

use crate::rig::{Rig, gzip, millis, numbered, path, with_rig};
use flumen_core::component::Receipts;
use flumen_simulator::{Crash, Failing, World};
use flumen_spooldir::{BATCHES_CHANGED, BYTES_VANISHED};

/// Files come while the source crashes again and again. Returns what is wrong in the end, and how many batches were
/// replayed.
fn suffer(seed: u64, is_unsynced: Option<fn(&std::path::Path) -> bool>) -> (Option<&'static str>, usize) {
    World::run(seed, async |world| {
        let mut rng = world.fork_rng();
        let policy = ["", "deletePolicy = immediate", "trackingPolicy = tracker_dir"][rng.usize(..3)];
        let keys = "stableTime = 100; pollDelay = 100; recursiveDirectorySearch = true; fileHeader = true";
        let (mut rig, mut lines) = (Rig::new(&world, &format!("{keys}; {policy}")), 0);
        is_unsynced.into_iter().for_each(|files| rig.host.ignore_syncs(files));
        for life in 0..rng.usize(4..16) {
            for number in 0..rng.usize(..5) {
                let unique = if policy.contains("tracker_dir") { life } else { 0 };
                let name = format!("{}{unique}-{number}", ["", "below/"][rng.usize(..2)]);
                if rig.disk.metadata(&path(&name)).is_err() {
                    let count = if rng.u8(..12) == 0 { rng.usize(..7000) } else { rng.usize(..20) };
                    let text = numbered(lines..lines + count);
                    rig.put(&name, if rng.u8(..4) == 0 { gzip(text) } else { text.into() });
                    lines += count;
                    millis(1).await;
                }
            }
            let (crash, batches) = ([Crash::Kill, Crash::PowerCut][rng.usize(..2)], rig.ledger().batches.len());
            rig.ledger().capacity = rng.bool().then(|| batches + rng.usize(..3));
            rig.ledger().withheld = (rng.u8(..3) == 0).then(Receipts::default);
            rig.start();
            rig.host.crash_after(rng.u32(..40), crash);
            let failing = [Failing::Writes, Failing::Syncs][rng.usize(..2)];
            rig.host.set_failing((rng.u8(..5) == 0).then_some((failing, 20)));
            millis(rng.u64(..1200)).await;
            if rng.u8(..4) == 0 {
                rig.stop().await;
            }
            rig.crash(crash);
        }
        rig.host.set_failing(None);
        rig.run().await;
        rig.stop().await.unwrap().unwrap();
        rig.crash(Crash::PowerCut);
        rig.run().await;

        let events = rig.ledger().events.clone();
        let mut arrived: Vec<usize> =
            events.iter().map(|it| str::from_utf8(&it.1[..8]).unwrap().parse().unwrap()).collect();
        let is_ordered = arrived.is_sorted();
        arrived.sort_unstable();
        let is_left = |name: &String| name != "below" && !name.ends_with(".COMPLETED");
        let problems = [
            (!arrived.into_iter().eq(0..lines), "lines are lost or repeated"),
            (!is_ordered, "lines are out of order"),
            (!policy.contains("tracker_dir") && rig.names("").iter().any(is_left), "a file is left"),
            (rig.metric(BYTES_VANISHED) + rig.metric(BATCHES_CHANGED) > 0, "a false alarm"),
        ];
        let repeats = rig.ledger().repeats;
        (problems.into_iter().find(|problem| problem.0).map(|problem| problem.1), repeats)
    })
}

fn all_pass(seeds: std::ops::Range<u64>) {
    let (count, mut replayed) = (seeds.clone().count(), 0);
    for seed in seeds {
        let (problem, repeats) = suffer(seed, None);
        assert_eq!(problem, None, "seed {seed}");
        replayed += repeats;
    }
    assert!(replayed > count / 2, "only {replayed} batches were replayed");
}

#[test]
fn every_line_arrives_once_and_in_order_through_kills_and_power_cuts() {
    all_pass(0..80);
}

#[test]
#[ignore = "slow: 15,000 crashes"]
fn the_same_holds_for_many_more_seeds() {
    all_pass(80..1700);
}

#[test]
fn without_its_syncs_it_would_not() {
    let of_journal = |path: &std::path::Path| path.to_string_lossy().contains(".flumen-");
    assert!((0..80).any(|seed| suffer(seed, Some(of_journal)).0.is_some()));
}

#[test]
fn a_half_read_file_is_resumed_first_whatever_the_order() {
    with_rig("consumeOrder = youngest", async |rig| {
        rig.put("old", numbered(0..60_000));
        rig.ledger().capacity = Some(2);
        rig.run().await;
        rig.crash(Crash::PowerCut);
        rig.put("young", numbered(60_000..60_010));
        rig.run().await;
        assert!(rig.text() == numbered(0..60_010));
    });
}

#[test]
fn a_file_that_is_renamed_while_the_agent_is_down_is_replayed_and_one_that_is_removed_is_counted() {
    with_rig("fileHeader = true", async |rig| {
        rig.put("a", numbered(0..1000));
        rig.put("b", numbered(1000..2000));
        rig.ledger().withheld = Some(Receipts::default());
        rig.run().await;
        rig.crash(Crash::Kill);
        rig.disk.rename(&path("a"), &path("c")).and_then(|()| rig.disk.remove(&path("b"))).unwrap();
        rig.run().await;
        assert!(rig.text() == numbered(0..2000) && rig.names("") == ["c.COMPLETED"]);
        assert_eq!((rig.ledger().repeats, rig.metric(BYTES_VANISHED)), (1, 200_000));
    });
}

#[test]
fn after_a_change_of_contents_or_settings_a_batch_gets_a_new_id() {
    for (contents, keys, expected) in [("new\n", "", "old\nnew\n"), ("", "bufferMaxLineLength = 2", "old\nol\nd\n")] {
        with_rig("", async |rig| {
            rig.put("a", "old\n");
            rig.ledger().withheld = Some(Receipts::default());
            rig.run().await;
            rig.crash(Crash::Kill);
            if !contents.is_empty() {
                rig.put("a", contents);
            }
            rig.keys = keys.into();
            rig.run().await;
            assert_eq!((rig.text(), rig.metric(BATCHES_CHANGED)), (expected.into(), 1));
        });
    }
}
