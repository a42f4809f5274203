//! The messages between the agent and `InterceptorHost.java`. Numbers have 32 bits and are big-endian.
//!
//! | Message | Head | Contents |
//! |---|---|---|
//! | Request to build | kind, the interceptor's slot, length | Its keys as pairs |
//! | Request to call | The same | The most events in a list, the length of all bodies, then events |
//! | Reply | kind, the event of the list that was looked at last or -1, length | Nothing, events, or the text of a failure |
//!
//! Each list has its reply, up to the first that fails. Waking the other process costs as much as a hundred events do,
//! so a request has many lists.
//!
//! An event is its headers as pairs, or -1 for those of the event before, and then its body. Pairs are a count, then
//! each name and value. A name, a value and a body each follow their length. But a request has only the lengths of its
//! bodies: they lie in a file that both processes share, each followed by a line feed. And in a reply, a body that is
//! as it came is only its event's place in the list, with every bit inverted.

use bytes::{Buf, BufMut, Bytes};
use flumen_core::Batch;
use flumen_core::batch::{Edit, EventHeaders};
use flumen_core::limits::{MAX_BATCH_BYTES, MAX_BATCH_EVENTS, MAX_EVENT_BYTES, MAX_HEADERS, MIB};
use std::io::{self, Read};
use std::ops::Range;

const HEAD_BYTES: usize = 12;
/// A request takes no further list once it is this long.
const ENOUGH_BYTES: usize = MIB;
const SAME_HEADERS: u32 = u32::MAX;
const GARBLED: &str = "gave a garbled reply";
const TOO_MUCH: &str = "made more than 128 MiB, or 4,000,000 events, of one batch";

#[derive(Clone, Copy)]
pub enum Ask {
    Build,
    CallWithList,
    CallWithEach,
}

pub struct Request {
    pub message: Vec<u8>,
    pub bodies: Bytes,
    pub replies: usize,
}

/// The events in lists of at most `size`.
pub fn lists(Range { start, end }: Range<usize>, size: usize) -> impl DoubleEndedIterator<Item = Range<usize>> {
    (start..end).step_by(size).map(move |first| first..end.min(first + size))
}

pub fn build<'a>(slot: u32, keys: impl Iterator<Item = (&'a str, &'a str)>) -> Request {
    let mut message = vec![0; HEAD_BYTES];
    put_pairs(&mut message, keys);
    let head = [Ask::Build as usize, slot as usize, message.len() - HEAD_BYTES];
    Request { message: beginning_with(&head, message), bodies: Bytes::new(), replies: 1 }
}

/// Takes the first list of the events, and more until it has enough.
pub fn call(ask: Ask, slot: u32, batch: &Batch, events: Range<usize>, list_size: usize) -> Request {
    let (mut message, mut taken, mut replies) = (vec![0; HEAD_BYTES + 8], events.start..events.start, 0);
    let mut body_bytes = 0;
    for events in lists(events, list_size) {
        let list = batch.part(events.clone());
        message.reserve(8 * list.len());
        for run in list.header_runs() {
            put_pairs(&mut message, list.headers(run.start));
            message.put_u32(list.body(run.start).len() as u32);
            for span in &list.spans()[run][1..] {
                message.put_u32(SAME_HEADERS);
                message.put_u32(span.end - span.start);
            }
        }
        (taken.end, replies, body_bytes) = (events.end, replies + 1, body_bytes + batch.body_bytes(events));
        if message.len() + body_bytes >= ENOUGH_BYTES {
            break;
        }
    }
    let bodies = batch.lines(taken);
    let head = [ask as usize, slot as usize, message.len() - HEAD_BYTES, list_size, bodies.len()];
    Request { message: beginning_with(&head, message), bodies, replies }
}

fn beginning_with(numbers: &[usize], mut message: Vec<u8>) -> Vec<u8> {
    let mut room = &mut message[..];
    numbers.iter().for_each(|&number| room.put_u32(number as u32));
    message
}

fn put_pairs<'a>(out: &mut Vec<u8>, pairs: impl Iterator<Item = (&'a str, &'a str)>) {
    let (count_at, mut count) = (out.len(), 0);
    out.put_u32(count);
    for (name, value) in pairs {
        put_sized(out, name.as_bytes());
        put_sized(out, value.as_bytes());
        count += 1;
    }
    (&mut out[count_at..]).put_u32(count);
}

fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    out.put_u32(bytes.len() as u32);
    out.extend_from_slice(bytes);
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The call goes on, and another reply follows.
    Busy,
    Done,
    Failed,
    /// It failed, and the JVM is of no more use.
    Broken,
}

pub struct Reply {
    pub outcome: Outcome,
    /// By its place in the list.
    pub touched: Option<usize>,
    pub contents: Vec<u8>,
}

impl Reply {
    /// An error of the kind `InvalidData` says what the interceptor did. `held` is the length of the earlier replies.
    pub fn read(from: &mut impl Read, held: usize) -> io::Result<Self> {
        let invalid = |what| io::Error::new(io::ErrorKind::InvalidData, what);
        let mut head = [0; HEAD_BYTES];
        from.read_exact(&mut head)?;
        let mut head = &head[..];
        let (kind, touched, length) = (head.get_u32() as usize, head.get_i32(), head.get_u32() as usize);
        let outcomes = [Outcome::Busy, Outcome::Done, Outcome::Failed, Outcome::Broken];
        let outcome = *outcomes.get(kind).ok_or_else(|| invalid(GARBLED))?;
        if held + length > MAX_BATCH_BYTES {
            return Err(invalid(TOO_MUCH));
        }
        let mut contents = vec![0; length];
        from.read_exact(&mut contents)?;
        Ok(Self { outcome, touched: touched.try_into().ok(), contents })
    }
}

