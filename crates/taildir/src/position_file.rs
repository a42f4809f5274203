//! Flume's position file: imported when Flume wrote it last, and kept current so that Flume can take over again.

use crate::positions::{Change, Positions};
use flumen_core::journal::Journal;
use flumen_core::stats::Stats;
use flumen_core::{Doing, Env, Error, Result};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::io::ErrorKind;
use std::path::PathBuf;
use twox_hash::XxHash3_64;

/// Flume refuses a file with any other key.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    #[serde(serialize_with = "as_long", deserialize_with = "of_either_sign")]
    pub inode: u64,
    pub pos: u64,
    pub file: String,
}

/// Java's numbers are signed, and some network file systems use all 64 bits.
fn as_long<S: Serializer>(inode: &u64, to: S) -> Result<S::Ok, S::Error> {
    inode.cast_signed().serialize(to)
}

fn of_either_sign<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
    i128::deserialize(from).map(|inode| inode as u64)
}

/// Flume writes in place, so a crash cuts the list short. It then uses the entries that are whole. Anything else is an
/// edit gone wrong, and to pass it over would send every log again.
fn parse(text: &[u8]) -> Result<Vec<Entry>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let whole = match (memchr::memrchr(b'}', text), text.trim_ascii_start()) {
        (Some(last), _) => [&text[..=last], b"]"].concat(),
        // A power cut may leave zeros.
        (None, [] | [b'[' | 0, ..]) => return Ok(Vec::new()),
        (None, other) => other.into(),
    };
    serde_json::from_slice(&whole)
        .map_err(|error| Error::retry(format_args!("{error}; mend it, or delete it to go on without its positions")))
}

pub struct PositionFile {
    path: PathBuf,
    env: Env,
    stats: Stats,
    /// Of what the file surely holds.
    checksum: u64,
    /// A write that failed may yet turn up after a crash. It is tried again as it was, so that the journal needs to
    /// know only two checksums.
    failed: Option<Vec<u8>>,
}

impl PositionFile {
    /// Also returns the entries, if someone else wrote them.
    pub async fn open(env: &Env, stats: &Stats, path: PathBuf, ours: [u64; 2]) -> Result<(Self, Vec<Entry>)> {
        let read = path.clone();
        let text = match env.blocking(move |disk| disk.read(&read)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            other => other.doing(|| format!("cannot read {}", path.display()))?,
        };
        let checksum = XxHash3_64::oneshot(&text);
        let mut entries = Vec::new();
        if !text.is_empty() && !ours.contains(&checksum) {
            entries = parse(&text).doing(|| format!("cannot use {}", path.display()))?;
        }
        Ok((Self { path, env: env.clone(), stats: stats.clone(), checksum, failed: None }, entries))
    }

    /// Says that the file's present contents need no importing.
    pub fn adopt(&self) -> Change {
        Change::Exported([self.checksum; 2])
    }

    pub fn is_behind(&self) -> bool {
        self.failed.is_some()
    }

    pub async fn export(&mut self, journal: &Journal<Positions>, entries: Vec<Entry>) {
        if let Some(text) = self.failed.clone() {
            self.write(text).await;
        }
        let encode = move || if entries.is_empty() { Vec::new() } else { serde_json::to_vec(&entries).expect("JSON") };
        let text = self.env.blocking(move |_| encode()).await;
        if !self.is_behind() && XxHash3_64::oneshot(&text) != self.checksum {
            journal.append(Change::Exported([self.checksum, XxHash3_64::oneshot(&text)]));
            journal.sync().await;
            self.write(text).await;
        }
    }

    async fn write(&mut self, text: Vec<u8>) {
        let path = self.path.clone();
        match self.env.blocking(move |disk| (disk.replace(&path, &text), text)).await {
            (Ok(()), text) => (self.checksum, self.failed) = (XxHash3_64::oneshot(&text), None),
            (Err(error), text) if self.failed.is_none() => {
                log::warn!(target: self.stats.label(), "cannot update {}: {error}; tailing goes on", self.path.display());
                self.failed = Some(text);
            }
            (Err(_), _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_inode_of_64_bits_is_read_with_either_sign_and_written_as_java_does() {
        let text = |inode| format!(r#"[{{"inode":{inode},"pos":5,"file":"a"}}]"#);
        for written in ["-2", "18446744073709551614"] {
            let entries = parse(text(written).as_bytes()).unwrap();
            assert_eq!(entries[0].inode, u64::MAX - 1);
            assert_eq!(serde_json::to_string(&entries).unwrap(), text("-2"));
        }
    }
}
