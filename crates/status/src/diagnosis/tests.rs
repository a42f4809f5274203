use super::diagnose;
use crate::model::*;

/// Runs r1 -> c1 -> k1 for some seconds, with `shape` making each sample, and returns the last findings.
fn after(seconds: u32, shape: impl Fn(f64, &mut Snapshot)) -> Vec<Finding> {
    let mut recent: Vec<Snapshot> = Vec::new();
    for second in 0..=seconds {
        let fill = Fill { capacity: 1000, ..Fill::default() };
        let channel = Component { fill: Some(fill), ..Component::new(Role::Channel, "c1") };
        let mut now = Snapshot {
            at_ms: i64::from(second) * 1000,
            uptime_seconds: second.into(),
            flows: vec![Flow { channel: "c1".into(), sources: vec!["r1".into()], sinks: vec!["k1".into()] }],
            components: vec![Component::new(Role::Source, "r1"), channel, Component::new(Role::Sink, "k1")],
            ..Snapshot::default()
        };
        shape(second.into(), &mut now);
        recent.push(now);
        let findings = diagnose(&recent[recent.len().saturating_sub(6)..]);
        recent.last_mut().unwrap().findings = findings;
    }
    recent.pop().unwrap().findings
}

fn causes(seconds: u32, shape: impl Fn(f64, &mut Snapshot)) -> Vec<Cause> {
    after(seconds, shape).iter().map(|finding| finding.cause).collect()
}

/// Waits of `each` seconds that take `share` of the time.
fn steady(peer: Peer, address: &str, second: f64, (each, usual, share): (f64, f64, f64)) -> Waits {
    Waits {
        peer,
        step: "create".into(),
        address: address.into(),
        counts: vec![(second * share / each) as u64],
        total_seconds: (second * share / each).floor() * each,
        usual_seconds: Some(usual),
        waiting_seconds: None,
        busy_seconds: second * share,
        unused_seconds: 0.0,
    }
}

fn stalled(peer: Peer, address: &str, second: f64) -> Waits {
    Waits { waiting_seconds: Some(second), ..steady(peer, address, second, (1e9, 0.012, 1.0)) }
}

fn pile_up(now: &mut Snapshot, take_rate: f64) {
    let (oldest_seconds, full_in_seconds) = (now.uptime_seconds, Some(240.0));
    let fill = Fill {
        events: 820,
        taken: (take_rate * oldest_seconds) as u64,

        fraction: 0.82,
        oldest_seconds,
        behind_seconds: oldest_seconds,
        full_in_seconds,
        take_rate,
        ..Fill::default()
    };
    (now.components[1].fill, now.components[1].rate) = (Some(fill), 100.0);
}

#[test]
fn a_stalled_router_is_named_with_the_fill_the_wait_and_the_usual_time() {
    let findings = after(16, |second, now| {
        pile_up(now, 0.0);
        now.components[2].waits = vec![stalled(Peer::NameNode, "router-1:8888", second)];
    });
    let [Finding { cause: Cause::SlowNameNode, since_ms: 0, state, reason, .. }] = &findings[..] else {
        panic!("{findings:?}")
    };
    assert_eq!(state, "c1 is 82% full, full in 4 min. Its oldest event has waited 16 s.");
    assert_eq!(reason, "Sink k1 has waited 16 s for create on router-1:8888 (usually 12 ms).");
}

#[test]
fn the_start_of_a_stall_is_no_burst_and_time_outs_that_have_become_usual_are_still_slow() {
    let onset = causes(2, |second, now| {
        pile_up(now, 50.0);
        now.components[2].waits = vec![stalled(Peer::NameNode, "nn", second)];
    });
    let usual = causes(15, |second, now| {
        pile_up(now, 0.0);
        now.components[2].waits = vec![Waits { usual_seconds: Some(20.0), ..stalled(Peer::NextAgent, "next", second) }];
    });
    assert_eq!([onset, usual], [vec![], vec![Cause::SlowNextAgent]]);
}

