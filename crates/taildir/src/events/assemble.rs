//! The general way from bytes to events: lines, converted, unwrapped from a container's records, and joined.

use super::container::{Origin, Record, Unwrapper};
use super::{Block, Former, Patience};
use crate::settings::Format;
use flumen_core::Batch;
use flumen_core::batch::{EventHeaders, Span};
use flumen_java::{Charset, Matcher, Pattern};

/// The longest line ending, and a character more: only past that is a line surely too long.
pub const ENDING_ROOM: usize = 8;

pub struct Assembled {
    pub batch: Batch,
    /// How many bytes of the block it stands for.
    pub len: usize,
    pub splits: u64,
}

pub fn assemble(former: &Former, block: &Block, patience: Patience, enough: usize) -> Assembled {
    let (charset, order_mark) = former.charset(block.head);
    let mut at = if block.offset == 0 { order_mark.min(block.bytes.len()) } else { 0 };
    let mut events = Assembler {
        former,
        starts: former.settings.start_pattern.as_ref().map(Pattern::matcher),
        continues: former.settings.continue_pattern.as_ref().map(Pattern::matcher),
        bodies: Vec::with_capacity(block.bytes.len()),
        events: Vec::new(),
        partial: Vec::new(),
        splits: 0,
        complete: Progress::default(),
        unwrapped: Progress::default(),
        has_new_line: false,
    };
    let (mut scratch, mut unwrapper) = (Vec::new(), (former.settings.format == Format::Container).then(Unwrapper::new));
    while events.complete.len < enough
        && let Some(line) = next_line(&block.bytes[at..], charset, former.max_len(), patience)
    {
        let text = charset.decode(line.text, &mut scratch);
        match unwrapper.as_mut().and_then(|unwrapper| unwrapper.record(text)) {
            Some(record) => events.add_record(record, at),
            None => {
                events.end_partial_lines();
                events.add_line(text, at, None);
            }
        }
        events.splits += u64::from(line.is_split);
        at += line.len;
        events.passed(at);
    }
    let taken = match patience {
        _ if events.complete.len >= enough => events.complete,
        Patience::Events => events.complete,
        Patience::Records => events.unwrapped,
        Patience::Lines | Patience::None => {
            events.end_partial_lines();
            events.progress(if events.events.is_empty() { 0 } else { at })
        }
    };
    events.into_batch(taken, block.offset, charset.converts())
}

struct Line<'a> {
    text: &'a [u8],
    /// With its ending.
    len: usize,
    is_split: bool,
}

fn next_line(rest: &[u8], charset: Charset, max_len: usize, patience: Patience) -> Option<Line<'_>> {
    let near = &rest[..rest.len().min(max_len + ENDING_ROOM)];
    let ending = match charset.line_end(near) {
        Some(ending) => ending,
        None if near.len() == max_len + ENDING_ROOM || patience == Patience::None && !near.is_empty() => {
            near.len()..near.len()
        }
        None => return None,
    };
    Some(if ending.start > max_len {
        let len = charset.split_point(rest, max_len);
        Line { text: &rest[..len], len, is_split: true }
    } else {
        Line { text: &rest[..ending.start], len: ending.end, is_split: false }
    })
}

struct Assembler<'a> {
    former: &'a Former,
    starts: Option<Matcher<'a>>,
    continues: Option<Matcher<'a>>,
    /// Each followed by a line feed.
    bodies: Vec<u8>,
    events: Vec<Event>,
    /// At most one line of each stream, oldest first.
    partial: Vec<Partial>,
    splits: u64,
    /// The latest place before which nothing that follows can change an event.
    complete: Progress,
    /// The latest place at which no partial line was open.
    unwrapped: Progress,
    /// Whether a line was added to the events since then.
    has_new_line: bool,
}

struct Event {
    body: Span,
    offset: usize,
    origin: Option<Origin>,
    lines: u64,
}

struct Partial {
    text: Vec<u8>,
    offset: usize,
    origin: Origin,
}

/// A place in the block, and what had been made by then.
#[derive(Clone, Copy, Default)]
struct Progress {
    len: usize,
    events: usize,
    body_bytes: usize,
    splits: u64,
}

