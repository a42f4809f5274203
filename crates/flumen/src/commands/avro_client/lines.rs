//! Cuts input into lines at LF, CR or CR LF, as Java's `readLine` does.

use flumen_core::limits::{BATCH_TARGET_BYTES, MAX_EVENT_BYTES, MIB};
use flumen_core::{Batch, Error, Result};
use std::io::{BufRead, BufReader, Read};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub struct Lines<R> {
    input: BufReader<R>,
    /// The start of the next line.
    unfinished: Vec<u8>,
    /// A line feed that comes next belongs to the line before it.
    follows_return: bool,
    is_first: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R) -> Self {
        let input = BufReader::with_capacity(BATCH_TARGET_BYTES, input);
        Self { input, unfinished: Vec::new(), follows_return: false, is_first: true }
    }

    /// Waits for a whole line, and returns all that are there. `None` at the end.
    pub fn read(&mut self) -> Result<Option<Batch>> {
        let mut text = std::mem::take(&mut self.unfinished);
        let end = loop {
            let start = text.len();
            if !self.append(&mut text)? {
                if text.is_empty() {
                    return Ok(None);
                }
                text.push(b'\n');
            }
            if memchr::memchr(b'\n', &text[start..]).map_or(text.len(), |at| start + at) > MAX_EVENT_BYTES {
                return Err(Error::retry(format_args!("a line may have at most {} MiB", MAX_EVENT_BYTES / MIB)));
            }
            if let Some(at) = memchr::memrchr(b'\n', &text[start..]) {
                break start + at + 1;
            }
        };
        self.unfinished = text.split_off(end);
        if std::mem::take(&mut self.is_first) && text.starts_with(BYTE_ORDER_MARK) {
            text.drain(..BYTE_ORDER_MARK.len());
        }
        Ok(Some(Batch::from_lines(text)))
    }

    /// Adds one block, with every ending as a line feed. Returns whether there was one.
    fn append(&mut self, text: &mut Vec<u8>) -> Result<bool> {
        let block = self.input.fill_buf()?;
        let mut start = usize::from(self.follows_return && block.starts_with(b"\n"));
        for at in memchr::memchr_iter(b'\r', block) {
            text.extend_from_slice(&block[start..at]);
            text.push(b'\n');
            start = at + 1 + usize::from(block.get(at + 1) == Some(&b'\n'));
        }
        text.extend_from_slice(&block[start..]);
        self.follows_return = block.ends_with(b"\r");
        let len = block.len();
        self.input.consume(len);
        Ok(len > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_wherever_a_read_ends() {
        let text = "\u{feff}a\r\n\r\nb\rc\n\n\rd".as_bytes();
        for cut in 0..=text.len() {
            let (mut lines, mut found) = (Lines::new(text[..cut].chain(&text[cut..])), Vec::new());
            while let Some(batch) = lines.read().unwrap() {
                found.extend(batch.bodies().map(|body| String::from_utf8_lossy(body).into_owned()));
            }
            assert_eq!(found, ["a", "", "b", "c", "", "", "d"], "cut at {cut}");
        }
    }

    #[test]
    fn a_line_without_end_is_refused() {
        assert!(Lines::new(std::io::repeat(b'x')).read().unwrap_err().to_string().contains("at most 64 MiB"));
    }
}
