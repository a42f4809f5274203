//! Date patterns of `java.text.SimpleDateFormat` and of Joda-Time, for parsing. They look alike, and differ in
//! many details.

mod parser;
mod pattern;
mod read;
mod zones;

pub use parser::DateParser;

use crate::Zone;
use flumen_core::settings::{Section, Value};
use pattern::{Dialect, Format};

macro_rules! formats {
    ($($(#[$doc:meta])* $name:ident: $dialect:ident, $expects:literal,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub struct $name(Format);

        impl $name {
            /// The error names the letter that is wrong or not supported.
            pub fn new(pattern: &str) -> Result<Self, String> {
                Format::new(pattern, Dialect::$dialect).map(Self)
            }

            /// Make one for each batch. The zone is for texts that name none, and the time places two-digit years.
            pub fn parser<'a>(&'a self, zone: &'a Zone, now_ms: i64) -> DateParser<'a> {
                DateParser::new(&self.0, &zone.0, now_ms)
            }
        }

        impl Value for $name {
            const EXPECTS: &'static str = $expects;

            fn parse(text: &str, _: &Section) -> Result<Self, String> {
                Self::new(text)
            }
        }
    )*};
}

formats! {
    /// As after `setLenient(false)`. Text after the date is ignored.
    SimpleDateFormat: Java, "a SimpleDateFormat pattern, such as yyyy-MM-dd HH:mm:ss",
    /// As `DateTimeFormat.forPattern`. The date must be all of the text.
    JodaFormat: Joda, "a Joda-Time pattern, such as yyyy-MM-dd HH:mm:ss",
}
