//! Avro's object container files, and the binary encoding in them.

pub mod binary;
mod datum;
mod read;
mod schema;

pub use read::{Header, MAX_BLOCK_BYTES};
pub use schema::Schema;

use crate::SyncMarker;
use crate::codec::raw::{self, Wrapper};
use crate::encoder::trimmed;
use binary::{put_bytes, put_count, put_headers, put_map};
use bytes::{BufMut, Bytes};
use flumen_core::Batch;
use flumen_core::settings::{Section, Value};

pub(crate) const MAGIC: &[u8] = b"Obj\x01";
const EVENT_SCHEMA: &str = concat!(
    r#"{"type":"record","name":"Event","fields":[{"name":"headers","type":{"type":"map","values":"string"}},"#,
    r#"{"name":"body","type":"bytes"}]}"#
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Container {
    pub datum: Datum,
    pub codec: Codec,
    /// Before compression.
    pub block_bytes: usize,
}

/// What an event becomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Datum {
    /// A record of its headers and body.
    Event,
    /// Its body, which is encoded already.
    Body,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Null,
    Deflate,
    Snappy,
    Bzip2,
    Xz,
    Zstd,
}

const NAMES: [(Codec, &str); 6] = [
    (Codec::Null, "null"),
    (Codec::Deflate, "deflate"),
    (Codec::Snappy, "snappy"),
    (Codec::Bzip2, "bzip2"),
    (Codec::Xz, "xz"),
    (Codec::Zstd, "zstandard"),
];

impl Value for Codec {
    const EXPECTS: &'static str = "null, deflate, snappy, bzip2, xz or zstandard";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        NAMES.iter().find(|(_, name)| *name == text).map(|found| found.0).ok_or_else(String::new)
    }
}

impl Datum {
    pub(crate) fn put(self, batch: &Batch, event: usize, out: &mut Vec<u8>) {
        match self {
            Self::Body => out.put_slice(batch.body(event)),
            Self::Event => {
                put_headers(out, batch, event);
                put_bytes(out, batch.body(event));
            }
        }
    }
}

impl Container {
    pub(crate) fn header(self, schema: Option<&Schema>, marker: &SyncMarker) -> Vec<u8> {
        let codec = NAMES.iter().find(|(codec, _)| *codec == self.codec).expect("each codec has a name").1;
        header([("avro.schema", schema.map_or(EVENT_SCHEMA, Schema::text)), ("avro.codec", codec)], marker)
    }

    /// What comes `before` the block, and then the block.
    pub(crate) fn block(self, mut before: Vec<u8>, records: Bytes, count: usize, marker: &SyncMarker) -> Vec<Bytes> {
        let data = self.codec.compress(records);
        put_count(&mut before, count);
        put_count(&mut before, data.len());
        vec![before.into(), data, Bytes::copy_from_slice(marker)]
    }
}

impl Codec {
    fn compress(self, plain: Bytes) -> Bytes {
        let mut out = Vec::new();
        match self {
            Self::Null => return plain,
            Self::Deflate => raw::deflate(Wrapper::None, &plain, &mut out),
            Self::Snappy => {
                raw::snappy(&plain, &mut out);
                out.put_u32(libdeflater::crc32(&plain));
            }
            Self::Bzip2 => raw::bzip2(&plain, &mut out),
            Self::Xz => raw::xz(&plain, &mut out),
            Self::Zstd => raw::zstd(&plain, &mut out),
        }
        trimmed(out)
    }
}

/// A whole file of one record, whose one field is a long. The metadata includes the schema.
pub fn file_of_long(metadata: [(&str, &str); 2], number: u64, marker: &SyncMarker) -> Vec<u8> {
    let (container, mut record) = (Container { datum: Datum::Body, codec: Codec::Null, block_bytes: 0 }, Vec::new());
    put_count(&mut record, number as usize);
    container.block(header(metadata, marker), record.into(), 1, marker).concat()
}

fn header(metadata: [(&str, &str); 2], marker: &SyncMarker) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    put_map(&mut out, metadata.len(), metadata);
    out.put_slice(marker);
    out
}
