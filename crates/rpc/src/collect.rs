//! Gathers the events of a call as they are decoded. The bodies stay where they are.

use crate::invalid;
use flumen_core::Batch;
use flumen_core::batch::{EventHeaders, Span};
use flumen_core::limits::{MAX_BATCH_BYTES, MAX_BATCH_EVENTS, MAX_EVENT_BYTES, MAX_HEADERS};
use std::borrow::Cow;
use std::io;
use std::ops::Range;

#[derive(Default)]
pub struct Collector<'a> {
    collected: Collected,
    /// The memory that the headers take.
    header_bytes: usize,
    /// The encoded headers of the event before.
    previous: Option<&'a [u8]>,
    pairs: Vec<[Cow<'a, str>; 2]>,
}

#[derive(Default)]
pub struct Collected {
    bodies: Vec<Span>,
    headers: EventHeaders,
}

impl<'a> Collector<'a> {
    pub fn body(&mut self, place: Range<usize>) -> io::Result<()> {
        at_most(MAX_BATCH_EVENTS, self.collected.bodies.len() + 1, "events in a call")?;
        at_most(MAX_EVENT_BYTES, place.len(), "bytes in a body")?;
        self.collected.bodies.push(place.into());
        Ok(())
    }

    /// If `rest` begins with the headers of the event before, takes them again and returns their length.
    pub fn repeat_headers(&mut self, rest: &[u8]) -> Option<usize> {
        // A map's encoding marks its own end, so the same bytes are the same map.
        let previous = self.previous.filter(|previous| rest.starts_with(previous))?;
        self.collected.headers.repeat();
        Some(previous.len())
    }

    pub fn header(&mut self, name: &'a [u8], value: &'a [u8]) -> io::Result<()> {
        // Java also reads what is not UTF-8 as replacement characters. The strict check is the faster.
        let text = |bytes| str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
        let (name, value) = (text(name), text(value));
        self.header_bytes += name.len() + value.len() + 2 * size_of::<Span>();
        self.pairs.push([name, value]);
        at_most(MAX_HEADERS, self.pairs.len(), "headers on an event")?;
        at_most(MAX_BATCH_BYTES, self.header_bytes, "bytes of headers in a call")
    }

    pub fn end_headers(&mut self, encoded: &'a [u8]) {
        self.collected.headers.push(self.pairs.iter().map(|[name, value]| (&**name, &**value)));
        self.pairs.clear();
        self.previous = Some(encoded);
    }

    pub fn finish(self) -> Collected {
        self.collected
    }
}

impl Collected {
    pub fn into_batch(self, request: Vec<u8>) -> Batch {
        Batch::from_spans(request, self.bodies).with_event_headers(self.headers)
    }
}

fn at_most(limit: usize, count: usize, what: &str) -> io::Result<()> {
    if count <= limit { Ok(()) } else { Err(invalid(format_args!("it sent more than {limit} {what}"))) }
}
