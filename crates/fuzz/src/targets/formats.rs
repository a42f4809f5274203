//! Binary formats that are read from memory.

use crate::Seeds;
use crate::rig::{batches, choose, choosing, events, join, parts, sized};
use flumen_core::Events;
use flumen_core::batch::{self, Packed};
use flumen_formats::avro::binary::put_bytes;
use flumen_formats::avro::{self, Container, Datum, Header, Schema};
use flumen_formats::{Codec, Encoder, Format, Records, Text, WriteFormat, decode};
use flumen_kafka_client::records;
use std::io::Read;

const SCHEMA: &str = r#"/* A list. */ {"type": "record", "name": "List", "namespace": "a", "fields": [
    {"name": "id", "type": {"type": "fixed", "name": "b.Id", "size": 2}},
    {"name": "kind", "type": {"type": "enum", "name": "Kind", "symbols": ["A", "B"]}},
    {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "long"}}},
    {"name": "next", "type": ["null", "string", "List"]}]}"#;
const DATUM: &[u8] = b"id\x02\x02\x02k\x01\x02\x06\0\0\x04id\0\0\x02\x04hi";

const NAMES: [&str; 4] = ["plain", "a.deflate", "a.snappy", "a.lz4"];

pub fn packed_seeds() -> Seeds {
    let codecs = [batch::Codec::None, batch::Codec::Lz4, batch::Codec::Zstd];
    batches().into_iter().map(Events::from).flat_map(|it| codecs.map(|codec| it.pack(codec).parts().concat())).collect()
}

/// Whatever unpacks is a batch like any other: it can be packed again, and divided.
pub fn packed_batch(input: &[u8]) -> bool {
    let unpack = |bytes: Vec<u8>| Packed::parse(bytes.into()).and_then(|packed| Events::Packed(packed).unpack());
    let Ok(batch) = unpack(input.into()) else { return false };
    let again = unpack(Events::from(batch.clone()).pack(batch::Codec::None).parts().concat()).expect("we packed it");
    let read = events(&batch);
    assert_eq!((&events(&again), again.tag()), (&read, batch.tag()));
    assert!(events(&batch.select((0..read.len()).step_by(2))).iter().eq(read.iter().step_by(2)));
    assert_eq!(batch.header_runs().flatten().count(), batch.len());
    true
}

fn file(format: Format, schema: Option<&Schema>, batch: &flumen_core::Batch) -> Vec<u8> {
    let mut encoder = Encoder::new(format, schema, [7; 16]);
    encoder.add(batch, 0..batch.len(), 0);
    encoder.end_block();
    let blocks = std::iter::from_fn(|| encoder.next_block()).flat_map(|block| block.encode());
    [&Vec::from_iter(blocks).concat()[..], format.ending()].concat()
}

fn container(datum: Datum, codec: avro::Codec) -> Format {
    Format { records: Records::Avro(Container { datum, codec, block_bytes: 1 << 20 }), codec: None }
}

pub fn schema_seeds() -> Seeds {
    vec![join([SCHEMA.as_bytes(), DATUM]), join([r#"["int", "double", "bytes"]"#, "\0\x02"])]
}

/// A body that fits its schema comes back from a file with that schema.
pub fn avro_schema(input: &[u8]) -> bool {
    let [text, body] = parts(input)[..] else { return false };
    let Some(schema) = Schema::parse(text).ok().filter(|schema| schema.fits(body)) else { return false };
    let batch = flumen_core::Batch::from_bodies([body]);
    let file = file(container(Datum::Body, avro::Codec::Null), Some(&schema), &batch);
    let (header, mut read) = (Header::read(&file).expect("our header").expect("it is whole"), Vec::new());
    assert_eq!(header.schema.fingerprint(), schema.fingerprint());
    assert_eq!(header.read_block(&file[header.len..], &mut read, &mut Vec::new()), Ok(Some(file.len() - header.len)));
    assert_eq!(read, body);
    true
}

pub fn file_seeds() -> Seeds {
    use avro::Codec::{Bzip2, Deflate, Null, Snappy, Xz, Zstd};
    let [_, batch] = batches();
    let codecs = [Codec::Gzip, Codec::Deflate, Codec::Snappy, Codec::Lz4, Codec::Bzip2, Codec::Zstd];
    let compressed = (0..).zip(codecs).flat_map(|(name, codec)| {
        let records = [Records::Text(Text::LINES), Records::SequenceFile(WriteFormat::Text)];
        records.map(|records| choosing(name, file(Format { records, codec: Some(codec) }, None, &batch)))
    });
    let containers = [Null, Deflate, Snappy, Bzip2, Xz, Zstd].map(|codec| container(Datum::Event, codec));
    compressed.chain(containers.map(|format| choosing(0, file(format, None, &batch)))).collect()
}

/// Avro containers, SequenceFiles and Hadoop's codecs.
pub fn output_file(input: &[u8]) -> bool {
    let (name, input) = choose(&NAMES, input);
    let copied =
        decode(name, Box::new(input)).and_then(|plain| std::io::copy(&mut plain.take(1 << 20), &mut std::io::sink()));
    copied.is_ok_and(|bytes| bytes > 0)
}

pub fn kafka_seeds() -> Seeds {
    let mut records = Vec::new();
    put_bytes(&mut records, b"\0\x02\0\x02k\x0avalue\x02\x02h\x02v");
    put_bytes(&mut records, b"\0\x04\x02\x01\x01\0");
    let snappy = [&[records.len() as u8, (records.len() as u8 - 1) << 2], &records[..]].concat();
    let framed = [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &sized(&snappy)].concat();
    let batch = |codec: u8, records: &[u8]| {
        let after_length = [&[0, 0, 0, 0, 2, 0, 0, 0, 0, 0, codec], &[0; 38][..], records].concat();
        [&[0; 8], &sized(&after_length)[..]].concat()
    };
    vec![batch(0, &records).repeat(2), batch(2, &snappy), batch(2, &framed)]
}

/// The checksum is not looked at, so that mutations reach the records.
pub fn kafka_records(input: &[u8]) -> bool {
    let mut count = 0;
    for batch in records::batches(input).flatten() {
        let mut plain = Vec::new();
        let Ok(range) = batch.unpack(&mut plain) else { continue };
        for record in batch.records(&plain, range).flatten() {
            assert!(record.value.clone().is_none_or(|value| plain.get(value).is_some()));
            for key in record.headers().flat_map(|(name, value)| [Some(name), value]).chain([record.key]).flatten() {
                assert_eq!(records::as_bytes(&records::as_text(key)), key);
            }
            count += 1;
        }
    }
    count > 0
}
