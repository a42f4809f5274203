//! The avro source and sink, and Flume's Avro RPC as Java agents and SDK clients speak it.

mod events;
pub mod handshake;
pub mod pack;
mod protocol;
mod sink;
mod source;
pub mod zlib;

pub use sink::AvroSink;
pub use source::AvroSource;

use crate::Answer;
use flumen_core::error::printable;
use flumen_formats::avro::binary::{Reader, put_bytes};
use std::io;

/// A call without a name only shakes hands.
pub const PING: &str = "";

/// Writes what goes before a call's parameters.
pub fn put_call(out: &mut Vec<u8>, name: &str) {
    out.push(0);
    put_bytes(out, name.as_bytes());
}

/// Reads up to a call's parameters, and returns its name.
pub fn read_call(reader: &mut Reader) -> io::Result<String> {
    reader.skip_map_of_bytes()?;
    reader.bytes().map(printable)
}

impl Answer {
    pub fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Ok => out.extend([0, 0, 0]),
            Self::Failed => out.extend([0, 0, 2]),
            Self::Error(text) => {
                out.extend([0, 1, 0]);
                put_bytes(out, text.as_bytes());
            }
        }
    }

    /// `ok` is the place of `OK` among the server's statuses.
    pub fn read(reader: &mut Reader, ok: i64) -> io::Result<Self> {
        reader.skip_map_of_bytes()?;
        let is_error = reader.fixed(1)? != [0];
        Ok(match (is_error, reader.long()?) {
            (false, status) if status == ok => Self::Ok,
            (false, _) => Self::Failed,
            (true, _) => Self::Error(printable(reader.bytes()?)),
        })
    }
}
