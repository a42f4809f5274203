//! The unit that everything is paid for: many events in one buffer.

mod column;
mod edit;
mod headers;
mod packed;

pub use edit::Edit;
pub use headers::{EventHeaders, Headers};
pub use packed::{Codec, Packed};

use bytes::Bytes;
use column::{Column, Values};
use std::ops::Range;
use std::sync::Arc;

/// Events that share a buffer. Clones share everything.
#[derive(Clone, Debug, Default)]
pub struct Batch(Arc<Inner>);

#[derive(Clone, Debug, Default)]
struct Inner {
    bytes: Bytes,
    /// The size of the allocation behind `bytes`.
    buffer_bytes: usize,
    spans: Vec<Span>,
    /// The buffer is exactly the bodies, each followed by a line feed and holding none.
    is_lines: bool,
    shared: Headers,
    /// Those that events arrived with. They win over `shared`.
    own: Arc<EventHeaders>,
    /// Those that were set one name at a time. They win over `own`.
    columns: Vec<Arc<Column>>,
}

/// Where a body lies in its batch's buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl From<Range<usize>> for Span {
    #[inline]
    fn from(range: Range<usize>) -> Self {
        let offset = |at| u32::try_from(at).expect("a batch is far below 4 GiB");
        Self { start: offset(range.start), end: offset(range.end) }
    }
}

impl Batch {
    /// One event for each line. The text must end in a line feed, or be empty. Carriage returns stay.
    pub fn from_lines(text: Vec<u8>) -> Self {
        let (bytes, buffer_bytes) = freeze(text);
        Self(Arc::new(Inner::of_lines(bytes, buffer_bytes)))
    }

    /// Events whose bodies lie anywhere in the buffer.
    pub fn from_spans(buffer: Vec<u8>, spans: Vec<Span>) -> Self {
        let (bytes, buffer_bytes) = freeze(buffer);
        Self(Arc::new(Inner { bytes, buffer_bytes, spans, ..Inner::default() }))
    }

    /// Copies the bodies.
    pub fn from_bodies(bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut buffer = Vec::new();
        let spans = bodies.into_iter().map(|body| append(&mut buffer, body.as_ref())).collect();
        Self::from_spans(buffer, spans)
    }

    /// Sets the headers that every event has.
    pub fn with_shared_headers(mut self, headers: Headers) -> Self {
        Arc::make_mut(&mut self.0).shared = headers;
        self
    }

    /// Sets the headers that vary. They win over shared ones of the same name.
    pub fn with_event_headers(mut self, headers: EventHeaders) -> Self {
        assert_eq!(headers.events(), self.len(), "each event needs its headers");
        Arc::make_mut(&mut self.0).own = headers.into();
        self
    }

    /// Sets a header to a number for each event. It is stored, and packed, without being made text.
    pub fn with_number_header(mut self, name: &str, numbers: Vec<i64>) -> Self {
        assert_eq!(numbers.len(), self.len(), "each event needs its number");
        Arc::make_mut(&mut self.0).set_column(Column::numbers(name, numbers));
        self
    }

