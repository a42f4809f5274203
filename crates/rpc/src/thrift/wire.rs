//! Thrift's compact and binary protocols.

use crate::invalid;
use flumen_core::limits::MAX_THRIFT_DEPTH;
use flumen_core::settings::{IfWrong, Section, Value};
use flumen_formats::varint;
use std::io;

const COMPACT_MARK: u8 = 0x82;
const BINARY_MARK: u8 = 0x80;
const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Compact,
    Binary,
}

impl Value for Protocol {
    const EXPECTS: &'static str = "compact or binary, in lower case";
    const IF_WRONG: IfWrong = IfWrong::UseDefault;

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text {
            "binary" => Ok(Self::Binary),
            _ if text.eq_ignore_ascii_case("compact") => Ok(Self::Compact),
            _ => Err(String::new()),
        }
    }
}

/// With its number in the compact protocol, where a field's type also holds a boolean's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Bool = 1,
    Byte = 3,
    I16,
    I32,
    I64,
    Double,
    Bytes,
    List,
    Set,
    Map,
    Struct,
    Uuid,
}

/// By the compact number, less one.
const TYPES: [Type; 13] = {
    use Type::*;
    [Bool, Bool, Byte, I16, I32, I64, Double, Bytes, List, Set, Map, Struct, Uuid]
};
/// By the compact number.
const BINARY_NUMBERS: [u8; 14] = [0, 2, 2, 3, 6, 8, 10, 4, 11, 15, 14, 13, 12, 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(u8);

impl Kind {
    pub const CALL: Self = Self(1);
    pub const REPLY: Self = Self(2);
    pub const EXCEPTION: Self = Self(3);
}

/// What a message begins with.
pub struct Head<'a> {
    pub kind: Kind,
    pub name: &'a [u8],
    pub sequence: i32,
}

pub struct Reader<'a> {
    pub protocol: Protocol,
    pub rest: &'a [u8],
}

impl<'a> Reader<'a> {
    /// Tells the protocol from the first byte.
    pub fn of_message(message: &'a [u8]) -> io::Result<(Self, Head<'a>)> {
        let binary = |rest| Self { protocol: Protocol::Binary, rest };
        match *message {
            [COMPACT_MARK, both, ..] if both & 0x1f == VERSION => {
                let mut reader = Self { protocol: Protocol::Compact, rest: &message[2..] };
                let head = Head { kind: Kind(both >> 5), sequence: reader.varint()? as i32, name: reader.bytes()? };
                Ok((reader, head))
            }
            [BINARY_MARK, VERSION, _, kind, ..] => {
                let mut reader = binary(&message[4..]);
                let head = Head { kind: Kind(kind), name: reader.bytes()?, sequence: reader.i32()? };
                Ok((reader, head))
            }
            // The oldest form has no version, and begins with the length of the name.
            [0, ..] => {
                let mut reader = binary(message);
                let head = Head { name: reader.bytes()?, kind: Kind(reader.byte()?), sequence: reader.i32()? };
                Ok((reader, head))
            }
            _ => Err(malformed()),
        }
    }

    fn is_compact(&self) -> bool {
        self.protocol == Protocol::Compact
    }

