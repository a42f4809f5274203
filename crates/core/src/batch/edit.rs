//! Makes batches from batches, with no allocation per event.

use super::column::TextsBuilder;
use super::{Batch, Inner, Span, append, freeze};
use crate::limits::MIB;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

/// Each header that becomes a shared one is compared with all the others.
const MOST_MADE_SHARED: usize = 64;

/// Builds a batch event by event. Each new event comes from one of the input, and starts with that one's headers.
/// An input event may be used any number of times. Until a body is written, the result shares the input's buffer.
///
/// ```ignore
/// let mut edit = Edit::new(&batch);
/// for (event, body) in batch.bodies().enumerate() {
///     edit.write(event, |out| out.extend(body.iter().rev()));
///     edit.set_header("reversed", "true");
/// }
/// edit.finish()
/// ```
pub struct Edit {
    input: Batch,
    /// For each new event, the one that it comes from.
    origins: Vec<u32>,
    /// In `written` if there is one, and else in the input's buffer.
    spans: Vec<Span>,
    /// Bodies, each followed by a line feed.
    written: Option<Vec<u8>>,
    /// The headers that were set, by name.
    headers: Vec<(String, TextsBuilder)>,
}

impl Edit {
    pub fn new(input: &Batch) -> Self {
        // A large batch may be edited a part at a time.
        let room = input.len().min(16_384);
        let (origins, spans) = (Vec::with_capacity(room), Vec::with_capacity(room));
        Self { input: input.clone(), origins, spans, written: None, headers: Vec::new() }
    }

    /// The events so far.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Adds the event with its body as it is.
    #[inline]
    pub fn keep(&mut self, event: usize) {
        self.add_span(event, self.input.0.spans[event]);
    }

    /// Adds an event whose body is this range of the event's body.
    #[inline]
    pub fn slice(&mut self, event: usize, range: Range<usize>) {
        let body = self.input.0.spans[event].range();
        assert!(range.start <= range.end && range.end <= body.len(), "a slice lies within its body");
        self.add_span(event, (body.start + range.start..body.start + range.end).into());
    }

    /// Adds an event whose body is what `body` appends. The buffer holds earlier bodies, which must stay as they are.
    #[inline]
    pub fn write(&mut self, event: usize, body: impl FnOnce(&mut Vec<u8>)) {
        let Ok(()) = self.try_write(event, |out| {
            body(out);
            Ok::<_, Infallible>(())
        });
    }

    /// As [`Self::write`], but if `body` fails, nothing is added.
    #[inline]
    pub fn try_write<T, E>(&mut self, event: usize, body: impl FnOnce(&mut Vec<u8>) -> Result<T, E>) -> Result<T, E> {
        let out = self.written.get_or_insert_with(|| copy_bodies(&self.input, &mut self.spans));
        let start = out.len();
        let result = body(out).inspect_err(|_| out.truncate(start))?;
        self.spans.push((start..out.len()).into());
        self.origins.push(event as u32);
        out.push(b'\n');
        Ok(result)
    }

    #[inline]
    fn add_span(&mut self, event: usize, span: Span) {
        self.origins.push(event as u32);
        self.spans.push(match &mut self.written {
            Some(out) => append(out, &self.input.0.bytes[span.range()]),
            None => span,
        });
    }

    /// Sets a header of the event that was added last.
    #[inline]
    pub fn set_header(&mut self, name: &str, value: &str) {
        let event = self.len().checked_sub(1).expect("an event to change");
        // Names are often of one length, and their first bytes spare most calls of memcmp.
        let is_named = |header: &(String, _)| header.0.bytes().next() == name.bytes().next() && header.0 == name;
        let at = self.headers.iter().position(is_named).unwrap_or_else(|| {
            self.headers.push((name.into(), TextsBuilder::default()));
            self.headers.len() - 1
        });
        self.headers[at].1.set(event, value);
    }

