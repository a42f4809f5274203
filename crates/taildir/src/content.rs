//! A file's text, plain or gzipped, and the mark by which it is known under any name.

use crate::rotation;
use flate2::read::MultiGzDecoder;
use flumen_core::env::{Disk, File, Metadata, Open};
use flumen_core::limits::KIB;
use serde::{Deserialize, Serialize};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use twox_hash::XxHash3_64;

/// How much of a file's start, and of what lies before its position, identifies it.
pub const PRINT_BYTES: usize = KIB;
const SEARCH_BYTES: usize = 64 * KIB;
/// No text has this many zero bytes in a row, not even in UTF-16.
const BLANK: [u8; 4] = [0; 4];

/// A position, and what a file must hold for it to apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub head: Print,
    /// Of the bytes that end at the position.
    pub last: Print,
    pub position: u64,
}

impl Mark {
    /// Whether unrelated files might well share it, by beginning with the same few lines.
    pub fn is_weak(&self) -> bool {
        self.position.max(self.head.len.into()) < PRINT_BYTES as u64
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Print {
    pub len: u16,
    hash: u64,
}

impl Print {
    /// Of up to [`PRINT_BYTES`] at the end.
    pub fn of(bytes: &[u8]) -> Self {
        let bytes = &bytes[bytes.len().saturating_sub(PRINT_BYTES)..];
        if bytes.is_empty() {
            Self::default()
        } else {
            Self { len: bytes.len() as u16, hash: XxHash3_64::oneshot(bytes) }
        }
    }

    /// Leaves out zeros, in whose place text may yet appear.
    pub fn of_head(head: &[u8]) -> Self {
        let head = &head[..memchr::memmem::find(head, &BLANK).unwrap_or(head.len())];
        Self::of(&head[..head.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)])
    }

    pub fn begins(self, bytes: &[u8]) -> bool {
        bytes.get(..self.len.into()).is_some_and(|start| Self::of(start) == self)
    }
}

/// What a file that bears a mark holds at its start, and before the position.
pub struct Proof {
    pub head: Vec<u8>,
    pub last: Vec<u8>,
}

pub struct Content {
    file: Arc<dyn File>,
    /// As of opening, or of the last [`Self::refresh`].
    pub metadata: Metadata,
    gzip: Option<Box<Gzip>>,
}

impl Content {
    pub fn open(disk: &dyn Disk, path: &Path) -> io::Result<Self> {
        let file = disk.open(path, Open::Read)?;
        let gzip = rotation::unzipped(path.as_os_str()).map(|_| Box::default());
        Ok(Self { metadata: file.metadata()?, file, gzip })
    }

    /// Takes the file for gzip, or not, whatever its name.
    pub fn gzipped(self, is_gzip: bool) -> Self {
        Self { gzip: is_gzip.then(Box::default), ..self }
    }

    pub fn is_gzip(&self) -> bool {
        self.gzip.is_some()
    }

    /// Whether a gzipped file has been unpacked up to some place, from which reading goes on.
    pub fn is_unpacking(&self) -> bool {
        self.gzip.as_ref().is_some_and(|gzip| gzip.decoder.is_some())
    }

    /// Whether the last read met the end of a gzipped file that is still being written, or was cut.
    pub fn is_cut_short(&self) -> bool {
        self.gzip.as_ref().is_some_and(|gzip| gzip.is_cut_short)
    }

    pub fn refresh(&mut self) -> io::Result<Metadata> {
        self.metadata = self.file.metadata()?;
        Ok(self.metadata)
    }

    /// The length of the text. A gzipped file states it only modulo 4 GiB, and only for its last member.
    pub fn stated_len(&self) -> io::Result<u64> {
        if !self.is_gzip() {
            return Ok(self.metadata.len);
        }
        let mut trailer = Vec::new();
        self.file.read_at(self.metadata.len.saturating_sub(4), 4, &mut trailer)?;
        Ok(trailer.try_into().map_or(0, u32::from_le_bytes).into())
    }

    /// Whether a gzipped file ends at the position. This spares unpacking the files that are finished.
    pub fn is_finished_gzip(&self, position: u64) -> io::Result<bool> {
        Ok(self.is_gzip() && position > 0 && self.stated_len()? as u32 == position as u32)
    }

    /// Returns fewer bytes only at the end of the text.
    pub fn read(&mut self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        if let Some(gzip) = &mut self.gzip {
            return gzip.read(&self.file, offset, len).inspect_err(|_| gzip.decoder = None);
        }
        let mut bytes = Vec::new();
        self.file.read_at(offset, self.metadata.len.saturating_sub(offset).min(len as u64) as usize, &mut bytes)?;
        Ok(bytes)
    }

