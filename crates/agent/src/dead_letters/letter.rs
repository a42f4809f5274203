//! The files of set-aside events. docs/formats.md has the layout.

use super::Seal;
use bytes::{Buf, Bytes};
use flumen_core::batch::{Codec, Packed};
use flumen_core::env::{Disk, File, Open};
use flumen_core::{Batch, Doing, Error, Events, Result, checksum};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};

const VERSION: &str = "v1";
const MAGIC: &[u8; 8] = b"FLUMEND1";
/// Magic, length, checksum.
const HEAD_BYTES: usize = 16;
const DEAD: &str = "dead-";
const POSTPONED: &str = "postponed-";
/// An empty file of this extension asks the agent to replay the file beside it.
const REPLAY: &str = "replay";

/// Events that were set aside together. Only the events are sealed, with their headers.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Letter {
    pub time_ms: i64,
    pub reason: String,
    /// The folder that the events wait for. A dead letter has none.
    pub folder: Option<String>,
    /// The interceptors that the events have been through, and that a replay leaves out.
    pub passed: Vec<String>,
    pub count: usize,
    pub is_sealed: bool,
    #[serde(skip)]
    stored: Bytes,
    /// The stored bytes were unreadable, and are the body of the only event.
    #[serde(skip)]
    pub is_damaged: bool,
}

impl Letter {
    /// Heavy.
    pub(super) fn new(
        time_ms: i64,
        reason: String,
        folder: Option<String>,
        passed: Vec<String>,
        events: &Batch,
        seal: &Seal,
    ) -> Self {
        let stored = seal.close(&Events::from(events.clone()).pack(Codec::Lz4).parts()).into();
        Self {
            time_ms,
            reason,
            folder,
            passed,
            count: events.len(),
            is_sealed: seal.is_secret(),
            stored,
            is_damaged: false,
        }
    }

    /// Heavy. Fails if the letter is sealed with a key that `seal` lacks.
    pub fn events(&self, seal: &Seal) -> Result<Batch> {
        if self.is_damaged {
            return Ok(Batch::from_bodies([&self.stored]));
        }
        let packed = match self.is_sealed {
            true => seal.open(&self.stored).doing(|| "cannot open a sealed letter")?.into(),
            false => self.stored.clone(),
        };
        Events::Packed(Packed::parse(packed)?).unpack()
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let about = postcard::to_stdvec(self).expect("writing to memory");
        let (len, sum) = ((about.len() + self.stored.len()) as u32, checksum(&[&about, &self.stored]));
        [&MAGIC[..], &len.to_le_bytes(), &sum.to_le_bytes(), &about, &self.stored].concat()
    }

    /// Reads the letter at `offset` of a file that ends at `end`, and returns where the next begins.
    pub(super) fn read(file: &dyn File, offset: u64, end: u64) -> io::Result<(Self, u64)> {
        let read = |len: usize| {
            let mut bytes = Vec::new();
            file.read_at(offset, len.min((end - offset) as usize), &mut bytes).map(|_| Bytes::from(bytes))
        };
        let len = read(HEAD_BYTES)?.get(8..12).map_or(0, |mut len| len.get_u32_le() as usize) + HEAD_BYTES;
        if let Some(letter) = Self::decode(&read(len)?) {
            return Ok((letter, offset + len as u64));
        }
        let rest = read(usize::MAX)?;
        let next =
            memchr::memmem::find_iter(&rest, MAGIC).find(|&at| at > 0 && Self::decode(&rest.slice(at..)).is_some());
        let stored = rest.slice(..next.unwrap_or(rest.len()));
        let reason = "the stored letter is damaged; these are its bytes".into();
        Ok((
            Self { reason, count: 1, stored, is_damaged: true, ..Self::default() },
            next.map_or(end, |at| offset + at as u64),
        ))
    }

