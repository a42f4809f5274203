//! Properties files, all that `check` does with them, and the escapes in paths.

use crate::Seeds;
use crate::rig::component::CATALOG;
use crate::rig::{join, launch, text_and_parts};
use flumen_config::{Commands, Configuration, pairs};
use flumen_core::settings::Spec;
use flumen_files::{Calendar, Template, Unit, Zone};

const FLOW: &str = "\
a.sources = r
a.channels = c d
a.sinks = k l
a.sources.r.channels = c d
a.sinks.k.channel = c
a.sinks.l.channel = c
a.sources.r.type = seq
a.channels.c.type = memory
a.channels.d.type = memory
a.sinks.k.type = null
a.sinks.l.type = null
";

const WIRING: &str = "\
size = ${env:SIZE:-100}
a.channels.c.capacity = ${size}${date:yy}
a.sources.r.selector.type = multiplexing
a.sources.r.selector.header = to
a.sources.r.selector.mapping.x = c
a.sources.r.selector.optional.x = d
a.sources.r.selector.default = d
a.sinkgroups = g
a.sinkgroups.g.sinks = k l
a.sinkgroups.g.processor.type = failover
a.sinkgroups.g.processor.priority.k = 5
a.configfilters = f
a.configfilters.f.type = env
a.sinks.k.batchSize = ${f['SIZE']}
";

pub fn properties_seeds() -> Seeds {
    let odd = "\u{feff}! note\r\nkey\\ one : a\\\n   b\\u00e9\\ud83d\\ude00\\t\rbare\n#\\\nx=\\\\";
    vec![FLOW.into(), odd.into(), odd.encode_utf16().flat_map(u16::to_le_bytes).collect()]
}

/// What is written back reads the same.
pub fn properties(input: &[u8]) -> bool {
    let Ok(read) = pairs(input) else { return false };
    let mut configuration = Configuration::default();
    configuration.add("", input);
    let written = configuration.to_properties();
    let again = pairs(written.as_bytes()).unwrap_or_else(|error| panic!("{error}"));
    let trimmed = |(key, value): (String, String)| (key, value.trim_start_matches(' ').to_owned());
    assert!(read.into_iter().map(trimmed).eq(again.into_iter().map(trimmed)), "{written}");
    true
}

/// One for each type, with each of its keys.
pub fn seeds() -> Seeds {
    let seed = |prefix: &str, spec: &Spec| {
        let mut text = format!("{FLOW}a.sources.r.interceptors = i\na.sources.r.interceptors.i.type = static\n");
        text += &format!("a.{prefix}.type = {}\n", spec.alias);
        for key in spec.every_key() {
            let (name, value) = (key.name.replace('*', "x"), key.default.unwrap_or("1").replace('\\', r"\\"));
            let comment = if key.default.is_some() || key.required { "" } else { "#" };
            text += &format!("{comment}a.{prefix}.{name} = {value}\n");
        }
        text
    };
    let seeds = (CATALOG.sources.iter().map(|it| seed("sources.r", it.spec)))
        .chain(CATALOG.interceptors.iter().map(|it| seed("sources.r.interceptors.i", it.spec)))
        .chain(CATALOG.channels.iter().map(|it| seed("channels.c", it.spec)))
        .chain(CATALOG.sinks.iter().map(|it| seed("sinks.k", it.spec)));
    let seeds = seeds.flat_map(|text| [text.replace("\n#", "\n"), text]);
    seeds.chain([FLOW.to_owned() + WIRING]).map(String::into_bytes).collect()
}

/// A file without a plan has a message, and no message can move a terminal's cursor.
pub fn check(input: &[u8]) -> bool {
    // These would ask the resolver for this machine's name.
    let names_host = |value: &String| ["host:", "_host"].iter().any(|word| value.to_lowercase().contains(word));
    if pairs(input).ok().is_none_or(|pairs| pairs.values().any(|value| names_host(value) && value.contains(['$', '_'])))
    {
        return false;
    }
    let mut configuration = Configuration::default();
    configuration.add("flume.conf", input);
    let loaded = configuration.load("a", &CATALOG, &launch(), Commands::Skip);
    assert!(loaded.plan.is_some() || !loaded.diagnostics.is_empty());
    for shown in loaded.diagnostics.iter().map(|diagnostic| configuration.show(diagnostic)) {
        assert!(!shown.contains(|it: char| it.is_control() && it != '\n'), "{shown:?}");
    }
    loaded.plan.inspect(|plan| drop(flumen_config::flows(plan)));
    true
}

pub fn template_seeds() -> Seeds {
    let seed =
        |template: &str, zone: &str| join([template.as_bytes(), zone.as_bytes(), &1_710_054_000_000_i64.to_le_bytes()]);
    vec![seed("/logs/%{host}/%Y-%m-%d/%H%M/%[localhost]", "America/New_York"), seed("%c %z %t %s 100%%", "GMT+5:30")]
}

/// A path stays the same throughout the period for which it is kept.
pub fn path_template(input: &[u8]) -> bool {
    let (text, rest) = text_and_parts(input);
    let (Ok(template), [zone, time]) = (Template::default().then(&text), &rest[..]) else { return false };
    let (Some(zone), Some(time)) = (Zone::named(&String::from_utf8_lossy(zone)), time.first_chunk()) else {
        return false;
    };
    let (calendar, ms) = (Calendar { zone: zone.0, rounding: None }, i64::from_le_bytes(*time));
    let path = |ms| Some(template.expand(ms, &calendar.shown(ms)?, |_| Some("value")));
    let Some(period) = calendar.period(ms, template.finest_unit(None).unwrap_or(Unit::Year)) else { return false };
    assert!(period.contains(&ms), "{ms} is not in {period:?}");
    assert_eq!([path(period.start), path(period.end - 1)], [path(ms), path(ms)], "{period:?}");
    template.up_to_time_folder().folder_depends_on_event(true);
    true
}
