//! Turns records into events.

use super::cutter::Piece;
use flumen_core::batch::{EventHeaders, Headers, Span};
use flumen_core::limits::{MAX_BATCH_BYTES, MAX_BATCH_EVENTS, MAX_EVENT_BYTES, MAX_HEADERS};
use flumen_core::{Batch, Error, Result};
use flumen_formats::avro::binary::Reader;
use flumen_kafka_client::records::{self, Record};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;

/// Which parts of a record become what. The key always becomes the header `key`.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    /// Values are events in Avro, with headers of their own.
    pub flume_format: bool,
    /// Events get the headers `partition`, `offset` and `timestamp`, unless they have them.
    pub tells_place: bool,
    pub topic_header: Option<String>,
    /// The record headers to copy, by the event header that each becomes.
    pub copied: BTreeMap<String, String>,
}

pub struct Decoded {
    pub events: Batch,
    /// With the reason.
    pub rejected: Vec<(Batch, String)>,
}

type Pairs<'a> = Vec<(Cow<'a, str>, Cow<'a, str>)>;

impl Decoder {
    pub fn decode(&self, Piece { stretch, batches, .. }: &Piece) -> Decoded {
        let mut rejected = Vec::new();
        let mut reject_whole = |batch: &records::RecordBatch, error: Error| {
            let (partition, offset) = (&stretch.partition, batch.base_offset);
            let reason = format!("the record batch at offset {offset} of {partition} cannot be read: {error}");
            rejected.push((Batch::from_bodies([batch.bytes]), reason));
        };
        let mut plain = Vec::with_capacity(batches.iter().map(|batch| batch.likely_plain_bytes()).sum());
        let mut unpacked = Vec::with_capacity(batches.len());
        for batch in batches.iter().flat_map(|stored| records::batches(&stored.bytes)).flatten() {
            let start = plain.len();
            match batch
                .unpack(&mut plain)
                .and_then(|range| at_most(MAX_BATCH_BYTES, range.end, "bytes").map(|()| range))
            {
                Ok(range) => unpacked.push((batch, range)),
                Err(error) => {
                    plain.truncate(start);
                    reject_whole(&batch, error);
                }
            }
        }

        let mut events = Builder::new(self, plain.len());
        let mut misfits = BTreeMap::<&str, Builder>::new();
        let raw = Decoder { tells_place: true, ..Decoder::default() };
        for (batch, range) in unpacked {
            let read = batch.records(&plain, range).try_for_each(|record| {
                let record = record?;
                at_most(MAX_BATCH_EVENTS, events.spans.len() + 1, "records")?;
                let value = &plain[record.value.clone().unwrap_or_default()];
                if stretch.offsets.contains(&record.offset)
                    && let Err(why) = events.add(&record, value)
                {
                    misfits.entry(why).or_insert_with(|| Builder::new(&raw, 0)).push(&record, value);
                }
                Ok(())
            });
            read.unwrap_or_else(|error| reject_whole(&batch, error));
        }

        let mut shared = Headers::default();
        self.topic_header.iter().for_each(|name| shared.set(name, &stretch.partition.topic));
        if self.tells_place {
            shared.set("partition", stretch.partition.number.to_string());
        }
        let misfits = misfits.into_iter().map(|(why, records)| {
            (records.finish().with_shared_headers(shared.clone()), format!("a record of {} {why}", stretch.partition))
        });
        rejected.extend(misfits);
        Decoded { events: events.finish().with_shared_headers(shared), rejected }
    }
}

fn at_most(limit: usize, count: usize, what: &str) -> Result<()> {
    if count <= limit { Ok(()) } else { Err(Error::retry(format_args!("it unpacks to more than {limit} {what}"))) }
}

const PLACE_HEADERS: [&str; 2] = ["timestamp", "offset"];

/// Lays the bodies out as lines, which a channel and a text sink then take as one slice.
struct Builder<'a> {
    decoder: &'a Decoder,
    lines: Vec<u8>,
    spans: Vec<Span>,
    own: EventHeaders,
    has_own: bool,
    pairs: Pairs<'a>,
    previous: Pairs<'a>,
    /// [`PLACE_HEADERS`] as columns, unless an event may bring its own.
    numbers: Option<[Vec<i64>; 2]>,
    digits: [String; 2],
}

