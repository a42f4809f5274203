mod decoder;

use crate::each::REJECTS;
use decoder::{Body, Decoder, likely_size};
use flumen_core::batch::Edit;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Reason, Rejects, Traits};
use flumen_core::limits::{BATCH_TARGET_BYTES, MAX_EVENT_BYTES};
use flumen_core::settings::Check;
use flumen_core::{Batch, Result, settings};
use flumen_fields::Delimiter;
use std::num::NonZeroU64;
use std::sync::Arc;

settings! {
    /// Unpacks a body of gzip, zlib or zstd. One that is cut short or corrupt is rejected whole.
    pub struct Decompress as "decompress" {
        /// The most that one event may unpack to. Beyond 64 MiB it becomes several events, cut at the ends of records.
        max_bytes: NonZeroU64 = "maxBytes" or "1073741824",
        /// What ends a record. By default the `delimiter` of the next `split` interceptor, or else LF.
        delimiter: Option<Delimiter> = "delimiter",
    }
}

impl Check for Decompress {}
impl Describe for Decompress {}

impl InterceptorSettings for Decompress {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(self.clone()))
    }

    fn traits(&self) -> Traits {
        Traits { splits: true, ..REJECTS }
    }
}

impl Interceptor for Decompress {
    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        let delimiter = self.delimiter.as_ref().map_or("\n", |delimiter| &delimiter.0).as_bytes().into();
        let mut unpacking = Unpacking { batch, next: 0, large: None, max_bytes: self.max_bytes.get(), delimiter };
        Parts::lazy(move |rejects| unpacking.next_part(rejects))
    }
}

struct Unpacking {
    batch: Batch,
    /// The first event that has not been looked at.
    next: usize,
    /// The event before it, while its pieces are given out.
    large: Option<Pieces>,
    max_bytes: u64,
    delimiter: Vec<u8>,
}

enum NotWritten {
    Rejected(Reason),
    /// It is sound, but longer than a body may be.
    Large,
}

impl<R: Into<Reason>> From<R> for NotWritten {
    fn from(reason: R) -> Self {
        Self::Rejected(reason.into())
    }
}

impl Unpacking {
    fn next_part(&mut self, rejects: &mut Rejects) -> Option<Batch> {
        let mut edit = Edit::new(&self.batch);
        if let Some(pieces) = &mut self.large {
            let piece = edit.try_write(self.next - 1, |out| pieces.append_next(&self.delimiter, out));
            if piece.expect("it has been unpacked once") > 0 {
                return Some(edit.finish());
            }
            (edit, self.large) = (Edit::new(&self.batch), None);
        }
        let mut bytes = 0;
        while bytes < BATCH_TARGET_BYTES && self.next < self.batch.len() && self.large.is_none() {
            let event = self.next;
            self.next += 1;
            let body = Body(self.batch.clone(), event);
            bytes += match edit.try_write(event, |out| unpack(body.clone(), self.max_bytes, &self.delimiter, out)) {
                Ok(written) => written + 1,
                Err(NotWritten::Large) => {
                    let decoder = Decoder::new(body, self.max_bytes).expect("it has been unpacked once");
                    self.large = Some(Pieces { decoder, rest: Vec::new() });
                    0
                }
                Err(NotWritten::Rejected(reason)) => {
                    if rejects.add(event, reason) {
                        edit.keep(event);
                    }
                    body.as_ref().len() + 1
                }
            };
        }
        match self.large {
            _ if !edit.is_empty() => Some(edit.finish()),
            None if self.next == self.batch.len() => None,
            // An empty part lets the agent store the rejects so far, and stop if it must.
            _ => Some(Batch::default()),
        }
    }
}

/// What does not fit in a body is still unpacked to its end, so that none of it flows if any of it is bad.
fn unpack(body: Body, max_bytes: u64, delimiter: &[u8], out: &mut Vec<u8>) -> Result<usize, NotWritten> {
    let start = out.len();
    out.reserve(likely_size(body.as_ref()).min(max_bytes.min(MAX_EVENT_BYTES as u64) as usize) + 64);
    let mut decoder = Decoder::new(body, max_bytes)?;
    let written = decoder.append(MAX_EVENT_BYTES, out)?;
    let mut rest = Vec::new();
    if written < MAX_EVENT_BYTES || decoder.append(1, &mut rest)? == 0 {
        return Ok(written);
    }
    let whole_records = end_of_records(&out[start..], delimiter).ok_or(LONG_RECORD)?;
    rest.splice(..0, out.drain(start + whole_records..));
    out.truncate(start);
    out.shrink_to_fit();
    let (mut pieces, mut piece) = (Pieces { decoder, rest }, Vec::new());
    while pieces.append_next(delimiter, &mut piece)? > 0 {
        piece.clear();
    }
    Err(NotWritten::Large)
}

const LONG_RECORD: &str = "unpacks to a record longer than 64 MiB";

/// Where the last delimiter ends. One such as `;;` can overlap itself, so it is sought from the front, as `split` does.
fn end_of_records(bytes: &[u8], delimiter: &[u8]) -> Option<usize> {
    let last = match delimiter {
        [byte] => memchr::memrchr(*byte, bytes),
        _ => memchr::memmem::find_iter(bytes, delimiter).last(),
    };
    last.map(|at| at + delimiter.len())
}

/// Unpacks to stretches of whole records.
struct Pieces {
    decoder: Decoder,
    /// Unpacked, and not yet given out.
    rest: Vec<u8>,
}

