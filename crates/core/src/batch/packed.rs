//! The one encoding of a batch, for the file channel, the hop and dead letters. docs/formats.md has the layout.

use super::column::{Column, TextsBuilder, Values};
use super::{Batch, EventHeaders, Headers, Inner, Span};
use crate::counts::Tag;
use crate::limits::{KIB, MAX_BATCH_BYTES, MAX_BATCH_EVENTS, MAX_HEADERS};
use crate::{Error, ErrorKind, Result};
use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const VERSION: u8 = 1;
/// Without the size of the tables, and the tag.
const HEAD_BYTES: usize = 19;
const IS_LINES: u8 = 1;
const HAS_TAG: u8 = 2;
const HAS_LARGE_TABLES: u8 = 4;
// What the tables that find a batch's headers take once unpacked. One byte of the index may stand for a whole cell.
const SHARED_HEADER_BYTES: usize = 48;
const OWN_HEADER_BYTES: usize = 16;
/// For a run, and again for each of its events.
const RUN_BYTES: usize = 4;
const COLUMN_BYTES: usize = 128;
const CELL_BYTES: usize = 8;
/// Every body is followed by a line feed, and headers gain lengths, so a batch at the limit packs to a little more.
const MAX_SECTION_BYTES: usize = MAX_BATCH_BYTES + 8 * MAX_BATCH_EVENTS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    None = 0,
    Lz4 = 1,
    Zstd = 2,
}

/// An encoded batch. Its sizes are checked, its contents only when it is unpacked.
#[derive(Clone, Debug)]
pub struct Packed {
    codec: Codec,
    /// No body holds a line feed, so the index has no lengths.
    is_lines: bool,
    events: u32,
    /// The size of the headers' tables, if they are too large to go uncounted. Unpacking holds the sender to it.
    large_tables: Option<u32>,
    tag: Option<Arc<Tag>>,
    head: Bytes,
    index: Section,
    bodies: Section,
}

#[derive(Clone, Debug)]
struct Section {
    bytes: Bytes,
    plain_len: usize,
}

impl Packed {
    /// The longest encoding, even of data that a codec makes larger.
    pub const MAX_BYTES: usize = 2 * (MAX_SECTION_BYTES + MAX_SECTION_BYTES / 128) + HEAD_BYTES + 4 + Tag::MAX_BYTES;

    pub(super) fn new(batch: &Batch, codec: Codec) -> Self {
        let bodies = batch.lines(0..batch.len());
        let is_lines = batch.0.is_lines || memchr::memchr_iter(b'\n', &bodies).count() == batch.len();
        let (index, table_bytes) = write_index(batch, is_lines);
        let (index, bodies) = (codec.compress(index.into()), codec.compress(bodies));
        let (events, tag) = (batch.len() as u32, batch.1.clone());
        let packed = Self { codec, is_lines, events, large_tables: None, tag, head: Bytes::new(), index, bodies };
        let large_tables = (table_bytes > packed.table_room()).then(|| table_bytes.try_into().unwrap_or(u32::MAX));
        Self { large_tables, ..packed }.with_head()
    }

    pub(super) fn compressed(&self, codec: Codec) -> Self {
        if self.codec != Codec::None {
            return self.clone();
        }
        let [index, bodies] = [&self.index, &self.bodies].map(|section| codec.compress(section.bytes.clone()));
        Self { codec, index, bodies, ..self.clone() }.with_head()
    }

    pub(super) fn tag(&self) -> Option<&Arc<Tag>> {
        self.tag.as_ref()
    }

    pub(super) fn with_tag(self, tag: Option<Arc<Tag>>) -> Self {
        Self { tag, ..self }.with_head()
    }

