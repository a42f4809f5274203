//! The log's files.

use flumen_core::env::Disk;
use flumen_core::{Doing, Error, Result};
use flumen_crypto::KeyId;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

const PLAIN: &str = "v1";
const ENCRYPTED: &str = "v2";

/// `batches-<sequence>-<first record>-<salt>.v1`, or `...-<salt>-<key's fingerprint>-<key's name>.v2`. All that is
/// needed to read it is in the name, which cannot tear.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    pub path: PathBuf,
    pub sequence: u64,
    pub first_record: u64,
    /// Begins each record. Being random, it finds the next record after a bad one, whatever the events hold.
    pub salt: u64,
    pub key: Option<KeyId>,
    /// How much of it is synced.
    pub len: u64,
}

impl Segment {
    pub fn new(folder: &Path, sequence: u64, first_record: u64, salt: u64, key: Option<KeyId>) -> Self {
        let end = match &key {
            Some(KeyId { fingerprint, name }) => format!("-{fingerprint:016x}-{name}.{ENCRYPTED}"),
            None => format!(".{PLAIN}"),
        };
        let path = folder.join(format!("batches-{sequence:010}-{first_record}-{salt:016x}{end}"));
        Self { path, sequence, first_record, salt, key, len: 0 }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().expect("a segment lies in a folder")
    }

    /// Also returns the version in the name.
    fn parse<'a>(folder: &Path, name: &'a str) -> Option<(Self, &'a str)> {
        let (fields, version) = name.strip_prefix("batches-")?.split_once('.')?;
        version.strip_prefix('v')?.parse::<u32>().ok()?;
        let mut fields = fields.splitn(5, '-');
        let mut field = |radix| u64::from_str_radix(fields.next()?, radix).ok();
        let (sequence, first_record, salt) = (field(10)?, field(10)?, field(16)?);
        let key = if version == ENCRYPTED { Some(KeyId::new(field(16)?, fields.next()?.as_bytes())) } else { None };
        are_reachable([sequence, first_record]).then(|| (Self::new(folder, sequence, first_record, salt, key), version))
    }
}

/// Whether a log can have counted so far. Stored numbers that pass can be added to without overflow.
pub fn are_reachable(numbers: impl IntoIterator<Item = u64>) -> bool {
    numbers.into_iter().all(|number| number < 1 << 60)
}

/// Oldest first.
#[derive(Clone, Debug, Default)]
pub struct Segments(pub Vec<Segment>);

impl Segments {
    pub fn list(disk: &dyn Disk, folders: &[PathBuf]) -> Result<Self> {
        let mut segments = Vec::new();
        for folder in folders.iter().collect::<BTreeSet<_>>() {
            for entry in disk.list(folder).doing(|| format!("cannot list {}", folder.display()))? {
                let Some((mut segment, version)) = entry.name.to_str().and_then(|name| Segment::parse(folder, name))
                else {
                    continue;
                };
                let path = folder.join(&entry.name);
                if ![PLAIN, ENCRYPTED].contains(&version) {
                    let path = path.display();
                    return Err(Error::retry(format_args!(
                        "{path} has format {version}, and this flumen reads {PLAIN} and {ENCRYPTED}"
                    )));
                }
                segment.len = disk.metadata(&path).doing(|| format!("cannot read {}", path.display()))?.len;
                segments.push(segment);
            }
        }
        // A file that could not be put to use may share its sequence with the next. It is empty.
        segments.sort_by_key(|segment| (segment.sequence, segment.len, segment.salt));
        Ok(Self(segments))
    }

    pub fn newest(&self) -> Option<&Segment> {
        self.0.last()
    }

    /// Each segment with the records that it answers for. `end` is the number of records in the whole log.
    pub fn with_records(&self, end: u64) -> impl Iterator<Item = (&Segment, Range<u64>)> {
        let ends = self.0.iter().skip(1).map(|next| next.first_record).chain([end]);
        self.0.iter().zip(ends).map(|(segment, end)| (segment, segment.first_record..end))
    }

    /// The segment that should have the record, and the first record beyond it.
    pub fn holding(&self, record: u64, end: u64) -> (Option<&Segment>, u64) {
        let after = self.0.partition_point(|segment| segment.first_record <= record);
        (after.checked_sub(1).map(|at| &self.0[at]), self.0.get(after).map_or(end, |next| next.first_record))
    }
}
