//! The ways that events take through an agent, and what each promises after a crash.

use flumen_core::component::{Describe, OnError, SinkPromise, SourcePromise};
use flumen_core::plan::{Plan, PlannedChannel, PlannedGroup, PlannedSink, PlannedSource, Processor, Route, Selector};

pub struct Flow {
    /// `r1 (seq) -> c1 (memory) -> k1 (null)`
    pub route: String,
    pub promise: String,
}

/// Each pair of a source and a sink that share a channel.
pub fn flows(plan: &Plan) -> Vec<Flow> {
    let (mut flows, memberships) = (Vec::new(), plan.memberships());
    for (place, (channel, ends)) in plan.channels.iter().zip(plan.ends()).enumerate() {
        let (sinks, has_siblings) = (ends.sinks.iter().map(|&at| (at, &plan.sinks[at])), ends.sinks.len() > 1);
        for source in or_none(ends.sources.iter().map(|&at| &plan.sources[at])) {
            for sink in or_none(sinks.clone()) {
                let stops = [
                    source.map(|source| stop(&source.name, source.type_name, &*source.settings)),
                    Some(stop(&channel.name, channel.type_name, &*channel.settings)),
                    sink.map(|(at, sink)| {
                        stop(&sink.name, sink.type_name, &*sink.settings) + &group_of(memberships[at])
                    }),
                ];
                let sink = sink.map(|(_, sink)| sink);
                let promise = match source.is_some_and(|source| source.optional.contains(&place)) {
                    true => "no promise, as the channel is optional".into(),
                    false => promise(source, channel, sink) + &caveats(source, channel, sink, has_siblings),
                };
                flows.push(Flow { route: stops.into_iter().flatten().collect::<Vec<_>>().join(" -> "), promise });
            }
        }
    }
    flows
}

/// What a source does to its events before the channels, a line for each interceptor and each route.
pub fn steps(plan: &Plan, source: &PlannedSource) -> Vec<String> {
    let interceptors = source.interceptors.iter().map(|it| {
        let fate = match it.on_error {
            _ if !it.settings.traits().may_reject => "",
            OnError::DeadLetter => ", which dead-letters what it rejects",
            OnError::Drop => ", which drops what it rejects",
            OnError::Pass => ", which passes on what it rejects",
        };
        format!("interceptor {}{fate}", stop(&it.name, it.type_name, &*it.settings))
    });
    let selector = match &source.selector {
        Selector::Replicating => Vec::new(),
        Selector::LoadBalancing { .. } => {
            let all = Route { required: source.required.clone(), optional: Vec::new() };
            vec![format!("each event -> one of {}", route_text(plan, &all))]
        }
        Selector::Multiplexing { header, routes, default } => {
            let mapped =
                routes.iter().map(|(value, route)| format!("{header} = {value} -> {}", route_text(plan, route)));
            mapped.chain([format!("any other {header} -> {}", route_text(plan, default))]).collect()
        }
    };
    interceptors.chain(selector).collect()
}

/// `c1, c2 (optional)`
pub fn route_text(plan: &Plan, Route { required, optional }: &Route) -> String {
    let required = required.iter().map(|&at| plan.channels[at].name.clone());
    let optional = optional.iter().map(|&at| format!("{} (optional)", plan.channels[at].name));
    let names: Vec<_> = required.chain(optional).collect();
    if names.is_empty() { "no channel".into() } else { names.join(", ") }
}

/// When a flow that may be exactly once repeats events all the same.
fn caveats(
    source: Option<&PlannedSource>,
    channel: &PlannedChannel,
    sink: Option<&PlannedSink>,
    has_sibling: bool,
) -> String {
    let Some(sink) = sink else { return String::new() };
    let (promise, mut text) = (sink.settings.promise(), String::new());
    let has_ids = source.is_none_or(|source| source.settings.promise() != SourcePromise::CannotReplay);
    if !has_ids || matches!(promise, SinkPromise::AtLeastOnce | SinkPromise::Discards) {
        return text;
    }
    if channel.settings.is_shared() {
        return if source.is_none() { "; batches in doubt at a rebalance may repeat".into() } else { text };
    }
    if promise == SinkPromise::AsItsReceiver && has_sibling {
        text += "; batches in doubt may repeat through another sink if this one's receiver stays away";
    }
    if let Some((source, unsteady)) = source.and_then(|source| Some((source, source.unsteady_interceptor()?))) {
        let (which, name) =
            (if source.divides_only_for_letters() { " with a dead letter" } else { "" }, &unsteady.name);
        text += &format!("; batches{which} under way at a crash may repeat, as {name} may treat them differently");
    }
    text
}

/// The items, or one `None` if there are none.
fn or_none<T>(items: impl Iterator<Item = T>) -> Vec<Option<T>> {
    let items: Vec<_> = items.map(Some).collect();
    if items.is_empty() { vec![None] } else { items }
}

fn stop(name: &str, type_name: &str, settings: &dyn Describe) -> String {
    format!("{name} ({})", format!("{type_name} {}", settings.place()).trim_end())
}

fn group_of(group: Option<(&PlannedGroup, usize)>) -> String {
    group.map_or_else(String::new, |(group, rank)| match group.processor {
        Processor::Failover => format!(", choice {} of {}", rank + 1, group.name),
        Processor::LoadBalance => format!(", balanced in {}", group.name),
    })
}

fn promise(source: Option<&PlannedSource>, channel: &PlannedChannel, sink: Option<&PlannedSink>) -> String {
    let replayed = match sink.map(|sink| sink.settings.promise()) {
        None if !channel.settings.is_shared() => return "nothing is delivered, as the channel has no sink".into(),
        Some(SinkPromise::Discards) => return "events are discarded".into(),
        _ if channel.settings.is_shared() && source.is_some() => "each event at least once",
        Some(SinkPromise::ExactlyOnce) => "each event exactly once",
        Some(SinkPromise::AsItsReceiver) => "each event exactly once to a flumen agent, at least once to any other",
        Some(SinkPromise::AtLeastOnce) | None => "each event at least once",
    };
    let not_replayed = match channel.settings.is_durable() || source.is_some_and(|it| it.settings.waits_for_sinks()) {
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