    fn with_head(self) -> Self {
        let Self { codec, is_lines, events, large_tables, ref tag, ref index, ref bodies, .. } = self;
        let mut head = Vec::with_capacity(4 * HEAD_BYTES);
        let flags = u8::from(is_lines) * IS_LINES
            + u8::from(tag.is_some()) * HAS_TAG
            + u8::from(large_tables.is_some()) * HAS_LARGE_TABLES;
        head.put_slice(&[VERSION, codec as u8, flags]);
        for field in [events as usize, index.bytes.len(), index.plain_len, bodies.plain_len] {
            head.put_u32_le(field as u32);
        }
        large_tables.into_iter().for_each(|bytes| head.put_u32_le(bytes));
        if let Some(tag) = tag {
            postcard::to_io(&**tag, &mut head).expect("writing to memory");
        }
        Self { head: head.into(), ..self }
    }

    /// Reads what [`Self::parts`] gave, without a copy. `bytes` should not be a small slice of a large buffer.
    pub fn parse(mut bytes: Bytes) -> Result<Self> {
        if bytes.len() < HEAD_BYTES {
            return Err(malformed("it is cut short"));
        }
        Self::check_version(&bytes)?;
        bytes.advance(1);
        let codecs = [Codec::None, Codec::Lz4, Codec::Zstd];
        let codec = *codecs.get(bytes.get_u8() as usize).ok_or_else(|| malformed("its codec is unknown"))?;
        let flags = bytes.get_u8();
        let [events, index_len, index_plain, bodies_plain] = [(); 4].map(|()| bytes.get_u32_le() as usize);
        if events > MAX_BATCH_EVENTS || index_plain.max(bodies_plain) > MAX_SECTION_BYTES {
            return Err(malformed("it is larger than any batch may be"));
        }
        let large_tables = (flags & HAS_LARGE_TABLES != 0).then(|| bytes.try_get_u32_le());
        let large_tables = large_tables.transpose().map_err(|_| malformed("it is cut short"))?;
        let tag = (flags & HAS_TAG != 0).then(|| take_tag(&mut bytes)).transpose()?;
        if index_len > bytes.len() || events > bodies_plain {
            return Err(malformed("its lengths disagree"));
        }
        let index = Section { bytes: bytes.split_to(index_len), plain_len: index_plain };
        let bodies = Section { bytes, plain_len: bodies_plain };
        let (is_lines, events) = (flags & IS_LINES != 0, events as u32);
        Ok(Self { codec, is_lines, events, large_tables, tag, head: Bytes::new(), index, bodies }.with_head())
    }

    /// Fails for the bytes of a newer flumen, which must not be taken for damage.
    pub fn check_version(bytes: &[u8]) -> Result<()> {
        match bytes.first() {
            Some(&VERSION) | None => Ok(()),
            Some(version) => Err(malformed(&format!("it has format {version}, and this flumen reads {VERSION}"))),
        }
    }

    /// The encoding, in pieces for a vectored write.
    pub fn parts(&self) -> [&[u8]; 3] {
        [&self.head, &self.index.bytes, &self.bodies.bytes]
    }

    pub fn encoded_len(&self) -> usize {
        self.head.len() + self.index.bytes.len() + self.bodies.bytes.len()
    }

    pub fn events(&self) -> usize {
        self.events as usize
    }

    pub(super) fn held_bytes(&self) -> usize {
        size_of::<Self>() + self.encoded_len()
    }

    pub(super) fn plain_bytes(&self) -> usize {
        let tables = self.large_tables.unwrap_or(0) as usize;
        self.index.plain_len + self.bodies.plain_len + self.events() * size_of::<Span>() + tables
    }

    fn table_room(&self) -> usize {
        self.large_tables.map_or_else(|| self.plain_bytes().max(4 * KIB), |bytes| bytes as usize)
    }

