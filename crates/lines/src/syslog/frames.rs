//! Finds the messages in a connection. As RFC 6587 has it, each ends in a line feed or starts with its length.

use super::events::{Format, Part};
use super::header;
use super::settings::AsciiBased;
use crate::pump::Block;
use crate::stream::{End, Framing, take_front};
use flumen_core::Batch;
use flumen_core::batch::Span;
use memchr::memchr;
use std::sync::Arc;

const MOST_DIGITS: usize = 9;

pub struct Frames {
    format: Arc<Format>,
    charset: AsciiBased,
    longest: usize,
    /// Those that name the connection.
    headers: Vec<(String, String)>,
    state: State,
    /// Parts of the present message have been sent.
    is_begun: bool,
    first_part: Vec<u8>,
}

#[derive(Clone, Copy)]
enum State {
    Between {
        was_counted: bool,
    },
    /// So many of the bytes that have come are known to hold no line feed.
    InLine {
        searched: usize,
    },
    Counted {
        left: usize,
    },
}

impl Frames {
    pub fn new(format: Arc<Format>, charset: AsciiBased, longest: usize, headers: Vec<(String, String)>) -> Self {
        let state = State::Between { was_counted: false };
        Self { format, charset, longest, headers, state, is_begun: false, first_part: Vec::new() }
    }

    /// Takes one step. It returns the bytes used, with the length and kind of the part at their start if there is one.
    /// `None` if more must come first.
    fn step(&mut self, text: &[u8], end: Option<End>) -> Option<(usize, Option<(usize, Part)>)> {
        // What is left of the message, and the bytes up to the next one. Unknown while the message goes on.
        let extent = match self.state {
            State::Between { .. } if *text.first()? == b'\n' => return Some((1, None)),
            State::Between { was_counted } => {
                let used;
                (used, self.state) = begin(text, was_counted, end.is_some())?;
                return Some((used, None));
            }
            State::InLine { searched } => {
                let window = &text[..text.len().min(self.longest + 1)];
                let feed = memchr(b'\n', &window[searched..]).map(|at| searched + at);
                self.state = State::InLine { searched: window.len() };
                feed.map(|at| (at, at + 1))
            }
            State::Counted { left } => {
                text.get(..left).map(|rest| (rest.strip_suffix(b"\n").unwrap_or(rest).len(), left))
            }
        };
        let was_counted = matches!(self.state, State::Counted { .. });
        let (len, used, is_all) = match extent {
            Some((len, used)) if len <= self.longest => (len, used, true),
            _ if text.len() > self.longest => {
                let len = self.charset.0.split_point(text, self.longest);
                self.state = match self.state {
                    State::Counted { left } => State::Counted { left: left - len },
                    _ => State::InLine { searched: 0 },
                };
                let part = if std::mem::replace(&mut self.is_begun, true) { Part::Later } else { Part::First };
                return Some((len, Some((len, part))));
            }
            _ => (text.len(), text.len(), end? == End::Closed && !was_counted),
        };
        self.state = State::Between { was_counted };
        let part = match (std::mem::take(&mut self.is_begun), is_all) {
            (true, _) => Part::Later,
            (false, true) => Part::Whole,
            (false, false) => Part::First,
        };
        Some((used, (len > 0).then_some((len, part))))
    }
}

/// How the message that starts here is framed, and the bytes that say so. `None` if that cannot be told yet.
///
/// A line may begin with a number too. So unless the last message was counted, a priority must follow the length.
fn begin(text: &[u8], was_counted: bool, is_all: bool) -> Option<(usize, State)> {
    let digits = text.iter().take(MOST_DIGITS).take_while(|byte| byte.is_ascii_digit()).count();
    let line = (0, State::InLine { searched: 0 });
    if digits == 0 || text[0] == b'0' {
        return Some(line);
    }
    if let Some(message) = text[digits..].strip_prefix(b" ")
        && (was_counted || header::priority(message).is_some())
    {
        return Some((digits + 1, State::Counted { left: header::number(&text[..digits])? as usize }));
    }
    (is_all || text.len() >= digits + " <191>".len() || text.contains(&b'\n')).then_some(line)
}

impl Framing for Frames {
    fn cut(&mut self, text: &mut Vec<u8>, end: Option<End>) -> Block {
        let (mut spans, mut parts, mut at) = (Vec::<Span>::new(), Vec::new(), 0);
        while let Some((used, found)) = self.step(&text[at..], end) {
            if let Some((len, part)) = found {
                spans.push((at..at + len).into());
                parts.push(part);
            }
            at += used;
        }
        let messages = Batch::from_spans(take_front(text, at), spans);
        let events = self.format.events(&messages, &parts, &mut self.first_part, self.charset);
        self.headers.iter().fold(events, |events, (name, value)| events.with_header(name, value)).into()
    }

    fn is_heavy(&self, bytes: usize) -> bool {
        self.format.is_heavy(bytes)
    }
}
