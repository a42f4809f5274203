//! Sink groups and their processors.

use super::selectors::Policy;
use crate::layout::{Layout, Part, names, places};
use crate::suggest::did_you_mean;
use crate::types;
use flumen_core::plan::{PlannedGroup, PlannedSink, Processor};
use flumen_core::settings;
use flumen_core::settings::{Check, Lenient, Millis, Prefixed, Section, Setting, Settings, Spec, Words};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

settings! {
    /// Runs the group's one sink as if it were in no group. This is the default `processor.type`.
    struct Single as "default" | "org.apache.flume.sink.DefaultSinkProcessor" {}
}

settings! {
    /// Gives all events to the working sink with the highest priority.
    struct Failover as "failover" | "org.apache.flume.sink.FailoverSinkProcessor" {
        /// A whole number for each sink, by its name. Sinks without one get -1, -2 and so on, in the order of `sinks`.
        priorities: Prefixed<String> = "processor.priority.*",
        /// The longest pause before a failed sink is tried again.
        longest_rest: Lenient<Millis> = "processor.maxpenalty" or "30000",
    }
}

settings! {
    /// Shares the events among the working sinks, which run in parallel.
    struct LoadBalance as "load_balance" | "org.apache.flume.sink.LoadBalancingSinkProcessor" {
        /// Either way, the next batch goes to a sink that is free to take it.
        _order: Policy = "processor.selector" or "round_robin",
        /// Let a failing sink pause for up to `processor.selector.maxTimeOut`, instead of up to 5 seconds.
        backs_off: bool = "processor.backoff" or "false",
        /// The longest pause before a failed sink is tried again, with `processor.backoff`. 0 means the default.
        longest_rest: Millis = "processor.selector.maxTimeOut" or "30000",
    }
}

impl Check for Single {}
impl Check for Failover {}
impl Check for LoadBalance {}

pub const SPECS: [&Spec; 3] = [Single::SPEC, Failover::SPEC, LoadBalance::SPEC];

/// What Flume pauses for after a failure outside any back-off.
const PLAIN_REST: Duration = Duration::from_secs(5);
const DEFAULT_REST: Duration = Duration::from_secs(30);

/// A sink's name, and its place in the agent's list.
type Member = (String, usize);

/// The groups that have no errors, and more to do than run one sink.
pub fn read(layout: &mut Layout, sinks: &[Option<PlannedSink>]) -> Vec<PlannedGroup> {
    let (places, mut group_of_sink) = (places(&layout.sinks), BTreeMap::new());
    let group = |part: &mut Part| {
        let members = members(part, &layout.sinks, &places, &mut group_of_sink);
        let spec = SPECS[types::PROCESSORS.choose(&mut part.section, "processor.type", &SPECS)?];
        part.is_of_type(spec);
        let section = &mut part.section;
        let (processor, members, longest_rest) = if spec.alias == Failover::SPEC.alias {
            let failover = Failover::read(section)?;
            let mut channels = members.iter().filter_map(|member| Some(sinks[member.1].as_ref()?.channel));
            if channels.next().is_some_and(|first| channels.any(|other| other != first)) {
                let message = "drain different channels, so a standby's channel fills up while it waits";
                section.warn("sinks", message, "give them one channel");
            }
            (Processor::Failover, failover.rank(members, section), failover.longest_rest.0.0)
        } else if spec.alias == LoadBalance::SPEC.alias {
            if members.len() == 1 {
                section.error("sinks", "load_balance needs two sinks or more", "add one, or remove the group");
            }
            let balance = LoadBalance::read(section)?;
            let backed_off = balance.longest_rest.unless_zero().unwrap_or(DEFAULT_REST);
            (Processor::LoadBalance, members, if balance.backs_off { backed_off } else { PLAIN_REST })
        } else {
            if members.len() > 1 {
                section.error("processor.type", "must be set for several sinks", "use failover or load_balance");
                part.pass_over("processor.");
            }
            return None;
        };
        let sinks = members.into_iter().map(|(_, sink)| sink).collect();
        Some(PlannedGroup { name: part.name.clone(), sinks, processor, longest_rest })
    };
    layout.groups.iter_mut().filter_map(group).collect()
}

fn members(
    group: &mut Part,
    sinks: &[Part],
    places: &BTreeMap<String, usize>,
    group_of_sink: &mut BTreeMap<usize, String>,
) -> Vec<Member> {
    let Some(Words(listed)) = Words::read(&mut group.section, "sinks", None) else { return Vec::new() };
    let mut members = Vec::new();
    for name in listed {
        let Some(&sink) = places.get(&name) else {
            let fix = did_you_mean(&name, names(sinks), "list it among the agent's sinks");
            group.section.warn("sinks", format_args!("{name} is none of the agent's sinks, so it is skipped"), fix);
            continue;
        };
        match group_of_sink.entry(sink).or_insert_with(|| group.name.clone()) {
            owner if *owner == group.name => members.push((name, sink)),
            owner => {
                let message = format_args!("{name} is in group {owner} already, so it is skipped");
                group.section.warn("sinks", message, "remove it from one of the two");
            }
        }
    }
    if members.is_empty() {
        group.section.error("sinks", "leaves the group without a sink", "");
    }
    members
}

impl Failover {
    /// Highest priority first.
    fn rank(&self, members: Vec<Member>, section: &mut Section) -> Vec<Member> {
        let key = |name: &str| format!("processor.priority.{name}");
        let names = || members.iter().map(|(name, _)| name.as_str());
        for name in self.priorities.0.keys().filter(|name| names().all(|member| member != *name)) {
            let fix = did_you_mean(name, names(), "remove it");
            section.warn(&key(name), format_args!("is ignored, as {name} is not in the group"), fix);
        }

        let mut ranked: Vec<(i64, Member)> = Vec::new();
        let mut last_default = 0;
        for member in members {
            let given = self.priorities.0.get(&member.0).map(|text| text.parse::<i64>());
            if let Some(Err(_)) = given {
                section.warn(&key(&member.0), "must be a whole number; using none", "");
            }
            let priority = given.and_then(Result::ok).unwrap_or_else(|| {
                last_default -= 1;
                last_default
            });
            if let Some((_, (other, _))) = ranked.iter().find(|earlier| earlier.0 == priority) {
                let message = format_args!("is the same as {other}'s, which comes first");
                section.warn(&key(&member.0), message, "give each sink its own, or Flume never uses one of them");
            }
            ranked.push((priority, member));
        }
        ranked.sort_by_key(|(priority, _)| Reverse(*priority));
        ranked.into_iter().map(|(_, member)| member).collect()
    }
}