    pub(super) fn unpack(&self) -> Result<Batch> {
        let (index, bytes) = (self.codec.decompress(&self.index)?, self.codec.decompress(&self.bodies)?);
        let mut index = Index { rest: &index, table_room: self.table_room() };
        let shared = Headers::from_iter(index.headers()?);
        let own = index.event_headers(self.events())?;
        let buffer_bytes = bytes.len();
        let bodies = if !self.is_lines {
            Inner { spans: index.spans(self.events(), bytes.len())?, bytes, buffer_bytes, ..Inner::default() }
        } else if bytes.last().is_none_or(|&last| last == b'\n') {
            let lines = Inner::of_lines(bytes, buffer_bytes, self.events());
            lines
                .filter(|it| it.spans.len() == self.events())
                .ok_or_else(|| malformed("its count of events is wrong"))?
        } else {
            return Err(malformed("its last line has no end"));
        };
        let mut inner = Inner { shared, own: own.into(), ..bodies };
        while !index.rest.is_empty() {
            if inner.columns.len() == MAX_HEADERS {
                return Err(malformed("an event has too many headers"));
            }
            inner.columns.push(index.column(self.events())?.into());
        }
        Ok(Batch(Arc::new(inner), self.tag.clone()))
    }
}

impl Batch {
    /// Fails, with the reason, for a batch that has grown so far that it could be packed and not unpacked.
    pub fn check_limits(&self) -> Result<(), &'static str> {
        let Inner { shared, own, columns, .. } = &*self.0;
        let (of_columns, of_lengths) = (columns.iter().map(|it| it.packed_bytes()).sum::<usize>(), 4 * self.len());
        let header_bytes = shared.bytes() + own.packed_bytes() + of_columns + of_lengths;
        if shared.iter().len().max(columns.len()) > MAX_HEADERS {
            Err("would have more than 10,000 headers")
        } else if self.len() > MAX_BATCH_EVENTS {
            Err("would be in a batch of more than 4,000,000 events")
        } else if header_bytes.max(self.body_bytes(0..self.len()) + self.len()) > MAX_SECTION_BYTES {
            Err("would be in a batch whose bodies or headers take more than 128 MiB")
        } else {
            Ok(())
        }
    }
}

fn take_tag(bytes: &mut Bytes) -> Result<Arc<Tag>> {
    let most = &bytes[..bytes.len().min(Tag::MAX_BYTES)];
    let (tag, rest) = postcard::take_from_bytes(most).map_err(|_| malformed("its tag is unreadable"))?;
    bytes.advance(most.len() - rest.len());
    Ok(Arc::new(tag))
}

impl Codec {
    fn compress(self, plain: Bytes) -> Section {
        let plain_len = plain.len();
        let compressed = match self {
            Self::None => return Section { bytes: plain, plain_len },
            Self::Lz4 => lz4::block::compress(&plain, None, false),
            Self::Zstd => zstd::bulk::compress(&plain, 1),
        };
        // Copied, since the codec's buffer is as large as the input.
        Section { bytes: Bytes::copy_from_slice(&compressed.expect("the buffer fits any input")), plain_len }
    }

    fn decompress(self, section: &Section) -> Result<Bytes> {
        let plain = match self {
            Self::None => Ok(section.bytes.clone()),
            Self::Lz4 => lz4::block::decompress(&section.bytes, Some(section.plain_len as i32)).map(Bytes::from),
            Self::Zstd => zstd::bulk::decompress(&section.bytes, section.plain_len).map(Bytes::from),
        };
        plain.ok().filter(|plain| plain.len() == section.plain_len).ok_or_else(|| malformed("it does not decompress"))
    }
}

/// Shared headers, then runs of events with their own headers, the bodies' lengths if they are needed, and columns.
/// Also gives the size of the tables that these unpack to.
fn write_index(batch: &Batch, is_lines: bool) -> (Vec<u8>, usize) {
    fn put(index: &mut Vec<u8>, value: impl Serialize) {
        postcard::to_io(&value, index).expect("writing to memory");
    }
    fn put_headers<'a>(index: &mut Vec<u8>, headers: impl ExactSizeIterator<Item = (&'a str, &'a str)>) {
        put(index, headers.len());
        headers.for_each(|header| put(index, header));
    }
    let mut index = Vec::new();
    let mut table_bytes =
        batch.0.shared.iter().len() * SHARED_HEADER_BYTES + batch.0.columns.len() * column_bytes(batch.len());
    put_headers(&mut index, batch.0.shared.iter());
    for (first, len) in batch.0.own.runs() {
        table_bytes += (1 + len) * RUN_BYTES + batch.0.own.iter(first).len() * OWN_HEADER_BYTES;
        put(&mut index, len);
        put_headers(&mut index, batch.0.own.iter(first));
    }
    put(&mut index, 0usize);
    if !is_lines {
        batch.bodies().for_each(|body| put(&mut index, body.len()));
    }
    for column in &batch.0.columns {
        put(&mut index, (&*column.name, matches!(column.values, Values::Numbers(..))));
        if let Values::Numbers(numbers, _) = &column.values {
            let mut before = 0;
            numbers.iter().for_each(|&it| put(&mut index, it.wrapping_sub(std::mem::replace(&mut before, it))));
            continue;
        }
        for event in 0..batch.len() {
            match column.get(event) {
                _ if event > 0 && column.repeats_at(event) => put(&mut index, Cell::Repeated),
                Some(text) => put(&mut index, Cell::Text(text)),
                None => put(&mut index, Cell::Absent),
            }
        }
    }
    (index, table_bytes)
}

