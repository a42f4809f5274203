//! What agents tell each other over the hop. It is JSON, so that either end may be newer.

use crate::{Collector, Component, Finding, Flow, NextTier, Role, Snapshot};
use bytes::Bytes;
use flumen_core::stats::{Peer, Stats};
use std::collections::BTreeMap;

/// Gives each source and sink its report, if that has news.
pub fn publish<'a>(now: &Snapshot, instance: &str, components: impl Iterator<Item = &'a Stats>) {
    let (mut flows, mut findings) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
    for flow in &now.flows {
        let sources = flow.sources.iter().map(|name| (Role::Source, name.as_str()));
        for member in sources.chain(flow.sinks.iter().map(|name| (Role::Sink, name.as_str()))) {
            flows.entry(member).or_default().push(flow);
        }
    }
    now.findings.iter().enumerate().for_each(|(at, finding)| findings.entry(&finding.channel).or_default().push(at));
    for stats in components {
        let flows = flows.get(&(stats.role(), stats.name())).map_or(&[][..], Vec::as_slice);
        let Some(component) = now.component(stats.role(), stats.name()) else { continue };
        let (report, must_repeat) = match stats.role() {
            Role::Source => {
                let report = of_source(now, component, flows, &findings);
                // A sender that waits takes silence for a frozen agent.
                (serde_json::to_vec(&report), report.holding_seconds.is_some())
            }
            Role::Sink => (serde_json::to_vec(&of_sink(now, instance, component, flows.first().copied())), false),
            Role::Channel => continue,
        };
        let report = Bytes::from(report.expect("a report is valid JSON"));
        if must_repeat || stats.report().lock().1 != report {
            stats.report().update(|held| *held = (held.0 + 1, report));
        }
    }
}

/// What the agent behind a sink has last reported.
pub fn next_tier(sink: &Stats) -> Option<NextTier> {
    let neighbour = sink.neighbours().into_iter().min_by_key(|it| it.heard)?;
    // One that has said nothing yet is known to be flumen all the same.
    let report = serde_json::from_slice(&neighbour.report).unwrap_or_default();
    Some(NextTier { silent_seconds: neighbour.heard.elapsed().as_secs_f64(), ..report })
}

/// `findings` has the places of each channel's.
fn of_source(
    now: &Snapshot,
    source: &Component,
    flows: &[&Flow],
    findings: &BTreeMap<&String, Vec<usize>>,
) -> NextTier {
    let fills = BTreeMap::from_iter(flows.iter().filter_map(|flow| Some((&flow.channel, now.fill(&flow.channel)?))));
    let holds_it_up = |finding: &Finding| {
        let (channel, fill) = (&finding.channel, fills[&finding.channel]);
        let lacks_room =
            source.waits.iter().any(|it| it.peer == Peer::Channel && it.address == *channel && it.unused_seconds < 2.0);
        match finding.role {
            Role::Source => finding.component == source.name,
            Role::Channel => finding.cause.blames() || lacks_room,
            // A file channel with room confirms batches whatever its sinks do.
            Role::Sink => lacks_room || fill.disk_room_bytes.is_none(),
        }
    };
    let found = fills.keys().filter_map(|channel| findings.get(channel)).flatten();
    let first = found.filter(|&&at| holds_it_up(&now.findings[at])).min();
    let ages = fills.values().filter(|it| it.events > 0).map(|it| it.oldest_seconds);
    NextTier {
        agent: now.agent.clone(),
        host: now.host.clone(),
        silent_seconds: 0.0,
        holding_seconds: ages.chain(source.waits.iter().filter_map(|it| it.waiting_seconds)).reduce(f64::max),
        finding: first.map(|&at| now.findings[at].clone()),
    }
}

fn of_sink(now: &Snapshot, instance: &str, sink: &Component, flow: Option<&Flow>) -> Collector {
    let sources = flow.iter().flat_map(|flow| &flow.sources).filter_map(|name| now.component(Role::Source, name));
    Collector {
        agent: now.agent.clone(),
        host: now.host.clone(),
        sink: sink.name.clone(),
        instance: instance.into(),
        version: now.version.clone(),
        config_hash: now.config_hash.clone(),
        lag_seconds: flow.and_then(|flow| now.fill(&flow.channel)).map_or(0.0, |fill| fill.oldest_seconds.round()),
        lag_bytes: sources.filter_map(|source| source.lag_bytes).sum(),
        ..Collector::default()
    }
}
