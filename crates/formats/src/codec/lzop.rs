//! The lzop file. It has one header and one end, since Hadoop's reader stops at the first end that it meets.

use super::lzo;
use bytes::BufMut;
use flumen_core::limits::KIB;
use libdeflater::adler32;

pub const END: &[u8] = &[0; 4];

const MAGIC: &[u8] = b"\x89LZO\0\r\n\x1a\n";
/// The most that lzop and Hadoop read by default.
const CHUNK_BYTES: usize = 256 * KIB;
const ADLER32_OF_PLAIN: u32 = 1;

pub fn header() -> Vec<u8> {
    let mut fields = Vec::new();
    // The versions of lzop and of its library, and the oldest lzop that can read the file.
    [0x1010, 0x2050, 0x0940].into_iter().for_each(|version| fields.put_u16(version));
    // The method LZO1X-1, and its level.
    fields.put_slice(&[1, 5]);
    // The flags, a file's mode, and no time.
    [ADLER32_OF_PLAIN, 0o100_644, 0, 0].into_iter().for_each(|field| fields.put_u32(field));
    // No name.
    fields.put_u8(0);
    [MAGIC, &fields, &adler32(&fields).to_be_bytes()].concat()
}

pub fn compress(plain: &[u8], out: &mut Vec<u8>) {
    let mut compressed = Vec::new();
    for chunk in plain.chunks(CHUNK_BYTES) {
        compressed.clear();
        lzo::compress(chunk, &mut compressed);
        // Equal lengths say that the chunk is stored as it is.
        let data = if compressed.len() < chunk.len() { &compressed } else { chunk };
        [chunk.len() as u32, data.len() as u32, adler32(chunk)].into_iter().for_each(|field| out.put_u32(field));
        out.put_slice(data);
    }
}
