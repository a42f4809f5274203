//! A folder as an input: each part is a file's name, a line feed and its contents.
//!
//! Checksums are mended, so that a mutation reaches what lies behind them. Those of a file whose name is followed by
//! `!` are left alone. docs/formats.md has the layouts.

use super::{join, parts};
use flumen_core::checksum;
use flumen_core::env::{Disk, FileKind, Open};
use md5::{Digest, Md5};
use memchr::memmem::find_iter;
use std::ops::Range;
use std::path::Path;

pub const FOLDER: &str = "/state";
const JOURNAL: &[u8] = b"FLUMENJ1";
pub const LETTER: &[u8] = b"FLUMEND1";
/// Longer than a record of a journal that is nothing but zeros.
const ZEROS_KEPT: usize = 256;

pub fn file(name: &str, contents: impl AsRef<[u8]>) -> Vec<u8> {
    [name.as_bytes(), b"\n", contents.as_ref()].concat()
}

/// A name that no file can have is passed over.
pub fn unpack(disk: &dyn Disk, input: &[u8]) {
    disk.create_folders(Path::new(FOLDER)).expect("the disk is empty");
    for part in parts(input) {
        let Some(end) = memchr::memchr(b'\n', part) else { continue };
        let (name, mut contents) = (String::from_utf8_lossy(&part[..end]), part[end + 1..].to_vec());
        if !name.ends_with('!') {
            mend(&name, &mut contents);
        }
        let path = Path::new(FOLDER).join(name.trim_end_matches('!'));
        let created = disk.open(&path, Open::Create);
        let _ = created.and_then(|file| file.write_at(0, &[&contents]));
    }
}

pub fn pack(disk: &dyn Disk, is_wanted: impl Fn(&str) -> bool) -> Vec<u8> {
    let mut entries = disk.list(Path::new(FOLDER)).expect("the folder is there");
    entries.sort_by_key(|entry| entry.inode);
    let names = entries.iter().filter(|it| it.kind == FileKind::File).filter_map(|entry| entry.name.to_str());
    join(names.filter(|name| is_wanted(name)).map(|name| {
        let mut contents = disk.read(&Path::new(FOLDER).join(name)).expect("the file is there");
        contents.truncate(contents.iter().rposition(|&byte| byte != 0).unwrap_or(0) + ZEROS_KEPT);
        let written = contents.clone();
        mend(name, &mut contents);
        assert!(contents == written, "the layout of {name} has changed");
        file(name, contents)
    }))
}

fn mend(name: &str, bytes: &mut [u8]) {
    let each = |mark: &[u8], bytes: &[u8]| Vec::from_iter(find_iter(bytes, mark));
    if bytes.starts_with(JOURNAL) && bytes.len() > 32 {
        put_sum(bytes, 28, [0..28, 0..0]);
        for at in each(&bytes[20..28], bytes).into_iter().filter(|&at| at >= 32) {
            put_sum(bytes, at + 16, [at..at + 16, payload(bytes, at, 20)]);
        }
    } else if name.starts_with("batches-") && bytes.len() > 8 {
        for at in each(&bytes[..8], bytes) {
            put_sum(bytes, at + 12, [payload(bytes, at, 97), 0..0]);
            put_sum(bytes, at + 93, [at..at + 93, 0..0]);
        }
    } else if name.starts_with("inflight") && bytes.len() > 16 {
        let sum = Md5::digest(&bytes[16..]);
        bytes[..16].copy_from_slice(&sum);
    } else {
        for at in each(LETTER, bytes) {
            put_sum(bytes, at + 12, [payload(bytes, at, 16), 0..0]);
        }
    }
}

/// Each of our records has the length of its payload after eight bytes.
fn payload(bytes: &[u8], record: usize, head_bytes: usize) -> Range<usize> {
    let len = bytes.get(record + 8..).and_then(<[u8]>::first_chunk).map_or(0, |len| u32::from_le_bytes(*len));
    record + head_bytes..record + head_bytes + len as usize
}

fn put_sum(bytes: &mut [u8], at: usize, [first, second]: [Range<usize>; 2]) {
    let sum = bytes.get(first).zip(bytes.get(second)).map(|(first, second)| checksum(&[first, second]));
    if let (Some(sum), Some(place)) = (sum, bytes.get_mut(at..at + 4)) {
        place.copy_from_slice(&sum.to_le_bytes());
    }
}
