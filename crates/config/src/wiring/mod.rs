//! Reads each component, and connects sources and sinks to their channels.

mod claims;
pub mod groups;
mod interceptors;
mod logins;
mod loops;
pub mod selectors;

use crate::layout::{Layout, Part, places};
use crate::suggest::did_you_mean;
use crate::{Diagnostic, types};
use flumen_core::component::{Catalog, Describe};
use flumen_core::plan::{Plan, PlannedChannel, PlannedSink, PlannedSource, Route};
use flumen_core::settings::{Section, Setting, Words};
use std::collections::BTreeMap;

/// `None` if a component has errors.
pub fn connect(mut layout: Layout, hash: String, catalog: &Catalog, diagnostics: &mut Vec<Diagnostic>) -> Option<Plan> {
    let mut channels = Channels::read(&mut layout, catalog);
    let sources: Vec<_> =
        layout.sources.iter_mut().map(|part| source(part, catalog, &mut channels, diagnostics)).collect();
    logins::share(&mut layout.sinks);
    let sinks: Vec<_> = layout.sinks.iter_mut().map(|part| sink(part, catalog, &mut channels)).collect();
    let groups = groups::read(&mut layout, &sinks);
    // A source or sink with a slip in its wiring would make its channel look unused as well.
    if !channels.has_loose_ends {
        channels.report_unused(&mut layout.channels);
    }

    let planned: Vec<_> = channels.all.iter().map(|channel| channel.planned.as_ref()).collect();
    loops::report(layout.sources.iter_mut().zip(&sources), &planned, &sinks);
    let claims = (sources.iter().map(|source| source.as_ref().map(|source| source.settings.claims())))
        .chain(channels.all.iter().map(|channel| channel.planned.as_ref().map(|channel| channel.settings.claims())))
        .chain(sinks.iter().map(|sink| sink.as_ref().map(|sink| sink.settings.claims())));
    let parts = layout.sources.iter_mut().chain(&mut layout.channels).chain(&mut layout.sinks);
    claims::report_collisions(parts.zip(claims.map(Option::unwrap_or_default)));

    for (parts, wiring) in [
        (layout.sources, &["channels", "interceptors", "selector.type", "selector.optional"][..]),
        (layout.channels, &[]),
        (layout.sinks, &["channel"]),
        (layout.groups, &["sinks", "processor.type"]),
    ] {
        diagnostics.extend(parts.into_iter().flat_map(|part| part.diagnostics(wiring)));
    }
    Some(Plan {
        agent: layout.agent,
        hash,
        sources: sources.into_iter().collect::<Option<_>>()?,
        channels: channels.all.into_iter().map(|channel| channel.planned).collect::<Option<_>>()?,
        sinks: sinks.into_iter().collect::<Option<_>>()?,
        groups,
    })
}

fn source(
    part: &mut Part,
    catalog: &Catalog,
    channels: &mut Channels,
    diagnostics: &mut Vec<Diagnostic>,
) -> Option<PlannedSource> {
    let read = types::SOURCES.read(part, &catalog.sources);
    if part.section.properties.is_empty() {
        return None;
    }
    let interceptors = interceptors::read(part, read.as_ref().map(|read| read.0), catalog, diagnostics);
    let fed = channels.fed_by(&mut part.section);
    let fed: Vec<_> = fed.into_iter().map(|channel| (channels.all[channel].name.clone(), channel)).collect();
    let (selector, Route { required, optional }) = selectors::read(part, &fed)?;
    let ((type_name, settings), interceptors) = read.zip(interceptors)?;
    for &channel in required.iter().chain(&optional) {
        channels.compare_batch_size(channel, &*settings, part);
    }
    let (name, properties) = (part.name.clone(), part.values());
    Some(PlannedSource { name, type_name, settings, required, optional, interceptors, selector, properties })
}

fn sink(part: &mut Part, catalog: &Catalog, channels: &mut Channels) -> Option<PlannedSink> {
    let read = types::SINKS.read(part, &catalog.sinks);
    if part.section.properties.is_empty() {
        return None;
    }
    let channel = channels.drained_by(&mut part.section);
    let ((type_name, settings), channel) = read.zip(channel)?;
    channels.compare_batch_size(channel, &*settings, part);
    Some(PlannedSink { name: part.name.clone(), type_name, settings, channel, properties: part.values() })
}

