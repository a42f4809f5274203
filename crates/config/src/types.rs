//! Finds the type that a component names, and tells a slip from a type of Flume's that flumen does not have.

use crate::layout::Part;
use crate::suggest::did_you_mean;
use flumen_core::component::Type;
use flumen_core::settings::{Section, Spec};
use std::sync::Arc;

/// A kind of thing that has types.
pub struct Family {
    pub word: &'static str,
    /// Flume 1.11's aliases. Its other types are named by a class under `org.apache.flume`.
    pub flume_aliases: &'static [&'static str],
}

pub const SOURCES: Family = Family {
    word: "source",
    flume_aliases: &[
        "avro",
        "exec",
        "http",
        "jms",
        "multiport_syslogtcp",
        "netcat",
        "netcatudp",
        "seq",
        "spooldir",
        "syslogtcp",
        "syslogudp",
        "taildir",
        "thrift",
    ],
};
pub const INTERCEPTORS: Family = Family {
    word: "interceptor",
    flume_aliases: &[
        "host",
        "regex_extractor",
        "regex_filter",
        "remove_header",
        "search_replace",
        "static",
        "timestamp",
    ],
};
pub const CHANNELS: Family = Family { word: "channel", flume_aliases: &["file", "jdbc", "memory", "spillablememory"] };
pub const SINKS: Family = Family {
    word: "sink",
    flume_aliases: &[
        "asynchbase",
        "avro",
        "elasticsearch",
        "file_roll",
        "hbase",
        "hbase2",
        "hdfs",
        "hive",
        "http",
        "irc",
        "logger",
        "morphline_solr",
        "null",
        "thrift",
    ],
};
pub const SELECTORS: Family =
    Family { word: "selector", flume_aliases: &["load_balancing", "multiplexing", "replicating"] };
pub const PROCESSORS: Family =
    Family { word: "sink processor", flume_aliases: &["default", "failover", "load_balance"] };

impl Family {
    /// Reads a component as the type that it names: that type's alias, and its settings.
    pub fn read<S: ?Sized>(&self, part: &mut Part, types: &[Type<S>]) -> Option<(&'static str, Arc<S>)> {
        let specs: Vec<_> = types.iter().map(|known| known.spec).collect();
        if part.section.properties.is_empty() {
            part.section.error("", "is listed, but has no keys", "give it a type, or remove it from the list");
            return None;
        }
        if !part.section.is_set("type") {
            part.section.error("type", "is required", format_args!("set it to one of {}", aliases(&specs).join(", ")));
            return None;
        }
        let Type { spec, read } = &types[self.choose(&mut part.section, "type", &specs)?];
        part.is_of_type(spec);
        Some((spec.alias, read(&mut part.section)?))
    }

    /// Which of the specs the key names. If the key is not set, it is the first.
    pub fn choose(&self, section: &mut Section, key: &str, specs: &[&Spec]) -> Option<usize> {
        let Some(value) = section.take(key) else { return Some(0) };
        let is_named = |spec: &&Spec| spec.alias.eq_ignore_ascii_case(&value) || spec.classes.contains(&&*value);
        specs.iter().position(is_named).or_else(|| {
            let (message, fix) = self.explain(&value, specs);
            section.error(key, message, fix);
            None
        })
    }

    fn explain(&self, value: &str, specs: &[&Spec]) -> (String, String) {
        let word = self.word;
        let choice = format!("it has {}", aliases(specs).join(", "));
        let unknown = format!("{value:.200} is no type of {word}");
        let mut classes = specs.iter().flat_map(|spec| spec.classes);
        if value.contains('#') {
            (unknown, "a comment needs a line of its own".into())
        } else if value.starts_with(['"', '\'']) {
            (unknown, "remove the quotes".into())
        } else if let Some(class) = classes.find(|class| class.eq_ignore_ascii_case(value)) {
            (unknown, format!("did you mean {class}?"))
        } else if value.starts_with("org.apache.flume.") || self.flume_aliases.contains(&&*value.to_ascii_lowercase()) {
            (format!("flumen does not have Flume's {word} {value:.200}"), choice)
        } else if value.contains('.') {
            (format!("flumen cannot load a Java class such as {value:.200}"), choice)
        } else {
            let known = aliases(specs).into_iter().chain(self.flume_aliases.iter().copied());
            (unknown, did_you_mean(value, known, format_args!("flumen has {}", aliases(specs).join(", "))))
        }
    }
}

fn aliases(specs: &[&Spec]) -> Vec<&'static str> {
    specs.iter().map(|spec| spec.alias).collect()
}