    pub fn finish(mut self) -> Batch {
        let (input, events) = (&*self.input.0, self.len());
        let is_in_step = events == input.spans.len() && (0..).zip(&self.origins).all(|(at, &from)| at == from);
        let has_same_bodies = self.written.is_none() && self.spans == input.spans;
        if is_in_step && has_same_bodies && self.headers.is_empty() {
            return self.input;
        } else if events < self.spans.capacity() / 2 {
            self.spans.shrink_to_fit();
        }
        let (mut shared, origins) = (input.shared.clone(), &self.origins);
        let own = match origins.first().map(|&first| first as usize) {
            // The lines of one file have that file's headers, which are then stored once.
            Some(first)
                if input.own.iter(first).len() <= MOST_MADE_SHARED
                    && origins.iter().all(|&other| input.own.are_same(first, other as usize)) =>
            {
                input.own.iter(first).for_each(|(name, value)| shared.set(name, value));
                Arc::default()
            }
            _ if is_in_step => input.own.clone(),
            _ => input.own.select(origins).into(),
        };
        let columns = input.columns.iter().map(|it| if is_in_step { it.clone() } else { it.select(origins).into() });
        let (bytes, buffer_bytes) = self.written.map_or_else(|| (input.bytes.clone(), input.buffer_bytes), freeze);
        let is_lines = input.is_lines && has_same_bodies;
        let mut inner =
            Inner { bytes, buffer_bytes, spans: self.spans, is_lines, shared, own, columns: columns.collect() };
        self.headers.into_iter().for_each(|(name, texts)| inner.set_column(texts.finish(events).named(&name)));
        Batch(Arc::new(inner), self.input.1)
    }
}

/// Moves the bodies so far into a buffer of their own, with room for a batch somewhat larger than the input.
#[cold]
fn copy_bodies(input: &Batch, spans: &mut [Span]) -> Vec<u8> {
    let Inner { bytes, spans: all, .. } = &*input.0;
    let extent = all.first().zip(all.last()).map_or(0, |(first, last)| last.end.saturating_sub(first.start)) as usize;
    let mut out = Vec::with_capacity((extent + extent / 2).min(2 * MIB));
    spans.iter_mut().for_each(|span| *span = append(&mut out, &bytes[span.range()]));
    out
}

/// Edits of a whole batch. None copies a body, but for [`Batch::compacted`].
impl Batch {
    /// The events for which `keep`, given their place and body, is true.
    pub fn retain(&self, mut keep: impl FnMut(usize, &[u8]) -> bool) -> Self {
        self.part((0..self.len()).filter(|&event| keep(event, self.body(event))))
    }

    /// These events, sharing this batch's buffer.
    pub fn part(&self, events: impl IntoIterator<Item = usize>) -> Self {
        let mut edit = Edit::new(self);
        events.into_iter().for_each(|event| edit.keep(event));
        edit.finish()
    }

    /// Sets a header on every event.
    pub fn with_header(self, name: &str, value: &str) -> Self {
        self.without_headers(|other| other == name).with_header_if_absent(name, value)
    }

    /// Sets a header on the events that lack it.
    pub fn with_header_if_absent(mut self, name: &str, value: &str) -> Self {
        if self.0.shared.get(name).is_none() {
            Arc::make_mut(&mut self.0).shared.set(name, value);
        }
        self
    }

    /// Removes from every event the headers for whose name `remove` is true.
    pub fn without_headers(mut self, mut remove: impl FnMut(&str) -> bool) -> Self {
        if self.0.header_names().any(&mut remove) {
            Arc::make_mut(&mut self.0).remove_headers(remove);
        }
        self
    }