#[test]
fn a_file_sink_whose_syncs_take_turns_with_the_ledger_has_a_slow_disk() {
    let found = causes(10, |second, now| {
        pile_up(now, 10.0);
        now.components[2].waits = vec![steady(Peer::Disk, "/out", second, (1.5, 1.5, 0.35))];
        now.components[1].waits = vec![steady(Peer::Disk, "/state", second, (1.5, 1.5, 0.65))];
    });
    assert_eq!(found, [Cause::SlowDisk]);
}

#[test]
fn a_wait_that_no_event_needs_blames_nothing() {
    let standby = |second, now: &mut Snapshot| now.components[2].waits = vec![stalled(Peer::NameNode, "nn2", second)];
    assert_eq!(causes(30, standby), []);
}

#[test]
fn a_sink_that_fills_an_object_is_neither_behind_nor_stuck() {
    let with = |fraction, behind_seconds| {
        causes(60, |second, now| {
            pile_up(now, 0.0);
            let fill = now.components[1].fill.as_mut().unwrap();
            (fill.held, fill.fraction, fill.behind_seconds) = (second as u64 * 100, fraction, behind_seconds);
            let part = if fraction > 0.0 { 1.0 } else { 6.0 };
            now.components[2].waits = vec![steady(Peer::Server, "s3", second, (part, part, 1.0))];
        })
    };
    assert_eq!([with(0.0, 0.0), with(1.0, 20.0)], [vec![], vec![Cause::Burst]]);
}

#[test]
fn slow_routers_add_up_though_each_takes_little_of_the_time() {
    let found = causes(10, |second, now| {
        pile_up(now, 10.0);
        let router = |name| steady(Peer::NameNode, name, second, (0.2, 0.005, 0.2));
        now.components[2].waits = ["a", "b", "c", "d"].map(router).into();
    });
    assert_eq!(found, [Cause::SlowNameNode]);
}

#[test]
fn a_sink_at_its_usual_speed_is_a_burst_until_that_has_lasted_ten_minutes_without_draining() {
    let busy = |take_rate| {
        move |second, now: &mut Snapshot| {
            pile_up(now, take_rate);
            now.components[2].waits = vec![steady(Peer::DataNode, "dn", second, (0.02, 0.02, 1.0))];
        }
    };
    assert_eq!(causes(500, busy(90.0)), [Cause::Burst]);
    assert_eq!(causes(700, busy(90.0)), [Cause::Overload]);
    assert_eq!(causes(700, busy(110.0)), [Cause::Burst]);
    assert_eq!([causes(10, busy(0.0)), causes(20, busy(0.0))], [vec![], vec![Cause::Stuck]]);
}

#[test]
fn the_socket_tells_a_full_link_from_a_slow_receiver_and_from_a_distant_one() {
    let with = |network_seconds: f64, unsent_bytes| {
        causes(6, |second, now| {
            pile_up(now, 1.0);
            now.components[2].waits = vec![stalled(Peer::DataNode, "dn", second)];
            let (address, receiver_seconds) = ("dn".into(), 1.0 - network_seconds);
            now.links = vec![Link { address, delivered_bytes: 9000, unsent_bytes, network_seconds, receiver_seconds }];
        })
    };
    assert_eq!(with(0.95, 1 << 20), [Cause::SaturatedLink]);
    assert_eq!([with(0.05, 1 << 20), with(1.0, 0)], [[Cause::SlowDataNode], [Cause::SlowDataNode]]);
}

#[test]
fn a_next_tier_that_holds_events_by_design_is_blamed_only_when_it_falls_silent() {
    let with = |silent_seconds| {
        causes(60, |second, now| {
            pile_up(now, 1.0);
            now.components[1].fill.as_mut().unwrap().fraction = 0.0;
            now.components[2].waits = vec![stalled(Peer::NextAgent, "next", second)];
            now.components[2].next_tier =
                Some(NextTier { silent_seconds, holding_seconds: Some(second - 1.0), ..NextTier::default() });
        })
    };
    assert_eq!([with(0.5), with(5.0)], [vec![], vec![Cause::SlowNextAgent]]);
}
