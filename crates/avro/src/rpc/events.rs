//! Events as the parameters of a call.

use super::binary::{Reader, put_bytes, put_count};
use super::protocol::{Field, Layout};
use crate::invalid;
use flumen_core::Batch;
use flumen_core::batch::{EventHeaders, Span};
use flumen_core::limits::{MAX_BATCH_BYTES, MAX_BATCH_EVENTS, MAX_EVENT_BYTES, MAX_HEADERS};
use std::borrow::Cow;
use std::io;
use std::ops::Range;

/// Reads the parameters that begin at `start`. The bodies stay where they are.
pub fn decode(request: Vec<u8>, start: usize, layout: &Layout) -> io::Result<Batch> {
    let (mut reader, mut decoder) = (Reader::new(&request, start), Decoder::default());
    layout.before.iter().try_for_each(|other| other.skip(&mut reader))?;
    if layout.is_batch {
        reader.items(|reader| decoder.event(reader, &layout.fields))?;
    } else {
        decoder.event(&mut reader, &layout.fields)?;
    }
    layout.after.iter().try_for_each(|other| other.skip(&mut reader))?;
    if !reader.rest().is_empty() {
        return Err(invalid("its call is longer than its protocol says"));
    }
    let Decoder { bodies, headers, .. } = decoder;
    Ok(Batch::from_spans(request, bodies).with_event_headers(headers))
}

#[derive(Default)]
struct Decoder<'a> {
    bodies: Vec<Span>,
    headers: EventHeaders,
    /// The memory that `headers` takes.
    header_bytes: usize,
    /// The encoded headers of the event before.
    previous: Option<&'a [u8]>,
    pairs: Vec<[Cow<'a, str>; 2]>,
}

impl<'a> Decoder<'a> {
    fn event(&mut self, reader: &mut Reader<'a>, fields: &[Field]) -> io::Result<()> {
        at_most(MAX_BATCH_EVENTS, self.bodies.len() + 1, "events in a call")?;
        for field in fields {
            match field {
                Field::Headers => self.read_headers(reader)?,
                Field::Body => {
                    let len = reader.bytes()?.len();
                    at_most(MAX_EVENT_BYTES, len, "bytes in a body")?;
                    self.bodies.push((reader.position() - len..reader.position()).into());
                }
                Field::Other(other) => other.skip(reader)?,
            }
        }
        Ok(())
    }

    fn read_headers(&mut self, reader: &mut Reader<'a>) -> io::Result<()> {
        let rest = reader.rest();
        // A map's encoding marks its own end, so the same bytes are the same map.
        if let Some(previous) = self.previous.filter(|previous| rest.starts_with(previous)) {
            self.headers.repeat();
            return reader.fixed(previous.len()).map(drop);
        }
        self.pairs.clear();
        reader.items(|reader| {
            // Java also reads what is not UTF-8 as replacement characters.
            let pair = [reader.bytes()?, reader.bytes()?].map(String::from_utf8_lossy);
            self.header_bytes += pair[0].len() + pair[1].len() + 2 * size_of::<Span>();
            self.pairs.push(pair);
            at_most(MAX_HEADERS, self.pairs.len(), "headers on an event")?;
            at_most(MAX_BATCH_BYTES, self.header_bytes, "bytes of headers in a call")
        })?;
        self.headers.push(self.pairs.iter().map(|[name, value]| (&**name, &**value)));
        self.previous = Some(&rest[..rest.len() - reader.rest().len()]);
        Ok(())
    }
}

fn at_most(limit: usize, count: usize, what: &str) -> io::Result<()> {
    if count <= limit { Ok(()) } else { Err(invalid(format_args!("it sent more than {limit} {what}"))) }
}

/// Some neighbouring events of a batch.
#[derive(Clone)]
pub struct Slice {
    pub batch: Batch,
    pub events: Range<usize>,
    /// Whether all events of the batch are known to have the same headers.
    pub is_uniform: bool,
}

/// Writes the parameter of `appendBatch`.
pub fn encode(out: &mut Vec<u8>, slices: &[Slice]) {
    put_count(out, slices.iter().map(|slice| slice.events.len()).sum());
    for Slice { batch, events, is_uniform } in slices {
        let mut headers = None;
        for event in events.clone() {
            match headers.clone().filter(|_| *is_uniform) {
                Some(encoded) => out.extend_from_within(encoded),
                None => headers = Some(put_headers(out, batch, event)),
            }
            put_bytes(out, batch.body(event));
        }
    }
    put_count(out, 0);
}

/// Writes the first field of an `AvroFlumeEvent`, and returns where in `out` it is. The body follows as Avro bytes.
pub fn put_headers(out: &mut Vec<u8>, batch: &Batch, event: usize) -> Range<usize> {
    let (start, count) = (out.len(), batch.headers(event).count());
    if count > 0 {
        put_count(out, count);
    }
    for (name, value) in batch.headers(event) {
        put_bytes(out, name.as_bytes());
        put_bytes(out, value.as_bytes());
    }
    put_count(out, 0);
    start..out.len()
}
