//! Turns events into rows, and says why some can make none.

use crate::row_key::{KeyMaker, RowKey};
use crate::serializer::{Format, Serializer};
use crate::settings::Keys;
use flumen_core::Batch;
use flumen_core::component::Launch;
use flumen_core::id::BatchId;
use flumen_core::limits::{MAX_BATCH_BYTES, MIB};
use flumen_files::{Calendar, Zone};
use flumen_hbase_client::Rows;
use std::borrow::Cow;
use twox_hash::XxHash3_64;

/// About what a row adds to an event's body.
const ROW_OVERHEAD: usize = 100;
/// Each cell repeats the key, and each row may repeat its batch's headers, so a write is encoded in parts.
const BYTES_AT_ONCE: usize = 16 * MIB;

pub type Reason = Cow<'static, str>;

pub struct Encoder {
    pub row_key: RowKey,
    serializer: Serializer,
    table: String,
    family: String,
    calendar: Calendar,
}

pub struct Source {
    pub id: BatchId,
    pub batch: Batch,
    /// When it was first written, if the row key shows that.
    pub written_ms: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub source: usize,
    pub event: usize,
}

pub struct Encoded {
    pub rows: Rows,
    /// One for each row.
    pub origins: Vec<Origin>,
    pub unfit: Vec<(Origin, Reason)>,
    /// Where the next part begins.
    pub rest: Option<Origin>,
}

/// The row that a serializer is making of one event.
pub struct Draft<'a, 'k> {
    pub source: &'a Source,
    pub event: usize,
    keys: &'a mut KeyMaker<'k>,
    rows: &'a mut Rows,
}

/// A row that has its key.
pub struct Row<'a> {
    key: &'a [u8],
    rows: &'a mut Rows,
}

impl Draft<'_, '_> {
    /// `add_field` appends the value of one of the key's fields, and says whether the event has one.
    pub fn keyed(&mut self, add_field: impl FnMut(usize, &mut Vec<u8>) -> bool) -> Result<Row<'_>, Reason> {
        Ok(Row { key: self.keys.make(self.source, self.event, add_field)?, rows: self.rows })
    }
}

impl Row<'_> {
    #[inline]
    pub fn add(&mut self, column: &[u8], value: &[u8]) {
        // Each cell repeats the key, so a small event could make a huge row.
        if self.rows.open_bytes() <= MAX_BATCH_BYTES {
            self.rows.add_cell(self.key, column, value);
        }
    }
}

impl Encoder {
    pub fn new(keys: &Keys, launch: &Launch) -> Self {
        Self {
            row_key: keys.serializer.row_key.clone(),
            serializer: keys.serializer.clone(),
            table: keys.table.to_string(),
            family: keys.family.0.clone(),
            calendar: Calendar { zone: Zone::of_machine(launch).0, rounding: None },
        }
    }

    /// Heavy.
    pub fn encode(&self, sources: &[Source], from: Origin) -> Encoded {
        match &self.serializer.format {
            Format::Simple(simple) => self.each_event(sources, from, |draft| simple.fill(draft)),
            Format::Regex(regex) => self.each_event(sources, from, regex.filler()),
            Format::Json(json) => self.each_event(sources, from, json.filler()),
        }
    }

    fn each_event(
        &self,
        sources: &[Source],
        from: Origin,
        mut fill: impl FnMut(Draft) -> Result<(), Reason>,
    ) -> Encoded {
        let events: usize = sources.iter().map(|source| source.batch.len()).sum();
        let bodies: usize = sources.iter().map(|source| source.batch.body_bytes(0..source.batch.len())).sum();
        let mut rows = Rows::new(&self.family, (bodies + events * ROW_OVERHEAD).min(BYTES_AT_ONCE));
        let (mut origins, mut unfit, mut keys) =
            (Vec::with_capacity(events), Vec::new(), self.row_key.maker(&self.calendar));
        for (place, source) in sources.iter().enumerate().skip(from.source) {
            for event in if place == from.source { from.event } else { 0 }..source.batch.len() {
                let origin = Origin { source: place, event };
                if rows.bytes() >= BYTES_AT_ONCE {
                    return Encoded { rows, origins, unfit, rest: Some(origin) };
                }
                let filled = fill(Draft { source, event, keys: &mut keys, rows: &mut rows });
                match filled.and_then(|()| check_size(rows.open_bytes())) {
                    Ok(()) => {
                        rows.end_row();
                        origins.push(origin);
                    }
                    Err(reason) => {
                        rows.drop_row();
                        unfit.push((origin, reason));
                    }
                }
            }
        }
        Encoded { rows, origins, unfit, rest: None }
    }

    /// One for each batch, given how many rows it has stored, if the serializer counts them.
    pub fn increments(&self, stored: impl Iterator<Item = (BatchId, usize)>) -> Rows {
        let mut rows = Rows::new(&self.family, 0);
        let Format::Simple(simple) = &self.serializer.format else { return rows };
        let Some((key, column)) = simple.counter() else { return rows };
        let cell = format!("{}/{key}/{}:{column}", self.table, self.family);
        for (id, count) in stored.filter(|&(_, count)| count > 0) {
            let nonce = XxHash3_64::oneshot(&[&id.run.0, &id.number.to_le_bytes()[..], cell.as_bytes()].concat());
            rows.increment(key.as_bytes(), column.as_bytes(), count as u64, nonce);
        }
        rows
    }
}

fn check_size(row_bytes: usize) -> Result<(), Reason> {
    match row_bytes {
        0 => Err("the event has a value for no column".into()),
        1..=MAX_BATCH_BYTES => Ok(()),
        _ => Err("the event's row is larger than 128 MiB".into()),
    }
}
