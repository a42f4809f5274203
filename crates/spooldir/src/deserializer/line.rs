//! LINE: one event for each line. UTF-8 that needs no change is never copied.

use super::{Block, Piece, bad};
use crate::LINES_SPLIT;
use crate::settings::{OnBadBytes, Spooldir};
use flumen_core::Batch;
use flumen_core::batch::Edit;
use flumen_core::limits::{BATCH_TARGET_BYTES, MAX_SPOOLED_LINE_BYTES, MIB};
use flumen_core::stats::Stats;
use flumen_java::Charset;
use std::cell::Cell;
use std::io;

/// `true` on each piece of a split line but the last.
const CONTINUES_HEADER: &str = "line.continues";
/// So many bytes past a cut show that it splits no character, and leaves no empty line.
const LOOK_AHEAD: usize = 4;

pub struct Lines {
    input: Charset,
    output: Charset,
    on_bad_bytes: OnBadBytes,
    /// In UTF-16 units, as Java counts.
    limit: usize,
    strips_returns: bool,
    has_met_returns: Cell<bool>,
    stats: Stats,
}

impl Lines {
    pub fn new(settings: &Spooldir, stats: &Stats) -> Self {
        Self {
            input: settings.input_charset,
            output: settings.output_charset,
            on_bad_bytes: settings.on_bad_bytes,
            limit: settings.line_limit().unwrap_or(usize::MAX),
            strips_returns: settings.strips_returns,
            has_met_returns: Cell::new(false),
            stats: stats.clone(),
        }
    }

    pub(super) fn form(&self, mut block: Block) -> io::Result<Option<Piece>> {
        // ISO-8859-1 in and out is how users pass any bytes through Flume.
        let is_verbatim = self.input == self.output && !self.input.is_utf8() && self.input.unit_bytes() == 1;
        let (charset, mark_len) = if is_verbatim { (self.input, 0) } else { self.input.of_file(block.head) };
        let Some(mut len) = self.extent(charset, &block) else { return Ok(None) };
        let start = if block.from.position == 0 { mark_len.min(len) } else { 0 };
        let converted = loop {
            let at = match self.convert(charset, &block.bytes[start..len]) {
                Ok(converted) => break converted,
                Err(at) => start + at,
            };
            len = charset.whole_lines(&block.bytes[..at]);
            if len == 0 {
                let (offset, name) = (block.from.position + at as u64, charset.name());
                let advice = "mend it, or set inputCharset or decodeErrorPolicy";
                return Err(bad(format!("the byte at offset {offset} is not {name}; {advice}")));
            }
        };
        let piece = block.piece(len);
        let is_unended = len > start && charset.whole_lines(&block.bytes[..len]) < len;
        let mut text = converted.unwrap_or_else(|| {
            block.bytes.truncate(len);
            block.bytes.drain(..start);
            block.bytes
        });
        text.extend(is_unended.then_some(b'\n'));
        Ok(Some(Piece { batch: self.shape(Batch::from_lines(text), is_unended && !piece.is_last), ..piece }))
    }

    /// How many of the bytes to take.
    fn extent(&self, charset: Charset, Block { bytes, is_last, is_replayed, .. }: &Block) -> Option<usize> {
        if *is_replayed || *is_last && bytes.len() <= BATCH_TARGET_BYTES {
            return Some(bytes.len());
        } else if bytes.len() <= BATCH_TARGET_BYTES {
            return Some(charset.whole_lines(bytes)).filter(|&len| len > 0);
        }
        // The block has grown for the sake of one line, which must not become more events than a batch may have.
        let longest = MAX_SPOOLED_LINE_BYTES.min(self.limit.saturating_mul(2 * MIB));
        match charset.line_end(&bytes[..bytes.len().min(longest + LOOK_AHEAD)]) {
            Some(ending) => Some(ending.end),
            None if bytes.len() >= longest + LOOK_AHEAD => Some(charset.split_point(bytes, longest)),
            None => is_last.then_some(bytes.len()),
        }
    }

    /// To UTF-8, unless they are that already. The error is the offset of a bad byte.
    fn convert(&self, charset: Charset, bytes: &[u8]) -> Result<Option<Vec<u8>>, usize> {
        if charset.is_utf8() && str::from_utf8(bytes).is_ok() {
            return Ok(None);
        }
        let stand_in = match self.on_bad_bytes {
            OnBadBytes::Fail => None,
            OnBadBytes::Replace => Some("\u{fffd}"),
            OnBadBytes::Ignore => Some(""),
        };
        let mut text = Vec::with_capacity(bytes.len() + 1);
        charset.decode_into(bytes, stand_in, &mut text).map(|()| Some(text))
    }

    /// `is_cut` if the last line goes on in the next piece.
    fn shape(&self, lines: Batch, is_cut: bool) -> Batch {
        let has_return = || lines.bodies().next().is_some_and(|first| first.ends_with(b"\r"));
        if !self.strips_returns && has_return() && !self.has_met_returns.replace(true) {
            let advice = "set deserializer.stripCarriageReturn to drop it";
            log::warn!(target: self.stats.label(), "lines end in CR LF, and as in Flume the CR stays in the body; {advice}");
        }
        let is_as_wanted = |line: &[u8]| line.len() <= self.limit && !(self.strips_returns && line.ends_with(b"\r"));
        if self.output.is_utf8() && !is_cut && lines.bodies().all(is_as_wanted) {
            return lines;
        }
        let (mut edit, mut splits) = (Edit::new(&lines), 0);
        for (event, line) in lines.bodies().enumerate() {
            let goes_on = is_cut && event + 1 == lines.len();
            let line = line.strip_suffix(b"\r").filter(|_| self.strips_returns && !goes_on).unwrap_or(line);
            let mut start = 0;
            loop {
                let end = start + self.fitting(&line[start..]);
                if self.output.is_utf8() {
                    edit.slice(event, start..end);
                } else {
                    let text = str::from_utf8(&line[start..end]).expect("decoded text is cut between characters");
                    edit.write(event, |out| self.output.encode_into(text, out));
                }
                if end < line.len() || goes_on {
                    edit.set_header(CONTINUES_HEADER, "true");
                    splits += 1;
                }
                if end == line.len() {
                    break;
                }
                start = end;
            }
        }
        self.stats.add(LINES_SPLIT, splits);
        edit.finish()
    }

    /// The length of the whole characters that are within the limit, or of the first.
    fn fitting(&self, text: &[u8]) -> usize {
        if text.len() <= self.limit {
            return text.len();
        }
        let mut units = 0;
        let is_too_many = |&(at, &byte): &(usize, &u8)| {
            units += 1 + usize::from(byte >= 0xf0);
            units > self.limit && at > 0
        };
        let mut characters = text.iter().enumerate().filter(|(_, byte)| **byte & 0xc0 != 0x80);
        characters.find(is_too_many).map_or(text.len(), |(at, _)| at)
    }
}
