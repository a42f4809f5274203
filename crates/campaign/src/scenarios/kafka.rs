//! The two commonest pipelines with Kafka, through kill -9 of their agents and of the broker.

use std::thread::scope;
use std::time::Duration;

use flumen_testkit::{Agent, Config, Hdfs, Kafka, wait_until};

use crate::{Outcome, Output, Rig, Setup};

const TOPIC: &str = "logs";
const COLLECTORS: usize = 2;
const LINES_A_SECOND: u32 = 5000;
const KILLS: u64 = 100;
/// A collector repeats what it had in flight. That is a fraction of this, except while it works off a backlog.
const REPEATS_A_KILL: u64 = LINES_A_SECOND as u64 / 2;

/// taildir and a Kafka channel: nothing is lost, and only what was in flight repeats.
pub(super) fn from_taildir(setup: &Setup) -> Outcome {
    let kafka = Kafka::start();
    let (mut rig, kills) = (collecting(setup, &kafka), setup.scaled(KILLS));
    let is_sending = |agent: &Agent| agent.metrics().get("CHANNEL.c1", "EventPutAttemptCount") > 0;
    kill_often(&mut rig, &kafka, kills, |rig| &mut rig.collectors, is_sending);
    let mut outcome = check(rig, kills, &Output::Kafka(&kafka, TOPIC));
    outcome.repeats_allowed = kills * REPEATS_A_KILL;
    outcome
}

/// A Kafka source, a file channel and gzip on HDFS: each record exactly once.
pub(super) fn onto_hdfs(setup: &Setup) -> Outcome {
    let (kafka, hdfs) = (Kafka::start(), Hdfs::start());
    let (mut rig, kills) = (collecting(setup, &kafka), setup.scaled(KILLS));
    let config = Config::kafka_to_hdfs(&rig.path("aggregator"), &kafka, TOPIC);
    rig.tiers
        .push(rig.flumen(&config.set("a1.sinks.k1.hdfs.rollSize", 8_000_000)).hadoop_conf(hdfs.conf_dir()).start());
    let is_moving = |agent: &Agent| agent.metrics().get("SOURCE.r1", "EventReceivedCount") > 0;
    kill_often(&mut rig, &kafka, kills, |rig| &mut rig.tiers, is_moving);
    check(rig, kills, &Output::Hdfs(&hdfs))
}

fn collecting(setup: &Setup, kafka: &Kafka) -> Rig {
    kafka.create_topic(TOPIC, 6);
    let mut rig = Rig::new(setup);
    for _ in 0..COLLECTORS {
        rig.add_collector(0, LINES_A_SECOND, |_, dir| Config::taildir_to_kafka(dir, kafka, TOPIC));
    }
    rig
}

fn kill_often(
    rig: &mut Rig,
    kafka: &Kafka,
    kills: u64,
    victims: fn(&mut Rig) -> &mut [Agent],
    works: fn(&Agent) -> bool,
) {
    for kill in 0..kills {
        if kill == kills / 2 {
            kafka.kill();
            scope(|scope| {
                let restart = scope.spawn(|| kafka.restart());
                run_until(rig, "the broker to restart", |_| restart.is_finished());
            });
        }
        let (count, is_spared) = (victims(rig).len(), rig.rng.u8(..3) > 0);
        let victim = rig.rng.usize(..count);
        // Two in three live until they work. Otherwise starting would be all that is ever interrupted.
        if is_spared {
            run_until(rig, "an agent to work", |rig| {
                victims(rig)[victim].has_started() && works(&victims(rig)[victim])
            });
        }
        rig.run(0..1200);
        rig.assert_running();
        victims(rig)[victim].respawn();
    }
}

/// The applications go on writing. However long that takes, the scenario's later choices stay the same.
fn run_until(rig: &mut Rig, what: &str, mut condition: impl FnMut(&mut Rig) -> bool) {
    let choices = rig.rng.clone();
    wait_until(what, || {
        rig.run_for(Duration::from_millis(20));
        condition(rig)
    });
    rig.rng = choices;
}

fn check(mut rig: Rig, kills: u64, output: &Output) -> Outcome {
    rig.collectors.iter_mut().chain(&mut rig.tiers).for_each(Agent::wait_until_started);
    let mut outcome = rig.finish(output);
    // A file's lines are spread over the partitions.
    outcome.may_reorder = true;
    outcome.note(format!("{kills} kills, and one of the broker"));
    outcome
}
