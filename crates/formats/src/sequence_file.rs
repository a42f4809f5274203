//! Hadoop's SequenceFile, version 6. The key is a time in milliseconds, and the value is the body.

use crate::{Codec, SyncMarker};
use bytes::BufMut;
use flumen_core::Batch;
use flumen_core::settings::{Section, Value};

/// Hadoop's own distances between markers, without and with a codec.
pub const PLAIN_BLOCK_BYTES: usize = 102_400;
pub const COMPRESSED_BLOCK_BYTES: usize = 1_000_000;

pub const MAGIC: &[u8] = b"SEQ\x06";
const KEY_BYTES: usize = 8;

/// The class of the values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteFormat {
    Writable,
    Text,
}

impl Value for WriteFormat {
    const EXPECTS: &'static str = "Writable or Text";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.to_ascii_lowercase().trim_start_matches("org.apache.flume.sink.hdfs.") {
            "writable" | "hdfswritableserializer$builder" => Ok(Self::Writable),
            "text" | "hdfstextserializer$builder" => Ok(Self::Text),
            _ => Err(String::new()),
        }
    }
}

impl WriteFormat {
    pub(crate) fn header(self, codec: Option<Codec>, marker: &SyncMarker) -> Vec<u8> {
        let value_class = match self {
            Self::Writable => "org.apache.hadoop.io.BytesWritable",
            Self::Text => "org.apache.hadoop.io.Text",
        };
        let mut out = MAGIC.to_vec();
        put_sized(b"org.apache.hadoop.io.LongWritable", &mut out);
        put_sized(value_class.as_bytes(), &mut out);
        // Compressed, and in blocks.
        out.put_bytes(codec.is_some().into(), 2);
        if let Some(codec) = codec {
            put_sized(codec.class().as_bytes(), &mut out);
        }
        // No metadata.
        out.put_u32(0);
        out.put_slice(marker);
        out
    }

    /// Appends the record as an uncompressed file holds it.
    pub(crate) fn put(self, batch: &Batch, event: usize, now_ms: i64, out: &mut Vec<u8>) {
        let time = match batch.numbers("timestamp") {
            Some(times) => times[event],
            None => batch.header(event, "timestamp").and_then(|text| text.parse().ok()).unwrap_or(now_ms),
        };
        let (body, start) = (batch.body(event), out.len());
        out.put_u32(0);
        out.put_u32(KEY_BYTES as u32);
        out.put_i64(time);
        match self {
            Self::Writable => out.put_u32(body.len() as u32),
            Self::Text => put_vint(body.len(), out),
        }
        out.put_slice(body);
        let length = (out.len() - start - 8) as u32;
        out[start..start + 4].copy_from_slice(&length.to_be_bytes());
    }
}

pub fn escaped(marker: &SyncMarker) -> Vec<u8> {
    [&[0xff; 4][..], marker].concat()
}

/// Sorts records into their keys' lengths, keys, values' lengths and values, and compresses each of those.
pub fn put_compressed(mut records: &[u8], codec: Codec, marker: &SyncMarker, out: &mut Vec<u8>) {
    let (mut keys, mut lengths, mut values) = (Vec::new(), Vec::new(), Vec::with_capacity(records.len()));
    while let Some((length, rest)) = records.split_first_chunk() {
        let (record, rest) = rest[4..].split_at(u32::from_be_bytes(*length) as usize);
        let (key, value) = record.split_at(KEY_BYTES);
        keys.put_slice(key);
        put_vint(value.len(), &mut lengths);
        values.put_slice(value);
        records = rest;
    }
    let count = keys.len() / KEY_BYTES;
    out.put_slice(&escaped(marker));
    put_vint(count, out);
    for column in [vec![KEY_BYTES as u8; count], keys, lengths, values] {
        let mut compressed = Vec::new();
        codec.compress(&column, &mut compressed);
        put_sized(&compressed, out);
    }
}

fn put_sized(bytes: &[u8], out: &mut Vec<u8>) {
    put_vint(bytes.len(), out);
    out.put_slice(bytes);
}

/// One byte up to 127. Above, a byte that says how many follow, and those from the highest down.
fn put_vint(number: usize, out: &mut Vec<u8>) {
    if number < 0x80 {
        return out.push(number as u8);
    }
    let bytes = number.ilog2() as usize / 8 + 1;
    out.push(0x90 - bytes as u8);
    out.put_uint(number as u64, bytes);
}
