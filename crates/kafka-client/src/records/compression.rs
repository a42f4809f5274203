//! Kafka's codecs, framed as its Java client frames them.

use flumen_core::limits::{KIB, MAX_BATCH_BYTES, MIB};
use flumen_core::settings::{Section, Value};
use std::io::{self, Read, Write};

/// snappy-java's stream begins with this name and two version numbers. Blocks follow, each after its length.
const SNAPPY_HEADER: &[u8; 16] = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01";
const SNAPPY_NAME_BYTES: usize = 8;
const SNAPPY_BLOCK_BYTES: usize = 32 * KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    None,
    Gzip(i32),
    Snappy,
    Lz4,
    Zstd(i32),
}

impl Value for Compression {
    const EXPECTS: &'static str = "none, gzip, snappy, lz4 or zstd";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match &*text.to_ascii_lowercase() {
            "none" => Ok(Self::None),
            "gzip" => Ok(Self::Gzip(6)),
            "snappy" => Ok(Self::Snappy),
            "lz4" => Ok(Self::Lz4),
            "zstd" => Ok(Self::Zstd(3)),
            _ => Err(String::new()),
        }
    }
}

impl Compression {
    pub(super) fn code(self) -> u8 {
        match self {
            Self::None => 0,
            Self::Gzip(_) => 1,
            Self::Snappy => 2,
            Self::Lz4 => 3,
            Self::Zstd(_) => 4,
        }
    }

    /// Appends to `out`.
    pub(super) fn compress(self, mut out: Vec<u8>, plain: &[u8]) -> Vec<u8> {
        out.reserve(plain.len() / 2);
        let written = match self {
            Self::None => out.write_all(plain),
            Self::Gzip(level) => {
                flumen_formats::gzip(level, plain, &mut out);
                Ok(())
            }
            Self::Snappy => compress_snappy(plain, &mut out),
            // Java reads only independent blocks, and the batch has a checksum already.
            Self::Lz4 => lz4::EncoderBuilder::new()
                .block_mode(lz4::BlockMode::Independent)
                .block_size(lz4::BlockSize::Max64KB)
                .block_checksum(lz4::liblz4::BlockChecksum::NoBlockChecksum)
                .checksum(lz4::ContentChecksum::NoChecksum)
                .build(&mut out)
                .and_then(|mut encoder| encoder.write_all(plain).and_then(|()| encoder.finish().1)),
            Self::Zstd(level) => zstd::bulk::compress(plain, level).and_then(|packed| out.write_all(&packed)),
        };
        written.expect("compressing into memory does not fail");
        out
    }

    /// Appends to `out`.
    pub(super) fn decompress(code: u8, packed: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match code {
            0 => out.write_all(packed),
            1 => read_bounded(flate2::bufread::MultiGzDecoder::new(packed), out),
            2 => decompress_snappy(packed, out),
            3 => read_bounded(lz4::Decoder::new(packed)?, out),
            4 => read_bounded(zstd::Decoder::with_buffer(packed)?, out),
            _ => Err(io::Error::other(format!("codec {code} is unknown"))),
        }
    }
}

fn compress_snappy(plain: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.extend_from_slice(SNAPPY_HEADER);
    let (mut encoder, mut block) =
        (snap::raw::Encoder::new(), vec![0; snap::raw::max_compress_len(SNAPPY_BLOCK_BYTES)]);
    for piece in plain.chunks(SNAPPY_BLOCK_BYTES) {
        let length = encoder.compress(piece, &mut block)?;
        out.extend_from_slice(&(length as u32).to_be_bytes());
        out.extend_from_slice(&block[..length]);
    }
    Ok(())
}

fn decompress_snappy(packed: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let limit = out.len() + MAX_BATCH_BYTES;
    let mut append = |block: &[u8]| {
        let (start, length) = (out.len(), snap::raw::decompress_len(block)?);
        if start + length > limit {
            return Err(too_large());
        }
        out.resize(start + length, 0);
        Ok(snap::raw::Decoder::new().decompress(block, &mut out[start..]).map(drop)?)
    };
    // librdkafka writes one bare block.
    if !packed.starts_with(&SNAPPY_HEADER[..SNAPPY_NAME_BYTES]) {
        return append(packed);
    }
    let mut rest = packed.get(SNAPPY_HEADER.len()..).ok_or(io::ErrorKind::UnexpectedEof)?;
    while !rest.is_empty() {
        let block = rest.split_first_chunk();
        let block = block.and_then(|(length, rest)| rest.split_at_checked(u32::from_be_bytes(*length) as usize));
        let (block, after) = block.ok_or(io::ErrorKind::UnexpectedEof)?;
        append(block)?;
        rest = after;
    }
    Ok(())
}

fn read_bounded(reader: impl Read, out: &mut Vec<u8>) -> io::Result<()> {
    let read = reader.take(MAX_BATCH_BYTES as u64 + 1).read_to_end(out)?;
    if read > MAX_BATCH_BYTES { Err(too_large()) } else { Ok(()) }
}

fn too_large() -> io::Error {
    io::Error::other(format!("it holds more than {} MiB", MAX_BATCH_BYTES / MIB))
}
