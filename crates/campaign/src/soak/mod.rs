//! The two main jobs at once, for an hour, in rounds of rotations, reloads and faults. Each round ends with a sample.

mod audit;
mod gateway;
mod samples;

use std::thread::scope;
use std::time::{Duration, Instant};

use flumen_testkit::{Agent, Config, Direction, Hdfs, Kafka, Proxy, free_port, holds_within};

use self::gateway::GatewayJob;
use self::samples::Samples;
use crate::app_log::Rotation;
use crate::rig::{config_of, reconfigure};
use crate::{Outcome, Output, Rig, Setup};

const ROUND: Duration = Duration::from_secs(180);
/// Each has another fault of a server, so a short soak has shorter rounds.
const FEWEST_ROUNDS: u32 = 4;
/// A round is this many equal pauses, between which things happen.
const PAUSES: u32 = 12;
const LINES_A_SECOND: u32 = 100;
/// For the agents to get over a round's faults, also on an overloaded machine.
const RECOVERY: Duration = Duration::from_secs(600);
const ROTATIONS: [Rotation; 4] =
    [Rotation::RenameInPattern, Rotation::RenameOutOfPattern, Rotation::CopyTruncate, Rotation::Compress];

/// The second collector and the second aggregator are killed in each round. The others live to the end.
const KILLED: usize = 1;
const NAMES: [&str; 6] = ["collector1", "collector2*", "collector3", "aggregator1", "aggregator2*", "gateway"];

pub fn run(setup: &Setup, length: Duration) -> Vec<(&'static str, Outcome)> {
    let (hdfs, kafka) = (Hdfs::options().datanodes(2).start(), Kafka::start());
    let pause = ROUND.min(length / FEWEST_ROUNDS) / PAUSES;
    let mut soak = Soak::start(setup, &hdfs, &kafka, length, pause);
    let (start, mut samples, mut rounds) = (Instant::now(), Samples::new(&NAMES), 0);
    while rounds < FEWEST_ROUNDS || start.elapsed() < length {
        soak.round(rounds);
        samples.take(start.elapsed(), soak.agents());
        rounds += 1;
    }

    let Soak { mut rig, gateway, proxy: _open_until_the_end, .. } = soak;
    let mut outcomes = gateway.finish(&hdfs, &kafka);
    let mut logs = rig.finish(&Output::Hdfs(&hdfs));
    let lines = logs.report.map_or(0, |report| report.written);
    audit::require_whole(&mut logs, &setup.flumen, rig.collectors.iter().chain(&rig.tiers), lines);
    logs.note(format!("{rounds} rounds in {} minutes", start.elapsed().as_secs() / 60));
    samples.require_flat(&mut logs);
    outcomes.insert(0, ("logs", logs));
    outcomes
}

struct Soak<'a> {
    rig: Rig,
    gateway: GatewayJob,
    /// Before the first aggregator.
    proxy: Proxy,
    hdfs: &'a Hdfs,
    kafka: &'a Kafka,
    pause: Duration,
}

impl<'a> Soak<'a> {
    fn start(setup: &Setup, hdfs: &'a Hdfs, kafka: &'a Kafka, length: Duration, pause: Duration) -> Self {
        let (mut rig, ports) = (Rig::new(setup), [free_port(), free_port()]);
        rig.tick = Duration::from_millis(500);
        for port in ports {
            // Small segments and files, so that many come and go.
            let config = Config::aggregator(&rig.path(&format!("aggregator{port}")), port)
                .set("a1.channels.c1.maxFileSize", samples::SEGMENT_BYTES)
                .set("a1.sinks.k1.hdfs.rollInterval", 60)
                .set("a1.sinks.k1.hdfs.filePrefix", port);
            rig.tiers.push(rig.flumen(&config).hadoop_conf(hdfs.conf_dir()).start());
        }
        let proxy = Proxy::to(ports[0]);
        for port in [proxy.port(), proxy.port(), ports[KILLED]] {
            rig.add_collector(port, LINES_A_SECOND, |config, _| config);
        }
        Soak { gateway: GatewayJob::start(setup, hdfs, kafka, length), rig, proxy, hdfs, kafka, pause }
    }

    fn round(&mut self, number: u32) {
        self.reload(number);
        self.pause(1);
        self.break_the_network();
        self.kill();
        self.rig.tiers[0].freeze();
        self.rotate_and_pause();
        self.rig.tiers[0].thaw();
        self.break_a_server(number);
        self.rotate_and_pause();
        self.pause(3);
        self.wait_for_empty_channels();
        self.rig.logs.iter_mut().for_each(|log| log.delete_all_but(2 * ROTATIONS.len() + 1));
        self.pause(1);
    }

