//! Collectors that share their events between two aggregators.

use flumen_testkit::{Agent, Direction, Proxy, free_port, wait_until};

use crate::{Outcome, Rig, Setup};

/// Each aggregator is stopped cleanly, and killed, in turn. Batches in doubt wait for it, so none is repeated.
pub fn in_turn(setup: &Setup) -> Outcome {
    let (mut rig, _proxy) = start(setup, 300_000);
    let rounds = setup.scaled(10);
    let mut clean_exits = true;
    for _ in 0..rounds {
        for (aggregator, cleanly) in [(0, true), (1, false), (1, true), (0, false)] {
            rig.run(300..1200);
            if cleanly {
                clean_exits &= rig.tiers[aggregator].terminate().success();
            } else {
                rig.tiers[aggregator].kill();
            }
            rig.run(0..500);
            rig.tiers[aggregator].restart();
        }
    }
    let mut outcome = rig.finish(&rig.local_output());
    outcome.may_reorder = true;
    outcome.require(clean_exits, "an aggregator failed on SIGTERM");
    outcome.note(format!("{0} restarts and {0} kills", 2 * rounds));
    outcome
}

/// One aggregator takes batches, cannot confirm them, and dies. They go to the other after `in-doubt-timeout`. It comes
/// back only at the end, and delivers its copies: no more than the collectors have counted.
pub fn one_stays_away(setup: &Setup) -> Outcome {
    let (mut rig, proxy) = start(setup, 2000);
    rig.run(1500..2500);
    proxy.drop_silently(Direction::Replies);
    rig.run(500..1000);
    rig.tiers[0].kill();
    proxy.heal();
    proxy.cut();
    rig.run(4000..5000);

    let total = |rig: &Rig, name| -> u64 {
        rig.collectors.iter().map(Agent::metrics).filter_map(|metrics| metrics.find("CHANNEL.c1", name)).sum()
    };
    wait_until("the collectors to empty their channels without it", || {
        total(&rig, "InDoubtEventsRerouted") > 0 && total(&rig, "ChannelSize") + total(&rig, "InDoubtBatches") == 0
    });
    let rerouted = total(&rig, "InDoubtEventsRerouted");
    rig.tiers[0].restart();

    let mut outcome = rig.finish(&rig.local_output());
    outcome.may_reorder = true;
    outcome.repeats_allowed = rerouted;
    outcome.note(format!("{rerouted} events in doubt were sent to the other aggregator"));
    outcome
}

/// The first aggregator is behind the proxy.
fn start(setup: &Setup, in_doubt_millis: u64) -> (Rig, Proxy) {
    let (mut rig, first, second) = (Rig::new(setup), free_port(), free_port());
    rig.add_tier(&rig.local_aggregator("first", first));
    rig.add_tier(&rig.local_aggregator("second", second));
    let proxy = Proxy::to(first);
    for _ in 0..3 {
        rig.add_collector(proxy.port(), 10_000, |config, _| {
            config
                .avro_sink("k2", second)
                .set("a1.sinks", "k1 k2")
                .set("a1.sinks.k1.in-doubt-timeout", in_doubt_millis)
                .set("a1.sinks.k2.in-doubt-timeout", in_doubt_millis)
                .set("a1.sinkgroups", "g1")
                .set("a1.sinkgroups.g1.sinks", "k1 k2")
                .set("a1.sinkgroups.g1.processor.type", "load_balance")
        });
    }
    (rig, proxy)
}
