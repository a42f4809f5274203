//! 500 collectors on one aggregator, whose sink is stopped for a minute.

use std::time::Duration;

use flumen_testkit::{Config, free_port};

use super::megabytes;
use crate::{Outcome, Rig, Setup};

const MEMORY_LIMIT_MEGABYTES: u64 = 256;

pub fn run(setup: &Setup) -> Outcome {
    let (mut rig, port, last_port) = (Rig::new(setup), free_port(), free_port());
    let (collectors, seconds) = (setup.scaled(500).min(500), setup.scaled(60));
    rig.add_tier(&Config::aggregator(&rig.path("aggregator"), port).avro_sink("k1", last_port));
    rig.add_tier(&rig.local_aggregator("last", last_port).memory_channel());
    // In a minute they write three times what the aggregator's channel holds.
    (0..collectors).for_each(|_| rig.add_collector(port, 100, |config, _| config));
    rig.tick = Duration::from_secs(1);

    rig.run_for(Duration::from_secs(2));
    rig.tiers[1].freeze();
    rig.run_for(Duration::from_secs(seconds));
    let queued = rig.tiers[0].metrics().get("CHANNEL.c1", "ChannelSize");
    rig.tiers[1].thaw();
    rig.run_for(Duration::from_secs(2));

    let output = rig.local_output();
    rig.drain(&output);
    let peak = megabytes(rig.tiers[0].usage().peak_rss);
    let mut outcome = rig.finish(&output);
    outcome.note(format!("{collectors} collectors, sink stopped for {seconds} s, {queued} events queued"));
    outcome.note(format!("aggregator's peak memory {peak} MB"));
    outcome.require(peak < MEMORY_LIMIT_MEGABYTES, format!("memory is not under {MEMORY_LIMIT_MEGABYTES} MB"));
    outcome
}