    /// Restarts each agent's sinks, and its source or interceptors, and resizes a channel.
    fn reload(&mut self, round: u32) {
        let plus_round = |key, value: u32| (key, (value + round).to_string());
        let collector = [plus_round("a1.sources.r1.batchSize", 101), plus_round("a1.sinks.k1.batch-size", 501)];
        let aggregator = [
            plus_round("a1.sources.r1.threads", 11),
            plus_round("a1.channels.c1.capacity", 1_000_001),
            plus_round("a1.sinks.k1.hdfs.batchSize", 1001),
        ];
        let gateway = [
            (
                "a1.sources.r1.interceptors.when.timeZone",
                ["Asia/Singapore", "Asia/Shanghai"][round as usize % 2].into(),
            ),
            plus_round("a1.channels.ch1.capacity", 1_000_001),
            plus_round("a1.sinks.hdfs1.hdfs.batchSize", 9000),
            plus_round("a1.sinks.kafka1.flumeBatchSize", 9000),
        ];
        let edits: [&[_]; 6] = [&collector, &collector, &collector, &aggregator, &aggregator, &gateway];
        for (agent, edit) in self.agents().zip(edits) {
            reconfigure(agent, &config_of(agent).set_all(edit));
        }
        self.run_until("the reloads", |soak| {
            soak.agents().all(|agent| agent.log().matches(" is applied").count() > round as usize)
        });
    }

    fn break_the_network(&mut self) {
        // The delay makes sure that the cut finds a confirmation on the way.
        self.proxy.delay(Direction::Replies, self.pause);
        self.rotate_and_pause();
        self.proxy.cut();
        self.proxy.heal();
        self.pause(1);
        self.proxy.drop_silently([Direction::Requests, Direction::Replies][self.rig.rng.usize(..2)]);
        self.pause(1);
        self.proxy.heal();
    }

    fn kill(&mut self) {
        self.rig.assert_running();
        self.rig.collectors[KILLED].kill();
        self.rig.tiers[KILLED].kill();
        self.rotate_and_pause();
        self.rig.collectors[KILLED].restart();
        self.rig.tiers[KILLED].restart();
    }

    fn break_a_server(&mut self, round: u32) {
        let (hdfs, kafka) = (self.hdfs, self.kafka);
        let datanode = &format!("datanode{}", self.rig.rng.u8(1..=2));
        let (fail, mend): (&dyn Fn(), &(dyn Fn() + Sync)) = match round % FEWEST_ROUNDS {
            0 => (&|| hdfs.kill(datanode), &|| hdfs.restart_dead()),
            1 => (&|| kafka.kill(), &|| kafka.restart()),
            2 => (&|| hdfs.freeze(datanode), &|| hdfs.thaw(datanode)),
            _ => (&|| kafka.freeze(), &|| kafka.thaw()),
        };
        fail();
        self.pause(1);
        scope(|scope| {
            let mending = scope.spawn(mend);
            self.run_until("a server to come back", |_| mending.is_finished());
        });
    }

    /// The kinds take turns. Each start is one further, so that each kind meets each fault.
    fn rotate_and_pause(&mut self) {
        for log in &mut self.rig.logs {
            let count = log.written.len();
            log.rotate(ROTATIONS[(count + count / ROTATIONS.len()) % ROTATIONS.len()]);
        }
        self.pause(1);
    }

    fn wait_for_empty_channels(&mut self) {
        let mut was_empty = [false; NAMES.len()];
        self.run_until("the channels to be empty", |soak| {
            soak.agents().zip(&mut was_empty).for_each(|(agent, was)| *was = *was || is_empty(agent));
            !was_empty.contains(&false)
        });
    }

    fn pause(&mut self, count: u32) {
        self.rig.run_for(self.pause * count);
    }

    fn run_until(&mut self, what: &str, mut condition: impl FnMut(&Self) -> bool) {
        let holds = holds_within(RECOVERY, || {
            self.rig.run_for(self.rig.tick);
            condition(self)
        });
        assert!(holds, "timed out waiting for {what}");
    }

    /// In the order of [`NAMES`].
    fn agents(&self) -> impl Iterator<Item = &Agent> {
        self.rig.collectors.iter().chain(&self.rig.tiers).chain([&self.gateway.agent])
    }
}

/// Whether its channels hold no more than is written while a sink makes a batch safe.
fn is_empty(agent: &Agent) -> bool {
    let metrics = agent.metrics();
    let sizes = ["CHANNEL.c1", "CHANNEL.ch1", "CHANNEL.ch2"].map(|channel| metrics.find(channel, "ChannelSize"));
    sizes.into_iter().flatten().all(|size| size <= LINES_A_SECOND.into())
}
