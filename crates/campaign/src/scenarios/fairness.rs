//! How long a quiet collector's lines take to reach the output while others are loud. The delays are only reported.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use flumen_testkit::{PATIENCE, files_under, free_port, wait_for};

use crate::{Outcome, Rig, Setup};

const QUIET_RATE: u32 = 5000;
const REPLAYERS: u64 = 20;
const REPLAYED_LINES_EACH: u64 = 500_000;

pub fn run(setup: &Setup) -> Outcome {
    let (mut rig, port) = (Rig::new(setup), free_port());
    rig.add_tier(&rig.local_aggregator("aggregator", port).set("a1.sinks.k1.sink.rollInterval", 0));
    rig.add_collector(port, QUIET_RATE, |config, _| config);
    (0..setup.scaled(REPLAYERS)).for_each(|_| rig.add_collector(port, 0, |config, _| config));
    rig.run_for(Duration::from_millis(500));
    let mut follower = Follower::of(&rig.path("out"));
    let phase = Duration::from_secs(setup.scaled(5));

    let alone = probe(&mut rig, &mut follower, |elapsed| elapsed > phase);
    rig.logs[1].rate = (10 * QUIET_RATE).into();
    let beside = probe(&mut rig, &mut follower, |elapsed| elapsed > phase);
    rig.logs[1].rate = 0.0;

    // Collectors that wake together with a backlog are what an aggregator meets when it returns.
    rig.collectors[1..].iter_mut().for_each(|collector| collector.freeze());
    rig.logs[1..].iter_mut().for_each(|log| log.burst(setup.scaled(REPLAYED_LINES_EACH)));
    let (output, backlog_end) = (rig.local_output(), rig.bytes_written());
    rig.collectors[1..].iter_mut().for_each(|collector| collector.thaw());
    let replay = probe(&mut rig, &mut follower, |_| output.bytes() >= backlog_end);

    let mut outcome = rig.finish(&output);
    outcome.note(format!("a quiet collector's delay, median/worst ms: alone {alone}"));
    outcome.note(format!("beside ten times its traffic {beside}"));
    outcome.note(format!("while {} others replay {replay}", rig.collectors.len() - 1));
    outcome
}

/// Times one line of the quiet collector after another, until `enough`.
fn probe(rig: &mut Rig, follower: &mut Follower, enough: impl Fn(Duration) -> bool) -> String {
    let (start, mut delays) = (Instant::now(), Vec::new());
    while delays.is_empty() || !enough(start.elapsed()) {
        rig.run(10..50);
        let (line, written) = (rig.logs[0].probe(), Instant::now());
        while !follower.finds(&line) {
            assert!(written.elapsed() < PATIENCE, "the quiet collector's line never arrived");
            rig.run_for(Duration::from_millis(2));
        }
        delays.push(written.elapsed().as_millis());
    }
    delays.sort_unstable();
    format!("{}/{}", delays[delays.len() / 2], delays[delays.len() - 1])
}

/// Reads the one output file as it grows.
struct Follower {
    file: File,
    window: Vec<u8>,
}

impl Follower {
    fn of(dir: &Path) -> Follower {
        let path = wait_for("an output file", || files_under(dir).pop());
        Follower { file: File::open(path).expect("open the output"), window: Vec::new() }
    }

    /// Whether `line` is in what has been added since the last call.
    fn finds(&mut self, line: &[u8]) -> bool {
        loop {
            self.window.drain(..self.window.len().saturating_sub(line.len()));
            let read = (&self.file).take(1 << 20).read_to_end(&mut self.window).expect("read the output");
            let found = memchr::memmem::find(&self.window, line).is_some();
            if found || read == 0 {
                return found;
            }
        }
    }
}
