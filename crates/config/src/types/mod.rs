//! Finds the type that a component names, and tells a slip from a type of Flume's that flumen does not have.

mod lacking;

use crate::layout::Part;
use crate::suggest::did_you_mean;
use flumen_core::component::Type;
use flumen_core::settings::{Section, Spec};
use std::sync::Arc;

/// A kind of thing that has types.
pub struct Family {
    pub word: &'static str,
}

pub const SOURCES: Family = Family { word: "source" };
pub const INTERCEPTORS: Family = Family { word: "interceptor" };
pub const CHANNELS: Family = Family { word: "channel" };
pub const SINKS: Family = Family { word: "sink" };
pub const SELECTORS: Family = Family { word: "selector" };
pub const PROCESSORS: Family = Family { word: "sink processor" };
pub const FILTERS: Family = Family { word: "config filter" };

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
        let choice = format!("flumen has {}", aliases(specs).join(", "));
        let unknown = format!("{value:.200} is no type of {word}");
        let mut classes =
            specs.iter().flat_map(|spec| spec.classes.iter().chain([&spec.alias])).filter(|it| it.contains('.'));
        let last_part = |class: &str| class.rsplit('.').next().map(|name| name.replace("$Builder", ""));
        let own_classes: Vec<_> =
            classes.clone().copied().filter(|class| last_part(class) == last_part(value)).collect();
        if value.contains('#') {
            (unknown, "a comment needs a line of its own".into())
        } else if value.starts_with(['"', '\'']) {
            (unknown, "remove the quotes".into())
        } else if let Some(class) = classes.find(|class| class.eq_ignore_ascii_case(value)) {
            (unknown, format!("did you mean {class}?"))
        } else if let Some(feature) = lacking::feature(word, value) {
            let fix = format!("install the package flumen, not flumen-slim, or build with --features {feature}");
            (format!("this build leaves out the {feature} {word}"), fix)
        } else if let Some(it) = lacking::find(word, value) {
            (format!("flumen does not have Flume's {} {word}", it.title), it.instead.into())
        } else if value.starts_with("org.apache.flume.") && !own_classes.is_empty() {
            (unknown, format!("did you mean {}?", own_classes.join(" or ")))
        } else if value.contains('.') {
            let fix = lacking::instead_of_class(word).unwrap_or(choice);
            (format!("flumen cannot load the Java class {value:.200}"), fix)
        } else {
            (unknown, did_you_mean(value, aliases(specs), choice))
        }
    }
}

fn aliases(specs: &[&Spec]) -> Vec<&'static str> {
    specs.iter().map(|spec| spec.alias).collect()
}
