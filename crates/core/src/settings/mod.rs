//! A setting is declared once. Parsing, defaults, `check` and the reference page all come from that declaration.

mod section;
mod value;

pub use section::{Problem, Property, Section, Severity};
pub use value::{Commas, IfWrong, Lenient, Millis, Prefixed, Seconds, Secret, Setting, Value, Words};

/// Implemented by [`settings!`](crate::settings!).
pub trait Settings: Check + Sized + 'static {
    const SPEC: &'static Spec;

    /// Reads every key, so that the section holds all problems at once.
    fn read(section: &mut Section) -> Option<Self>;

    /// `None` if the section has errors.
    fn read_checked(section: &mut Section) -> Option<Self> {
        section.read_other_keys(Self::SPEC);
        let settings = Self::read(section)?;
        settings.check(section);
        (!section.has_errors()).then_some(settings)
    }
}

/// What can be wrong with values that are each well-formed.
pub trait Check {
    /// Reports to the section. It may look at local files, but contacts nothing.
    fn check(&self, _section: &mut Section) {}
}

#[derive(Debug)]
pub struct Spec {
    /// Flume's alias, matched in any case.
    pub alias: &'static str,
    /// Flume's class names, matched exactly.
    pub classes: &'static [&'static str],
    pub doc: &'static str,
    pub keys: &'static [Key],
    /// Keys that Flume obeys and that have no meaning here, each with the reason. They draw a note from `check`.
    pub unneeded: &'static [(&'static str, &'static str)],
    /// Keys that Flume obeys and we cannot, each with what is lacking. Setting one is an error, unless to `false`.
    pub unsupported: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    /// A name that ends in `.*` stands for all keys that begin so. An empty one only brings its `part`.
    pub name: &'static str,
    pub doc: &'static str,
    pub default: Option<&'static str>,
    pub required: bool,
    /// What a value looks like: "a whole number".
    pub expects: &'static str,
    /// Further keys that come with it.
    pub part: Option<&'static Spec>,
}

impl Spec {
    /// Itself, then the groups of keys that its keys bring.
    pub fn parts(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.keys.iter().filter_map(|key| key.part).flat_map(Self::parts)).collect()
    }

    /// The keys of all its parts.
    pub fn every_key(&self) -> impl Iterator<Item = &'static Key> {
        self.parts().into_iter().flat_map(|part| part.keys).filter(|key| !key.name.is_empty())
    }

    /// Every name that it knows, whether it obeys it or not.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        let others = self.parts().into_iter().flat_map(|part| part.unneeded.iter().chain(part.unsupported));
        self.every_key().map(|key| key.name).chain(others.map(|(name, _)| *name))
    }
}

/// Declares a component's settings: a struct, its [`Spec`] and its parser. A key without a default is required,
/// unless its type is `Option` or [`Prefixed`]. The struct must also implement [`Check`].
///
/// ```ignore
/// settings! {
///     /// Discards every event.
///     pub struct Null as "null" | "org.apache.flume.sink.NullSink" {
///         /// Events to a transaction.
///         batch_size: u64 = "batchSize" or "100",
///     }
///     unneeded { "logEveryNEvents" => "/metrics has the count" }
///     unsupported { "ssl" => "TLS" }
/// }
/// ```
#[macro_export]
macro_rules! settings {
    (
        $(#[doc = $doc:literal])*
        $vis:vis struct $name:ident as $alias:literal $(| $class:literal)* {
            $($(#[doc = $key_doc:literal])* $field_vis:vis $field:ident: $type:ty = $key:literal $(or $default:literal)?,)*
        }
        $(unneeded { $($unneeded:literal => $why:literal),* $(,)? })?
        $(unsupported { $($unsupported:literal => $what:literal),* $(,)? })?
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug)]
        $vis struct $name {
            $($(#[doc = $key_doc])* $field_vis $field: $type,)*
        }

        impl $crate::settings::Settings for $name {
            const SPEC: &'static $crate::settings::Spec = &$crate::settings::Spec {
                alias: $alias,
                classes: &[$($class),*],
                doc: concat!($($doc, "\n"),*),
                keys: &[$($crate::settings::Key {
                    name: $key,
                    doc: concat!($($key_doc, "\n"),*),
                    default: $crate::settings!(@default $($default)?),
                    required: <$type as $crate::settings::Setting>::REQUIRED
                        && $crate::settings!(@default $($default)?).is_none(),
                    expects: <$type as $crate::settings::Setting>::EXPECTS,
                    part: <$type as $crate::settings::Setting>::PART,
                }),*],
                unneeded: &[$($(($unneeded, $why)),*)?],
                unsupported: &[$($(($unsupported, $what)),*)?],
            };

            fn read(_section: &mut $crate::settings::Section) -> Option<Self> {
                $(let $field =
                    <$type as $crate::settings::Setting>::read(_section, $key, $crate::settings!(@default $($default)?));)*
                Some(Self { $($field: $field?),* })
            }
        }
    };
    (@default) => { None::<&str> };
    (@default $default:literal) => { Some($default) };
}
