//! Makes events of a file's bytes, after unpacking gzip.
//!
//! A replay has nothing but a range to go by. So whatever start of a block is taken here, those bytes alone, as a block
//! that `is_replayed`, must give the same events.

mod avro;
mod blob;
mod line;

use crate::positions::Part;
use crate::settings::{Kind, Spooldir};
use flumen_core::Batch;
use flumen_core::env::Disk;
use flumen_core::limits::BATCH_TARGET_BYTES;
use flumen_core::stats::Stats;
use flumen_formats::SyncMarker;
use flumen_taildir::{Content, Mark, Print};
use std::io::{self, ErrorKind};
use std::path::Path;
use twox_hash::XxHash3_64;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b\x08";

pub struct Deserializer {
    settings: Spooldir,
    lines: line::Lines,
    /// Makes a piece's checksum depend on the settings that shape its bodies.
    seed: u64,
}

/// An open file.
pub struct Reader {
    pub content: Content,
    head: Vec<u8>,
    avro: Option<avro::Records>,
}

pub struct Piece {
    pub batch: Batch,
    pub to: Mark,
    pub is_last: bool,
    pub checksum: u64,
}

struct Block<'a> {
    bytes: Vec<u8>,
    from: Mark,
    /// The file ends with these bytes.
    is_last: bool,
    is_replayed: bool,
    /// The first bytes of the file.
    head: &'a [u8],
    seed: u64,
}

impl Deserializer {
    pub fn new(settings: &Spooldir, stats: &Stats) -> Self {
        let Spooldir { deserializer, input_charset, output_charset, on_bad_bytes, strips_returns, .. } = settings;
        let shape = format!(
            "{deserializer:?} {} {} {on_bad_bytes:?} {strips_returns} {:?} {}",
            input_charset.name(),
            output_charset.name(),
            settings.line_limit(),
            settings.max_blob_length
        );
        Self {
            settings: settings.clone(),
            lines: line::Lines::new(settings, stats),
            seed: XxHash3_64::oneshot(shape.as_bytes()),
        }
    }

    pub fn open(&self, disk: &dyn Disk, path: &Path) -> io::Result<Reader> {
        let mut content = Content::open(disk, path)?.gzipped(false);
        let mut head = content.head()?;
        if self.settings.deserializer != Kind::Blob && head.starts_with(GZIP_MAGIC) {
            content = content.gzipped(true);
            head = content.head()?;
        }
        Ok(Reader { content, head, avro: None })
    }

    /// In an Avro file, Flume keeps the place of the marker before a block.
    fn flume_lags_by(&self) -> u64 {
        if self.settings.deserializer == Kind::Avro { size_of::<SyncMarker>() as u64 } else { 0 }
    }

    /// `None` for gzip, which Flume cannot have read.
    pub fn mark_of_flume(&self, disk: &dyn Disk, path: &Path, offset: u64) -> io::Result<Option<Mark>> {
        let position = offset + self.flume_lags_by();
        match self.open(disk, path) {
            Ok(Reader { mut content, .. }) if !content.is_gzip() => content.mark_at(position).map(Some),
            Err(error) if error.raw_os_error().is_some() => Err(error),
            _ => Ok(None),
        }
    }

    pub fn offset_for_flume(&self, disk: &dyn Disk, path: &Path, position: u64) -> Option<u64> {
        position
            .checked_sub(self.flume_lags_by())
            .filter(|_| self.open(disk, path).is_ok_and(|it| !it.content.is_gzip()))
    }
}

impl Reader {
    /// The events that follow the mark. Unless it is the last piece, it covers some bytes.
    pub fn next(&mut self, deserializer: &Deserializer, from: Mark) -> io::Result<Piece> {
        let mut len = BATCH_TARGET_BYTES;
        loop {
            let bytes = self.content.read(from.position, len)?;
            let is_short = bytes.len() < len;
            let is_last = is_short && !self.content.is_cut_short();
            match self.form(deserializer, bytes, from, is_last, false)? {
                Some(piece) => return Ok(piece),
                None if is_short => return Err(bad(format!("it is cut short after byte {}", from.position))),
                // Each deserializer has a limit, at which it cuts or refuses.
                None => len += len.min(32 * BATCH_TARGET_BYTES) * 2,
            }
        }
    }

    pub fn again(&mut self, deserializer: &Deserializer, part: &Part) -> io::Result<Option<Piece>> {
        let bytes = self.content.read(part.from.position, (part.to.position - part.from.position) as usize)?;
        self.form(deserializer, bytes, part.from, part.is_last, true)
    }

    /// `None` if the bytes hold no whole event.
    fn form(
        &mut self,
        deserializer: &Deserializer,
        bytes: Vec<u8>,
        from: Mark,
        is_last: bool,
        is_replayed: bool,
    ) -> io::Result<Option<Piece>> {
        let block = Block { bytes, from, is_last, is_replayed, head: &self.head, seed: deserializer.seed };
        match deserializer.settings.deserializer {
            _ if block.bytes.is_empty() => Ok(is_last.then(|| block.piece(0))),
            Kind::Line => deserializer.lines.form(block),
            Kind::Blob => blob::form(block, deserializer.settings.max_blob_length.get() as usize),
            Kind::Avro => match &mut self.avro {
                Some(records) => records.form(block),
                none => {
                    none.insert(avro::Records::open(&mut self.content, deserializer.settings.schema_type)?).form(block)
                }
            },
        }
    }
}

impl Block<'_> {
    /// The piece that takes so many bytes, as yet without its events.
    fn piece(&self, len: usize) -> Piece {
        let (taken, position) = (&self.bytes[..len], self.from.position + len as u64);
        // What lies past the position may be mended without making the file another.
        let head = Print::of(&self.head[..position.min(self.head.len() as u64) as usize]);
        Piece {
            batch: Batch::default(),
            to: if len == 0 { self.from } else { Mark { head, last: Print::of(taken), position } },
            is_last: self.is_last && len == self.bytes.len(),
            checksum: XxHash3_64::oneshot_with_seed(self.seed, taken),
        }
    }
}

fn bad(problem: String) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, problem)
}
