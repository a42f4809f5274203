//! Channel selectors.

use crate::layout::Part;
use crate::suggest::did_you_mean;
use crate::types;
use flumen_core::plan::{Route, Selector};
use flumen_core::settings;
use flumen_core::settings::{Check, Prefixed, Section, Settings, Spec, Value, Words};
use std::collections::{BTreeMap, BTreeSet};

settings! {
    /// Gives every event to each of the source's channels. This is the default `selector.type`.
    struct Replicating as "replicating" | "org.apache.flume.channel.ReplicatingChannelSelector" {
        /// The channels that get a copy only while they have room. They never hold up the source, and promise nothing.
        optional: Option<Words> = "selector.optional",
    }
}

settings! {
    /// Picks each event's channels by the value of a header.
    struct Multiplexing as "multiplexing" | "org.apache.flume.channel.MultiplexingChannelSelector" {
        /// The header to look at.
        header: String = "selector.header" or "flume.selector.header",
        /// The channels for events whose header has exactly this value.
        mappings: Prefixed<Words> = "selector.mapping.*",
        /// The channels for all other events. Without it, those are dropped and counted.
        default: Option<Words> = "selector.default",
        /// More channels for this value, which get a copy only while they have room.
        optional: Prefixed<Words> = "selector.optional.*",
    }
}

settings! {
    /// Gives each event to one of the source's channels, in equal shares.
    struct LoadBalancing as "load_balancing" | "org.apache.flume.channel.LoadBalancingChannelSelector" {
        /// Which channel gets the first share of a batch.
        policy: Policy = "selector.policy" or "round_robin",
    }
}

impl Check for Replicating {}
impl Check for Multiplexing {}
impl Check for LoadBalancing {}

pub const SPECS: [&Spec; 3] = [Replicating::SPEC, Multiplexing::SPEC, LoadBalancing::SPEC];

#[derive(Clone, Debug)]
pub struct Policy {
    is_random: bool,
}

impl Value for Policy {
    const EXPECTS: &'static str = "round_robin or random";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "round_robin" => Ok(Self { is_random: false }),
            "random" => Ok(Self { is_random: true }),
            _ => Err(String::new()),
        }
    }
}

/// The source's channels: each one's name, and its place in the agent's list.
pub type Fed<'a> = &'a [(String, usize)];

/// The selector, and all channels that it may pick. Those that any event requires are required.
pub fn read(source: &mut Part, fed: Fed) -> Option<(Selector, Route)> {
    let Some(chosen) = types::SELECTORS.choose(&mut source.section, "selector.type", &SPECS) else {
        source.pass_over("selector.");
        return None;
    };
    let all = fed.iter().map(|channel| channel.1);
    let read = if SPECS[chosen].alias == Replicating::SPEC.alias {
        let names = Replicating::read(&mut source.section)?.optional.unwrap_or_default();
        let optional = find(source, "selector.optional", &names, fed);
        (Selector::Replicating, Route { required: all.filter(|at| !optional.contains(at)).collect(), optional })
    } else if SPECS[chosen].alias == Multiplexing::SPEC.alias {
        Multiplexing::read(&mut source.section)?.connect(source, fed)
    } else {
        let Policy { is_random } = LoadBalancing::read(&mut source.section)?.policy;
        (Selector::LoadBalancing { is_random }, Route { required: all.collect(), optional: Vec::new() })
    };
    report_unread(&mut source.section, SPECS[chosen]);
    Some(read)
}

impl Multiplexing {
    fn connect(self, source: &mut Part, fed: Fed) -> (Selector, Route) {
        let required = find(source, "selector.default", &self.default.unwrap_or_default(), fed);
        let default = Route { required, optional: Vec::new() };
        let mut routes = BTreeMap::new();
        for (value, names) in self.mappings.0 {
            let required = find(source, &format!("selector.mapping.{value}"), &names, fed);
            routes.insert(value, Route { required, optional: Vec::new() });
        }
        for (value, names) in self.optional.0 {
            let optional = find(source, &format!("selector.optional.{value}"), &names, fed);
            let route = routes.entry(value).or_insert_with(|| default.clone());
            route.optional = optional.into_iter().filter(|channel| !route.required.contains(channel)).collect();
        }

        let all = || routes.values().chain([&default]);
        let required: BTreeSet<_> = all().flat_map(|route| route.required.clone()).collect();
        let optional: BTreeSet<_> = all().flat_map(|route| route.optional.clone()).collect();
        let section = &mut source.section;
        if !section.has_errors() {
            if default.required.is_empty() {
                let message = "is not set, so events that match no mapping are dropped";
                section.warn("selector.default", message, "set it, unless the selector is meant as a filter");
            }
            for (name, _) in fed.iter().filter(|(_, at)| !required.contains(at) && !optional.contains(at)) {
                section.warn("channels", format_args!("{name} gets no events"), "name it in a selector.mapping");
            }
        }
        let used = Route { optional: Vec::from_iter(&optional - &required), required: Vec::from_iter(required) };
        (Selector::Multiplexing { header: self.header, routes, default }, used)
    }
}

fn find(source: &mut Part, key: &str, Words(names): &Words, fed: Fed) -> Vec<usize> {
    let place = |name: &String| {
        let found = fed.iter().find(|channel| channel.0 == *name).map(|channel| channel.1);
        if found.is_none() {
            let message = format_args!("{name} is not one of the source's channels");
            source.section.error(key, message, format_args!("list it in {}.channels too", source.prefix));
        }
        found
    };
    names.iter().filter_map(place).collect()
}

fn report_unread(section: &mut Section, spec: &Spec) {
    for key in section.keys_matching("selector.*") {
        if !section.properties[&key].was_read {
            section.take(&key);
            let otherwise = if section.is_set("selector.type") { "remove it" } else { "set selector.type" };
            let fix = did_you_mean(&key, spec.keys.iter().map(|key| key.name).chain(["selector.type"]), otherwise);
            section.warn(&key, format_args!("is ignored, as the {} selector has no such key", spec.alias), fix);
        }
    }
}