fn column_bytes(events: usize) -> usize {
    COLUMN_BYTES + events * CELL_BYTES
}

/// An event's value in a column of text.
#[derive(Serialize, Deserialize)]
enum Cell<'a> {
    Absent,
    Repeated,
    Text(&'a str),
}

struct Index<'a> {
    rest: &'a [u8],
    table_room: usize,
}

impl<'a> Index<'a> {
    fn take<T: Deserialize<'a>>(&mut self) -> Result<T> {
        let (value, rest) = postcard::take_from_bytes(self.rest).map_err(|_| malformed("its index is unreadable"))?;
        self.rest = rest;
        Ok(value)
    }

    fn spend(&mut self, table_bytes: usize) -> Result<()> {
        let left = self.table_room.checked_sub(table_bytes);
        self.table_room = left.ok_or_else(|| malformed("its headers take more memory than it says"))?;
        Ok(())
    }

    fn headers(&mut self) -> Result<Vec<(&'a str, &'a str)>> {
        let mut headers = Vec::new();
        self.headers_into(&mut headers)?;
        self.spend(headers.len() * SHARED_HEADER_BYTES).map(|()| headers)
    }

    fn headers_into(&mut self, headers: &mut Vec<(&'a str, &'a str)>) -> Result<()> {
        match self.take()? {
            count @ ..=MAX_HEADERS => (0..count).try_for_each(|_| self.take().map(|header| headers.push(header))),
            _ => Err(malformed("an event has too many headers")),
        }
    }

    fn event_headers(&mut self, events: usize) -> Result<EventHeaders> {
        let (mut own, mut headers) = (EventHeaders::default(), Vec::new());
        loop {
            match self.take::<usize>()? {
                0 if own.events() == 0 || own.events() == events => return Ok(own),
                run if run > 0 && run <= events - own.events() => {
                    self.headers_into(&mut headers)?;
                    self.spend((1 + run) * RUN_BYTES + headers.len() * OWN_HEADER_BYTES)?;
                    own.push(headers.drain(..));
                    own.repeat_times(run - 1);
                }
                _ => return Err(malformed("its headers do not match its events")),
            }
        }
    }

    fn column(&mut self, events: usize) -> Result<Column> {
        self.spend(column_bytes(events))?;
        let (name, is_numbers) = self.take()?;
        if is_numbers {
            let (mut numbers, mut number) = (Vec::with_capacity(events), 0i64);
            for _ in 0..events {
                number = number.wrapping_add(self.take()?);
                numbers.push(number);
            }
            return Ok(Column::numbers(name, numbers));
        }
        let mut texts = TextsBuilder::default();
        for _ in 0..events {
            match self.take()? {
                Cell::Absent => texts.push(None),
                Cell::Repeated => texts.repeat(),
                Cell::Text(text) => texts.push(Some(text)),
            }
        }
        Ok(texts.finish(events).named(name))
    }

    fn spans(&mut self, events: usize, buffer_len: usize) -> Result<Vec<Span>> {
        let mut start = 0;
        (0..events)
            .map(|_| match self.take::<usize>()? {
                len if len < buffer_len - start => {
                    start += len + 1;
                    Ok(Span::from(start - len - 1..start - 1))
                }
                _ => Err(malformed("a body is longer than the batch")),
            })
            .collect()
    }
}

