//! Reads a container file, a piece at a time. `Ok(None)` asks for more bytes.

use super::binary::Reader;
use super::{Codec, MAGIC, NAMES, Schema};
use crate::SyncMarker;
use crate::varint::take_signed;
use flumen_core::batch::Span;
use flumen_core::limits::{MAX_BATCH_EVENTS, MAX_EVENT_BYTES};
use std::collections::BTreeMap;
use std::io::{self, Read};

/// The longest block, before and after decompression.
pub const MAX_BLOCK_BYTES: usize = MAX_EVENT_BYTES;
/// Two longs.
const LONGEST_LENGTHS: usize = 20;
const TOO_LONG: &str = "a block is longer than 64 MiB";

pub struct Header {
    pub schema: Schema,
    /// Where the first block begins.
    pub len: usize,
    metadata: BTreeMap<Vec<u8>, Vec<u8>>,
    codec: Codec,
    marker: SyncMarker,
}

impl Header {
    pub fn read(bytes: &[u8]) -> Result<Option<Self>, String> {
        if bytes.iter().zip(MAGIC).any(|(byte, wanted)| byte != wanted) {
            return Err("it is not an Avro container file".into());
        }
        let (mut reader, mut metadata) = (Reader::new(bytes, MAGIC.len().min(bytes.len())), BTreeMap::new());
        let read = reader.items(|reader| {
            metadata.insert(reader.bytes()?.to_vec(), reader.bytes()?.to_vec());
            Ok(())
        });
        let (Ok(()), Some(&marker)) = (read, reader.rest().first_chunk()) else { return Ok(None) };
        let schema = Schema::parse(metadata.get(&b"avro.schema"[..]).ok_or("it has no schema")?);
        let schema = schema.map_err(|problem| format!("its schema is wrong: {problem}"))?;
        let codec = metadata.get(&b"avro.codec"[..]).map_or(&b"null"[..], Vec::as_slice);
        let codec = NAMES.iter().find(|(_, name)| name.as_bytes() == codec).ok_or("its codec is unknown")?.0;
        Ok(Some(Self { schema, len: reader.position() + size_of_val(&marker), metadata, codec, marker }))
    }

    pub fn get(&self, key: &str) -> Option<&[u8]> {
        self.metadata.get(key.as_bytes()).map(Vec::as_slice)
    }

    /// Adds the datums of the block that the bytes begin with, or none of them. Returns the block's length.
    pub fn read_block(
        &self,
        bytes: &[u8],
        buffer: &mut Vec<u8>,
        datums: &mut Vec<Span>,
    ) -> Result<Option<usize>, &'static str> {
        let mut rest = bytes;
        let (Some(count), Some(len)) = (take_signed(&mut rest), take_signed(&mut rest)) else {
            return if bytes.len() < LONGEST_LENGTHS {
                Ok(None)
            } else {
                Err("a block does not begin with its lengths")
            };
        };
        let len = usize::try_from(len).ok().filter(|&len| len <= MAX_BLOCK_BYTES).ok_or(TOO_LONG)?;
        let count = usize::try_from(count).ok().filter(|&count| count <= MAX_BATCH_EVENTS / 2);
        let count = count.ok_or("a block has more than 2,000,000 records")?;
        let (Some(data), Some(marker)) = (rest.split_off(..len), rest.split_off(..self.marker.len())) else {
            return Ok(None);
        };
        if marker != self.marker {
            return Err("a block does not end in the file's sync marker");
        }
        let (start, before) = (buffer.len(), datums.len());
        let result = match self.codec.decompress(data, buffer) {
            Err(_) => Err("a block cannot be decompressed"),
            Ok(len) if len > MAX_BLOCK_BYTES => Err(TOO_LONG),
            Ok(_) if self.schema.split(buffer, start, count, |datum| datums.push(datum.into())) => Ok(()),
            Ok(_) => Err("a block's records do not fit the schema"),
        };
        if result.is_err() {
            buffer.truncate(start);
            datums.truncate(before);
        }
        result.map(|()| Some(bytes.len() - rest.len()))
    }
}

impl Codec {
    /// Appends the plain bytes and returns their length. It gives up once that is past the limit.
    fn decompress(self, data: &[u8], out: &mut Vec<u8>) -> io::Result<usize> {
        let decoder: Box<dyn Read> = match self {
            Self::Null => Box::new(data),
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(data)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(data)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new(data, false)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(data)?),
            Self::Snappy => {
                let (data, checksum) = data.split_last_chunk().ok_or(io::ErrorKind::InvalidData)?;
                let (start, len) = (out.len(), snap::raw::decompress_len(data)?);
                if len > MAX_BLOCK_BYTES {
                    return Ok(len);
                }
                out.resize(start + len, 0);
                snap::raw::Decoder::new().decompress(data, &mut out[start..])?;
                let is_intact = libdeflater::crc32(&out[start..]) == u32::from_be_bytes(*checksum);
                return if is_intact { Ok(len) } else { Err(io::ErrorKind::InvalidData.into()) };
            }
        };
        decoder.take(MAX_BLOCK_BYTES as u64 + 1).read_to_end(out)
    }
}
