//! The unit that everything is paid for: many events in one buffer.

mod column;
mod edit;
mod headers;
mod layers;
mod lines;
mod packed;

pub use edit::Edit;
pub use headers::{EventHeaders, Headers};
pub use packed::{Codec, Packed};

use crate::counts::Tag;
use bytes::Bytes;
use column::Column;
use std::ops::Range;
use std::sync::Arc;

/// Events that share a buffer. Clones share everything.
#[derive(Clone, Debug, Default)]
pub struct Batch(Arc<Inner>, Option<Arc<Tag>>);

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
        Self(Arc::new(Inner::of_lines(bytes, buffer_bytes, usize::MAX).expect("there is no limit")), None)
    }

    /// Events whose bodies lie anywhere in the buffer.
    pub fn from_spans(buffer: Vec<u8>, spans: Vec<Span>) -> Self {
        let (bytes, buffer_bytes) = freeze(buffer);
        Self(Arc::new(Inner { bytes, buffer_bytes, spans, ..Inner::default() }), None)
    }

    /// Copies the bodies.
    pub fn from_bodies(bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut buffer = Vec::new();
        let spans = bodies.into_iter().map(|body| append(&mut buffer, body.as_ref())).collect();
        Self::from_spans(buffer, spans)
    }

    /// What its events are counted under. Parts and edits of the batch keep it.
    pub fn tag(&self) -> Option<&Arc<Tag>> {
        self.1.as_ref()
    }

    pub fn with_tag(self, tag: Option<Arc<Tag>>) -> Self {
        Self(self.0, tag)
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

    /// These events' bodies with nothing between them, if the buffer reads so.
    pub fn adjoining_bodies(&self, events: Range<usize>) -> Option<Bytes> {
        let spans = &self.0.spans[events];
        let range = spans.first()?.start as usize..spans.last()?.end as usize;
        spans.windows(2).all(|pair| pair[0].end == pair[1].start).then(|| self.0.bytes.slice(range))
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
    /// To a buffer that holds nothing else.
    fn move_bodies(&mut self) {
        let mut out = Vec::with_capacity(self.spans.iter().map(|span| span.range().len() + 1).sum());
        self.spans.iter_mut().for_each(|span| *span = append(&mut out, &self.bytes[span.range()]));
        (self.bytes, self.buffer_bytes) = freeze(out);
    }

    /// `None` if there are more than so many.
    fn of_lines(bytes: Bytes, buffer_bytes: usize, most: usize) -> Option<Self> {
        assert!(bytes.last().is_none_or(|&last| last == b'\n'), "the last line must be whole");
        Some(Self { spans: lines::find(&bytes, most)?, bytes, buffer_bytes, is_lines: true, ..Self::default() })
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

    pub fn tag(&self) -> Option<&Arc<Tag>> {
        match self {
            Self::Plain(batch) => batch.tag(),
            Self::Packed(packed) => packed.tag(),
        }
    }

    pub fn with_tag(self, tag: Option<Arc<Tag>>) -> Self {
        match self {
            Self::Plain(batch) => Self::Plain(batch.with_tag(tag)),
            Self::Packed(packed) => Self::Packed(packed.with_tag(tag)),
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
    fn bodies_adjoin_only_in_their_order_and_without_a_gap() {
        let spans = [0..1, 1..3, 4..5, 3..4].map(Span::from).to_vec();
        let batch = Batch::from_spans(b"abcde".to_vec(), spans);
        let found = [0..2, 2..3, 1..3, 2..4, 0..0].map(|events| batch.adjoining_bodies(events));
        assert_eq!(found, [Some("abc".into()), Some("e".into()), None, None, None]);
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