/// The events that the calls for one batch have returned.
pub struct Output {
    batch: Batch,
    /// Of the batch without its headers. If no body changes, none is copied.
    bodies: Edit,
    headers: EventHeaders,
    reply_bytes: usize,
}

impl Output {
    pub fn of(batch: &Batch) -> Self {
        let batch = batch.clone().without_headers(|_| true);
        Self { bodies: Edit::new(&batch), batch, headers: EventHeaders::default(), reply_bytes: 0 }
    }

    /// Adds all events of the reply to a call with these events, or none. The error says what the interceptor did.
    pub fn add(&mut self, reply: &[u8], sent: Range<usize>) -> Result<(), &'static str> {
        let (mut events, mut body_bytes) = (self.bodies.len(), 0);
        each_event(reply, &sent, |_, body| {
            events += 1;
            body_bytes += 1 + match body {
                Body::Of(event) => self.batch.body(event).len(),
                Body::New(bytes) => bytes.len(),
            };
        })?;
        let reply_bytes = self.reply_bytes + reply.len().max(body_bytes);
        if events > MAX_BATCH_EVENTS || reply_bytes > MAX_BATCH_BYTES {
            return Err(TOO_MUCH);
        }
        self.reply_bytes = reply_bytes;
        each_event(reply, &sent, |headers, body| {
            match headers {
                Some(pairs) => self.headers.push(pairs.iter().copied()),
                None => self.headers.repeat(),
            }
            match body {
                Body::Of(event) => self.bodies.keep(event),
                Body::New(bytes) => self.bodies.write(sent.start, |out| out.extend_from_slice(bytes)),
            }
        })
    }

    pub fn finish(self) -> Batch {
        self.bodies.finish().with_event_headers(self.headers)
    }
}

enum Body<'a> {
    /// That of this event of the batch.
    Of(usize),
    New(&'a [u8]),
}

/// The headers are `None` if they are those of the event before.
fn each_event(
    mut rest: &[u8],
    sent: &Range<usize>,
    mut visit: impl FnMut(Option<&[(&str, &str)]>, Body),
) -> Result<(), &'static str> {
    let (mut pairs, mut is_first) = (Vec::new(), true);
    while !rest.is_empty() {
        let count = rest.try_get_u32().or(Err(GARBLED))?;
        let is_same = count == SAME_HEADERS && !is_first;
        if !is_same {
            if count as usize > MAX_HEADERS {
                return Err(GARBLED);
            }
            pairs.clear();
            for _ in 0..count {
                let mut text = || str::from_utf8(sized(&mut rest)?).or(Err(GARBLED));
                pairs.push((text()?, text()?));
            }
        }
        let body = match rest.first() {
            Some(0x80..) => Body::Of(sent.clone().nth(!rest.try_get_u32().or(Err(GARBLED))? as usize).ok_or(GARBLED)?),
            _ => Body::New(sized(&mut rest)?),
        };
        if matches!(body, Body::New(bytes) if bytes.len() > MAX_EVENT_BYTES) {
            return Err(GARBLED);
        }
        visit((!is_same).then_some(&pairs), body);
        is_first = false;
    }
    Ok(())
}

fn sized<'a>(rest: &mut &'a [u8]) -> Result<&'a [u8], &'static str> {
    let length = rest.try_get_u32().or(Err(GARBLED))?;
    rest.split_off(..length as usize).ok_or(GARBLED)
}

/// The contents of a reply in which every body is new.
#[cfg(test)]
pub fn reply_of(batch: &Batch) -> Vec<u8> {
    let mut out = Vec::new();
    for event in 0..batch.len() {
        put_pairs(&mut out, batch.headers(event));
        put_sized(&mut out, batch.body(event));
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_come_back_whole_and_a_cut_reply_adds_none() {
        let batch = Batch::from_bodies([&b"skipped"[..], b"a\n\xff", b"", b"c"]).with_header("\u{57ce}", "v");
        let reply = reply_of(&batch.part(1..4));
        let mut output = Output::of(&batch);
        assert_eq!(output.add(&reply[..reply.len() - 1], 1..4), Err(GARBLED));
        assert_eq!(output.add(&reply, 1..4), Ok(()));
        let back = output.finish();
        assert!(back.bodies().eq(batch.bodies().skip(1)));
        assert_eq!(back.headers(2).collect::<Vec<_>>(), [("\u{57ce}", "v")]);
    }

    #[test]
    fn a_request_takes_whole_lists_until_it_has_enough_and_at_least_one() {
        for (body_bytes, replies, events) in [(10, 4, 10), (ENOUGH_BYTES / 5, 2, 6), (ENOUGH_BYTES, 1, 3)] {
            let batch = Batch::from_bodies(vec![vec![b'x'; body_bytes]; 11]);
            let request = call(Ask::CallWithList, 0, &batch, 1..11, 3);
            assert_eq!((request.replies, request.bodies.len()), (replies, events * (body_bytes + 1)));
        }
    }

    #[test]
    fn an_unchanged_body_is_taken_from_the_call_and_from_nowhere_else() {
        let batch = Batch::from_bodies(["a", "b", "c"]).with_header("removed", "by the class");
        let mut output = Output::of(&batch);
        let reply = |place: u32| [0, !place].map(u32::to_be_bytes).concat();
        assert_eq!(output.add(&reply(1), 1..2), Err(GARBLED));
        assert_eq!(output.add(&reply(0), 1..2), Ok(()));
        let back = output.finish();
        assert!(back.bodies().eq([b"b"]));
        assert_eq!((back.body(0).as_ptr(), back.headers(0).count()), (batch.body(1).as_ptr(), 0));
    }
}
