//! What a reload changes, in words.

use crate::source::needs_restart;
use flumen_core::plan::{Plan, PlannedChannel, PlannedGroup, PlannedSink, PlannedSource};
use std::collections::BTreeMap;

/// "changed sink k1, added source r2". No value is shown, since it may be a secret.
pub fn describe(before: &Plan, now: &Plan) -> String {
    let of_source = |old: &PlannedSource, new: &PlannedSource| match needs_restart(old, new) {
        true => Some("changed"),
        false => (old.properties != new.properties).then_some("rewired"),
    };
    let of_channel =
        |old: &PlannedChannel, new: &PlannedChannel| (old.properties != new.properties).then_some("changed");
    let of_sink = |old: &PlannedSink, new: &PlannedSink| (old.properties != new.properties).then_some("changed");
    let of_group = |old: &PlannedGroup, new: &PlannedGroup| {
        let members = old.sinks.iter().map(|&at| &before.sinks[at].name);
        let is_same = members.eq(new.sinks.iter().map(|&at| &now.sinks[at].name))
            && (old.processor, old.longest_rest) == (new.processor, new.longest_rest);
        (!is_same).then_some("changed")
    };
    let all = [
        compare("source", [&before.sources, &now.sources], |it| &it.name, of_source),
        compare("channel", [&before.channels, &now.channels], |it| &it.name, of_channel),
        compare("sink", [&before.sinks, &now.sinks], |it| &it.name, of_sink),
        compare("sink group", [&before.groups, &now.groups], |it| &it.name, of_group),
    ]
    .concat();
    if all.is_empty() { "no component changed".into() } else { all.join(", ") }
}

fn compare<T>(
    kind: &str,
    [before, now]: [&[T]; 2],
    name: fn(&T) -> &String,
    change: impl Fn(&T, &T) -> Option<&'static str>,
) -> Vec<String> {
    let [olds, news] = [before, now].map(|all| BTreeMap::from_iter(all.iter().map(|it| (name(it), it))));
    let removed = before.iter().filter(|old| !news.contains_key(name(old))).map(|old| ("removed", old));
    let others = now.iter().filter_map(|new| match olds.get(name(new)) {
        Some(old) => Some((change(old, new)?, new)),
        None => Some(("added", new)),
    });
    others.chain(removed).map(|(verb, it)| format!("{verb} {kind} {}", name(it))).collect()
}
