//! Undoes the compression of a file that a sink has written, Flume's or ours, for searching it.

use crate::avro::{Header, MAX_BLOCK_BYTES};
use crate::{Codec, avro, sequence_file};
use flumen_core::limits::MIB;
use flumen_core::settings::{Section, Value};
use std::io::{self, BufRead, BufReader, Cursor, Read};

type Input<'a> = Box<dyn Read + 'a>;

const MAGICS: [(&[u8], Codec); 4] = [
    (b"\x1f\x8b\x08", Codec::Gzip),
    (b"BZh", Codec::Bzip2),
    (b"\x28\xb5\x2f\xfd", Codec::Zstd),
    (b"\x89LZO\0", Codec::Lzop),
];
const KNOWN_BY_NAME: [Codec; 4] = [Codec::Deflate, Codec::Snappy, Codec::Lz4, Codec::Lzo];

/// Bytes in which each body of the file stands whole and once, between what its format puts around it.
pub fn decode<'a>(name: &str, input: Input<'a>) -> io::Result<Input<'a>> {
    let (start, mut input) = peek(input)?;
    let by_magic = MAGICS.iter().find(|(magic, _)| start.starts_with(magic)).map(|found| found.1);
    let is_named = |codec: &Codec| name.trim_end_matches(".tmp").ends_with(codec.extension());
    let is_container = start.starts_with(sequence_file::MAGIC) || start.starts_with(avro::MAGIC);
    if let Some(codec) = by_magic.or(KNOWN_BY_NAME.into_iter().find(is_named).filter(|_| !is_container)) {
        input = decompress(codec, input)?;
    }
    match peek(input)? {
        (start, input) if start.starts_with(sequence_file::MAGIC) => sequence_file(input),
        (start, input) if start.starts_with(avro::MAGIC) => Ok(avro(input)),
        (_, input) => Ok(input),
    }
}

fn peek(mut input: Input<'_>) -> io::Result<(Vec<u8>, Input<'_>)> {
    let mut start = Vec::new();
    input.by_ref().take(8).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(input))))
}

fn decompress<'a>(codec: Codec, input: Input<'a>) -> io::Result<Input<'a>> {
    let input = BufReader::new(input);
    Ok(match codec {
        Codec::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        Codec::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Codec::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        Codec::Default | Codec::Deflate => zlib_streams(input),
        Codec::Snappy => chunks(input, |chunk, most| match snap::raw::decompress_len(chunk)? <= most {
            true => Ok(snap::raw::Decoder::new().decompress_vec(chunk)?),
            false => Err(damaged()),
        }),
        Codec::Lz4 => chunks(input, |chunk, most| lz4::block::decompress(chunk, Some(most as i32))),
        Codec::Lzo | Codec::Lzop => return Err(io::Error::other("flumen does not read LZO; pipe the text in")),
    })
}

fn zlib_streams<'a>(input: impl BufRead + 'a) -> Input<'a> {
    let mut decoder = Some(flate2::bufread::ZlibDecoder::new(input));
    pieces(move || {
        let Some(mut stream) = decoder.take() else { return Ok(None) };
        let mut plain = Vec::new();
        let has_ended = stream.by_ref().take(MIB as u64).read_to_end(&mut plain)? < MIB;
        if !has_ended {
            decoder = Some(stream);
        } else if !stream.get_mut().fill_buf()?.is_empty() {
            decoder = Some(flate2::bufread::ZlibDecoder::new(stream.into_inner()));
        }
        Ok(Some(plain))
    })
}

/// Hadoop's framing: a plain length, then chunks that come to as much, each after its own length.
fn chunks<'a>(mut input: impl BufRead + 'a, expand: fn(&[u8], usize) -> io::Result<Vec<u8>>) -> Input<'a> {
    let mut left = 0;
    pieces(move || {
        while left == 0 {
            if input.fill_buf()?.is_empty() {
                return Ok(None);
            }
            left = length(u32::from_be_bytes(array(&mut input)?).into())?;
        }
        let stored = u32::from_be_bytes(array(&mut input)?);
        let plain = expand(&bytes(&mut input, stored.into())?, left)?;
        left -= plain.len();
        Ok(Some(plain))
    })
}

