//! Lets each source look at what its events reach, which may be the place that it reads from.

use crate::layout::Part;
use flumen_core::plan::{PlannedChannel, PlannedSink, PlannedSource};

pub fn report(
    part: &mut Part,
    source: &PlannedSource,
    channels: &[Option<&PlannedChannel>],
    sinks: &[Option<PlannedSink>],
) {
    let is_intercepted = !source.interceptors.is_empty();
    for channel in channels.iter().enumerate().filter_map(|(at, channel)| channel.filter(|_| source.feeds(at))) {
        source.settings.check_downstream(&*channel.settings, is_intercepted, &mut part.section);
    }
    for sink in sinks.iter().flatten().filter(|sink| source.feeds(sink.channel)) {
        source.settings.check_downstream(&*sink.settings, is_intercepted, &mut part.section);
    }
}
