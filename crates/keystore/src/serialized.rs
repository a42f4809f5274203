//! Just enough of Java's object streams for a secret key: objects whose fields are text, enums and byte arrays.

use crate::Fields;

const NULL: usize = 0x70;
const REFERENCE: usize = 0x71;
const CLASS: usize = 0x72;
const OBJECT: usize = 0x73;
const STRING: usize = 0x74;
const ARRAY: usize = 0x75;
const END_OF_ANNOTATIONS: usize = 0x78;
const ENUM: usize = 0x7e;
const MAX_DEPTH: u8 = 8;

/// Reads one stream, and returns the byte arrays of its object in the order of their fields' names.
pub fn byte_arrays<'a, const N: usize>(fields: &mut Fields<'a>) -> Option<[&'a [u8]; N]> {
    let mut arrays = Vec::new();
    fields.bytes(4).filter(|magic| magic == b"\xac\xed\x00\x05")?;
    value(fields, &mut arrays, MAX_DEPTH)?;
    arrays.try_into().ok()
}

fn value<'a>(fields: &mut Fields<'a>, arrays: &mut Vec<&'a [u8]>, depth: u8) -> Option<()> {
    let depth = depth.checked_sub(1)?;
    match fields.number(1)? {
        NULL => Some(()),
        REFERENCE => fields.bytes(4).map(drop),
        STRING => fields.counted(2).map(drop),
        OBJECT => (0..class(fields, depth)?).try_for_each(|_| value(fields, arrays, depth)),
        ARRAY => class(fields, depth).and_then(|_| fields.counted(4)).map(|array| arrays.push(array)),
        ENUM => class(fields, depth).and_then(|_| value(fields, arrays, depth)),
        _ => None,
    }
}

/// Returns how many fields the class has, with those that it inherits.
fn class(fields: &mut Fields, depth: u8) -> Option<usize> {
    match fields.number(1)? {
        NULL => Some(0),
        // Only the class of byte arrays comes twice.
        REFERENCE => fields.bytes(4).map(|_| 0),
        CLASS => {
            let (_name, _version_and_flags, count) = (fields.counted(2)?, fields.bytes(9)?, fields.number(2)?);
            for _ in 0..count {
                let (_kind, _name) = (fields.bytes(1).filter(|kind| matches!(*kind, b"L" | b"["))?, fields.counted(2)?);
                value(fields, &mut Vec::new(), depth)?;
            }
            fields.number(1).filter(|&tag| tag == END_OF_ANNOTATIONS)?;
            Some(count + class(fields, depth.checked_sub(1)?)?)
        }
        _ => None,
    }
}
