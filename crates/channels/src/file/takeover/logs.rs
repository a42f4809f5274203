//! Flume's `log-N` files, and what their `.meta` files say.

use super::proto::Fields;
use super::records::{Records, UNUSED};
use crate::file::FileChannel;
use aws_lc_rs::cipher::{AES_128, AES_192, AES_256, EncryptingKey, UnboundCipherKey};
use flumen_core::env::{Disk, FileKind, Open};
use flumen_core::id::Run;
use flumen_core::limits::MIB;
use flumen_core::{Doing, Error, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Flume grows a log by a megabyte of filling at a time, so its last record ends within this.
const TAIL_BYTES: usize = 2 * MIB;
/// A crash may leave the meta file under one of the later names.
pub const META_EXTENSIONS: [&str; 3] = ["meta", "meta.tmp", "meta.old"];

/// By number.
pub type Logs = BTreeMap<u32, FlumeLog>;

#[derive(Clone)]
pub struct FlumeLog {
    pub number: u32,
    pub path: PathBuf,
    pub len: u64,
    /// Tells it from every other log, also of this number, and from itself with more records. `None` if it has none.
    pub identity: Option<Run>,
    /// Empty if it is lost.
    pub meta: Vec<u8>,
    /// With the first counter block.
    pub key: Option<(Arc<EncryptingKey>, [u8; 16])>,
}

impl FlumeLog {
    fn read(disk: &dyn Disk, number: u32, path: PathBuf) -> io::Result<Self> {
        let (file, mut ends) = (disk.open(&path, Open::Read)?, Vec::new());
        let len = file.metadata()?.len;
        file.read_at(0, 64, &mut ends)?;
        let has_records = ends.iter().any(|&byte| byte != UNUSED);
        file.read_at(len.saturating_sub(TAIL_BYTES as u64), TAIL_BYTES, &mut ends)?;
        let identity = has_records.then(|| Run::default().mixed(&len.to_le_bytes()).mixed(&ends));
        let metas = META_EXTENSIONS.map(|extension| read_if_there(disk, &path.with_extension(extension)));
        let metas = metas.into_iter().collect::<io::Result<Vec<_>>>()?;
        let meta = metas.into_iter().find(|meta| Fields::delimited(meta).is_some()).unwrap_or_default();
        if meta.is_empty() && ends.starts_with(&2u32.to_be_bytes()) {
            return Err(io::Error::other("it has the format of Flume 1.2; let Flume deliver its events"));
        }
        Ok(Self { number, path, len, identity, meta, key: None })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().expect("a log lies in a folder")
    }

    /// An offset before which no record is later than `order`.
    pub fn start_after(&self, order: u64) -> u64 {
        let meta = Fields::delimited(&self.meta).filter(|meta| meta.u64(4).is_some_and(|marked| marked <= order));
        meta.and_then(|meta| meta.u64(3)).filter(|&offset| offset <= self.len).unwrap_or(0)
    }

    /// Finds its key, and makes sure of it: under Flume's cipher a wrong key would make every event look damaged.
    pub fn unlock(&mut self, disk: &dyn Disk, settings: &FileChannel) -> Result<()> {
        let encryption = Fields::delimited(&self.meta).and_then(|meta| meta.bytes(5)).map(Fields);
        let alias = encryption.and_then(|fields| fields.bytes(2)).map(String::from_utf8_lossy);
        if let Some((encryption, alias)) = encryption.zip(alias.as_ref()).filter(|_| self.identity.is_some()) {
            let secret = settings.stored_secret(alias).doing(|| format!("it needs key {alias:?}"))?;
            let key = [&AES_128, &AES_192, &AES_256].map(|size| UnboundCipherKey::new(size, &secret).ok());
            let key = key.into_iter().flatten().find_map(|key| EncryptingKey::ctr(key).ok());
            let counter = encryption.bytes(3).and_then(|counter| counter.try_into().ok());
            self.key = key.map(Arc::new).zip(counter);
        }
        match (Records::open(disk, self)?.is_legible()?, alias) {
            (true, _) => Ok(()),
            (false, Some(alias)) => Err(Error::retry(format_args!("key {alias:?} is not the one that encrypted it"))),
            (false, None) => Err(Error::retry("it seems encrypted, but its .meta file is lost")),
        }
    }
}

pub fn list(disk: &dyn Disk, folders: &[PathBuf]) -> Result<Logs> {
    let mut logs = Logs::new();
    for folder in folders.iter().collect::<BTreeSet<_>>() {
        let entries = match disk.list(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            other => other.doing(|| format!("cannot list {}", folder.display()))?,
        };
        for entry in entries.into_iter().filter(|entry| entry.kind != FileKind::Folder) {
            let Some(number) = entry.name.to_str().and_then(|name| name.strip_prefix("log-")?.parse().ok()) else {
                continue;
            };
            let path = folder.join(&entry.name);
            // The lock's file may have been deleted under a running Flume.
            super::lock::check_unused(disk, &path)?;
            let log = FlumeLog::read(disk, number, path.clone()).doing(|| cannot_take_over(&path))?;
            if let Some(twin) = logs.insert(number, log) {
                let reason = format!("{} has the same number, so they are not of one channel", twin.path.display());
                return Err(Error::retry(reason).doing(cannot_take_over(&path)));
            }
        }
    }
    Ok(logs)
}

pub fn cannot_take_over(path: &Path) -> String {
    format!("cannot take over Flume's {}", path.display())
}

/// A file that is not there is empty.
pub fn read_if_there(disk: &dyn Disk, path: &Path) -> io::Result<Vec<u8>> {
    disk.read(path).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(Vec::new()) } else { Err(error) })
}