    fn fixed(&mut self, len: usize) -> io::Result<&'a [u8]> {
        self.rest.split_off(..len).ok_or_else(malformed)
    }

    fn array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let (first, rest) = self.rest.split_first_chunk().ok_or_else(malformed)?;
        self.rest = rest;
        Ok(*first)
    }

    fn byte(&mut self) -> io::Result<u8> {
        self.array().map(|[byte]| byte)
    }

    fn varint(&mut self) -> io::Result<u64> {
        varint::take(&mut self.rest).ok_or_else(malformed)
    }

    pub fn i32(&mut self) -> io::Result<i32> {
        match self.protocol {
            Protocol::Compact => Ok(varint::take_signed(&mut self.rest).ok_or_else(malformed)? as i32),
            Protocol::Binary => self.array().map(i32::from_be_bytes),
        }
    }

    /// Of bytes, or of items that take at least a byte each.
    fn size(&mut self) -> io::Result<usize> {
        let size = if self.is_compact() { self.varint()? } else { u32::from_be_bytes(self.array()?).into() };
        usize::try_from(size).ok().filter(|&size| size <= self.rest.len()).ok_or_else(malformed)
    }

    /// Also reads a string.
    pub fn bytes(&mut self) -> io::Result<&'a [u8]> {
        let len = self.size()?;
        self.fixed(len)
    }

    fn type_of(&self, number: u8) -> io::Result<Type> {
        let index =
            if self.is_compact() { Some(number.into()) } else { BINARY_NUMBERS.iter().position(|&it| it == number) };
        index.and_then(|index: usize| TYPES.get(index.checked_sub(1)?).copied()).ok_or_else(malformed)
    }

    /// Reads a struct. `read` is given each field's id and type, and returns whether it has read the value.
    pub fn fields(&mut self, read: impl FnMut(&mut Self, i16, Type) -> io::Result<bool>) -> io::Result<()> {
        self.fields_at(0, read)
    }

    fn fields_at(
        &mut self,
        depth: usize,
        mut read: impl FnMut(&mut Self, i16, Type) -> io::Result<bool>,
    ) -> io::Result<()> {
        let mut id = 0_i16;
        loop {
            let first = self.byte()?;
            let of_type;
            (of_type, id) = match (self.protocol, first >> 4) {
                _ if first == 0 => return Ok(()),
                (Protocol::Binary, _) => (self.type_of(first)?, i16::from_be_bytes(self.array()?)),
                (Protocol::Compact, 0) => (self.type_of(first)?, self.i32()? as i16),
                (Protocol::Compact, step) => (self.type_of(first & 0xf)?, id.wrapping_add(step.into())),
            };
            let has_value = !(self.is_compact() && of_type == Type::Bool);
            if has_value && !read(self, id, of_type)? {
                self.skip(of_type, depth)?;
            }
        }
    }

    /// The type and the number of the items that follow.
    pub fn list(&mut self) -> io::Result<(Type, usize)> {
        let first = self.byte()?;
        match (self.protocol, first >> 4) {
            (Protocol::Binary, _) => Ok((self.type_of(first)?, self.size()?)),
            (Protocol::Compact, 15) => Ok((self.type_of(first & 0xf)?, self.size()?)),
            (Protocol::Compact, count) => Ok((self.type_of(first & 0xf)?, count.into())),
        }
    }

    /// The types and the number of the pairs that follow. An empty map counts as one of strings.
    pub fn map(&mut self) -> io::Result<([Type; 2], usize)> {
        let (numbers, count) = match self.protocol {
            Protocol::Binary => (self.array()?, self.size()?),
            Protocol::Compact => match self.size()? {
                0 => ([0; 2], 0),
                count => (self.byte().map(|both| [both >> 4, both & 0xf])?, count),
            },
        };
        Ok((if count == 0 { [Type::Bytes; 2] } else { [self.type_of(numbers[0])?, self.type_of(numbers[1])?] }, count))
    }

    fn skip(&mut self, of_type: Type, depth: usize) -> io::Result<()> {
        let len = match of_type {
            _ if depth > MAX_THRIFT_DEPTH => {
                return Err(invalid(format_args!("its values are nested more than {MAX_THRIFT_DEPTH} deep")));
            }
            Type::I16 | Type::I32 | Type::I64 if self.is_compact() => return self.varint().map(drop),
            Type::Bool | Type::Byte => 1,
            Type::I16 => 2,
            Type::I32 => 4,
            Type::I64 | Type::Double => 8,
            Type::Uuid => 16,
            Type::Bytes => self.size()?,
            Type::Struct => return self.fields_at(depth + 1, |_, _, _| Ok(false)),
            Type::List | Type::Set => {
                let (item, count) = self.list()?;
                return (0..count).try_for_each(|_| self.skip(item, depth + 1));
            }
            Type::Map => {
                let (types, count) = self.map()?;
                return types.iter().cycle().take(2 * count).try_for_each(|&item| self.skip(item, depth + 1));
            }
        };
        self.fixed(len).map(drop)
    }
}

/// Ends a struct.
pub const STOP: u8 = 0;

impl Protocol {
    pub fn put_head(self, out: &mut Vec<u8>, Head { kind, name, sequence }: &Head) {
        match self {
            Self::Compact => {
                out.extend([COMPACT_MARK, kind.0 << 5 | VERSION]);
                self.put_size(out, *sequence as u32 as usize);
                self.put_bytes(out, name);
            }
            Self::Binary => {
                out.extend([BINARY_MARK, VERSION, 0, kind.0]);
                self.put_bytes(out, name);
                out.extend(sequence.to_be_bytes());
            }
        }
    }

    fn put_size(self, out: &mut Vec<u8>, size: usize) {
        match self {
            Self::Compact => varint::put(out, size as u64),
            Self::Binary => out.extend((size as u32).to_be_bytes()),
        }
    }

    /// An i32 that is not negative.
    pub fn put_number(self, out: &mut Vec<u8>, number: u8) {
        self.put_size(out, usize::from(number) << u8::from(self == Self::Compact));
    }

    pub fn put_bytes(self, out: &mut Vec<u8>, bytes: &[u8]) {
        self.put_size(out, bytes.len());
        out.extend_from_slice(bytes);
    }

    /// The fields of a struct must have ids that count up by one, from 0 or 1.
    pub fn put_field(self, out: &mut Vec<u8>, id: u8, of_type: Type) {
        match self {
            Self::Compact if id == 0 => out.extend([of_type as u8, 0]),
            Self::Compact => out.push(0x10 | of_type as u8),
            Self::Binary => out.extend([BINARY_NUMBERS[of_type as usize], 0, id]),
        }
    }

    pub fn put_list(self, out: &mut Vec<u8>, item: Type, count: usize) {
        match self {
            Self::Compact if count < 15 => return out.push((count as u8) << 4 | item as u8),
            Self::Compact => out.push(0xf0 | item as u8),
            Self::Binary => out.push(BINARY_NUMBERS[item as usize]),
        }
        self.put_size(out, count);
    }

    pub fn put_map_of_strings(self, out: &mut Vec<u8>, count: usize) {
        if self == Self::Binary {
            out.extend([BINARY_NUMBERS[Type::Bytes as usize]; 2]);
        }
        self.put_size(out, count);
        if self == Self::Compact && count > 0 {
            out.push((Type::Bytes as u8) << 4 | Type::Bytes as u8);
        }
    }
}

#[cold]
pub fn malformed() -> io::Error {
    invalid("what it sent is not valid Thrift")
}