    /// Each event's value of a header, if [`Self::with_number_header`] set it.
    pub fn numbers(&self, name: &str) -> Option<&[i64]> {
        match &self.0.column(name)?.values {
            Values::Numbers(numbers, _) => Some(numbers),
            Values::Text(_) => None,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.spans.is_empty()
    }

    pub fn spans(&self) -> &[Span] {
        &self.0.spans
    }

    #[inline]
    pub fn body(&self, event: usize) -> &[u8] {
        &self.0.bytes[self.0.spans[event].range()]
    }

    pub fn bodies(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.spans.iter().map(|span| &self.0.bytes[span.range()])
    }

    /// The length of these events' bodies together.
    pub fn body_bytes(&self, events: Range<usize>) -> usize {
        match &self.0.spans[events] {
            spans @ [first, .., last] if self.0.is_lines => (last.end - first.start) as usize + 1 - spans.len(),
            spans => spans.iter().map(|span| span.range().len()).sum(),
        }
    }

    /// These events' bodies, each followed by a line feed. No copy is made if the buffer already reads so.
    pub fn lines(&self, events: Range<usize>) -> Bytes {
        let Inner { bytes, spans, is_lines, .. } = &*self.0;
        let spans = &spans[events.clone()];
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else { return Bytes::new() };
        let in_place = *is_lines
            || (spans.windows(2).all(|pair| pair[0].end + 1 == pair[1].start)
                && spans.iter().all(|span| bytes.get(span.end as usize) == Some(&b'\n')));
        if in_place {
            return bytes.slice(first.start as usize..=last.end as usize);
        }
        let mut text = Vec::with_capacity(self.body_bytes(events) + spans.len());
        for span in spans {
            text.extend_from_slice(&bytes[span.range()]);
            text.push(b'\n');
        }
        text.into()
    }

    #[inline]
    pub fn header(&self, event: usize, name: &str) -> Option<&str> {
        self.0.header(event, name)
    }

    pub fn headers(&self, event: usize) -> impl Iterator<Item = (&str, &str)> {
        self.headers_with(event, |_| true)
    }

    /// As [`Self::headers`], without those that [`Self::with_number_header`] set.
    #[inline]
    pub fn text_headers(&self, event: usize) -> impl Iterator<Item = (&str, &str)> {
        self.headers_with(event, |column| matches!(column.values, Values::Text(_)))
    }

    #[inline]
    fn headers_with(&self, event: usize, wanted: impl Fn(&Column) -> bool) -> impl Iterator<Item = (&str, &str)> {
        let shared = self.0.shared.iter().filter(move |(name, _)| self.0.own.get(event, name).is_none());
        let shows = move |(name, _): &(&str, &str)| self.0.column(name).is_none_or(|over| over.get(event).is_none());
        let columns = self.0.columns.iter().filter(move |column| wanted(column));
        let set = columns.filter_map(move |column| Some((&*column.name, column.get(event)?)));
        shared.chain(self.0.own.iter(event)).filter(shows).chain(set)
    }

    /// Splits the batch into stretches of events known to have the same headers, so that whatever depends on headers
    /// is worked out once for each.
    pub fn header_runs(&self) -> impl Iterator<Item = Range<usize>> {
        self.runs_over(self.0.columns.iter().map(Arc::as_ref).collect())
    }

    /// As [`Self::header_runs`], but other headers than these may differ within a stretch.
    pub fn header_runs_of<'a>(&'a self, names: &[&str]) -> impl Iterator<Item = Range<usize>> + use<'a> {
        self.runs_over(names.iter().filter_map(|name| self.0.column(name)).collect())
    }

    fn runs_over<'a>(&'a self, columns: Vec<&'a Column>) -> impl Iterator<Item = Range<usize>> {
        let (own, len, mut start) = (&*self.0.own, self.len(), 0);
        let may_vary = own.events() > 0 || !columns.is_empty();
        std::iter::from_fn(move || {
            let differs = |&at: &usize| !(own.are_same(at - 1, at) && columns.iter().all(|it| it.repeats_at(at)));
            let end = if may_vary { (start + 1..len).find(differs).unwrap_or(len) } else { len };
            (start < len).then(|| std::mem::replace(&mut start, end)..end)
        })
    }

    /// A copy of some events, which does not keep this batch's buffer alive.
    pub fn select(&self, events: impl Iterator<Item = usize> + Clone) -> Self {
        let mut part = self.part(events);
        Arc::make_mut(&mut part.0).move_bodies();
        part
    }

    /// The memory that the batch keeps alive.
    pub fn held_bytes(&self) -> usize {
        let Inner { buffer_bytes, spans, shared, own, columns, .. } = &*self.0;
        let headers = shared.bytes() + own.held_bytes() + columns.iter().map(|it| it.held_bytes()).sum::<usize>();
        size_of::<Inner>() + buffer_bytes + spans.capacity() * size_of::<Span>() + headers
    }
}

impl Inner {
    #[inline]
    fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().map(Arc::as_ref).find(|column| *column.name == *name)
    }

    #[inline]
    fn header(&self, event: usize, name: &str) -> Option<&str> {
        let set = self.column(name).and_then(|column| column.get(event));
        set.or_else(|| self.own.get(event, name)).or_else(|| self.shared.get(name))
    }

    /// The values that it replaces are removed, not hidden: they may be secret, and a packed batch would hold them.
    fn set_column(&mut self, mut column: Column) {
        let name = column.name.clone();
        if self.header_names().any(|other| *other == *name) {
            column = column.over(|event| self.header(event, &name));
            self.remove_headers(|other| *other == *name);
        }
        self.columns.push(column.into());
    }

    /// Of all events, with repeats.
    fn header_names(&self) -> impl Iterator<Item = &str> {
        let set = self.columns.iter().map(|column| &*column.name);
        set.chain(self.shared.iter().map(|(name, _)| name)).chain(self.own.names())
    }

    fn remove_headers(&mut self, mut remove: impl FnMut(&str) -> bool) {
        self.columns.retain(|column| !remove(&column.name));
        self.shared = self.shared.iter().filter(|(name, _)| !remove(name)).collect();
        if self.own.names().any(&mut remove) {
            self.own = self.own.without(remove).into();
        }
    }

    /// To a buffer that holds nothing else.
    fn move_bodies(&mut self) {
        let mut out = Vec::with_capacity(self.spans.iter().map(|span| span.range().len() + 1).sum());
        self.spans.iter_mut().for_each(|span| *span = append(&mut out, &self.bytes[span.range()]));
        (self.bytes, self.buffer_bytes) = freeze(out);
    }

    fn of_lines(bytes: Bytes, buffer_bytes: usize) -> Self {
        assert!(bytes.last().is_none_or(|&last| last == b'\n'), "the last line must be whole");
        assert!(u32::try_from(bytes.len()).is_ok(), "a batch is far below 4 GiB");
        let mut spans = Vec::with_capacity(memchr::memchr_iter(b'\n', &bytes).count());
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &bytes) {
            spans.push(Span { start, end: end as u32 });
            start = end as u32 + 1;
        }
        Self { bytes, buffer_bytes, spans, is_lines: true, ..Self::default() }
    }
}

