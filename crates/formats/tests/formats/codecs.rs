use bytes::{Buf, BufMut};
use fastrand::Rng;
use flumen_core::Batch;
use flumen_core::settings::{Section, Value};
use flumen_formats::{Codec, Encoder, Format, Records, Text};
use std::process::Command;

const PROGRAMS: [(Codec, &str); 4] =
    [(Codec::Gzip, "gzip"), (Codec::Bzip2, "bzip2"), (Codec::Zstd, "zstd"), (Codec::Lzop, "lzop")];

fn bodies_only(codec: Codec) -> Format {
    Format { records: Records::Text(Text { with_headers: false, append_newline: false }), codec: Some(codec) }
}

/// One block for each body.
fn blocks(codec: Codec, bodies: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (mut encoder, batch) = (Encoder::new(bodies_only(codec), None, [0; 16]), Batch::from_bodies(bodies));
    let block = |event| {
        encoder.add(&batch, event..event + 1, 0);
        encoder.end_block();
        encoder.next_block().unwrap().encode().concat()
    };
    (0..bodies.len()).map(block).collect()
}

fn decompress(program: &str, bytes: &[u8]) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let output = Command::new(program).arg("-dc").stdin(file.reopen().unwrap()).output().expect(program);
    assert!(output.status.success() && output.stderr.is_empty(), "{program}: {}", output.stderr.escape_ascii());
    output.stdout
}

/// Noise and repeats, with lengths and distances around those at which LZO changes its instructions.
fn patchwork(rng: &mut Rng, length: usize) -> Vec<u8> {
    let near = |rng: &mut Rng, edges: &[usize]| (rng.choice(edges).unwrap() + rng.usize(..5)).saturating_sub(2);
    let mut bytes = Vec::new();
    while bytes.len() < length {
        for _ in 0..near(rng, &[0, 2, 18, 18 + 255]) {
            bytes.push(rng.u8(..));
        }
        let distance = near(rng, &[3, 100, 0x800, 0x4000, 0x8000, 0xbfff]);
        for _ in 0..near(rng, &[4, 9, 33, 9 + 255, 33 + 255, 33 + 510]) {
            bytes.push(bytes.len().checked_sub(distance).map_or_else(|| rng.u8(..), |from| bytes[from]));
        }
    }
    bytes.truncate(length);
    bytes
}

#[test]
fn a_file_cut_after_any_block_is_whole_for_the_codecs_own_program() {
    let rng = &mut Rng::with_seed(1);
    let noise = (0..300_000).map(|_| rng.u8(..)).collect();
    let bodies = [vec![], b"a".to_vec(), vec![], vec![0; 600_000], noise, patchwork(rng, 1 << 20)];
    for (codec, program) in PROGRAMS {
        let blocks = blocks(codec, &bodies);
        for count in 1..=bodies.len() {
            let file = [&blocks[..count].concat(), bodies_only(codec).ending()].concat();
            assert!(decompress(program, &file) == bodies[..count].concat(), "{program}, {count} blocks");
        }
    }
}

#[test]
fn lzop_reads_every_kind_of_lzo_instruction() {
    let rng = &mut Rng::with_seed(2);
    let lengths = (1..300).chain([200_000; 20]);
    let bodies: Vec<_> = lengths.flat_map(|length| [patchwork(rng, length), vec![b'x'; length]]).collect();
    let file = [&blocks(Codec::Lzop, &bodies).concat(), bodies_only(Codec::Lzop).ending()].concat();
    assert!(decompress("lzop", &file) == bodies.concat());
    assert!(file.len() < bodies.concat().len() / 2);
}

/// Hadoop's LZO codec is no part of Hadoop, so its chunks are moved into an lzop file.
#[test]
fn the_chunks_of_lzo_deflate_are_lzo() {
    let body = patchwork(&mut Rng::with_seed(3), 400_000);
    let framed = blocks(Codec::Lzo, std::slice::from_ref(&body)).concat();
    let (mut framed, mut plain, mut file) = (&framed[..], &body[..], blocks(Codec::Lzop, &[vec![]]).concat());
    while !framed.is_empty() {
        let (plain_length, length) = (framed.get_u32(), framed.get_u32());
        let checksum = libdeflater::adler32(plain.split_off(..plain_length as usize).unwrap());
        [plain_length, length, checksum].into_iter().for_each(|field| file.put_u32(field));
        file.put_slice(framed.split_off(..length as usize).unwrap());
    }
    file.put_slice(bodies_only(Codec::Lzop).ending());
    assert!(decompress("lzop", &file) == body);
}

#[test]
fn a_codec_has_every_name_that_flume_takes() {
    for (names, extension) in [
        ("gzip GZIP GzipCodec gzipcodec org.apache.hadoop.io.compress.GzipCodec", Some(".gz")),
        ("bzip2 BZip2Codec", Some(".bz2")),
        ("default DefaultCodec deflate org.apache.hadoop.io.compress.DeflateCodec", Some(".deflate")),
        ("snappy Snappy", Some(".snappy")),
        ("lz4 Lz4Codec", Some(".lz4")),
        ("zstd zstandard ZStandardCodec", Some(".zst")),
        ("lzo com.hadoop.compression.lzo.LzoCodec org.apache.hadoop.io.compress.LzoCodec", Some(".lzo_deflate")),
        ("lzop LzopCodec com.hadoop.compression.lzo.LzopCodec", Some(".lzo")),
        ("gz codec com.example.GzipCodec", None),
    ] {
        for name in names.split(' ') {
            assert_eq!(Codec::parse(name, &Section::default()).ok().map(Codec::extension), extension, "{name}");
        }
    }
}
