//! Numbered log lines. Each is a function of its stream and number, so a checker needs no copy of the input.

mod text;

use std::fs::File;
use std::io::Write;
use std::path::Path;

/// An endless sequence of lines. Give each input file a stream of its own: order is checked within a stream.
#[derive(Clone, Debug)]
pub struct Lines {
    format: Format,
    stream: u32,
    count: u64,
}

/// Both formats have a fixed length, and compress between 7 and 8 to 1 with zlib's level 6, as real logs do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// A web server's access log: 200 bytes with the line end.
    Access,
    /// An application's JSON log: 1,000 bytes with the line end.
    Json,
}

const STREAM_DIGITS: usize = 6;
const NUMBER_DIGITS: usize = 10;

impl Lines {
    pub fn new(format: Format, stream: u32) -> Lines {
        assert!(stream < 10u32.pow(STREAM_DIGITS as u32), "stream {stream} has too many digits");
        Lines { format, stream, count: 0 }
    }

    pub fn stream(&self) -> u32 {
        self.stream
    }

    /// How many lines were given out so far.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The next `count` lines, each with its line end.
    pub fn take(&mut self, count: u64) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(count as usize * self.format.line_bytes());
        for number in self.count..self.count + count {
            self.format.push_line(self.stream, number, &mut bytes);
        }
        self.count += count;
        bytes
    }

    /// Appends the next `count` lines to a file, which is created if need be.
    pub fn append_to(&mut self, path: impl AsRef<Path>, count: u64) {
        let path = path.as_ref();
        let end = self.count + count;
        let written = File::options().create(true).append(true).open(path).and_then(|mut file| {
            while self.count < end {
                file.write_all(&self.take((end - self.count).min(2000)))?;
            }
            Ok(())
        });
        written.unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    }
}

impl Format {
    /// The length of every line, with its end.
    pub fn line_bytes(self) -> usize {
        match self {
            Format::Access => 200,
            Format::Json => 1000,
        }
    }

    /// What comes before and after the id, which ends the line.
    fn around_id(self) -> (&'static [u8], &'static [u8]) {
        match self {
            Format::Access => (b"\" ", b"\n"),
            Format::Json => (b"\",\"id\":\"", b"\"}\n"),
        }
    }

    pub(crate) fn push_line(self, stream: u32, number: u64, out: &mut Vec<u8>) {
        let (before, after) = self.around_id();
        let text_end = out.len() + self.id_offset() - before.len();
        let mut rng = fastrand::Rng::with_seed(u64::from(stream) << 40 | number);
        match self {
            Format::Access => text::access(&mut rng, number, out),
            Format::Json => text::json(&mut rng, number, text_end, out),
        }
        out.resize(text_end, b' ');
        out.extend_from_slice(before);
        text::push_digits::<STREAM_DIGITS>(stream.into(), out);
        out.push(b'-');
        text::push_digits::<NUMBER_DIGITS>(number, out);
        out.extend_from_slice(after);
    }

    /// The stream and number that a line, with its end, claims to have.
    pub(crate) fn id_of(self, line: &[u8]) -> Option<(u32, u64)> {
        let id = line.get(self.id_offset()..self.line_bytes())?;
        let value = |digits: &[u8]| {
            digits.iter().try_fold(0, |value, digit| Some(value * 10 + u64::from(char::from(*digit).to_digit(10)?)))
        };
        Some((value(&id[..STREAM_DIGITS])? as u32, value(&id[STREAM_DIGITS + 1..][..NUMBER_DIGITS])?))
    }

    fn id_offset(self) -> usize {
        self.line_bytes() - self.around_id().1.len() - (STREAM_DIGITS + 1 + NUMBER_DIGITS)
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::ZlibEncoder;

    use super::*;

    #[test]
    fn lines_compress_like_real_logs() {
        let ratios = [Format::Access, Format::Json].map(|format| {
            let bytes = Lines::new(format, 1).take(10_000);
            assert_eq!(bytes.len(), 10_000 * format.line_bytes());
            let mut zlib = ZlibEncoder::new(Vec::new(), Compression::new(6));
            zlib.write_all(&bytes).unwrap();
            bytes.len() as f64 / zlib.finish().unwrap().len() as f64
        });
        assert!(ratios.iter().all(|ratio| (7.0..8.0).contains(ratio)), "{ratios:?}");
    }

    #[test]
    fn json_lines_are_json() {
        for line in Lines::new(Format::Json, 7).take(1000).split_inclusive(|&byte| byte == b'\n') {
            let value: serde_json::Value = serde_json::from_slice(line).unwrap();
            assert!(value["id"].as_str().unwrap().starts_with("000007-"));
        }
    }
}
