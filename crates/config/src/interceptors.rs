//! A source's interceptors.

use crate::layout::Part;
use crate::suggest::did_you_mean;
use crate::{Diagnostic, types};
use flumen_core::component::{Catalog, OnError};
use flumen_core::plan::PlannedInterceptor;
use flumen_core::settings::{Setting, Words};

/// `None` if one has errors.
pub fn read(source: &mut Part, catalog: &Catalog, found: &mut Vec<Diagnostic>) -> Option<Vec<PlannedInterceptor>> {
    let listed = source.section.take("interceptors").unwrap_or_default();
    if listed.contains([',', '#']) {
        let fix = if listed.contains('#') { "a comment needs a line of its own" } else { "part them by blanks" };
        source.section.error("interceptors", format_args!("must be {}", Words::EXPECTS), fix);
        source.pass_over("interceptors.");
        return None;
    }
    // As in Flume, one that is listed twice runs twice.
    let names: Vec<_> = listed.split_ascii_whitespace().collect();
    let read = |name: &&str| {
        let mut part = source.child("interceptors", name);
        let planned = interceptor(&mut part, catalog);
        found.extend(part.diagnostics(&["type", "onError"]));
        planned
    };
    let planned: Vec<_> = names.iter().map(read).collect();
    report_unlisted(source, &names);
    planned.into_iter().collect()
}

fn interceptor(part: &mut Part, catalog: &Catalog) -> Option<PlannedInterceptor> {
    let read = types::INTERCEPTORS.read(part, &catalog.interceptors);
    let on_error = match &read {
        Some((_, settings)) if !settings.traits().may_reject => OnError::default(),
        _ => OnError::read(&mut part.section, "onError", Some("deadletter"))?,
    };
    let (type_name, settings) = read?;
    Some(PlannedInterceptor { name: part.name.clone(), type_name, settings, on_error, properties: part.values() })
}

fn report_unlisted(Part { section, .. }: &mut Part, names: &[&str]) {
    for key in section.keys_matching("interceptors.*") {
        if section.properties[&key].was_read {
            continue;
        }
        section.take(&key);
        let name = key.split('.').nth(1).unwrap_or_default();
        if names.is_empty() {
            section.warn(&key, "is ignored, as the source lists no interceptors", "remove it");
        } else {
            let fix = did_you_mean(name, names.iter().copied(), "list it there, or remove the key");
            section.warn(&key, format_args!("is ignored, as {name} is not among the source's interceptors"), fix);
        }
    }
}