fn sequence_file(input: Input<'_>) -> io::Result<Input<'_>> {
    let mut input = BufReader::new(input);
    let (_magic, _key_class, _value_class) = (array::<4>(&mut input)?, sized(&mut input)?, sized(&mut input)?);
    match array(&mut input)? {
        [0, _] => return Ok(Box::new(input)),
        [_, 0] => return Err(io::Error::other("its records are compressed one by one; pipe the text in")),
        _ => {}
    }
    let codec = Codec::parse(&String::from_utf8_lossy(&sized(&mut input)?), &Section::default());
    let codec = codec.map_err(|_| io::Error::other("its codec is unknown"))?;
    for _ in 0..2 * u64::from(u32::from_be_bytes(array(&mut input)?)) {
        sized(&mut input)?;
    }
    let marker = sequence_file::escaped(&array(&mut input)?);
    Ok(pieces(move || {
        if input.fill_buf()?.is_empty() {
            return Ok(None);
        } else if array::<20>(&mut input)? != *marker {
            return Err(damaged());
        }
        // The count, the keys' lengths, the keys and the values' lengths.
        vint(&mut input)?;
        (0..3).try_for_each(|_| sized(&mut input).map(drop))?;
        let (values, mut plain) = (decompress(codec, Box::new(Cursor::new(sized(&mut input)?)))?, Vec::new());
        length(values.take(2 * MAX_BLOCK_BYTES as u64).read_to_end(&mut plain)? as u64)?;
        Ok(Some(plain))
    }))
}

fn avro(mut input: Input<'_>) -> Input<'_> {
    let (mut header, mut unread, mut at) = (None::<Header>, Vec::new(), 0);
    pieces(move || {
        loop {
            let mut plain = Vec::new();
            let used = match &header {
                Some(header) => header.read_block(&unread[at..], &mut plain, &mut Vec::new()).map_err(String::from),
                None => Header::read(&unread).map(|read| read.map(|read| header.insert(read).len)),
            };
            if let Some(used) = used.map_err(io::Error::other)? {
                at += used;
                return Ok(Some(plain));
            }
            unread.drain(..std::mem::take(&mut at));
            length(unread.len() as u64)?;
            if input.by_ref().take(MIB as u64).read_to_end(&mut unread)? == 0 {
                return if unread.is_empty() { Ok(None) } else { Err(io::ErrorKind::UnexpectedEof.into()) };
            }
        }
    })
}

/// Reads what `next` gives, until that is `None`.
pub fn pieces<'a>(next: impl FnMut() -> io::Result<Option<Vec<u8>>> + 'a) -> Input<'a> {
    struct Pieces<F>(F, Cursor<Vec<u8>>);

    impl<F: FnMut() -> io::Result<Option<Vec<u8>>>> Read for Pieces<F> {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            while self.1.fill_buf()?.is_empty() {
                let Some(piece) = self.0()? else { return Ok(0) };
                self.1 = Cursor::new(piece);
            }
            self.1.read(out)
        }
    }

    Box::new(Pieces(next, Cursor::default()))
}

fn sized(input: &mut impl Read) -> io::Result<Vec<u8>> {
    let count = vint(input)?;
    bytes(input, count)
}

fn vint(input: &mut impl Read) -> io::Result<u64> {
    match array(input)? {
        [small @ ..0x80] => Ok(small.into()),
        [mark @ 0x88..0x90] => {
            Ok(bytes(input, 0x90 - u64::from(mark))?.iter().fold(0, |n, &it| n << 8 | u64::from(it)))
        }
        _ => Err(damaged()),
    }
}

fn bytes(input: &mut impl Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length(count)?];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn length(count: u64) -> io::Result<usize> {
    if count <= MAX_BLOCK_BYTES as u64 { Ok(count as usize) } else { Err(damaged()) }
}

fn damaged() -> io::Error {
    io::Error::other("it is damaged, or has a block of more than 64 MiB")
}
