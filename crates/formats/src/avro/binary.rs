//! Avro's binary encoding.

use crate::varint;
use flumen_core::Batch;
use std::io;
use std::ops::Range;

pub struct Reader<'a> {
    buffer: &'a [u8],
    at: usize,
}

impl<'a> Reader<'a> {
    #[inline]
    pub fn new(buffer: &'a [u8], at: usize) -> Self {
        Self { buffer, at }
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.at
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        &self.buffer[self.at..]
    }

    #[inline]
    pub fn long(&mut self) -> io::Result<i64> {
        let mut rest = self.rest();
        let number = varint::take_signed(&mut rest).ok_or_else(malformed)?;
        self.at = self.buffer.len() - rest.len();
        Ok(number)
    }

    #[inline]
    pub fn fixed(&mut self, len: usize) -> io::Result<&'a [u8]> {
        let bytes = self.rest().get(..len).ok_or_else(malformed)?;
        self.at += len;
        Ok(bytes)
    }

    /// Also reads a string.
    #[inline]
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

#[inline]
pub fn put_count(out: &mut Vec<u8>, count: usize) {
    varint::put(out, (count as u64) << 1);
}

#[inline]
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

/// Writes a map of so many strings.
pub fn put_map<'a>(out: &mut Vec<u8>, count: usize, pairs: impl IntoIterator<Item = (&'a str, &'a str)>) {
    if count > 0 {
        put_count(out, count);
    }
    for (name, value) in pairs {
        put_bytes(out, name.as_bytes());
        put_bytes(out, value.as_bytes());
    }
    put_count(out, 0);
}

/// Writes the first field of an `AvroFlumeEvent`, and returns where in `out` it is. The body follows as bytes.
pub fn put_headers(out: &mut Vec<u8>, batch: &Batch, event: usize) -> Range<usize> {
    let start = out.len();
    put_map(out, batch.headers(event).count(), batch.headers(event));
    start..out.len()
}

#[cold]
pub fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "what it sent is not valid Avro")
}