/// Adds a body and its line feed to a buffer.
#[inline]
fn append(out: &mut Vec<u8>, body: &[u8]) -> Span {
    out.extend_from_slice(body);
    out.push(b'\n');
    (out.len() - 1 - body.len()..out.len() - 1).into()
}

/// A few lines read into a large buffer move to a small one, so that they do not pin it.
fn freeze(buffer: Vec<u8>) -> (Bytes, usize) {
    let buffer = if buffer.len() < buffer.capacity() / 2 { buffer.as_slice().to_vec() } else { buffer };
    let held = buffer.capacity();
    (buffer.into(), held)
}

/// A batch in whichever form it arrived. A relay passes a packed one on without reading it.
#[derive(Clone, Debug)]
pub enum Events {
    Plain(Batch),
    Packed(Packed),
}

impl Events {
    pub fn len(&self) -> usize {
        match self {
            Self::Plain(batch) => batch.len(),
            Self::Packed(packed) => packed.events(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn held_bytes(&self) -> usize {
        match self {
            Self::Plain(batch) => batch.held_bytes(),
            Self::Packed(packed) => packed.held_bytes(),
        }
    }

    /// The memory that the events take once they are unpacked, roughly.
    pub fn plain_bytes(&self) -> usize {
        match self {
            Self::Plain(batch) => batch.held_bytes(),
            Self::Packed(packed) => packed.plain_bytes(),
        }
    }

    /// Heavy: call it inside [`crate::Env::blocking`]. What is compressed already keeps its codec.
    pub fn pack(&self, codec: Codec) -> Packed {
        match self {
            Self::Plain(batch) => Packed::new(batch, codec),
            Self::Packed(packed) => packed.compressed(codec),
        }
    }

    /// Heavy: call it inside [`crate::Env::blocking`].
    pub fn unpack(&self) -> crate::Result<Batch> {
        match self {
            Self::Plain(batch) => Ok(batch.clone()),
            Self::Packed(packed) => packed.unpack(),
        }
    }
}

impl From<Batch> for Events {
    fn from(batch: Batch) -> Self {
        Self::Plain(batch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adjacent_lines_are_one_slice_of_the_buffer() {
        let batch = Batch::from_lines(b"a\n\nccc\n".to_vec());
        assert_eq!(batch.bodies().collect::<Vec<_>>(), [&b"a"[..], b"", b"ccc"]);
        assert_eq!(batch.lines(1..3), "\nccc\n");
        assert_eq!(batch.lines(0..3).as_ptr(), batch.body(0).as_ptr());
        assert_eq!(batch.body_bytes(0..3), 4);
    }

    #[test]
    fn scattered_bodies_are_joined() {
        let batch = Batch::from_spans(b"a\r\nbb".to_vec(), vec![(0..1).into(), (3..5).into()]);
        assert_eq!(batch.lines(0..2), "a\nbb\n");
    }

    #[test]
    fn a_small_batch_does_not_pin_a_large_buffer() {
        let mut buffer = Vec::with_capacity(1 << 20);
        buffer.extend_from_slice(b"one line\n");
        assert!(Batch::from_lines(buffer).held_bytes() < 1000);
    }

    #[test]
    fn own_headers_win_and_form_runs() {
        let mut own = EventHeaders::default();
        own.push([("k", "own")]);
        own.repeat();
        own.push([]);
        let batch = Batch::from_bodies(["a", "b", "c"])
            .with_shared_headers([("k", "shared")].into_iter().collect())
            .with_event_headers(own);
        assert_eq!(batch.header_runs().collect::<Vec<_>>(), [0..2, 2..3]);
        assert_eq!(batch.headers(1).collect::<Vec<_>>(), [("k", "own")]);
        assert_eq!(batch.select([2].into_iter()).header(0, "k"), Some("shared"));
    }
}