fn malformed(why: &str) -> Error {
    Error::new(ErrorKind::Rejected, format_args!("cannot read a batch: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    fn random_batch(rng: &mut Rng) -> Batch {
        let alphabet: &[u8] = if rng.bool() { b"ab\r\xff" } else { b"ab\n" };
        let bodies: Vec<Vec<u8>> = (0..rng.usize(..20))
            .map(|_| (0..rng.usize(..9)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect())
            .collect();
        let batch = Batch::from_bodies(&bodies).with_shared_headers([("host", "é")].into_iter().collect());
        let batch = batch.with_tag(rng.bool().then(|| Tag::new(crate::counts::Hour(rng.u32(..)), "é/a1", "r1").into()));
        let mut own = EventHeaders::default();
        for event in 0..bodies.len() {
            match rng.u8(..3) {
                0 if event > 0 => own.repeat(),
                1 => own.push([]),
                _ => own.push([("host", "own"), ("n", event.to_string().as_str())]),
            }
        }
        let batch = if rng.bool() { batch.with_event_headers(own) } else { batch };
        let mut edit = crate::batch::Edit::new(&batch);
        for event in 0..batch.len() {
            edit.keep(event);
            rng.choice(["", "set"]).filter(|_| rng.u8(..4) == 0).inspect(|value| edit.set_header("n", value));
        }
        let numbers = bodies.iter().map(|_| rng.i64(..)).collect();
        if rng.u8(..4) == 0 { edit.finish().with_number_header("offset", numbers) } else { edit.finish() }
    }

    type Event<'a> = (&'a [u8], Vec<(&'a str, &'a str)>);

    fn contents(batch: &Batch) -> Vec<Event<'_>> {
        (0..batch.len()).map(|event| (batch.body(event), batch.headers(event).collect())).collect()
    }

    #[test]
    fn any_batch_survives_any_codec() {
        let mut rng = Rng::with_seed(1);
        for codec in [Codec::None, Codec::Lz4, Codec::Zstd].repeat(200) {
            let batch = random_batch(&mut rng);
            let packed = Packed::new(&batch, Codec::None).compressed(codec);
            let read = Packed::parse(packed.parts().concat().into()).unwrap().unpack().unwrap();
            assert_eq!((contents(&read), read.tag()), (contents(&batch), batch.tag()));
        }
    }

    #[test]
    fn headers_that_unpack_to_much_are_counted_or_refused() {
        let bare = || Batch::from_lines(vec![b'\n'; 1024]);
        let columns = (0..100).fold(bare(), |batch, name| batch.with_number_header(&name.to_string(), vec![0; 1024]));
        let mut own = EventHeaders::default();
        (0..1024).for_each(|_| own.push([("", ""); 64]));
        for batch in [columns, bare().with_event_headers(own)] {
            let honest = Packed::parse(Packed::new(&batch, Codec::Lz4).parts().concat().into()).unwrap();
            assert!(honest.unpack().unwrap().held_bytes() <= honest.plain_bytes());
            for large_tables in [None, honest.large_tables.map(|bytes| bytes - 1)] {
                let error = Packed { large_tables, ..honest.clone() }.unpack().unwrap_err();
                assert!(error.to_string().contains("more memory than it says"), "{error}");
            }
        }
    }

    #[test]
    fn damaged_bytes_give_an_error_or_a_readable_batch() {
        let mut rng = Rng::with_seed(2);
        let mut refused = 0;
        for codec in [Codec::None, Codec::Lz4].repeat(2000) {
            let mut bytes = Packed::new(&random_batch(&mut rng), codec).parts().concat();
            let at = rng.usize(..bytes.len());
            bytes[at] ^= 1 << rng.u8(..3);
            match Packed::parse(bytes.into()).and_then(|packed| packed.unpack()) {
                Ok(batch) => assert_eq!(contents(&batch).len(), batch.len()),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 1000);
    }
}
