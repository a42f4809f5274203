//! As much of protobuf as Flume's files use. Nothing is copied.

/// A message's fields, each as its number and bytes. A malformed field ends them, and stays in the rest.
#[derive(Clone, Copy)]
pub struct Fields<'a>(pub &'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = (usize, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let (tag, rest) = varint(self.0)?;
        let (value, rest) = match tag & 7 {
            1 => rest.split_at_checked(8)?,
            2 => delimited(rest)?,
            5 => rest.split_at_checked(4)?,
            _ => return None,
        };
        self.0 = rest;
        Some((tag >> 3, value))
    }
}

impl<'a> Fields<'a> {
    /// Of the message that follows its length at the start of `bytes`.
    pub fn delimited(bytes: &'a [u8]) -> Option<Self> {
        delimited(bytes).map(|(message, _)| Self(message))
    }

    pub fn bytes(mut self, number: usize) -> Option<&'a [u8]> {
        self.find(|field| field.0 == number).map(|field| field.1)
    }

    pub fn u32(self, number: usize) -> Option<u32> {
        self.bytes(number)?.try_into().ok().map(u32::from_le_bytes)
    }

    pub fn u64(self, number: usize) -> Option<u64> {
        self.bytes(number)?.try_into().ok().map(u64::from_le_bytes)
    }
}

/// With the bytes after it.
pub fn varint(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (number, rest) = bytes.split_at(bytes.iter().take(5).position(|&byte| byte < 0x80)? + 1);
    Some((number.iter().rev().fold(0, |high, &byte| high << 7 | usize::from(byte & 0x7f)), rest))
}

/// The bytes that a length announces, and those after them.
pub fn delimited(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    varint(bytes).and_then(|(len, rest)| rest.split_at_checked(len))
}
