//! Record batches in the format that Kafka has had since 0.11.
//!
//! A batch is a header of 61 bytes and then its records, compressed as one. Numbers in a record are zigzag varints.

mod compression;
mod read;
mod text;
mod write;

pub use compression::Compression;
pub use read::{Record, RecordBatch, batches};
pub use text::{as_bytes, as_text};
pub(crate) use write::{Shape, Writer, put_field, seal};

/// Where the fields of the header begin.
pub(crate) mod at {
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const MAGIC: usize = 16;
    pub const CRC: usize = 17;
    /// The checksum covers all from here on.
    pub const ATTRIBUTES: usize = 21;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const BASE_TIMESTAMP: usize = 27;
    pub const MAX_TIMESTAMP: usize = 35;
    pub const PRODUCER_ID: usize = 43;
    pub const PRODUCER_EPOCH: usize = 51;
    pub const BASE_SEQUENCE: usize = 53;
    pub const COUNT: usize = 57;
    pub const RECORDS: usize = 61;
}

const MAGIC: u8 = 2;

// The low byte of the attributes.
pub(crate) const CODEC_BITS: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;
const TRANSACTIONAL: u8 = 0x10;
const CONTROL: u8 = 0x20;

#[cfg(test)]
mod tests {
    use super::*;

    type Owned = (i64, Option<Vec<u8>>, Vec<u8>);

    fn encode(records: &[Owned], compression: Compression) -> Vec<u8> {
        let mut writer = Writer::with_capacity(0);
        for (timestamp, key, body) in records {
            let mut shape = Shape { timestamp: *timestamp, headers: vec![2, 2, b'h', 1], ..Shape::default() };
            put_field(&mut shape.key, key.as_deref());
            let before = writer.len();
            writer.push(&shape, body);
            assert!(writer.len() - before <= shape.most_bytes(body));
        }
        let mut bytes = writer.finish(compression);
        seal(&mut bytes, 7, 0, 0, true);
        bytes
    }

    fn decode(bytes: &[u8]) -> flumen_core::Result<Vec<Owned>> {
        let (mut buffer, mut found) = (b"earlier".to_vec(), Vec::new());
        for batch in batches(bytes) {
            let batch = batch?;
            let range = batch.unpack(&mut buffer)?;
            for record in batch.records(&buffer, range) {
                let record = record?;
                assert!(!batch.is_intact() || record.headers().eq([(&b"h"[..], None)]));
                let value = buffer[record.value.clone().unwrap_or_default()].to_vec();
                found.push((record.timestamp, record.key.map(Vec::from), value));
            }
        }
        Ok(found)
    }

    #[test]
    fn records_come_back_under_every_codec_and_damage_never_panics() {
        use Compression::*;
        let mut random = fastrand::Rng::with_seed(1);
        for compression in [None, Gzip(6), Snappy, Lz4, Zstd(3)] {
            let mut record = |n: usize| {
                let body = (0..random.usize(..if n == 3 { 100_000 } else { 200 })).map(|_| random.u8(..4)).collect();
                (random.i64(0..i64::MAX), random.bool().then(|| vec![random.u8(..); n]), body)
            };
            let records: Vec<_> = (0..150).map(&mut record).collect();
            let bytes = encode(&records, compression);
            let batch = batches(&bytes).next().unwrap().unwrap();
            assert!(batch.is_intact() && batch.is_transactional);
            assert_eq!((batch.producer_id, batch.next_offset), (7, 150));
            assert_eq!(decode(&[&bytes[..], &bytes[..bytes.len() - 1]].concat()).unwrap(), records);

            let small = encode(&records[..3], compression);
            for place in at::CRC..small.len() {
                let mut damaged = small.clone();
                damaged[place] ^= random.u8(1..);
                assert!(!batches(&damaged).next().unwrap().unwrap().is_intact());
                drop(decode(&damaged));
            }
        }
    }
}
