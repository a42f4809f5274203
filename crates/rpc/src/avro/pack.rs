//! Netty's framing of Avro RPC, and the zlib stream that may wrap it.

use crate::input::{Frame, Input};
use crate::invalid;
use flate2::Compression;
use flate2::write::ZlibEncoder;
use flumen_core::limits::MAX_BATCH_EVENTS;
use std::io::{self, Write};

/// Some clients begin a frame at each body, and another after it.
const MAX_FRAMES: u32 = 2 * MAX_BATCH_EVENTS as u32;
const HEAD_BYTES: usize = 12;
/// How every zlib stream with the usual window begins. A plain one begins with a small serial.
pub const ZLIB_FIRST_BYTE: u8 = 0x78;

/// Reads one request or reply: its serial, and its frames joined.
pub async fn read(input: &mut Input, limit: usize) -> io::Result<(u32, Frame)> {
    let mut message = Frame::default();
    let serial = u32::from_be_bytes(input.head(&mut message).await?);
    let frames = u32::from_be_bytes(input.head(&mut message).await?);
    if !(1..=MAX_FRAMES).contains(&frames) {
        return Err(invalid("it does not speak Avro RPC"));
    }
    for _ in 0..frames {
        let len = u32::from_be_bytes(input.head(&mut message).await?) as usize;
        if len > limit - message.bytes.len() {
            return Err(invalid(format_args!("it announced a message above the limit of {limit} bytes")));
        }
        input.extend(&mut message, len).await?;
    }
    Ok((serial, message))
}

/// Makes a pack of one frame.
pub fn write(serial: u32, fill: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut pack = vec![0; HEAD_BYTES];
    fill(&mut pack);
    let head = [serial, 1, (pack.len() - HEAD_BYTES) as u32].map(u32::to_be_bytes);
    pack[..HEAD_BYTES].copy_from_slice(head.as_flattened());
    pack
}

/// A zlib stream that is flushed after each pack.
pub struct Deflater(ZlibEncoder<Vec<u8>>);

impl Deflater {
    pub fn new(level: u32) -> Self {
        Self(ZlibEncoder::new(Vec::new(), Compression::new(level)))
    }

    pub fn wrap(&mut self, pack: &[u8]) -> Vec<u8> {
        self.0.write_all(pack).and_then(|()| self.0.flush()).expect("writing to memory");
        std::mem::take(self.0.get_mut())
    }

    /// The bytes that end the stream.
    pub fn finish(self) -> Vec<u8> {
        self.0.finish().expect("writing to memory")
    }
}

/// A zlib stream of stored blocks. Replies are a few bytes each, and a compressor would cost each connection 300 KB.
#[derive(Default)]
pub struct Storer {
    has_begun: bool,
}

impl Storer {
    pub fn wrap(&mut self, pack: &[u8]) -> Vec<u8> {
        let mut out = if std::mem::replace(&mut self.has_begun, true) { Vec::new() } else { vec![ZLIB_FIRST_BYTE, 1] };
        for block in pack.chunks(u16::MAX.into()) {
            let len = block.len() as u16;
            out.extend([&[0][..], &len.to_le_bytes(), &(!len).to_le_bytes(), block].concat());
        }
        out
    }
}
