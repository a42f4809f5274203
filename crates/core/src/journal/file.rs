//! The bytes of a journal's two files.

use crate::env::{Disk, File, Open};
use crate::limits::KIB;
use crate::{Error, Result, checksum};
use bytes::{Buf, BufMut};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const MAGIC: &[u8; 8] = b"FLUMENJ1";
/// Magic, version, generation, salt, checksum.
const HEAD_BYTES: usize = 8 + 4 + 8 + 8 + 4;
/// Salt, length, the offset up to which the file was synced, checksum.
const RECORD_HEAD_BYTES: usize = 8 + 4 + 4 + 4;
const ALLOCATED_BYTES: usize = 256 * KIB;

pub fn paths(path: &Path) -> [PathBuf; 2] {
    ["0", "1"].map(|number| path.with_added_extension(number))
}

#[derive(Default)]
pub struct Found {
    pub snapshot: Option<Vec<u8>>,
    pub changes: Vec<Vec<u8>>,
    pub damaged: bool,
    /// The files that all this comes from, each with its bytes up to the end of its last record.
    pub relied_on: Vec<(usize, Vec<u8>)>,
    /// Which file has the snapshot.
    file: usize,
    /// The highest in either file.
    generation: u64,
}

pub struct Pair {
    files: [Arc<dyn File>; 2],
    version: u32,
    current: usize,
    generation: u64,
    /// `None` after opening and after an error: what lies past the last good record is then unknown, so the next
    /// write starts the other file.
    tail: Option<Tail>,
}

#[derive(Clone, Copy)]
struct Tail {
    salt: u64,
    offset: usize,
    synced: usize,
    limit: usize,
}

impl Pair {
    pub fn open(disk: &dyn Disk, path: &Path, version: u32) -> Result<(Self, Found)> {
        // First, so that a newer format stays as it is.
        let found = read(disk, path, version)?;
        let open = |path: PathBuf| {
            let file = match disk.open(&path, Open::Write) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => disk.open(&path, Open::Create),
                other => other,
            }?;
            allocate(&*file, ALLOCATED_BYTES).map(|()| file)
        };
        let [first, second] = paths(path).map(open);
        let files = [first?, second?];
        // A killed process may have left changes unsynced, and we are about to act on them. If its last sync failed,
        // Linux shows the bytes but takes them for written, so they are written again.
        for (file, records) in &found.relied_on {
            files[*file].write_at(0, &[records])?;
        }
        files.iter().try_for_each(|file| file.sync())?;
        disk.sync_folder(path.parent().expect("a journal lies in a folder"))?;
        let current = if found.snapshot.is_some() { found.file } else { 1 };
        Ok((Self { files, version, current, generation: found.generation, tail: None }, found))
    }

    pub fn fits(&self, bytes: usize) -> bool {
        self.tail.is_some_and(|tail| tail.offset + RECORD_HEAD_BYTES + bytes <= tail.limit)
    }

    pub fn append(&mut self, changes: &[u8], sync: bool) -> io::Result<()> {
        let (file, mut tail) = (&self.files[self.current], self.tail.take().expect("the changes fit"));
        if !changes.is_empty() {
            file.write_at(tail.offset as u64, &[&record_head(tail.salt, tail.synced, changes), changes])?;
            tail.offset += RECORD_HEAD_BYTES + changes.len();
        }
        if sync {
            file.sync()?;
            tail.synced = tail.offset;
        }
        self.tail = Some(tail);
        Ok(())
    }

    /// Writes a snapshot to the other file, and syncs it. Until then the current file stays good.
    pub fn start_over(&mut self, snapshot: &[u8], salt: u64) -> io::Result<()> {
        self.tail = None;
        self.generation += 1;
        let mut head = MAGIC.to_vec();
        head.put_u32_le(self.version);
        head.put_u64_le(self.generation);
        head.put_u64_le(salt);
        head.put_u32_le(checksum(&[&head]));
        let file = &self.files[1 - self.current];
        file.write_at(0, &[&head, &record_head(salt, 0, snapshot), snapshot])?;
        let offset = HEAD_BYTES + RECORD_HEAD_BYTES + snapshot.len();
        // Room for as many bytes of changes as of snapshot keeps the cost of snapshots in proportion.
        // On a full disk we make do with the room there is.
        let _ = allocate(&**file, (2 * offset).next_multiple_of(ALLOCATED_BYTES));
        file.sync()?;
        self.tail = Some(Tail { salt, offset, synced: offset, limit: file.metadata()?.len as usize });
        self.current = 1 - self.current;
        Ok(())
    }
}

