//! Reads what a compressed body unpacks to, whichever its format and however many members it has.

use flate2::bufread::{GzDecoder, ZlibDecoder};
use flumen_core::Batch;
use flumen_core::component::Reason;
use std::io::{self, BufRead, Cursor, Read};

/// An event's body, which keeps its batch alive.
#[derive(Clone)]
pub struct Body(pub Batch, pub usize);

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        self.0.body(self.1)
    }
}

pub struct Decoder {
    format: &'static str,
    member: Member,
    unpacked: u64,
    max_bytes: u64,
}

enum Member {
    Gzip(GzDecoder<Cursor<Body>>),
    Zlib(ZlibDecoder<Cursor<Body>>),
    Zstd(zstd::Decoder<'static, Cursor<Body>>),
}

impl Decoder {
    pub fn new(body: Body, max_bytes: u64) -> Result<Self, Reason> {
        let (format, member) = match *body.as_ref() {
            [0x1f, 0x8b, ..] => ("gzip", Member::Gzip(GzDecoder::new(Cursor::new(body)))),
            // The second is a frame to be skipped, which pzstd puts first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let decoder = zstd::Decoder::with_buffer(Cursor::new(body)).map_err(|_| "found no memory for zstd")?;
                ("zstd", Member::Zstd(decoder))
            }
            [method, flags, ..] if method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 => {
                ("zlib", Member::Zlib(ZlibDecoder::new(Cursor::new(body))))
            }
            _ => return Err("is not gzip, zlib or zstd".into()),
        };
        Ok(Self { format, member, unpacked: 0, max_bytes })
    }

    /// Appends `len` bytes, or fewer at the end, by when every checksum has been checked. Returns how many.
    pub fn append(&mut self, len: usize, out: &mut Vec<u8>) -> Result<usize, Reason> {
        let allowed = (self.max_bytes - self.unpacked).saturating_add(1).min(len as u64);
        let read = (&mut self.member).take(allowed).read_to_end(out).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => format!("is {} that is cut short", self.format),
            _ => format!("is corrupt {}", self.format),
        })?;
        self.unpacked += read as u64;
        if self.unpacked > self.max_bytes {
            return Err(format!("unpacks to more than maxBytes, which is {}", self.max_bytes).into());
        }
        Ok(read)
    }
}

impl Read for Member {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (read, input) = match self {
                Self::Gzip(decoder) => (decoder.read(buffer)?, decoder.get_mut()),
                Self::Zlib(decoder) => (decoder.read(buffer)?, decoder.get_mut()),
                Self::Zstd(decoder) => return decoder.read(buffer),
            };
            // Like gzip itself, this allows zeros as padding at the end.
            if read > 0 || buffer.is_empty() || input.fill_buf()?.iter().all(|&byte| byte == 0) {
                return Ok(read);
            }
            let rest = input.clone();
            match self {
                Self::Zlib(decoder) => drop(decoder.reset(rest)),
                _ => *self = Self::Gzip(GzDecoder::new(rest)),
            }
        }
    }
}

/// What a gzip's trailer says that it unpacks to, as far as deflate makes that possible. Otherwise 0.
pub fn likely_size(body: &[u8]) -> usize {
    match *body {
        [0x1f, 0x8b, .., a, b, c, d] => (u32::from_le_bytes([a, b, c, d]) as usize).min(body.len() * 1032),
        _ => 0,
    }
}
