//! The codecs of `hdfs.codeC`, with Hadoop's framing.

mod lzo;
mod lzop;
pub(crate) mod raw;

use bytes::BufMut;
use flumen_core::limits::{KIB, MIB};
use flumen_core::settings::{Section, Value};
use raw::Wrapper;

/// Each chunk must fit the 256 KiB buffer of Hadoop's reader, even if it grows.
const CHUNK_BYTES: usize = 128 * KIB;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Gzip,
    Bzip2,
    /// Differs from `Deflate` only in the class that a SequenceFile names.
    Default,
    Deflate,
    Snappy,
    Lz4,
    Zstd,
    Lzo,
    Lzop,
}

const CLASSES: [(Codec, &str, &str); 10] = [
    (Codec::Gzip, "org.apache.hadoop.io.compress.GzipCodec", ".gz"),
    (Codec::Bzip2, "org.apache.hadoop.io.compress.BZip2Codec", ".bz2"),
    (Codec::Default, "org.apache.hadoop.io.compress.DefaultCodec", ".deflate"),
    (Codec::Deflate, "org.apache.hadoop.io.compress.DeflateCodec", ".deflate"),
    (Codec::Snappy, "org.apache.hadoop.io.compress.SnappyCodec", ".snappy"),
    (Codec::Lz4, "org.apache.hadoop.io.compress.Lz4Codec", ".lz4"),
    (Codec::Zstd, "org.apache.hadoop.io.compress.ZStandardCodec", ".zst"),
    (Codec::Lzo, "com.hadoop.compression.lzo.LzoCodec", ".lzo_deflate"),
    (Codec::Lzo, "org.apache.hadoop.io.compress.LzoCodec", ".lzo_deflate"),
    (Codec::Lzop, "com.hadoop.compression.lzo.LzopCodec", ".lzo"),
];

impl Value for Codec {
    const EXPECTS: &'static str = "gzip, snappy, lz4, zstd, bzip2, deflate, default, lzop or lzo";

    /// A class's full name, or its last part in any case, with or without `Codec`.
    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let text = if text.eq_ignore_ascii_case("zstd") { "zstandard" } else { text };
        let is_named = |class: &str| {
            let simple = class.rsplit('.').next().unwrap_or(class);
            text == class || [simple, simple.trim_end_matches("Codec")].iter().any(|it| it.eq_ignore_ascii_case(text))
        };
        CLASSES.iter().find(|(_, class, _)| is_named(class)).map(|found| found.0).ok_or_else(String::new)
    }
}

impl Codec {
    /// With its dot.
    pub fn extension(self) -> &'static str {
        self.names().1
    }

    pub(crate) fn class(self) -> &'static str {
        self.names().0
    }

    fn names(self) -> (&'static str, &'static str) {
        CLASSES.iter().find(|row| row.0 == self).map(|row| (row.1, row.2)).expect("each codec has a class")
    }

    /// Larger blocks would gain under 1%, and keep fewer cores busy.
    pub(crate) fn block_bytes(self) -> usize {
        match self {
            // Just within one of its own blocks.
            Self::Bzip2 => 870 * KIB,
            Self::Zstd => MIB,
            _ => 512 * KIB,
        }
    }

    pub(crate) fn beginning(self) -> Vec<u8> {
        if self == Self::Lzop { lzop::header() } else { Vec::new() }
    }

    pub(crate) fn ending(self) -> &'static [u8] {
        if self == Self::Lzop { lzop::END } else { &[] }
    }

    /// Appends what a reader takes as the continuation of any earlier call's output.
    pub(crate) fn compress(self, plain: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Gzip => raw::deflate(Wrapper::Gzip, plain, out),
            Self::Default | Self::Deflate => raw::deflate(Wrapper::Zlib, plain, out),
            Self::Bzip2 => raw::bzip2(plain, out),
            Self::Zstd => raw::zstd(plain, out),
            Self::Snappy => in_chunks(raw::snappy, plain, out),
            Self::Lz4 => in_chunks(raw::lz4, plain, out),
            Self::Lzo => in_chunks(lzo::compress, plain, out),
            Self::Lzop => lzop::compress(plain, out),
        }
    }
}

/// Each chunk follows its plain and its compressed length. None is empty, which would end the stream.
fn in_chunks(compress: fn(&[u8], &mut Vec<u8>), plain: &[u8], out: &mut Vec<u8>) {
    for chunk in plain.chunks(CHUNK_BYTES) {
        out.put_u32(chunk.len() as u32);
        out.put_u32(0);
        let start = out.len();
        compress(chunk, out);
        let length = (out.len() - start) as u32;
        out[start - 4..start].copy_from_slice(&length.to_be_bytes());
    }
}
