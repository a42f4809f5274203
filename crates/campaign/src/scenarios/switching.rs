//! Three collectors and an aggregator go from Java Flume to flumen, back, and to flumen again, under load, by
//! the steps of docs/switching.md.

use std::ops::Range;

use flumen_testkit::{Agent, Config, Signal, free_port, output_of, wait_until};

use crate::rig::{config_of, reconfigure};
use crate::{Outcome, Rig, Setup};

const COLLECTORS: usize = 3;
const RATE: u32 = 500;
const BACKLOG_LINES: u64 = 30_000;
/// Flume's protocol has no ids, so each stop or reload of a Flume may repeat one call of each collector.
const REPEATS_PER_INTERRUPTION: u64 = 500 * COLLECTORS as u64;
const CHANNEL_SIZE_AT_STOP: &str = "CHANNEL, name: c1. channel.current.size == ";

struct Fleet<'a> {
    setup: &'a Setup,
    rig: Rig,
    collectors: Vec<Config>,
    aggregator: Config,
    interruptions: u64,
    taken_over: Vec<u64>,
}

pub fn collectors_first(setup: &Setup) -> Outcome {
    run(setup, false)
}

pub fn aggregator_first(setup: &Setup) -> Outcome {
    run(setup, true)
}

fn run(setup: &Setup, is_aggregator_first: bool) -> Outcome {
    let mut fleet = Fleet::of_flume(setup);
    for (to_flumen, at_once) in [(true, 1), (false, 1), (true, COLLECTORS)] {
        if is_aggregator_first {
            fleet.switch_aggregator(to_flumen);
        }
        (0..COLLECTORS).step_by(at_once).for_each(|at| fleet.switch_collectors(at..at + at_once, to_flumen));
        if !is_aggregator_first {
            fleet.switch_aggregator(to_flumen);
        }
    }
    let Fleet { mut rig, interruptions, taken_over, .. } = fleet;
    let mut outcome = rig.finish(&rig.local_output());
    outcome.repeats_allowed = interruptions * REPEATS_PER_INTERRUPTION;
    outcome.require(taken_over.iter().all(|&events| events > 0), "Flume's channel had no backlog");
    outcome.note(format!("events taken over: {taken_over:?}"));
    outcome
}

impl<'a> Fleet<'a> {
    fn of_flume(setup: &'a Setup) -> Self {
        let (mut rig, port) = (Rig::new(setup), free_port());
        let aggregator = rig.local_aggregator("aggregator", port).set("a1.sources.r1.compression-type", "deflate");
        let collectors: Vec<_> = (0..COLLECTORS)
            .map(|_| Config::collector(&rig.add_application(RATE), port).set("a1.channels.c1.keep-alive", 1))
            .collect();
        rig.tiers.push(flume(&aggregator));
        rig.collectors.extend(collectors.iter().map(|config| flume(config)));
        Self { setup, rig, collectors, aggregator, interruptions: 0, taken_over: Vec::new() }
    }

    fn switch_collectors(&mut self, which: Range<usize>, to_flumen: bool) {
        self.rig.run(200..1000);
        if to_flumen {
            // A stop would discard the memory channel, which a reload keeps. Each reload logs the channel's size.
            while self.reload_without("a1.sources", |rig| &rig.collectors[which.clone()]) > 0 {
                // A sink holds a short batch for `keep-alive`.
                self.rig.run(2500..3000);
            }
            self.rig.collectors[which.clone()].iter_mut().for_each(|flume| flume.signal(Signal::TERM));
        } else {
            which.clone().for_each(|at| drain(&self.rig.collectors[at]));
        }
        for at in which {
            self.rig.collectors[at].wait_for_exit();
            self.rig.run(100..500);
            self.rig.collectors[at] = self.start(&self.collectors[at], to_flumen);
        }
    }

    fn switch_aggregator(&mut self, to_flumen: bool) {
        // Without its sink, it builds up a backlog.
        let (config, without_sink) = (self.aggregator.clone(), self.aggregator.clone().without("a1.sinks"));
        if to_flumen {
            self.reload_without("a1.sinks", |rig| &rig.tiers);
        } else {
            self.rig.tiers[0].terminate();
            self.rig.tiers[0] = self.start(&without_sink, true);
        }
        self.rig.burst(self.setup.scaled(BACKLOG_LINES));
        self.rig.run(6000..8000);
        self.rig.tiers[0].terminate();
        self.interruptions += 1;
        if !to_flumen {
            reconfigure(&self.rig.tiers[0], &config);
            drain(&self.rig.tiers[0]);
        }
        self.rig.run(100..500);
        self.rig.tiers[0] = self.start(&config, to_flumen);
        if to_flumen {
            self.rig.tiers[0].wait_for_log("took over");
            self.taken_over.push(self.rig.tiers[0].metrics().get("CHANNEL.c1", "TakenOverEventCount"));
        }
    }

    /// Has each Flume reload without these keys, and returns what their channels held once all else had stopped.
    fn reload_without(&mut self, keys: &str, flumes: impl Fn(&Rig) -> &[Agent]) -> u64 {
        let starts = |flume: &Agent| flume.log().matches("CHANNEL, name: c1 started").count();
        let before: Vec<_> = flumes(&self.rig).iter().map(starts).collect();
        flumes(&self.rig).iter().for_each(|flume| reconfigure(flume, &config_of(flume).without(keys)));
        wait_until("Flume to reload", || {
            self.rig.run(100..200);
            flumes(&self.rig).iter().zip(&before).all(|(flume, &before)| starts(flume) > before)
        });
        self.interruptions += 1;
        let size = |log: String| log.rsplit_once(CHANNEL_SIZE_AT_STOP)?.1.lines().next()?.parse::<u64>().ok();
        flumes(&self.rig).iter().map(|flume| size(flume.log()).expect("Flume logs its channel's size")).sum()
    }

    fn start(&self, config: &str, is_flumen: bool) -> Agent {
        if is_flumen { self.rig.flumen(config).start() } else { flume(config) }
    }
}

fn drain(agent: &Agent) {
    output_of(&mut agent.command(&["drain"]));
}

/// It looks at its configuration each second.
fn flume(config: &str) -> Agent {
    Agent::flume(config).arg("-XX:TieredStopAtLevel=1").arg("--poll-interval").arg("1").start()
}
