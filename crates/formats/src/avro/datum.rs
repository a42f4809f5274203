//! Walks over datums in Avro's binary encoding, to see where they end and whether they fit their schema.

use super::schema::Type;
use crate::varint;
use flumen_core::limits::MAX_AVRO_DEPTH;
use std::num::NonZeroI64;

/// Nulls take no bytes, so a few bytes can claim any number of them.
const STEPS_PER_BYTE: usize = 64;

/// Gives the length of each datum. Returns whether the bytes are exactly so many.
pub fn walk(types: &[Type], root: usize, bytes: &[u8], count: usize, mut found: impl FnMut(usize)) -> bool {
    let mut walk = Walk { types, rest: bytes, steps_left: types.len() + count + STEPS_PER_BYTE * (bytes.len() + 64) };
    let one = |_| {
        let before = walk.rest.len();
        walk.value(root, 0).map(|()| found(before - walk.rest.len()))
    };
    (0..count).try_for_each(one).is_some() && walk.rest.is_empty()
}

struct Walk<'a> {
    types: &'a [Type],
    rest: &'a [u8],
    steps_left: usize,
}

impl Walk<'_> {
    fn value(&mut self, index: usize, depth: usize) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| depth < MAX_AVRO_DEPTH)?;
        match &self.types[index] {
            Type::Fixed(length) => self.skip(*length),
            Type::Int => self.number::<i32>().map(drop),
            Type::Long => self.number::<i64>().map(drop),
            Type::Bytes => self.sized(),
            Type::Enum(symbols) => (self.index()? < *symbols).then_some(()),
            Type::Array(items) => self.blocks(|walk| walk.value(*items, depth + 1)),
            Type::Map(values) => self.blocks(|walk| walk.sized().and_then(|()| walk.value(*values, depth + 1))),
            Type::Union(branches) => branches.get(self.index()?).and_then(|&branch| self.value(branch, depth + 1)),
            Type::Record(fields) => fields.iter().try_for_each(|&field| self.value(field, depth + 1)),
        }
    }

    fn blocks(&mut self, item: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        while let Some(count) = NonZeroI64::new(self.number()?) {
            // A negative count is followed by the block's length, by which a reader may skip it.
            let end = if count.is_negative() {
                Some(self.index().and_then(|it| self.rest.len().checked_sub(it))?)
            } else {
                None
            };
            (0..count.unsigned_abs().get()).try_for_each(|_| item(self))?;
            if end.is_some_and(|end| end != self.rest.len()) {
                return None;
            }
        }
        Some(())
    }

    fn sized(&mut self) -> Option<()> {
        self.index().and_then(|length| self.skip(length))
    }

    fn skip(&mut self, length: usize) -> Option<()> {
        self.rest.split_off(..length).map(drop)
    }

    fn index(&mut self) -> Option<usize> {
        self.number::<i32>()?.try_into().ok()
    }

    fn number<T: TryFrom<i64>>(&mut self) -> Option<T> {
        varint::take_signed(&mut self.rest)?.try_into().ok()
    }
}
