//! The ways that events take through an agent, and what each promises after a crash.

use flumen_core::component::{Describe, SinkPromise, SourcePromise};
use flumen_core::plan::{Plan, PlannedChannel, PlannedSink, PlannedSource, Processor};

pub struct Flow {
    /// `r1 (seq) -> c1 (memory) -> k1 (null)`
    pub route: String,
    pub promise: String,
}

/// Each pair of a source and a sink that share a channel.
pub fn flows(plan: &Plan) -> Vec<Flow> {
    let mut flows = Vec::new();
    for (place, channel) in plan.channels.iter().enumerate() {
        let feeds = |source: &&PlannedSource| source.required.contains(&place) || source.optional.contains(&place);
        let sinks = plan.sinks.iter().enumerate().filter(|(_, sink)| sink.channel == place);
        for source in or_none(plan.sources.iter().filter(feeds)) {
            for sink in or_none(sinks.clone()) {
                let stops = [
                    source.map(|source| stop(&source.name, source.type_name, &*source.settings)),
                    Some(stop(&channel.name, channel.type_name, &*channel.settings)),
                    sink.map(|(at, sink)| stop(&sink.name, sink.type_name, &*sink.settings) + &group_of(plan, at)),
                ];
                let promise = match source.is_some_and(|source| source.optional.contains(&place)) {
                    true => "no promise, as the channel is optional".into(),
                    false => promise(source, channel, sink.map(|(_, sink)| sink)),
                };
                flows.push(Flow { route: stops.into_iter().flatten().collect::<Vec<_>>().join(" -> "), promise });
            }
        }
    }
    flows
}

/// The items, or one `None` if there are none.
fn or_none<T>(items: impl Iterator<Item = T>) -> Vec<Option<T>> {
    let items: Vec<_> = items.map(Some).collect();
    if items.is_empty() { vec![None] } else { items }
}

fn stop(name: &str, type_name: &str, settings: &dyn Describe) -> String {
    format!("{name} ({})", format!("{type_name} {}", settings.place()).trim_end())
}

fn group_of(plan: &Plan, sink: usize) -> String {
    let group = plan.groups.iter().find_map(|group| Some((group, group.sinks.iter().position(|&at| at == sink)?)));
    group.map_or_else(String::new, |(group, rank)| match group.processor {
        Processor::Failover => format!(", choice {} of {}", rank + 1, group.name),
        Processor::LoadBalance => format!(", balanced in {}", group.name),
    })
}

fn promise(source: Option<&PlannedSource>, channel: &PlannedChannel, sink: Option<&PlannedSink>) -> String {
    let replayed = match sink.map(|sink| sink.settings.promise()) {
        None => return "nothing is delivered, as the channel has no sink".into(),
        Some(SinkPromise::Discards) => return "events are discarded".into(),
        Some(SinkPromise::ExactlyOnce) => "each event exactly once",
        Some(SinkPromise::AsItsReceiver) => "each event exactly once to a flumen agent, at least once to any other",
        Some(SinkPromise::AtLeastOnce) => "each event at least once",
    };
    let not_replayed = match channel.settings.is_durable() {
        true => "each acknowledged event at least once",
        false => "a crash loses what the channel holds",
    };
    match source.map(|source| source.settings.promise()) {
        None if !channel.settings.is_durable() => "nothing is delivered, as the channel has no source".into(),
        None | Some(SourcePromise::Replays) => replayed.into(),
        Some(SourcePromise::AsItsSender) => format!("from a flumen agent, {replayed}; from any other, {not_replayed}"),
        Some(SourcePromise::CannotReplay) => not_replayed.into(),
    }
}