impl<'a> Builder<'a> {
    fn new(decoder: &'a Decoder, bytes: usize) -> Self {
        let may_clash = decoder.flume_format || PLACE_HEADERS.iter().any(|name| decoder.copied.contains_key(*name));
        Self {
            decoder,
            lines: Vec::with_capacity(bytes),
            spans: Vec::new(),
            own: EventHeaders::default(),
            has_own: false,
            pairs: Vec::new(),
            previous: Vec::new(),
            numbers: (decoder.tells_place && !may_clash).then(Default::default),
            digits: Default::default(),
        }
    }

    /// The error completes "a record ...".
    fn add(&mut self, record: &Record<'a>, value: &'a [u8]) -> Result<(), &'static str> {
        self.pairs.clear();
        let body = match self.decoder.flume_format {
            true => read_event(value, &mut self.pairs).ok_or("is not a Flume event in Avro")?,
            false => value,
        };
        if body.len() > MAX_EVENT_BYTES {
            return Err("is longer than any event may be");
        }
        for (ours, theirs) in &self.decoder.copied {
            if let Some((_, Some(value))) = record.headers().filter(|(name, _)| *name == theirs.as_bytes()).last() {
                set(&mut self.pairs, ours, value);
            }
        }
        record.key.into_iter().for_each(|key| set(&mut self.pairs, "key", key));
        self.push(record, body);
        Ok(())
    }

    fn push(&mut self, record: &Record, body: &[u8]) {
        self.spans.push((self.lines.len()..self.lines.len() + body.len()).into());
        self.lines.extend_from_slice(body);
        self.lines.push(b'\n');

        let place = [record.timestamp, record.offset];
        let pairs = self.pairs.iter().map(|(name, value)| (&**name, &**value));
        if self.decoder.tells_place && self.numbers.is_none() {
            for (digits, number) in self.digits.iter_mut().zip(place) {
                digits.clear();
                write!(digits, "{number}").expect("writing to memory");
            }
            let place = PLACE_HEADERS.into_iter().zip(self.digits.iter().map(String::as_str));
            self.own.push(place.filter(|(name, _)| self.pairs.iter().all(|pair| pair.0 != *name)).chain(pairs));
            self.has_own = true;
            return;
        }
        self.numbers.iter_mut().flatten().zip(place).for_each(|(column, number)| column.push(number));
        if self.spans.len() > 1 && self.pairs == self.previous {
            return self.own.repeat();
        }
        self.own.push(pairs);
        self.has_own |= !self.pairs.is_empty();
        std::mem::swap(&mut self.pairs, &mut self.previous);
    }

    fn finish(self) -> Batch {
        let batch = Batch::from_spans(self.lines, self.spans);
        let batch = if self.has_own { batch.with_event_headers(self.own) } else { batch };
        let columns = PLACE_HEADERS.into_iter().zip(self.numbers.into_iter().flatten());
        columns.fold(batch, |batch, (name, values)| batch.with_number_header(name, values))
    }
}

fn set<'a>(pairs: &mut Pairs<'a>, name: &'a str, value: &'a [u8]) {
    pairs.retain(|pair| pair.0 != name);
    pairs.push((name.into(), records::as_text(value)));
}

/// Reads one `AvroFlumeEvent`, and returns its body. Plain text can begin like one, but hardly ends with it.
fn read_event<'a>(value: &'a [u8], pairs: &mut Pairs<'a>) -> Option<&'a [u8]> {
    let mut reader = Reader::new(value, 0);
    let headers = reader.items(|reader| {
        pairs.push((String::from_utf8_lossy(reader.bytes()?), String::from_utf8_lossy(reader.bytes()?)));
        // With room for the headers that are added.
        if pairs.len() < MAX_HEADERS / 2 { Ok(()) } else { Err(std::io::ErrorKind::InvalidData.into()) }
    });
    headers.and_then(|()| reader.bytes()).ok().filter(|_| reader.rest().is_empty())
}