/// The agent's channels, while sources and sinks are connected to them.
struct Channels {
    /// `a1.channels`
    list: String,
    all: Vec<Channel>,
    places: BTreeMap<String, usize>,
    has_loose_ends: bool,
}

struct Channel {
    name: String,
    planned: Option<PlannedChannel>,
    has_source: bool,
    has_sink: bool,
}

impl Channels {
    fn read(layout: &mut Layout, catalog: &Catalog) -> Self {
        let channel = |part: &mut Part| {
            let name = part.name.clone();
            let read = types::CHANNELS.read(part, &catalog.channels);
            let properties = part.values();
            let planned = read.map(|(type_name, settings)| PlannedChannel {
                name: name.clone(),
                type_name,
                settings,
                properties,
            });
            Channel { name, planned, has_source: false, has_sink: false }
        };
        let all = layout.channels.iter_mut().map(channel).collect();
        Self {
            list: format!("{}.channels", layout.agent),
            all,
            places: places(&layout.channels),
            has_loose_ends: false,
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.places.get(name).copied()
    }

    /// The message and the fix for a name that [`Self::find`] does not know.
    fn unknown(&self, name: &str) -> (String, String) {
        let names = self.all.iter().map(|channel| channel.name.as_str());
        (format!("{name} is not in {}", self.list), did_you_mean(name, names, "list it there"))
    }

    fn fed_by(&mut self, source: &mut Section) -> Vec<usize> {
        let Words(names) = Words::read(source, "channels", None).unwrap_or_default();
        let fed: Vec<_> = names.iter().filter_map(|name| self.find(name)).collect();
        for (message, fix) in names.iter().filter(|name| self.find(name).is_none()).map(|name| self.unknown(name)) {
            match fed.is_empty() {
                true => source.error("channels", message, fix),
                false => source.warn("channels", format_args!("{message}, so it is skipped"), fix),
            }
        }
        self.has_loose_ends |= fed.is_empty();
        fed.iter().for_each(|&channel| self.all[channel].has_source = true);
        fed
    }

    fn drained_by(&mut self, sink: &mut Section) -> Option<usize> {
        let name = sink.take("channel");
        if let Some(channel) = name.as_ref().and_then(|name| self.find(name)) {
            self.all[channel].has_sink = true;
            return Some(channel);
        }
        let (message, fix) = match name {
            None => ("is required".into(), format!("set it to one of {}", self.list)),
            Some(name) if name.contains('#') => (self.unknown(&name).0, "a comment needs a line of its own".into()),
            Some(name) if name.contains([' ', '\t']) => ("must be one channel".into(), "add a sink for each".into()),
            Some(name) => self.unknown(&name),
        };
        sink.error("channel", message, fix);
        self.has_loose_ends = true;
        None
    }

    fn compare_batch_size(&self, channel: usize, component: &dyn Describe, part: &mut Part) {
        if let Some(PlannedChannel { name, settings, .. }) = &self.all[channel].planned
            && let Some((key, size)) = component.batch_size().or_else(|| part.unneeded_batch_size())
            && part.section.is_set(key)
            && size > settings.transaction_capacity()
        {
            let capacity = settings.transaction_capacity();
            let message = format_args!("is above {name}'s transactionCapacity of {capacity}, which Flume refuses");
            part.section.warn(key, message, "flumen runs it, but lower the one or raise the other");
        }
    }

    fn report_unused(&self, parts: &mut [Part]) {
        for (channel, Part { section, .. }) in self.all.iter().zip(parts) {
            // A durable channel may still hold events from an earlier configuration.
            let starts_empty = channel.planned.as_ref().is_some_and(|planned| !planned.settings.is_durable());
            let is_shared = channel.planned.as_ref().is_some_and(|planned| planned.settings.is_shared());
            match (channel.has_source, channel.has_sink) {
                (false, false) => {
                    section.error("", "has no source and no sink", format!("remove it from {}", self.list))
                }
                (true, false) if !is_shared => {
                    section.warn("", "has no sink, so it will fill up", "name it in a sink's channel")
                }
                (false, true) if starts_empty => section.warn("", "has no source", "name it in a source's channels"),
                _ => {}
            }
        }
    }
}
