//! Rows as a cell block holds them: cells in the form that HBase calls `KeyValue`.

use bytes::{Buf, BufMut};
use std::ops::Range;

/// The time that a server replaces with its own, and the kind of a cell that holds a value.
const KEY_END: [u8; 9] = [0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 4];
/// A cell begins with its own length, its key's, its value's, and that of its row's key.
const HEAD_BYTES: usize = 14;

/// Puts and increments in one column family. Add a row's cells, then end it.
pub struct Rows {
    family: Box<[u8]>,
    bytes: Vec<u8>,
    rows: Vec<Row>,
    /// The row that has not ended.
    open: Row,
}

#[derive(Clone, Default)]
pub(crate) struct Row {
    bytes: Range<usize>,
    pub cells: u32,
    /// An increment has one.
    pub nonce: Option<u64>,
}

impl Rows {
    /// The family's name has at most 127 bytes.
    pub fn new(family: &str, capacity: usize) -> Self {
        Self {
            family: family.as_bytes().into(),
            bytes: Vec::with_capacity(capacity),
            rows: Vec::new(),
            open: Row::default(),
        }
    }

    /// `key` is the row's, and has from 1 to [`flumen_core::limits::MAX_ROW_KEY_BYTES`] bytes.
    #[inline]
    pub fn add_cell(&mut self, key: &[u8], column: &[u8], value: &[u8]) {
        let key_bytes = 2 + key.len() + 1 + self.family.len() + column.len() + KEY_END.len();
        let out = &mut self.bytes;
        [8 + key_bytes + value.len(), key_bytes, value.len()].into_iter().for_each(|length| out.put_u32(length as u32));
        out.put_u16(key.len() as u16);
        for part in [key, &[self.family.len() as u8], &self.family, column, &KEY_END, value] {
            out.extend_from_slice(part);
        }
        self.open.cells += 1;
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.bytes.len()
    }

    /// The size of the row that has not ended.
    #[inline]
    pub fn open_bytes(&self) -> usize {
        self.bytes.len() - self.open.bytes.start
    }

    /// The row must have a cell.
    #[inline]
    pub fn end_row(&mut self) {
        let end = self.bytes.len();
        self.open.bytes.end = end;
        self.rows.push(std::mem::replace(&mut self.open, Row { bytes: end..end, ..Row::default() }));
    }

    /// Takes back the cells of the row that has not ended.
    pub fn drop_row(&mut self) {
        self.bytes.truncate(self.open.bytes.start);
        self.open.cells = 0;
    }

    /// A server that has lately seen an increment with this nonce does not add it again.
    pub fn increment(&mut self, key: &[u8], column: &[u8], amount: u64, nonce: u64) {
        self.add_cell(key, column, &amount.to_be_bytes());
        // 0 means none.
        self.open.nonce = Some(nonce.max(1));
        self.end_row();
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// The key, the column and the value of each of a row's cells.
    pub fn read(&self, row: usize) -> impl Iterator<Item = [&[u8]; 3]> {
        let mut cells = self.cells(row as u32);
        std::iter::from_fn(move || read_cell(&mut cells))
    }

    pub(crate) fn row(&self, row: u32) -> &Row {
        &self.rows[row as usize]
    }

    #[inline]
    pub(crate) fn cells(&self, row: u32) -> &[u8] {
        &self.bytes[self.row(row).bytes.clone()]
    }

    #[inline]
    pub(crate) fn key(&self, row: u32) -> &[u8] {
        let (head, rest) = self.cells(row).split_at(HEAD_BYTES);
        &rest[..(&head[HEAD_BYTES - 2..]).get_u16().into()]
    }
}

/// Takes a cell off a server's block: its row's key, its column and its value.
pub(crate) fn read_cell<'a>(block: &mut &'a [u8]) -> Option<[&'a [u8]; 3]> {
    let length = block.try_get_u32().ok()?;
    let mut cell = block.split_off(..length as usize)?;
    let (key_bytes, value_bytes) = (cell.try_get_u32().ok()?, cell.try_get_u32().ok()?);
    let mut key = cell.split_off(..key_bytes as usize)?;
    let row_bytes = key.try_get_u16().ok()?;
    let row = key.split_off(..usize::from(row_bytes))?;
    let family_bytes = key.try_get_u8().ok()?;
    let column = key.get(family_bytes.into()..key.len().checked_sub(KEY_END.len())?)?;
    Some([row, column, cell.get(..value_bytes as usize)?])
}
