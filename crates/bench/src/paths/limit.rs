//! What no agent can beat: the disk, the codec, or Hadoop's own client.

use std::fs::File;
use std::hint::black_box;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use aes_gcm::aead::consts::U12;
use aes_gcm::{AeadInOut, AesGcm, KeyInit};
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use base64::Engine;
use base64::engine::{Simd, general_purpose::NO_PAD};
use flumen_testkit::HdfsShell;
use libdeflater::{CompressionLvl, Compressor};
use lzma_rust2::{XzOptions, XzWriter};

use super::feed;
use super::figures::Figures;
use super::row::Row;
use super::site::Site;
use crate::cost::{self, Cost};
use crate::input::Piece;

const MIB: usize = 1 << 20;
/// The fastest counts. A copy into memory that has not been used lately can take five times as long.
const TRIES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    /// From the disk, and not from the page cache.
    Read,
    Copy,
    /// Of so many files into one.
    SyncedCopy(u64),
    Codec(Codec),
    /// Each line out of base64 and AES-GCM, in memory.
    Cipher,
    /// Each line into SM4-GCM and base64, in memory.
    Sm4,
    Put,
}

/// Each on one core, at the level that the sinks use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Deflate,
    Bzip2,
    Zstd,
    Snappy,
    Lz4,
    Lzo,
    Xz,
}

impl Limit {
    pub fn name(self) -> String {
        match self {
            Limit::Read => "plain read".into(),
            Limit::Copy => "plain copy".into(),
            Limit::SyncedCopy(_) => "synced copy".into(),
            Limit::Codec(codec) => format!("{codec:?} alone").to_lowercase(),
            Limit::Cipher => "the cipher alone".into(),
            Limit::Sm4 => "SM4-GCM alone".into(),
            Limit::Put => "hdfs dfs -put".into(),
        }
    }

    pub fn syncs(self) -> &'static str {
        if matches!(self, Limit::SyncedCopy(_)) { "every 8 MiB" } else { "nothing" }
    }

    pub fn measure(self, site: &Site, row: &Row) -> Figures {
        let usual = match self {
            Limit::Codec(Codec::Bzip2 | Codec::Xz) => 4,
            Limit::Codec(Codec::Deflate) | Limit::Sm4 => 64,
            Limit::Codec(_) => 260,
            _ => row.most,
        };
        let lines = site.args.megabytes.map_or(usual, |most| most.min(usual)) * 1_000_000 / row.text.line_bytes();
        let piece = site.piece(row.text, row.unit() << (lines / row.unit()).max(1).ilog2());
        let dir = crate::scratch();
        let files = match self {
            Limit::SyncedCopy(files @ 2..) => spread(&piece, files, dir.path()),
            _ => vec![piece.file().into()],
        };
        let costs = match self {
            Limit::Put => put(site, &piece),
            _ => (0..TRIES).map(|_| self.once(&piece, &files)).collect(),
        };
        Figures::of(&piece, costs.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).expect("there are some"))
    }

    fn once(self, piece: &Piece, files: &[PathBuf]) -> Cost {
        let dir = crate::scratch();
        crate::settle();
        match self {
            Limit::Codec(Codec::Lzo) => {
                cost::of_command(Command::new("lzop").arg("-c").args(files).stdout(Stdio::null()), None)
            }
            Limit::Codec(codec) => cost::of_work(|| codec.compress(&piece.text).expect("compress")),
            Limit::Cipher => decipher(piece),
            Limit::Sm4 => cost::of_work(|| encipher_with_sm4(piece)),
            Limit::Read => {
                files.iter().for_each(|file| crate::uncache(file));
                let nowhere = File::create("/dev/null");
                cost::of_work(|| nowhere.and_then(|to| copy(files, to, false)).expect("read the input"))
            }
            _ => cost::of_work(|| {
                let to = File::create(dir.path().join("copy"));
                to.and_then(|to| copy(files, to, self != Limit::Copy)).expect("copy the input");
            }),
        }
    }
}