impl Pieces {
    /// Returns the piece's length, which is 0 at the end.
    fn append_next(&mut self, delimiter: &[u8], out: &mut Vec<u8>) -> Result<usize, Reason> {
        let start = out.len();
        let mut searched = start;
        out.append(&mut self.rest);
        loop {
            let room = MAX_EVENT_BYTES.saturating_sub(out.len() - start);
            if self.decoder.append(room.clamp(1, BATCH_TARGET_BYTES), out)? == 0 {
                return Ok(out.len() - start);
            } else if room == 0 {
                return Err(LONG_RECORD.into());
            } else if let Some(end) = end_of_records(&out[searched..], delimiter) {
                self.rest.extend(out.drain(searched + end..));
                return Ok(out.len() - start);
            }
            searched = out.len().saturating_sub(delimiter.len() - 1).max(start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Rig;
    use flate2::Compression;
    use flate2::bufread::{GzEncoder, ZlibEncoder};
    use flumen_core::limits::MIB;
    use std::io::Read;

    fn all(mut reader: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn gzip(text: &[u8]) -> Vec<u8> {
        all(GzEncoder::new(text, Compression::fast()))
    }

    fn in_each_format(text: &[u8]) -> [Vec<u8>; 3] {
        let mut zstd = zstd::bulk::Compressor::new(1).unwrap();
        zstd.include_checksum(true).unwrap();
        [gzip(text), all(ZlibEncoder::new(text, Compression::fast())), zstd.compress(text).unwrap()]
    }

    #[test]
    fn every_member_of_every_format_is_unpacked() {
        let members = [&b"one\n"[..], b"", b"two"].map(in_each_format);
        let files = [0, 1, 2].map(|format| members.each_ref().map(|member| &member[format][..]).concat());
        let out = Rig::of::<Decompress>("").run_batch(Batch::from_bodies(files).with_header("file", "a"));
        assert_eq!(out.events(), ["{file=a} one\ntwo"; 3]);
    }

    #[test]
    fn a_file_cut_anywhere_is_rejected_whole_and_the_next_flows() {
        for file in in_each_format(&b"13800000000|http\n".repeat(20)) {
            let out = Rig::of::<Decompress>("").run((0..=file.len()).map(|len| &file[..len]));
            assert_eq!((out.bodies().len(), out.rejects().len()), (1, file.len()));
            assert!(out.rejects().last().unwrap().ends_with("that is cut short"), "{:?}", out.rejects().last());
        }
    }

    #[test]
    fn a_flipped_bit_never_gives_other_text() {
        let text: Vec<u8> = (0..100).flat_map(|n| format!("line {n}\n").into_bytes()).collect();
        for file in in_each_format(&text) {
            let flipped = |at: usize| [&file[..at], &[file[at] ^ 1 << (at % 8)], &file[at + 1..]].concat();
            let out = Rig::of::<Decompress>("").run((0..file.len()).map(flipped));
            assert!(out.bodies().iter().all(|body| *body == text) && out.bodies().len() < 10);
            assert_eq!(out.bodies().len() + out.rejects().len(), file.len());
        }
    }

    #[test]
    fn zeros_may_follow_a_gzip_and_nothing_else() {
        let out = Rig::of::<Decompress>("").run([[0; 20], [b'x'; 20]].map(|end| [&gzip(b"a")[..], &end].concat()));
        assert_eq!((out.events(), out.rejects()), (vec!["a".into()], vec!["1 is corrupt gzip".into()]));
    }

    #[test]
    fn plain_text_may_pass() {
        let out = Rig::of::<Decompress>("").passing().run([gzip(b"a"), b"plain".into(), gzip(b"b")]);
        assert_eq!(out.events(), ["a", "plain", "b"]);
        assert_eq!(out.rejects(), ["1 is not gzip, zlib or zstd"]);
    }

    #[test]
    fn unpacking_stops_at_the_limit() {
        // Each would unpack to 20 GiB.
        let bombs = [b'\n', 0].map(|byte| zstd::bulk::compress(&vec![byte; MIB], 1).unwrap().repeat(20_000));
        let out = Rig::of::<Decompress>("maxBytes = 1000").run([gzip(&[0; 1000]), gzip(&[0; 1001]), bombs[0].clone()]);
        assert_eq!(out.bodies(), [[0; 1000]]);
        assert_eq!(out.rejects(), [1, 2].map(|n| format!("{n} unpacks to more than maxBytes, which is 1000")));
        assert_eq!(Rig::of::<Decompress>("").run(&bombs[1..]).rejects(), [format!("0 {LONG_RECORD}")]);
    }

    #[test]
    fn pieces_end_where_split_would_end_a_record() {
        let record = [&b";x\n"[..], &[b'x'; 9995], b";;"].concat();
        let out = Rig::of::<Decompress>("delimiter = ;;").run([gzip(&record.repeat(100)).repeat(70)]);
        assert!(out.bodies().len() > 1 && out.bodies().iter().all(|piece| piece.len() % record.len() == 0));
        assert!(out.bodies().concat() == record.repeat(7000));
    }

    #[test]
    fn a_file_longer_than_any_body_becomes_pieces_of_whole_lines_unless_its_end_is_bad() {
        let lines = [&[b'x'; 9999][..], b"\n"].concat().repeat(100);
        let file = [gzip(&lines).repeat(70), gzip(&vec![b'y'; 10 * MIB])].concat();
        let out = Rig::of::<Decompress>("").run([&gzip(b"first\n"), &file[..file.len() - 1], &file]);
        assert_eq!(out.rejects(), ["1 is gzip that is cut short"]);
        let bodies = out.bodies();
        let (last, others) = bodies.split_last().unwrap();
        assert!(others.iter().all(|piece| piece.ends_with(b"\n") && piece.len() < MIB));
        assert!(*last == vec![b'y'; 10 * MIB] && others.concat() == [&b"first\n"[..], &lines.repeat(70)].concat());
    }
}