    /// Moves the bodies to a buffer of their own if they fill less than half of the one that they keep alive.
    /// The agent does this once, when a batch has passed all interceptors.
    pub fn compacted(mut self) -> Self {
        let needed = self.body_bytes(0..self.len()) + self.len();
        if needed < self.0.buffer_bytes / 2 {
            Arc::make_mut(&mut self.0).move_bodies();
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::{Codec, EventHeaders, Packed};
    use fastrand::Rng;
    use std::collections::BTreeMap;

    type Event = (Vec<u8>, BTreeMap<String, String>);

    fn events(batch: &Batch) -> Vec<Event> {
        let event = |at| {
            let headers: BTreeMap<_, _> = batch.headers(at).map(|(name, value)| (name.into(), value.into())).collect();
            assert_eq!(headers.len(), batch.headers(at).count(), "a name appears twice");
            (batch.body(at).to_vec(), headers)
        };
        (0..batch.len()).map(event).collect()
    }

    fn word(rng: &mut Rng) -> &'static str {
        ["a", "b", "c"][rng.usize(..3)]
    }

    fn edit_at_random(rng: &mut Rng, batch: &Batch) -> (Batch, Vec<Event>) {
        let (before, mut after, mut edit) = (events(batch), Vec::new(), Edit::new(batch));
        let (kinds, is_in_step, most_changes) = (rng.u8(1..=4), rng.bool(), rng.usize(..4));
        for step in 0..batch.len() {
            let event = if is_in_step { step } else { rng.usize(..batch.len()) };
            let (mut body, mut headers) = before[event].clone();
            match rng.u8(..kinds) {
                0 => edit.keep(event),
                1 => {
                    edit.slice(event, body.len() / 2..body.len());
                    body.drain(..body.len() / 2);
                }
                2 => {
                    body.push(b'!');
                    edit.write(event, |out| out.extend(&body));
                }
                _ => {
                    let failed = edit.try_write(event, |out| {
                        out.push(b'?');
                        Err::<(), _>(())
                    });
                    assert!(failed.is_err());
                    continue;
                }
            }
            for _ in 0..rng.usize(..=most_changes) {
                let (name, value) = (word(rng), word(rng));
                edit.set_header(name, value);
                headers.insert(name.into(), value.into());
            }
            after.push((body, headers));
        }
        (edit.finish(), after)
    }

    #[test]
    fn any_edits_agree_with_plain_lists_and_maps() {
        let mut rng = Rng::with_seed(1);
        for _ in 0..2000 {
            let mut batch = Batch::from_lines(b"one\n\nthree\nfour\nfive\n".to_vec());
            let mut own = EventHeaders::default();
            for event in 0..batch.len() {
                if event > 0 && rng.bool() { own.repeat() } else { own.push([(word(&mut rng), "own")]) }
            }
            batch = if rng.bool() { batch.with_event_headers(own) } else { batch };
            for _ in 0..6 {
                let (mut expected, name) = (events(&batch), word(&mut rng));
                let headers = expected.iter_mut().map(|event| &mut event.1);
                match rng.u8(..11) {
                    0 => {
                        headers.for_each(|headers| drop(headers.insert(name.into(), "all".into())));
                        batch = batch.with_header(name, "all");
                    }
                    1 => {
                        headers.for_each(|headers| _ = headers.entry(name.into()).or_insert("absent".into()));
                        batch = batch.with_header_if_absent(name, "absent");
                    }
                    2 => {
                        headers.for_each(|headers| drop(headers.remove(name)));
                        batch = batch.without_headers(|other| other == name);
                    }
                    3 => {
                        expected.retain(|event| event.0.len() % 2 == 0);
                        batch = batch.retain(|_, body| body.len() % 2 == 0).compacted();
                    }
                    4 => {
                        let numbers: Vec<_> = (0..batch.len()).map(|_| rng.i64(-1..1)).collect();
                        headers.zip(&numbers).for_each(|(headers, n)| drop(headers.insert(name.into(), n.to_string())));
                        batch = batch.with_number_header(name, numbers.clone());
                        assert_eq!(batch.numbers(name), Some(&*numbers));
                    }
                    5 => batch = Packed::new(&batch, Codec::None).unpack().unwrap(),
                    6 => {
                        expected.reverse();
                        batch = batch.select((0..batch.len()).rev());
                    }
                    _ => (batch, expected) = edit_at_random(&mut rng, &batch),
                }
                assert_eq!(events(&batch), expected);
                assert!(batch.header_runs().flatten().eq(0..batch.len()));
                assert!(batch.header_runs().all(|run| run.clone().all(|at| expected[at].1 == expected[run.start].1)));
                for run in batch.header_runs_of(&[name]) {
                    assert!(
                        run.clone().all(|at| expected[at].1.get(name).map(|it| &**it) == batch.header(run.start, name))
                    );
                }
                let lines: Vec<u8> = expected.iter().flat_map(|event| [&event.0[..], b"\n"].concat()).collect();
                assert_eq!(batch.lines(0..batch.len()), lines);
            }
        }
    }

    #[test]
    fn a_slice_shares_the_buffer_and_counts_all_of_it_until_it_is_compacted() {
        let large = Batch::from_bodies([vec![b'x'; 100_000]]);
        let mut edit = Edit::new(&large);
        edit.slice(0, 10..20);
        let slice = edit.finish();
        assert_eq!(slice.body(0).as_ptr(), large.body(0)[10..].as_ptr());
        assert!(slice.held_bytes() > 100_000);
        assert!(slice.compacted().held_bytes() < 1000);
    }

    #[test]
    fn a_long_value_that_shows_through_every_other_event_is_held_once_and_found_too_long_to_pack() {
        let edited = |events| {
            let batch = Batch::from_bodies(vec![""; events]).with_header("k", &"x".repeat(MIB));
            let mut edit = Edit::new(&batch);
            for event in 0..events {
                edit.keep(event);
                (event % 2 == 0).then(|| edit.set_header("k", "short"));
            }
            edit.finish()
        };
        assert!(edited(400).held_bytes() < 3 * MIB);
        assert!(edited(400).check_limits().is_err());
        assert_eq!(edited(4).check_limits(), Ok(()));
    }

    #[test]
    fn headers_that_few_of_a_million_events_have_are_within_the_limits() {
        let mut edit = Edit::new(&Batch::from_lines(vec![b'\n'; 1_000_000]));
        edit.keep(0);
        (0..17).for_each(|name| edit.set_header(&name.to_string(), "value"));
        (1..1_000_000).for_each(|event| edit.keep(event));
        assert_eq!(edit.finish().check_limits(), Ok(()));
    }

    #[test]
    fn an_event_with_the_most_headers_may_gain_one_and_still_be_unpacked() {
        let names = Vec::from_iter((0..crate::limits::MAX_HEADERS).map(|number| number.to_string()));
        let mut own = EventHeaders::default();
        own.push(names.iter().map(|name| (&**name, "")));
        let mut edit = Edit::new(&Batch::from_bodies(["a"]).with_event_headers(own).with_header("static", ""));
        edit.slice(0, 0..0);
        let batch = edit.finish();
        assert_eq!(batch.check_limits(), Ok(()));
        assert_eq!(Packed::new(&batch, Codec::None).unpack().unwrap().headers(0).count(), names.len() + 1);
    }

    #[test]
    fn a_replaced_value_is_not_packed() {
        let mut own = EventHeaders::default();
        own.push([("a", "secret")]);
        own.push([("a", "kept")]);
        let batch = Batch::from_bodies(["", ""]).with_event_headers(own).with_header("b", "secret");
        let mut edit = Edit::new(&batch);
        edit.keep(0);
        edit.set_header("a", "new");
        edit.keep(1);
        let packed = Packed::new(&edit.finish().with_number_header("b", vec![1, 2]), Codec::None).parts().concat();
        assert_eq!(["secret", "kept"].map(|it| memchr::memmem::find(&packed, it.as_bytes()).is_some()), [false, true]);
    }

    #[test]
    fn neighbours_that_get_equal_headers_form_a_run() {
        let batch = Batch::from_bodies(["a", "a", "b"]);
        let mut edit = Edit::new(&batch);
        for (event, value) in ["a", "a", "b"].into_iter().enumerate() {
            edit.keep(event);
            edit.set_header("first", value);
        }
        assert_eq!(edit.finish().header_runs().collect::<Vec<_>>(), [0..2, 2..3]);
    }
}
