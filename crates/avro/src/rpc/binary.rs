//! Avro's binary encoding.

use crate::{invalid, varint};
use std::io;

pub struct Reader<'a> {
    buffer: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    pub fn new(buffer: &'a [u8], at: usize) -> Self {
        Self { buffer, at }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.buffer[self.at..]
    }

    pub fn long(&mut self) -> io::Result<i64> {
        let mut rest = self.rest();
        let zigzag = varint::take(&mut rest).ok_or_else(malformed)?;
        self.at = self.buffer.len() - rest.len();
        Ok(varint::signed(zigzag))
    }

    pub fn fixed(&mut self, len: usize) -> io::Result<&'a [u8]> {
        let bytes = self.rest().get(..len).ok_or_else(malformed)?;
        self.at += len;
        Ok(bytes)
    }

    /// Also reads a string.
    pub fn bytes(&mut self) -> io::Result<&'a [u8]> {
        let len = usize::try_from(self.long()?).map_err(|_| malformed())?;
        self.fixed(len)
    }

    /// Reads a union of null and one other type.
    pub fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> io::Result<T>) -> io::Result<Option<T>> {
        match self.long()? {
            0 => Ok(None),
            1 => read(self).map(Some),
            _ => Err(malformed()),
        }
    }

    /// Reads an array or a map. Each item must take at least one byte, which is what bounds a false count.
    pub fn items(&mut self, mut read: impl FnMut(&mut Self) -> io::Result<()>) -> io::Result<()> {
        loop {
            let count = self.long()?;
            match count {
                0 => return Ok(()),
                // The block's size in bytes follows.
                ..0 => drop(self.long()?),
                _ => {}
            }
            (0..count.unsigned_abs()).try_for_each(|_| read(self))?;
        }
    }

    pub fn skip_map_of_bytes(&mut self) -> io::Result<()> {
        self.items(|reader| reader.bytes().and_then(|_| reader.bytes()).map(drop))
    }
}

pub fn put_count(out: &mut Vec<u8>, count: usize) {
    varint::put(out, (count as u64) << 1);
}

pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_count(out, bytes.len());
    out.extend_from_slice(bytes);
}

/// Writes a union of null and one other type.
pub fn put_optional<T>(out: &mut Vec<u8>, value: Option<T>, put: impl FnOnce(&mut Vec<u8>, T)) {
    put_count(out, value.is_some().into());
    if let Some(value) = value {
        put(out, value);
    }
}

#[cold]
pub fn malformed() -> io::Error {
    invalid("what it sent is not valid Avro")
}
