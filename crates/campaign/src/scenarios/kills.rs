//! kill -9 of collectors and their aggregator at random moments, while the logs are written and rotated.

use std::path::Path;

use flumen_testkit::{Agent, Config, Hdfs, free_port};

use crate::app_log::Rotation;
use crate::{Outcome, Output, Rig, Setup};

const COLLECTORS: usize = 3;
const LINES_A_SECOND: u32 = 10_000;
/// Of each of the four scenarios.
const KILLS: u64 = 250;
const ROTATIONS: [Rotation; 3] = [Rotation::RenameInPattern, Rotation::RenameOutOfPattern, Rotation::CopyTruncate];

pub(super) fn memory_channels(setup: &Setup) -> Outcome {
    onto_a_folder(setup, |collector, _| collector, Config::memory_channel)
}

pub(super) fn file_channels(setup: &Setup) -> Outcome {
    onto_a_folder(setup, |collector, dir| collector.file_channel(&dir.join("channel")), |aggregator| aggregator)
}

/// The channels of the example job, with an hdfs sink on the local disk that rolls several times a second.
pub(super) fn mixed_channels(setup: &Setup) -> Outcome {
    let (mut rig, port) = (Rig::new(setup), free_port());
    let aggregator = Config::aggregator(&rig.path("aggregator"), port)
        .set("a1.sinks.k1.hdfs.path", format!("file://{}/%Y%m%d", rig.path("out").display()))
        .set("a1.sinks.k1.hdfs.rollSize", 1_000_000);
    rig.add_tier(&aggregator);
    add_collectors(&mut rig, port, |collector, _| collector);
    let output = rig.local_output();
    kill_and_check(rig, setup.scaled(KILLS), &output, || ())
}

pub(super) fn onto_hdfs(setup: &Setup) -> Outcome {
    main_job(setup, setup.scaled(KILLS), true)
}

/// The two example files onto three DataNodes, one of which is killed half-way. `hurried` makes files roll
/// often; without it only folders and ports differ.
pub fn main_job(setup: &Setup, kills: u64, hurried: bool) -> Outcome {
    let hdfs = Hdfs::options().datanodes(3).set("dfs.heartbeat.interval", "500ms").start();
    let (mut rig, port) = (Rig::new(setup), free_port());
    let mut aggregator = Config::aggregator(&rig.path("aggregator"), port);
    if hurried {
        aggregator = aggregator.set("a1.sinks.k1.hdfs.rollSize", 8_000_000);
        add_collectors(&mut rig, port, |collector, _| collector);
    } else {
        (0..COLLECTORS).for_each(|_| rig.add_collector(port, LINES_A_SECOND / 4, |collector, _| collector));
    }
    rig.tiers.push(rig.flumen(&aggregator).hadoop_conf(hdfs.conf_dir()).start());
    let datanode = format!("datanode{}", rig.rng.u8(1..=3));
    let mut outcome = kill_and_check(rig, kills, &Output::Hdfs(&hdfs), || hdfs.kill(&datanode));
    outcome.note("1 DataNode of 3 killed");
    outcome
}

fn onto_a_folder(setup: &Setup, collector: fn(Config, &Path) -> Config, aggregator: fn(Config) -> Config) -> Outcome {
    let (mut rig, port) = (Rig::new(setup), free_port());
    rig.add_tier(&aggregator(rig.local_aggregator("aggregator", port)).set("a1.sinks.k1.sink.rollInterval", 1));
    add_collectors(&mut rig, port, collector);
    let output = rig.local_output();
    kill_and_check(rig, setup.scaled(KILLS), &output, || ())
}

fn add_collectors(rig: &mut Rig, port: u16, adapt: fn(Config, &Path) -> Config) {
    (0..COLLECTORS).for_each(|_| rig.add_collector(port, LINES_A_SECOND, adapt));
}

fn kill_and_check(mut rig: Rig, kills: u64, output: &Output, half_way: impl Fn()) -> Outcome {
    let mut tally = Tally::default();
    let mut spare_until_delivering = true;
    for kill in 0..kills {
        if kill == kills / 2 {
            half_way();
        }
        let (rotated, victim) = (rig.rng.usize(..COLLECTORS), rig.rng.usize(..COLLECTORS));
        let [wants_aggregator, rotates_while_stopped] = [(); 2].map(|()| rig.rng.u8(..3) == 0);
        let [first, second] = [(); 2].map(|()| ROTATIONS[rig.rng.usize(..ROTATIONS.len())]);
        let spares_next = rig.rng.u8(..3) > 0;

        rig.run(0..150);
        rig.logs[rotated].rotate(first);
        tally.rotated(first);
        rig.run(50..150);
        rig.assert_running();

        // Most aggregators live until they deliver. Otherwise a slow recovery would be all that is ever interrupted.
        let delivering = wants_aggregator && is_delivering(&rig.tiers[0]);
        if wants_aggregator && (delivering || !spare_until_delivering) {
            rig.tiers[0].respawn();
            tally.aggregators += 1;
            tally.delivering += u64::from(delivering);
            spare_until_delivering = spares_next;
        } else {
            rig.collectors[victim].kill();
            if rotates_while_stopped {
                rig.logs[victim].burst(100);
                rig.logs[victim].rotate(second);
                tally.rotated(second);
                rig.logs[victim].burst(100);
                tally.while_stopped += 1;
            }
            rig.collectors[victim].respawn();
        }
    }
    rig.collectors.iter_mut().chain(&mut rig.tiers).for_each(Agent::wait_until_started);

    let mut outcome = rig.finish(output);
    let Tally { aggregators, delivering, rotations: [inside, outside, copied], while_stopped } = tally;
    outcome.note(format!("{kills} kills, {aggregators} of the aggregator ({delivering} while it delivered)"));
    outcome.note(format!(
        "rotations: {inside} in the pattern, {outside} out of it, {copied} by copy, {while_stopped} while stopped"
    ));
    let all_happened = [delivering, inside, outside, copied, while_stopped].iter().all(|&count| count > 0);
    outcome.require(all_happened || kills < KILLS, "some kind of kill or rotation never happened");
    outcome
}

fn is_delivering(aggregator: &Agent) -> bool {
    aggregator.has_started() && aggregator.metrics().get("SINK.k1", "EventDrainAttemptCount") > 0
}

#[derive(Default)]
struct Tally {
    aggregators: u64,
    delivering: u64,
    rotations: [u64; 3],
    while_stopped: u64,
}

impl Tally {
    fn rotated(&mut self, rotation: Rotation) {
        self.rotations[rotation as usize] += 1;
    }
}
