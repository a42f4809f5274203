//! The forms in which lines may lie in a file or a topic. The source turns each back into the same lines.

use super::site::SCHEMA;
use super::wire::{bodies, prefixed, push_avro_bytes, push_varint};

pub type Form = fn(&[u8]) -> Vec<u8>;

pub fn gbk(text: &[u8]) -> Vec<u8> {
    encoding_rs::GBK.encode(str::from_utf8(text).expect("generated text")).0.into()
}

/// As Windows writes, with a byte order mark.
pub fn utf16(text: &[u8]) -> Vec<u8> {
    let units = str::from_utf8(text).expect("generated text").encode_utf16();
    [0xfeff].into_iter().chain(units).flat_map(u16::to_le_bytes).collect()
}

/// As containerd writes, at 10,000 lines a second.
pub fn cri(text: &[u8]) -> Vec<u8> {
    timed(text, |time, body, out| {
        [time.as_bytes(), b" stdout F ", body, b"\n"].iter().for_each(|part| out.extend_from_slice(part));
    })
}

/// As Docker's json-file driver writes.
pub fn docker(text: &[u8]) -> Vec<u8> {
    timed(text, |time, body, out| {
        out.extend(br#"{"log":"#);
        serde_json::to_writer(&mut *out, &(String::from_utf8_lossy(body) + "\n")).expect("write to memory");
        out.extend(format!(",\"stream\":\"stdout\",\"time\":\"{time}\"}}\n").as_bytes());
    })
}

fn timed(text: &[u8], write: impl Fn(&str, &[u8], &mut Vec<u8>)) -> Vec<u8> {
    let mut out = Vec::new();
    for (number, body) in bodies(text).enumerate() {
        let (minute, second, nanos) = (number / 600_000 % 60, number / 10_000 % 60, number % 10_000 * 100_003);
        write(&format!("2026-03-14T00:{minute:02}:{second:02}.{nanos:09}Z"), body, &mut out);
    }
    out
}

/// A container file of [`SCHEMA`], in blocks of the size that Avro's writer makes.
pub fn avro(text: &[u8]) -> Vec<u8> {
    const SYNC: &[u8; 16] = b"sixteen bytes...";
    let mut out = b"Obj\x01\x02".to_vec();
    ["avro.schema", SCHEMA].iter().for_each(|part| push_avro_bytes(part.as_bytes(), &mut out));
    out.extend([0].iter().chain(SYNC));
    for block in Vec::from_iter(bodies(text)).chunks(320) {
        push_varint(2 * block.len(), &mut out);
        push_avro_bytes(&block.concat(), &mut out);
        out.extend(SYNC);
    }
    out
}

/// Each an `AvroFlumeEvent` with no headers, and a body of 199 bytes.
pub fn flume_events(text: &[u8]) -> Vec<u8> {
    prefixed(b"\x00\x8e\x03", text)
}
