//! The libraries' calls, in one shape: each appends the compressed form of a whole buffer.

use libdeflater::{CompressionLvl, Compressor};
use lzma_rust2::{DICT_SIZE_MIN, XzOptions, XzWriter};
use std::io::{self, Write};

/// On logs, libdeflate's level 6 is some 3% smaller than zlib's, which Flume uses. Level 5 is at times larger.
const DEFLATE_LEVEL: i32 = 6;
/// The defaults of Hadoop and Avro.
const ZSTD_LEVEL: i32 = 3;
const XZ_LEVEL: u32 = 6;

const FITS: &str = "the buffer fits any input";

#[derive(Clone, Copy)]
pub enum Wrapper {
    None,
    Zlib,
    Gzip,
}

pub fn deflate(wrapper: Wrapper, plain: &[u8], out: &mut Vec<u8>) {
    deflate_at(DEFLATE_LEVEL, wrapper, plain, out);
}

/// Appends one gzip member. `level` is from 1 to 9.
pub fn gzip(level: i32, plain: &[u8], out: &mut Vec<u8>) {
    deflate_at(level, Wrapper::Gzip, plain, out);
}

fn deflate_at(level: i32, wrapper: Wrapper, plain: &[u8], out: &mut Vec<u8>) {
    let mut compressor = Compressor::new(CompressionLvl::new(level).expect("a valid level"));
    // Of the three, gzip adds the most.
    append(out, compressor.gzip_compress_bound(plain.len()), |room| match wrapper {
        Wrapper::None => compressor.deflate_compress(plain, room),
        Wrapper::Zlib => compressor.zlib_compress(plain, room),
        Wrapper::Gzip => compressor.gzip_compress(plain, room),
    });
}

pub fn snappy(plain: &[u8], out: &mut Vec<u8>) {
    append(out, snap::raw::max_compress_len(plain.len()), |room| snap::raw::Encoder::new().compress(plain, room));
}

pub fn lz4(plain: &[u8], out: &mut Vec<u8>) {
    let bound = lz4::block::compress_bound(plain.len()).expect("a chunk is short");
    append(out, bound, |room| lz4::block::compress_to_buffer(plain, None, false, room));
}

pub fn zstd(plain: &[u8], out: &mut Vec<u8>) {
    let bound = zstd::zstd_safe::compress_bound(plain.len());
    append(out, bound, |room| zstd::bulk::compress_to_buffer(plain, room, ZSTD_LEVEL));
}

pub fn bzip2(plain: &[u8], out: &mut Vec<u8>) {
    let mut encoder = bzip2::write::BzEncoder::new(out, bzip2::Compression::best());
    encoder.write_all(plain).and_then(|()| encoder.try_finish()).expect(FITS);
}

pub fn xz(plain: &[u8], out: &mut Vec<u8>) {
    let mut options = XzOptions::with_preset(XZ_LEVEL);
    // Its memory grows with the dictionary, which gains nothing by being longer than the input.
    let dictionary = &mut options.lzma_options.dict_size;
    *dictionary = plain.len().clamp(DICT_SIZE_MIN as usize, *dictionary as usize) as u32;
    let write = || -> io::Result<_> {
        let mut writer = XzWriter::new(out, options)?;
        writer.write_all(plain)?;
        writer.finish()
    };
    write().expect(FITS);
}

fn append<E: std::fmt::Debug>(out: &mut Vec<u8>, bound: usize, write: impl FnOnce(&mut [u8]) -> Result<usize, E>) {
    let start = out.len();
    out.resize(start + bound, 0);
    let written = write(&mut out[start..]).expect(FITS);
    out.truncate(start + written);
}
