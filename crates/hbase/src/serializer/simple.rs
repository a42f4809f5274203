//! The body in one column, and a count of the events in another.

use super::{Format, ROW_KEY, Serializer};
use crate::encoder::{Draft, Reason};
use crate::row_key::{Piece, RowKey};
use flumen_core::limits::MAX_ROW_KEY_BYTES;
use flumen_core::settings;
use flumen_core::settings::{Check, Section, Settings};

settings! {
    /// With `serializer = simple`: the body in one column, and a count of the events in another.
    pub struct Simple as "simple HBase serializer" {
        /// For `simple`: the body's column.
        column: String = "serializer.payloadColumn" or "pCol",
        /// For `simple`: the start of each row's key.
        prefix: String = "serializer.rowPrefix" or "default",
        /// For `simple`: the rest of it: `uuid`, `random`, `timestamp` or `nano`.
        suffix: String = "serializer.suffix" or "uuid",
        /// For `simple`: whether to keep the count.
        counts: bool = "serializer.countEvents" or "true",
        /// For `simple`: the count's row.
        counter_row: String = "serializer.incrementRow" or "incRow",
        /// For `simple`: the count's column.
        counter_column: String = "serializer.incrementColumn" or "iCol",
    }
}

impl Check for Simple {
    fn check(&self, section: &mut Section) {
        if self.counter_row.len() > MAX_ROW_KEY_BYTES {
            section.error("serializer.incrementRow", "is longer than a row's key may be", "");
        }
    }
}

pub fn read(section: &mut Section, template: Option<RowKey>) -> Option<Serializer> {
    let simple = Simple::read_checked(section)?;
    if template.as_ref().is_some_and(|template| !template.fields.is_empty()) {
        section.error(ROW_KEY, "has a %(field), and this serializer finds none", "set serializer to regex or json");
    }
    let suffix = match &*simple.suffix {
        "uuid" => Piece::Uuid,
        "random" => Piece::Number,
        // Flume's rows of one millisecond overwrite each other.
        "timestamp" | "nano" => Piece::Serial,
        _ => {
            section.warn("serializer.suffix", "must be uuid, random, timestamp or nano; using uuid", "");
            Piece::Uuid
        }
    };
    let row_key = template.unwrap_or_else(|| RowKey::of([Piece::Text(simple.prefix.clone()), suffix]));
    Some(Serializer { format: Format::Simple(simple), row_key })
}

impl Simple {
    #[inline]
    pub fn fill(&self, mut draft: Draft) -> Result<(), Reason> {
        let body = draft.source.batch.body(draft.event);
        draft.keyed(|_, _| false)?.add(self.column.as_bytes(), body);
        Ok(())
    }

    /// Its row and column.
    pub fn counter(&self) -> Option<(&str, &str)> {
        self.counts.then_some((&self.counter_row, &self.counter_column))
    }
}
