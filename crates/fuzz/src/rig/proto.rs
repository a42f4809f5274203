//! Protobuf's fields, for the seeds of formats that we only read.

use flumen_formats::varint;

fn field(number: u64, kind: u64, value: &[u8]) -> Vec<u8> {
    [&plain(number << 3 | kind), value].concat()
}

fn plain(number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    varint::put(&mut bytes, number);
    bytes
}

pub fn delimited(fields: &[Vec<u8>]) -> Vec<u8> {
    let message = fields.concat();
    [plain(message.len() as u64), message].concat()
}

pub fn message(number: u64, fields: &[Vec<u8>]) -> Vec<u8> {
    field(number, 2, &delimited(fields))
}

pub fn text(number: u64, value: impl AsRef<[u8]>) -> Vec<u8> {
    message(number, &[value.as_ref().into()])
}

pub fn integer(number: u64, value: u64) -> Vec<u8> {
    field(number, 0, &plain(value))
}

pub fn fixed32(number: u64, value: u32) -> Vec<u8> {
    field(number, 5, &value.to_le_bytes())
}

pub fn fixed64(number: u64, value: u64) -> Vec<u8> {
    field(number, 1, &value.to_le_bytes())
}
