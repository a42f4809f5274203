//! A restart after kill -9 with 20 GB in a file channel, against one with little.

use std::fs;
use std::time::{Duration, Instant};

use flumen_testkit::{Config, Lines, free_port, wait_until};

use super::megabytes;
use crate::app_log::FORMAT;
use crate::output::bytes_under;
use crate::{Outcome, Rig, Setup};

const START_LIMIT: Duration = Duration::from_secs(1);
/// What two runs may differ by anyway, through the allocator and the timing.
const MEMORY_SLACK_MEGABYTES: u64 = 32;
const FILE_LINES: u64 = 250_000;

struct Restart {
    outcome: Outcome,
    queued_megabytes: u64,
    first_delivery: Duration,
    peak_megabytes: u64,
}

pub fn run(setup: &Setup) -> Outcome {
    let small = restart_with(setup, setup.scaled(200_000_000));
    let large = restart_with(setup, setup.scaled(20_000_000_000));
    let notes = [&large, &small].map(|Restart { queued_megabytes, first_delivery, peak_megabytes, .. }| {
        format!(
            "{queued_megabytes} MB queued: delivering in {} ms, peak {peak_megabytes} MB",
            first_delivery.as_millis()
        )
    });
    let mut outcome = large.outcome;
    outcome.note(notes.join("; "));
    outcome.require(small.outcome.passed(), format!("the small backlog failed: {:?}", small.outcome.report));
    outcome.require(large.first_delivery <= START_LIMIT, "too slow to start");
    outcome.require(large.peak_megabytes <= small.peak_megabytes + MEMORY_SLACK_MEGABYTES, "memory grows");
    outcome
}

fn restart_with(setup: &Setup, bytes: u64) -> Restart {
    let (mut rig, port) = (Rig::new(setup), free_port());
    let channel = rig.path("channel");
    rig.add_collector(port, 0, |config, _| {
        config.file_channel(&channel).set("a1.channels.c1.capacity", 2_000_000_000).avro_sink("k1", port)
    });

    // Each input file goes once the channel holds it, and the channel shrinks as the output grows.
    let (logs, staged) = (Config::logs_dir(&rig.path("collector0")), rig.path("staged"));
    let path = |file: u32| logs.join(format!("part-{file}.log"));
    let mut files = 0;
    while bytes_under(&channel) < bytes || files == 0 {
        let mut lines = Lines::new(FORMAT, files + 1);
        lines.append_to(&staged, FILE_LINES);
        rig.logs[0].written.push(lines);
        wait_until_queued(&rig, files);
        fs::rename(&staged, path(files)).expect("move an input file in");
        if let Some(old) = files.checked_sub(3) {
            fs::remove_file(path(old)).expect("remove an input file");
        }
        files += 1;
    }
    wait_until_queued(&rig, files);
    rig.collectors[0].kill();
    let queued_megabytes = megabytes(bytes_under(&channel));

    rig.add_tier(&rig.local_aggregator("receiver", port).memory_channel());
    let (output, start) = (rig.local_output(), Instant::now());
    rig.collectors[0].respawn();
    wait_until("the first delivery", || output.bytes() > 0);
    let first_delivery = start.elapsed();
    rig.drain(&output);
    let peak_megabytes = megabytes(rig.collectors[0].usage().peak_rss);
    Restart { outcome: rig.finish(&output), queued_megabytes, first_delivery, peak_megabytes }
}

fn wait_until_queued(rig: &Rig, files: u32) {
    rig.collectors[0].wait_for_metric("SOURCE.r1", "EventAcceptedCount", u64::from(files) * FILE_LINES);
}