impl Assembler<'_> {
    fn progress(&self, len: usize) -> Progress {
        Progress { len, events: self.events.len(), body_bytes: self.bodies.len(), splits: self.splits }
    }

    fn add_record(&mut self, Record { text, origin, is_partial }: Record, offset: usize) {
        match self.partial.iter().position(|partial| partial.origin.stream == origin.stream) {
            Some(open) => {
                self.partial[open].text.extend_from_slice(text);
                if !is_partial {
                    let line = self.partial.remove(open);
                    self.add_line(&line.text, line.offset, Some(line.origin));
                }
            }
            None if is_partial => self.partial.push(Partial { text: text.into(), offset, origin }),
            None => self.add_line(text, offset, Some(origin)),
        }
    }

    fn end_partial_lines(&mut self) {
        for line in std::mem::take(&mut self.partial) {
            self.add_line(&line.text, line.offset, Some(line.origin));
        }
    }

    fn add_line(&mut self, mut line: &[u8], offset: usize, origin: Option<Origin>) {
        let is_first = !std::mem::replace(&mut self.has_new_line, true);
        if self.continues_event(line, origin) {
            self.bodies.extend_from_slice(line);
            let event = self.events.last_mut().expect("an event to continue");
            (event.body.end, event.lines) = (self.bodies.len() as u32, event.lines + 1);
            return self.bodies.push(b'\n');
        }
        if is_first {
            self.complete = self.unwrapped;
        }
        // Converting or joining can make a line longer than it was in the file.
        while line.len() > self.former.max_len() {
            let piece;
            (piece, line) = line.split_at(Charset::default().split_point(line, self.former.max_len()));
            self.begin_event(piece, offset, origin);
            self.splits += 1;
        }
        self.begin_event(line, offset, origin);
    }

    /// A line that is too hard to search begins an event.
    fn continues_event(&mut self, line: &[u8], origin: Option<Origin>) -> bool {
        let settings = &self.former.settings;
        let stream = |origin: Option<Origin>| origin.map(|origin| origin.stream);
        let has_room = |event: &Event| {
            stream(event.origin) == stream(origin)
                && event.lines < settings.max_lines.get()
                && event.body.range().len() + line.len() < self.former.max_len()
        };
        self.events.last().is_some_and(has_room)
            && (self.starts.as_mut().is_some_and(|starts| starts.is_match(line) == Ok(false))
                || self.continues.as_mut().is_some_and(|continues| continues.is_match(line) == Ok(true)))
    }

    fn begin_event(&mut self, line: &[u8], offset: usize, origin: Option<Origin>) {
        let body = Span::from(self.bodies.len()..self.bodies.len() + line.len());
        self.events.push(Event { body, offset, origin, lines: 1 });
        self.bodies.extend_from_slice(line);
        self.bodies.push(b'\n');
    }

    /// Notes that the lines up to here are added.
    fn passed(&mut self, len: usize) {
        if self.partial.is_empty() {
            (self.unwrapped, self.has_new_line) = (self.progress(len), false);
            if !self.former.is_multiline() {
                self.complete = self.unwrapped;
            }
        }
    }

    fn into_batch(mut self, taken: Progress, block_offset: u64, may_have_grown: bool) -> Assembled {
        self.events.truncate(taken.events);
        self.bodies.truncate(taken.body_bytes);
        if may_have_grown {
            self.bodies.shrink_to_fit();
        }
        if let Some(last) = self.events.last_mut() {
            last.body.end = taken.body_bytes as u32 - 1; // It may have been continued past the place.
        }
        let settings = &self.former.settings;
        let mut batch = Batch::from_spans(self.bodies, self.events.iter().map(|event| event.body).collect());
        if settings.format == Format::Container {
            batch = batch.with_event_headers(origins(&self.events));
        }
        if settings.byte_offset_header {
            let offsets = self.events.iter().map(|event| block_offset as i64 + event.offset as i64);
            batch = batch.with_number_header("byteoffset", offsets.collect());
        }
        Assembled { batch, len: taken.len, splits: taken.splits }
    }
}

fn origins(events: &[Event]) -> EventHeaders {
    let (mut headers, mut digits, mut previous) = (EventHeaders::default(), itoa::Buffer::new(), None);
    for event in events {
        match event.origin {
            _ if previous.replace(event.origin) == Some(event.origin) => headers.repeat(),
            Some(origin) => {
                headers.push([("stream", origin.stream.name()), ("timestamp", digits.format(origin.time_ms))])
            }
            None => headers.push([]),
        }
    }
    headers
}
