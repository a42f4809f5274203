//! A source's interceptors.

use crate::layout::Part;
use crate::suggest::did_you_mean;
use crate::{Diagnostic, types};
use flumen_core::component::{Catalog, InterceptorSettings, OnError, Type};
use flumen_core::plan::PlannedInterceptor;
use flumen_core::settings::{Property, Section, Setting, Words};
use std::num::NonZeroU64;

/// The type that stands for all classes that are not ours.
const JAVA: &str = "java";

/// `None` if one has errors.
pub fn read(
    source: &mut Part,
    source_type: Option<&str>,
    catalog: &Catalog,
    found: &mut Vec<Diagnostic>,
) -> Option<Vec<PlannedInterceptor>> {
    let listed = source.section.take("interceptors").unwrap_or_default();
    if listed.contains([',', '#']) {
        let fix = if listed.contains('#') { "a comment needs a line of its own" } else { "part them by blanks" };
        source.section.error("interceptors", format_args!("must be {}", Words::EXPECTS), fix);
        source.pass_over("interceptors.");
        return None;
    }
    // As in Flume, one that is listed twice runs twice.
    let names: Vec<_> = listed.split_ascii_whitespace().collect();
    let calls = source_type.and_then(|source_type| how_flume_calls(source_type, &source.section));
    let read = |(place, name): (usize, &&str)| {
        let mut part = source.child("interceptors", name);
        if let Some((key, property)) = borrowed_key(&source.section, &names, place) {
            part.section.properties.entry(key.into()).or_insert(property.clone());
        }
        let planned = match java_type(&part, catalog) {
            Some(java) => java_interceptor(&mut part, java, calls.clone()),
            None => interceptor(&mut part, catalog),
        };
        found.extend(part.diagnostics(&["type", "onError"]));
        planned
    };
    let planned: Vec<_> = names.iter().enumerate().map(read).collect();
    report_unlisted(source, &names);
    planned.into_iter().collect()
}

/// The key that the interceptor at `place` takes from another of the chain, unless it has its own.
fn borrowed_key<'a>(source: &'a Section, names: &[&str], place: usize) -> Option<(&'static str, &'a Property)> {
    let get = |name: &str, key: &str| source.properties.get(&format!("interceptors.{name}.{key}"));
    let is = |name: &str, alias: &str| get(name, "type").is_some_and(|it| it.value.eq_ignore_ascii_case(alias));
    if is(names[place], "encrypt") && get(names[place], "columns").is_some() {
        let counts = |name: &&&str| is(name, "columns") || (is(name, "encrypt") && get(name, "count").is_some());
        // After `select`, a record no longer has the columns that were counted.
        let counter = names[..place].iter().rfind(counts).filter(|name| get(name, "select").is_none())?;
        return Some(("count", get(counter, "count")?));
    }
    if is(names[place], "decompress") {
        return Some(("delimiter", get(names[place..].iter().find(|name| is(name, "split"))?, "delimiter")?));
    }
    None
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

/// If the part names a class that is not one of ours, not even in another case.
fn java_type<'a>(part: &Part, catalog: &'a Catalog) -> Option<&'a Type<dyn InterceptorSettings>> {
    let named = &part.section.properties.get("type")?.value;
    // A bare name is more likely a misspelt alias, unless it is a builder's.
    let is_class = (named.contains(['.', '$']) || named.ends_with("Builder"))
        && named.chars().all(|it| it.is_alphanumeric() || "._$".contains(it));
    let mut ours = catalog.interceptors.iter().flat_map(|known| known.spec.classes);
    let is_foreign = is_class && !ours.any(|class| class.eq_ignore_ascii_case(named));
    catalog.interceptors.iter().find(|known| is_foreign && known.spec.alias == JAVA)
}

/// It has no `onError`, since any key may be the class's own.
fn java_interceptor(
    part: &mut Part,
    java: &Type<dyn InterceptorSettings>,
    calls: Option<(&str, String)>,
) -> Option<PlannedInterceptor> {
    let properties = part.values();
    if let Some((key, value)) = calls {
        part.section.properties.entry(key.into()).or_insert(Property { value, ..Property::default() });
    }
    let (settings, on_error) = ((java.read)(&mut part.section)?, OnError::DeadLetter);
    Some(PlannedInterceptor { name: part.name.clone(), type_name: JAVA, settings, on_error, properties })
}

/// The default that makes a class get the calls that this source makes in Flume. Many implement only that one method.
fn how_flume_calls(source_type: &str, source: &Section) -> Option<(&'static str, String)> {
    let given = source.properties.get("batchSize").and_then(|size| size.value.parse::<NonZeroU64>().ok());
    let size = |default| ("flumen.batchSize", given.map_or(default, NonZeroU64::get).to_string());
    let each = ("flumen.eachEvent", true.to_string());
    match source_type {
        "netcat" | "netcatudp" | "syslogtcp" | "syslogudp" => Some(each),
        "seq" | "stress" => Some(if given > Some(NonZeroU64::MIN) { size(1) } else { each }),
        "exec" => Some(size(20)),
        "taildir" | "spooldir" | "multiport_syslogtcp" => Some(size(100)),
        "org.apache.flume.source.kafka.KafkaSource" => Some(size(1000)),
        _ => None,
    }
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
            // With a type of its own, it is a whole interceptor and no slip of another's name.
            let others = names.iter().copied().filter(|_| !section.is_set(&format!("interceptors.{name}.type")));
            let fix = did_you_mean(name, others, "list it there, or remove the key");
            section.warn(&key, format_args!("is ignored, as {name} is not among the source's interceptors"), fix);
        }
    }
}