/// Writes zeros rather than reserve blocks, so that later syncs need not touch the file system's own journal.
fn allocate(file: &dyn File, bytes: usize) -> io::Result<()> {
    let len = file.metadata()?.len;
    match bytes.saturating_sub(len as usize) {
        0 => Ok(()),
        more => file.write_at(len, &[&vec![0; more]]),
    }
}

fn record_head(salt: u64, synced: usize, payload: &[u8]) -> Vec<u8> {
    let mut head = salt.to_le_bytes().to_vec();
    head.put_u32_le(payload.len() as u32);
    head.put_u32_le(synced as u32);
    head.put_u32_le(checksum(&[&head, payload]));
    head
}

pub fn read(disk: &dyn Disk, path: &Path, version: u32) -> Result<Found> {
    let mut files = Vec::new();
    let mut headless = false;
    for (number, path) in paths(path).iter().enumerate() {
        let bytes = match disk.read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            other => other?,
        };
        match read_file(&bytes, version)? {
            Some((found, end)) => {
                files.push(Found { file: number, relied_on: vec![(number, bytes[..end].to_vec())], ..found });
            }
            // The head lies in one sector, so no power cut tears it.
            None => headless |= bytes.iter().take(HEAD_BYTES).any(|&byte| byte != 0),
        }
    }
    files.sort_by_key(|found| found.generation);
    let newest = files.pop().unwrap_or_default();
    let mut found = match files.pop() {
        // The newest snapshot was the other file's last state, plus the changes that made it start over.
        Some(mut older) if newest.snapshot.is_none() => {
            older.changes.extend(newest.changes);
            older.relied_on.extend(newest.relied_on);
            Found { damaged: older.damaged || newest.damaged, generation: newest.generation, ..older }
        }
        _ => newest,
    };
    found.damaged |= headless;
    Ok(found)
}

/// Also returns where its last record ends.
fn read_file(bytes: &[u8], version: u32) -> Result<Option<(Found, usize)>> {
    let Some((head, mut sum)) = bytes.get(..HEAD_BYTES).map(|head| head.split_at(HEAD_BYTES - 4)) else {
        return Ok(None);
    };
    let (magic, mut fields) = head.split_at(MAGIC.len());
    let is_ours = sum.get_u32_le() == checksum(&[MAGIC, fields]);
    // With our checksum, another digit is damage.
    if let (false, Some(&[layout @ b'2'..=b'9'])) = (is_ours, magic.strip_prefix(b"FLUMENJ")) {
        return Err(Error::retry(format_args!("it has format J{}, and this flumen reads J1", char::from(layout))));
    }
    if !is_ours || magic != MAGIC {
        return Ok(None);
    }
    let stored = fields.get_u32_le();
    if stored != version {
        return Err(Error::retry(format_args!("it has format {stored}, and this flumen reads {version}")));
    }
    let mut found = Found { generation: fields.get_u64_le(), ..Found::default() };
    let salt = fields;

    // Each record begins with the salt, which finds the next one after a bad one, and shuts out older generations.
    let mut expected = HEAD_BYTES;
    let mut first_gap = None;
    let mut after_gap = Vec::new();
    for start in memchr::memmem::find_iter(&bytes[HEAD_BYTES..], salt).map(|at| at + HEAD_BYTES) {
        let Some((payload, synced)) = read_record(&bytes[start..]).filter(|_| start >= expected) else { continue };
        if start > expected {
            first_gap.get_or_insert(expected);
        }
        expected = start + RECORD_HEAD_BYTES + payload.len();
        match first_gap {
            None if start == HEAD_BYTES => found.snapshot = Some(payload.to_vec()),
            None => found.changes.push(payload.to_vec()),
            Some(gap) => {
                after_gap.push(payload.to_vec());
                // The gap had been synced when this record was written, so it is no torn tail.
                found.damaged |= synced > gap;
            }
        }
    }
    if found.damaged {
        found.changes.extend(after_gap);
    }
    Ok(Some((found, expected)))
}

fn read_record(bytes: &[u8]) -> Option<(&[u8], usize)> {
    let (head, rest) = bytes.split_at_checked(RECORD_HEAD_BYTES)?;
    let mut fields = &head[8..];
    let (len, synced, sum) = (fields.get_u32_le(), fields.get_u32_le(), fields.get_u32_le());
    let payload = rest.get(..len as usize)?;
    (sum == checksum(&[&head[..RECORD_HEAD_BYTES - 4], payload])).then_some((payload, synced as usize))
}