    pub fn head(&mut self) -> io::Result<Vec<u8>> {
        match &self.gzip {
            Some(gzip) if gzip.head.len() == PRINT_BYTES => Ok(gzip.head.clone()),
            Some(_) => {
                let head = Gzip::default().read(&self.file, 0, PRINT_BYTES)?;
                self.gzip.iter_mut().for_each(|gzip| gzip.head.clone_from(&head));
                Ok(head)
            }
            None => self.read(0, PRINT_BYTES),
        }
    }

    /// `None` if this is not the file that the mark was made in, nor a copy of it.
    pub fn prove(&mut self, mark: &Mark) -> io::Result<Option<Proof>> {
        let head = self.head()?;
        if !mark.head.begins(&head) {
            return Ok(None);
        }
        if self.is_finished_gzip(mark.position)? {
            return Ok(Some(Proof { head, last: Vec::new() }));
        }
        let Some(start) = mark.position.checked_sub(mark.last.len.into()) else { return Ok(None) };
        let last = self.read(start, mark.last.len.into())?;
        Ok(mark.last.begins(&last).then_some(Proof { head, last }))
    }

    pub fn bears(&mut self, mark: &Mark) -> io::Result<bool> {
        Ok(self.prove(mark)?.is_some())
    }

    pub fn mark_at(&mut self, position: u64) -> io::Result<Mark> {
        let len = position.min(PRINT_BYTES as u64);
        let last = if self.is_gzip() { Vec::new() } else { self.read(position - len, len as usize)? };
        Ok(Mark { head: Print::of_head(&self.head()?), last: Print::of(&last), position })
    }

    /// The offset of the first line feed in the range. Reads a little at a time, so not for a gzipped file.
    pub fn find_feed(&mut self, range: Range<u64>) -> io::Result<Option<u64>> {
        for offset in (range.start..range.end.min(self.metadata.len)).step_by(SEARCH_BYTES) {
            let block = self.read(offset, SEARCH_BYTES.min((range.end - offset) as usize))?;
            if let Some(at) = memchr::memchr(b'\n', &block) {
                return Ok(Some(offset + at as u64));
            }
        }
        Ok(None)
    }

    /// The first offset from this one on that holds no zero.
    pub fn skip_zeros(&mut self, mut offset: u64) -> io::Result<Option<u64>> {
        loop {
            if !self.is_gzip() {
                let Some(data) = self.file.next_data(offset)? else { return Ok(None) };
                offset = data;
            }
            let block = self.read(offset, SEARCH_BYTES)?;
            match block.iter().position(|&byte| byte != 0) {
                Some(at) => return Ok(Some(offset + at as u64)),
                None if block.is_empty() => return Ok(None),
                None => offset += block.len() as u64,
            }
        }
    }
}

/// Unpacks forwards. It keeps a little of what lies before each read, since the mark there is checked next.
#[derive(Default)]
struct Gzip {
    decoder: Option<MultiGzDecoder<FromStart>>,
    /// The text last unpacked, and where it begins.
    window: Vec<u8>,
    start: u64,
    head: Vec<u8>,
    is_cut_short: bool,
}

impl Gzip {
    fn read(&mut self, file: &Arc<dyn File>, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        if self.decoder.is_none() || offset < self.start {
            (self.window, self.start, self.is_cut_short) = (Vec::new(), 0, false);
            self.decoder = Some(MultiGzDecoder::new(FromStart { file: file.clone(), offset: 0 }));
        }
        match self.unpack(offset.saturating_sub(PRINT_BYTES as u64).max(self.start), offset + len as u64) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                (self.decoder, self.is_cut_short) = (None, true);
            }
            other => other?,
        }
        let text = self.window.get((offset - self.start) as usize..).unwrap_or_default();
        Ok(text[..len.min(text.len())].to_vec())
    }

    fn unpack(&mut self, from: u64, to: u64) -> io::Result<()> {
        let decoder = self.decoder.as_mut().expect("a decoder");
        self.start += self.window.drain(..self.window.len().min((from - self.start) as usize)).len() as u64;
        self.start += io::copy(&mut decoder.take(from - self.start), &mut io::sink())?;
        let missing = (to - self.start).saturating_sub(self.window.len() as u64);
        decoder.take(missing).read_to_end(&mut self.window).map(drop)
    }
}

struct FromStart {
    file: Arc<dyn File>,
    offset: u64,
}

impl Read for FromStart {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut bytes = Vec::new();
        self.offset += self.file.read_at(self.offset, buffer.len(), &mut bytes)? as u64;
        bytes.as_slice().read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_file_bears_a_mark_with_more_bytes_than_lie_before_its_position() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "one\ntwo\n").unwrap();
        let mut content = Content::open(&*flumen_core::Env::real().disk, file.path()).unwrap();
        let mark = content.mark_at(4).unwrap();
        assert!(content.bears(&mark).unwrap());
        assert!(!content.bears(&Mark { position: 3, ..mark }).unwrap());
    }
}