    pub(super) fn decode(bytes: &Bytes) -> Option<Self> {
        let mut head = bytes.get(..HEAD_BYTES)?.strip_prefix(MAGIC)?;
        let payload = bytes.get(HEAD_BYTES..HEAD_BYTES + head.get_u32_le() as usize)?;
        (head.get_u32_le() == checksum(&[payload])).then_some(())?;
        let (about, stored) = postcard::take_from_bytes(payload).ok()?;
        Some(Self { stored: bytes.slice_ref(stored), ..about })
    }
}

/// One file in a component's folder: `dead-<time>-<random>.v1` or `postponed-<time>-<random>.v1`.
#[derive(Clone, Debug)]
pub struct LetterFile {
    pub path: PathBuf,
    /// The file's name without its extension.
    pub name: String,
    pub bytes: u64,
    pub replay_asked: bool,
}

impl LetterFile {
    pub(super) fn new(folder: &Path, is_postponed: bool, time_ms: i64, random: u64) -> Self {
        let name = format!("{}{time_ms:013}-{:08x}", if is_postponed { POSTPONED } else { DEAD }, random as u32);
        Self { path: folder.join(&name).with_extension(VERSION), name, bytes: 0, replay_asked: false }
    }

    /// The files in a component's folder. Within each kind the oldest comes first.
    pub fn list(disk: &dyn Disk, folder: &Path) -> Result<Vec<Self>> {
        let entries = match disk.list(folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            other => other.doing(|| format!("cannot list {}", folder.display()))?,
        };
        let names: std::collections::BTreeSet<_> =
            entries.iter().filter_map(|entry| entry.name.to_str()?.split_once('.')).collect();
        let mut files = Vec::new();
        for &(name, extension) in names.iter().filter(|(name, _)| name.starts_with(DEAD) || name.starts_with(POSTPONED))
        {
            let path = folder.join(name).with_extension(extension);
            if extension == VERSION {
                // A running agent may just have deleted it.
                let Ok(found) = disk.metadata(&path) else { continue };
                files.push(Self {
                    path,
                    name: name.into(),
                    bytes: found.len,
                    replay_asked: names.contains(&(name, REPLAY)),
                });
            } else if extension.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok()) {
                return Err(Error::retry(format_args!(
                    "{} has format {extension}, and this flumen reads {VERSION}",
                    path.display()
                )));
            }
        }
        Ok(files)
    }

    /// Postponed events are replayed without being asked.
    pub fn is_postponed(&self) -> bool {
        self.name.starts_with(POSTPONED)
    }

    pub(super) fn time_ms(&self) -> i64 {
        self.name.split('-').nth(1).and_then(|time| time.parse().ok()).unwrap_or(0)
    }

    pub fn letters(&self, disk: &dyn Disk) -> Result<impl Iterator<Item = Result<Letter>> + use<>> {
        let (name, end, mut offset) = (self.path.display().to_string(), self.bytes, 0);
        let file = disk.open(&self.path, Open::Read).doing(|| format!("cannot read {name}"))?;
        Ok(std::iter::from_fn(move || {
            let read = (offset < end).then(|| Letter::read(&*file, offset, end))?;
            offset = read.as_ref().map_or(end, |(_, next)| *next);
            Some(read.map(|(letter, _)| letter).doing(|| format!("cannot read {name}")))
        }))
    }

    /// Has the agent try these events again, now if it runs, or else after its next start.
    pub fn ask_for_replay(&self, disk: &dyn Disk) -> Result<()> {
        let marker = self.path.with_extension(REPLAY);
        disk.replace(&marker, &[]).doing(|| format!("cannot create {}", marker.display()))
    }

    pub fn delete(&self, disk: &dyn Disk) -> Result<()> {
        let delete = || {
            disk.remove_if_there(&self.path)?;
            disk.remove_if_there(&self.path.with_extension(REPLAY))?;
            disk.sync_folder(self.path.parent().expect("a file lies in a folder"))
        };
        delete().doing(|| format!("cannot delete {}", self.path.display()))
    }
}