/// Opens, reads and closes each file once, and writes a megabyte at a time.
fn copy(from: &[PathBuf], mut to: File, is_synced: bool) -> io::Result<()> {
    let (mut buffer, mut filled, mut writes) = (vec![0; MIB], 0, 0);
    for path in from {
        let mut file = File::open(path)?;
        loop {
            filled += file.read(&mut buffer[filled..])?;
            if filled < MIB {
                break;
            }
            to.write_all(&buffer)?;
            (filled, writes) = (0, writes + 1);
            if is_synced && writes % 8 == 0 {
                to.sync_data()?;
            }
        }
    }
    to.write_all(&buffer[..filled])?;
    if is_synced { to.sync_data() } else { Ok(()) }
}

/// The piece, in so many files.
fn spread(piece: &Piece, files: u64, dir: &Path) -> Vec<PathBuf> {
    let write = |(number, text)| {
        let path = dir.join(format!("app-{number}.log"));
        feed::append((&path, text));
        path
    };
    piece.runs(piece.lines.div_ceil(files)).enumerate().map(write).collect()
}

fn decipher(piece: &Piece) -> Cost {
    let key = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &[1; 32]).expect("32 bytes"));
    let (base64, nonce) = (Simd::url_safe(NO_PAD), || Nonce::assume_unique_for_key([0; 12]));
    let seal = |line: &[u8]| {
        let mut line = line.to_vec();
        key.seal_in_place_append_tag(nonce(), Aad::empty(), &mut line).expect("encrypt");
        base64.encode(line)
    };
    let (values, mut sealed) = (Vec::from_iter(piece.runs(1).map(seal)), Vec::new());
    cost::of_work(|| {
        for value in &values {
            sealed.clear();
            base64.decode_vec(value, &mut sealed).expect("decode");
            black_box(key.open_in_place(nonce(), Aad::empty(), &mut sealed).expect("decrypt"));
        }
    })
}

fn encipher_with_sm4(piece: &Piece) {
    let key = AesGcm::<sm4::Sm4, U12>::new(&[1; 16].into());
    let (base64, mut sealed, mut value) = (Simd::url_safe(NO_PAD), Vec::new(), String::new());
    for line in piece.runs(1) {
        line.clone_into(&mut sealed);
        let tag = key.encrypt_inout_detached(&[0; 12].into(), &[], sealed.as_mut_slice().into()).expect("encrypt");
        sealed.extend_from_slice(&tag);
        value.clear();
        base64.encode_string(&sealed, black_box(&mut value));
    }
}

/// In one JVM.
fn put(site: &Site, piece: &Piece) -> Vec<Cost> {
    let mut shell = HdfsShell::start(site.hdfs());
    let put = |_| {
        crate::settle();
        let (before, start) = (shell.usage(), Instant::now());
        shell.dfs(&["-put", "-f", &piece.file().to_string_lossy(), "/put"]);
        let (seconds, after) = (start.elapsed().as_secs_f64(), shell.usage());
        Cost { seconds, cpu_seconds: (after.cpu - before.cpu).as_secs_f64(), memory: after.peak_rss }
    };
    (0..TRIES).map(put).collect()
}

impl Codec {
    /// In blocks of the size that the sinks use.
    fn compress(self, text: &[u8]) -> io::Result<()> {
        let (mut room, mut deflate) = (vec![0; 2 * MIB], Compressor::new(CompressionLvl::default()));
        let block_bytes = match self {
            Codec::Snappy | Codec::Lz4 | Codec::Lzo => MIB / 8,
            Codec::Deflate => MIB / 2,
            Codec::Bzip2 => 870 << 10,
            Codec::Zstd => MIB,
            Codec::Xz => 2_048_000,
        };
        for block in text.chunks(block_bytes) {
            black_box(match self {
                Codec::Deflate => deflate.gzip_compress(block, &mut room).map_err(io::Error::other)?,
                Codec::Zstd => zstd::bulk::compress_to_buffer(block, &mut room, 3)?,
                Codec::Snappy => snap::raw::Encoder::new().compress(block, &mut room)?,
                Codec::Lz4 => lz4::block::compress_to_buffer(block, None, false, &mut room)?,
                Codec::Bzip2 => {
                    bzip2::read::BzEncoder::new(block, bzip2::Compression::best()).read_to_end(&mut vec![])?
                }
                Codec::Xz => {
                    let mut writer = XzWriter::new(Vec::new(), XzOptions::with_preset(6))?;
                    writer.write_all(block).and_then(|()| writer.finish())?.len()
                }
                Codec::Lzo => unreachable!("the lzop program stands for it"),
            });
        }
        Ok(())
    }
}
