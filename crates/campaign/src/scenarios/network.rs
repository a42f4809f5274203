//! Connections that are cut, delayed past `request-timeout`, or silently dropped, before and after the data arrived.

use std::time::Duration;

use flumen_testkit::{Config, Direction, Proxy, free_port};

use crate::{Outcome, Rig, Setup};

const TIMEOUT_MILLIS: u64 = 1000;
const DIRECTIONS: [Direction; 3] = [Direction::Replies, Direction::Requests, Direction::Both];

pub fn memory_channel(setup: &Setup) -> Outcome {
    run(setup, Config::memory_channel)
}

pub fn file_channel(setup: &Setup) -> Outcome {
    run(setup, |aggregator| aggregator)
}

fn run(setup: &Setup, channel: fn(Config) -> Config) -> Outcome {
    let (mut rig, port) = (Rig::new(setup), free_port());
    let proxy = Proxy::to(port);
    rig.add_tier(&channel(rig.local_aggregator("aggregator", port)));
    for _ in 0..3 {
        rig.add_collector(proxy.port(), 10_000, |config, _| {
            config.set("a1.sinks.k1.request-timeout", TIMEOUT_MILLIS).set("a1.sinks.k1.connect-timeout", TIMEOUT_MILLIS)
        });
    }

    let rounds = setup.scaled(6) as usize;
    for direction in DIRECTIONS.into_iter().cycle().take(rounds) {
        run_until_data_flows(&mut rig);
        proxy.delay(direction, Duration::from_millis(2 * TIMEOUT_MILLIS));
        rig.run(TIMEOUT_MILLIS + 200..3 * TIMEOUT_MILLIS);
        proxy.heal();

        run_until_data_flows(&mut rig);
        proxy.drop_silently(direction);
        rig.run(100..2 * TIMEOUT_MILLIS);
        proxy.heal();

        // The short delay makes sure that the cut finds data, or its confirmation, on the way.
        run_until_data_flows(&mut rig);
        proxy.delay(direction, Duration::from_millis(200));
        rig.run(50..200);
        proxy.cut();
        proxy.heal();
    }

    let mut outcome = rig.finish(&rig.local_output());
    outcome.note(format!("{rounds} each of delays, silent drops and cuts; {} connections", proxy.connections()));
    outcome.require(proxy.connections() > rig.collectors.len(), "no collector ever had to connect again");
    outcome
}

fn run_until_data_flows(rig: &mut Rig) {
    let received = |rig: &Rig| rig.tiers[0].metrics().get("SOURCE.r1", "EventReceivedCount");
    rig.run(100..200);
    let before = received(rig);
    flumen_testkit::wait_until("the collectors to send again", || {
        rig.run_for(Duration::from_millis(50));
        received(rig) > before
    });
    rig.run(100..400);
}
