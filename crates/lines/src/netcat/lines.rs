//! Cuts a netcat connection into lines.

use super::Netcat;
use crate::pump::Block;
use crate::replies::Reply;
use crate::stream::{End, Framing, take_front};
use flumen_core::Batch;
use flumen_core::limits::MAX_EVENT_BYTES;
use flumen_core::stats::{EVENT_READ_FAIL, Stats};
use memchr::{memchr, memrchr};
use std::net::IpAddr;

pub struct Lines {
    max_chars: usize,
    /// A line with so many bytes is too long, whatever they are.
    max_bytes: usize,
    acks: bool,
    /// With the text that it has made, of which no line is finished.
    decoder: Option<(encoding_rs::Decoder, Vec<u8>)>,
    /// The start of the text that is known to hold no line feed.
    searched: usize,
    /// Within a line that has been refused.
    is_skipping: bool,
    stats: Stats,
    peer: IpAddr,
}

impl Lines {
    pub fn new(Netcat { max_line_length, acks, encoding, .. }: &Netcat, stats: Stats, peer: IpAddr) -> Self {
        let max_chars = max_line_length.get().min(MAX_EVENT_BYTES as u64) as usize;
        let max_bytes = (3 * max_chars).min(MAX_EVENT_BYTES);
        let decoder = encoding.stream_decoder().filter(|_| encoding.name() != "UTF-8").map(|it| (it, Vec::new()));
        Self { max_chars, max_bytes, acks: *acks, decoder, searched: 0, is_skipping: false, stats, peer }
    }

    /// Java counts a character beyond U+FFFF as two.
    fn is_too_long(&self, line: &[u8]) -> bool {
        let chars = || line.iter().map(|&byte| usize::from(byte & 0xc0 != 0x80) + usize::from(byte >= 0xf0));
        line.len() >= self.max_chars && (line.len() >= self.max_bytes || chars().sum::<usize>() >= self.max_chars)
    }

    fn cut_decoded(&mut self, text: &mut Vec<u8>, end: Option<End>) -> Block {
        if self.is_skipping {
            let feed = memchr(b'\n', text);
            self.is_skipping = feed.is_none();
            text.drain(..feed.map_or(text.len(), |at| at + 1));
        }
        if end == Some(End::Closed) && text.last().is_some_and(|&last| last != b'\n') {
            text.push(b'\n');
        }
        let whole = memrchr(b'\n', &text[self.searched..]).map_or(0, |at| self.searched + at + 1);
        let mut block = self.judge(Batch::from_lines(take_front(text, whole)));
        if text.len() >= self.max_bytes {
            (*text, self.is_skipping) = (Vec::new(), true);
            block.replies.push((Reply::TooLong, 1));
        } else if end.is_some() && !text.is_empty() {
            self.refuse(1, "was broken off");
        }
        self.searched = text.len();
        if let count @ 1.. = block.replies.iter().filter(|run| run.0 == Reply::TooLong).map(|run| run.1).sum() {
            self.refuse(count, "is longer than max-line-length");
        }
        block
    }

    fn judge(&self, lines: Batch) -> Block {
        let mut replies = Vec::new();
        for line in lines.bodies() {
            let reply = if self.is_too_long(line) { Reply::TooLong } else { Reply::Taken };
            match replies.last_mut() {
                Some((last, count)) if *last == reply => *count += 1,
                _ => replies.push((reply, 1)),
            }
        }
        let events = match replies[..] {
            [] | [(Reply::Taken, _)] => lines,
            _ => lines.retain(|_, line| !self.is_too_long(line)).compacted(),
        };
        Block { events, replies, turn: None }
    }

    fn refuse(&self, count: usize, why: &str) {
        self.stats.add(EVENT_READ_FAIL, count as u64);
        log::warn!(target: self.stats.label(), "a line from {} {why}, and is not taken", self.peer);
    }
}

impl Framing for Lines {
    fn cut(&mut self, text: &mut Vec<u8>, end: Option<End>) -> Block {
        let Some((mut decoder, mut decoded)) = self.decoder.take() else { return self.cut_decoded(text, end) };
        let (raw, start) = (std::mem::take(text), decoded.len());
        decoded.resize(start + decoder.max_utf8_buffer_length(raw.len()).expect("a block is far below 4 GiB"), 0);
        let (_, _, written, _) = decoder.decode_to_utf8(&raw, &mut decoded[start..], end.is_some());
        decoded.truncate(start + written);
        let block = self.cut_decoded(&mut decoded, end);
        self.decoder = Some((decoder, decoded));
        block
    }

    fn is_awaited(&self) -> bool {
        self.acks
    }
}
