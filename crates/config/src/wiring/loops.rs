//! Lets each source look at what its events reach, which may be the place that it reads from.

use crate::layout::Part;
use flumen_core::plan::{PlannedChannel, PlannedSink, PlannedSource};

pub fn report<'a>(
    sources: impl Iterator<Item = (&'a mut Part, &'a Option<PlannedSource>)>,
    channels: &[Option<&PlannedChannel>],
    sinks: &[Option<PlannedSink>],
) {
    let mut sinks_of = vec![Vec::new(); channels.len()];
    sinks.iter().flatten().for_each(|sink| sinks_of[sink.channel].push(sink));
    for (part, source) in sources {
        let Some(source) = source else { continue };
        let (fed, is_intercepted) = (source.channels(), !source.interceptors.is_empty());
        for channel in fed.iter().filter_map(|&at| channels[at]) {
            source.settings.check_downstream(&*channel.settings, is_intercepted, &mut part.section);
        }
        for sink in fed.iter().flat_map(|&at| &sinks_of[at]) {
            source.settings.check_downstream(&*sink.settings, is_intercepted, &mut part.section);
        }
    }
}
