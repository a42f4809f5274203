//! How events become the bytes of a file.

use bytes::Bytes;
use flumen_core::Batch;
use flumen_core::limits::KIB;
use flumen_core::settings::{Section, Value};
use std::ops::Range;

/// Whatever it writes may be cut after any call of [`Self::encode`]. A new format must keep that true at checkpoints.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    pub serializer: Serializer,
    pub append_newline: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Serializer {
    Text,
    HeaderAndText,
}

impl Value for Serializer {
    const EXPECTS: &'static str = "text or header_and_text";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.to_ascii_lowercase().trim_start_matches("org.apache.flume.serialization.") {
            "text" | "bodytexteventserializer$builder" => Ok(Self::Text),
            "header_and_text" | "headerandbodytexteventserializer$builder" => Ok(Self::HeaderAndText),
            other if other.contains("avro") => Err("flumen does not write Avro files".into()),
            _ => Err(String::new()),
        }
    }
}

/// Below this, copying costs less than another piece in a vectored write.
const SHORTEST_SLICE: usize = 4 * KIB;

impl Format {
    pub fn encode(self, batch: &Batch, events: Range<usize>, output: &mut Output) {
        let is_lines = self.serializer == Serializer::Text && self.append_newline;
        if is_lines && batch.body_bytes(events.clone()) >= SHORTEST_SLICE {
            return output.push(batch.lines(events));
        }
        let text = &mut output.copied;
        for event in events {
            if self.serializer == Serializer::HeaderAndText {
                text.push(b'{');
                for (index, (name, value)) in batch.headers(event).enumerate() {
                    for part in [if index == 0 { "" } else { ", " }, name, "=", value] {
                        text.extend_from_slice(part.as_bytes());
                    }
                }
                text.extend_from_slice(b"} ");
            }
            text.extend_from_slice(batch.body(event));
            if self.append_newline {
                text.push(b'\n');
            }
        }
    }
}

/// The bytes of one write: slices of batches, and copies of what lies between them.
#[derive(Default)]
pub struct Output {
    pieces: Vec<Bytes>,
    copied: Vec<u8>,
}

impl Output {
    fn push(&mut self, piece: Bytes) {
        self.end_copy();
        self.pieces.push(piece);
    }

    fn end_copy(&mut self) {
        if !self.copied.is_empty() {
            self.pieces.push(std::mem::take(&mut self.copied).into());
        }
    }

    pub fn into_pieces(mut self) -> Vec<Bytes> {
        self.end_copy();
        self.pieces
    }
}
