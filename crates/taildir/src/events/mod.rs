//! Makes events of a file's bytes.
//!
//! A replay has nothing but a range to go by. So whatever start of a block is taken here, those bytes alone, with
//! [`Patience::None`], must give the same events.

mod assemble;
mod container;

use crate::group::Group;
use crate::settings::{Format, Taildir};
use flumen_core::Batch;
use flumen_core::batch::{Headers, Span};
use flumen_core::limits::BATCH_TARGET_BYTES;
use flumen_java::Charset;
use std::path::Path;
use twox_hash::XxHash3_64;

/// This many zero bytes in a row are a hole. Fewer are data.
const HOLE: [u8; 64] = [0; 64];

/// What, at the end of a block, is left for later. Each waits for less than the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Patience {
    /// Even a multi-line event that could go on.
    Events,
    /// A container's partial lines.
    Records,
    /// Only a line without its ending.
    Lines,
    None,
}

/// Bytes of a file.
pub struct Block<'a> {
    pub bytes: Vec<u8>,
    pub offset: u64,
    /// The first bytes of the file.
    pub head: &'a [u8],
}

/// Events made of the start of a block.
pub struct Formed {
    pub batch: Batch,
    pub len: usize,
    pub checksum: u64,
    /// The last of the bytes that were taken.
    pub last: Vec<u8>,
    pub splits: u64,
}

/// The result of looking at a block.
pub struct Cut {
    /// `None` if no event is complete.
    pub formed: Option<Formed>,
    /// Where the first hole begins. Nothing past it was looked at.
    pub hole: Option<usize>,
}

pub struct Former {
    settings: Taildir,
    /// Makes a batch's checksum depend on the settings that shape its bodies.
    seed: u64,
}

impl Former {
    pub fn new(settings: &Taildir) -> Self {
        let Taildir { max_line_length, max_lines, start_pattern, continue_pattern, .. } = settings;
        let [starts, continues] = [start_pattern, continue_pattern].map(|set| set.as_ref().map_or("", |p| p.as_str()));
        let (charset, format) = (settings.charset.unwrap_or_default().name(), settings.format as u8);
        let shape = format!("{max_line_length}\n{max_lines}\n{starts}\n{continues}\n{charset}\n{format}");
        Self { settings: settings.clone(), seed: XxHash3_64::oneshot(shape.as_bytes()) }
    }

    pub fn headers(&self, group: &Group, path: &Path) -> Headers {
        let mut headers = group.headers.clone();
        if self.settings.format == Format::Container {
            container::add_pod_headers(path, &mut headers);
        }
        if self.settings.file_header {
            headers.set(&self.settings.file_header_key, path.to_string_lossy());
        }
        headers
    }

    /// A block of this size always yields an event to [`Patience::Lines`].
    pub fn longest_block(&self) -> usize {
        (self.max_len() + assemble::ENDING_ROOM + 4).max(BATCH_TARGET_BYTES)
    }

    pub fn unit_bytes(&self, head: &[u8]) -> usize {
        self.charset(head).0.unit_bytes()
    }

    /// The length of the whole lines that the text begins with, if it has any.
    pub fn whole_lines(&self, head: &[u8], text: &[u8]) -> Option<usize> {
        Some(self.charset(head).0.whole_lines(text)).filter(|&len| len > 0)
    }

    fn max_len(&self) -> usize {
        self.settings.max_line_length as usize
    }

    fn charset(&self, head: &[u8]) -> (Charset, usize) {
        self.settings.charset.unwrap_or_default().of_file(head)
    }

    pub fn has_records(&self) -> bool {
        self.settings.format == Format::Container
    }

    pub fn is_multiline(&self) -> bool {
        self.settings.start_pattern.is_some() || self.settings.continue_pattern.is_some()
    }

    /// Takes the events that are complete, up to the first hole.
    pub fn cut(&self, mut block: Block, patience: Patience) -> Cut {
        // One pass shows that the usual block has neither carriage returns nor zeros.
        let unusual = memchr::memchr2(b'\r', 0, &block.bytes);
        let hole = unusual.and_then(|from| {
            // A writer that does not append leaves a hole of any size at the start of a truncated file.
            let zeros = if block.offset == 0 && block.bytes.starts_with(&HOLE[..4]) { &HOLE[..4] } else { &HOLE };
            let at = from + memchr::memmem::find(&block.bytes[from..], zeros)?;
            Some(at.next_multiple_of(self.unit_bytes(block.head)))
        });
        block.bytes.truncate(hole.unwrap_or(usize::MAX));
        Cut { formed: self.form(block, patience, unusual.is_some(), BATCH_TARGET_BYTES), hole }
    }

    /// Takes all of a range that was taken before.
    pub fn replay(&self, block: Block) -> Option<Formed> {
        let has_returns = memchr::memchr(b'\r', &block.bytes).is_some();
        self.form(block, Patience::None, has_returns, usize::MAX)
    }

    /// Stops at the first chance after `enough` bytes.
    fn form(&self, block: Block, patience: Patience, may_have_returns: bool, enough: usize) -> Option<Formed> {
        let Taildir { charset, format, byte_offset_header, .. } = &self.settings;
        let is_plain = charset.is_none() && *format == Format::Text && !byte_offset_header && !self.is_multiline();
        let first_chance = block.bytes.get(enough..).and_then(|rest| Some(enough + memchr::memchr(b'\n', rest)?));
        let whole_lines = first_chance.or_else(|| memchr::memrchr(b'\n', &block.bytes)).map_or(0, |last| last + 1);
        let in_place = is_plain
            && (1..=self.max_len()).contains(&whole_lines)
            && (patience < Patience::None || whole_lines == block.bytes.len());
        let assembled = (!in_place).then(|| assemble::assemble(self, &block, patience, enough));
        let len = assembled.as_ref().map_or(whole_lines, |assembled| assembled.len);
        if len == 0 {
            return None;
        }
        let mut text = block.bytes;
        text.truncate(len);
        let checksum = XxHash3_64::oneshot_with_seed(self.seed, &text);
        let last = text[len.saturating_sub(crate::content::PRINT_BYTES)..].to_vec();
        let (batch, splits) = match assembled {
            Some(assembled) => (assembled.batch, assembled.splits),
            None if may_have_returns => (without_returns(text), 0),
            None => (Batch::from_lines(text), 0),
        };
        Some(Formed { batch, len, checksum, last, splits })
    }
}

fn without_returns(text: Vec<u8>) -> Batch {
    let mut start = 0;
    let span = |feed: usize| {
        let line = std::mem::replace(&mut start, feed + 1)..feed;
        Span::from(line.start..feed - usize::from(text[line].ends_with(b"\r")))
    };
    let spans = memchr::memchr_iter(b'\n', &text).map(span).collect();
    Batch::from_spans(text, spans)
}
