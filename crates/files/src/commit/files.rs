//! Creates, syncs and closes files, so that none holds a byte before its note is safe.

use super::finisher::{Finisher, State};
use super::folders::Folders;
use super::note::FileNote;
use super::writer::{Compressors, Writer};
use crate::path::{InUse, Name, Namer, folder_of};
use crate::store::Location;
use flumen_core::component::NoteChange;
use flumen_core::env::spawn;
use flumen_core::id::Run;
use flumen_core::limits::MIB;
use flumen_core::stats::{CONNECTION_CLOSED, CONNECTION_CREATED, CONNECTION_FAILED, Stats};
use flumen_core::store::{FileStore, OpenFile};
use flumen_core::{Doing, Env, Error, ErrorKind, Result};
use flumen_formats::avro::Schema;
use flumen_formats::{Encoder, Format};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::Semaphore;

/// How many files are written, synced or closed side by side.
pub const AT_ONCE: usize = 32;

/// What the buckets of a sink share.
pub struct Files {
    pub env: Env,
    pub stats: Stats,
    pub location: Location,
    pub store: Arc<dyn FileStore>,
    pub format: Format,
    pub compressors: Compressors,
    pub finisher: Finisher,
    pub folders: Arc<Folders>,
    pub namer: Mutex<Namer>,
    pub in_use: Option<InUse>,
    pub run: Run,
    pub probes: AtomicU64,
    /// By folder, the path of the last create that got no clear answer.
    pub unanswered: Mutex<BTreeMap<String, String>>,
    pub closing: Arc<Semaphore>,
    /// The files closed since the last checkpoint began. Their last blocks may be under way, so lengths come later.
    pub closed: Mutex<Vec<(Noted, Wait)>>,
}

/// Resolves once a file is synced or closed, to the change of its note that is true from then on.
pub type Wait = BoxFuture<'static, Result<NoteChange>>;

/// A file's note, as the next checkpoint would write it.
#[derive(Clone)]
pub struct Noted {
    pub key: String,
    pub note: FileNote,
}

pub struct File {
    /// With the length that the latest checkpoint took.
    noted: Noted,
    folder: String,
    writer: Writer,
}

impl Files {
    /// Creates the next file of a bucket, whose latest number is in `counter`.
    pub async fn create(&self, stem: &str, schema: Option<&Schema>, counter: &mut Option<u64>) -> Result<File> {
        // Closes that lag behind must not pile up.
        drop(self.closing.acquire().await);
        let folder = folder_of(stem);
        let mut next_name = || {
            let name = self.namer.lock().next(stem, *counter, self.env.now_ms());
            *counter = Some(name.number);
            name
        };
        let created = match &self.in_use {
            Some(in_use) => {
                let name = next_name();
                self.create_ours(folder, in_use.path(&name, self.run), name).await
            }
            None => self.create_in_place(next_name).await,
        };
        self.stats.add(if created.is_ok() { CONNECTION_CREATED } else { CONNECTION_FAILED }, 1);
        let (mut noted, handle) = self.folders.tried(folder, created)?;
        noted.note.ending = self.format.ending().into();
        let encoder = Encoder::new(self.format, schema, self.env.new_run().0);
        let writer = Writer::new(encoder, handle, self.format.compresses().then(|| self.compressors.clone()));
        Ok(File { noted, folder: folder.into(), writer })
    }

    /// The path holds our run, so it can be noted first.
    async fn create_ours(&self, folder: &str, path: String, name: Name) -> Result<(Noted, Box<dyn OpenFile>)> {
        // While the store is down or in safe mode, each try would leave one more note.
        let unanswered = self.unanswered.lock().get(folder).cloned();
        if let Some(path) = unanswered
            && let Err(error) = self.store.delete(&path).await
            && error.kind == ErrorKind::Retry
        {
            return Err(error).doing(|| format!("cannot write to {folder}"));
        }
        self.unanswered.lock().remove(folder);

        let noted = Noted { key: self.key(&path), note: FileNote { rename_to: Some(name), ..FileNote::default() } };
        self.finisher.note(&noted.key, &noted.note).await;
        let error = match self.store.create(&path).await {
            Ok(Some(handle)) => return Ok((noted, handle)),
            Ok(None) => Error::retry(format_args!("cannot create {path}: an earlier try left it behind")),
            Err(error) => error,
        };
        if matches!(error.kind, ErrorKind::Folder | ErrorKind::Rejected) {
            self.finisher.finish(noted.key, noted.note, State::Refused);
        } else {
            self.unanswered.lock().insert(folder.into(), path);
        }
        Err(error)
    }

    /// Anyone may have picked the same name, so only an exclusive create makes the file ours to note.
    async fn create_in_place(&self, mut next_name: impl FnMut() -> Name) -> Result<(Noted, Box<dyn OpenFile>)> {
        loop {
            let path = next_name().to_string();
            let noted = Noted { key: self.key(&path), note: FileNote::default() };
            if !self.finisher.knows(&noted.key)
                && let Some(handle) = self.store.create(&path).await?
            {
                self.finisher.note(&noted.key, &noted.note).await;
                return Ok((noted, handle));
            }
        }
    }

    /// Finds out whether a folder takes data again, with a hidden file of its own and no events at stake.
    pub async fn probe(&self, folder: &str, bytes: usize) -> Result<()> {
        let number = self.probes.fetch_add(1, Ordering::Relaxed);
        let name = Name { before: format!("{folder}/.flumen-probe.{}.", self.run), number, after: String::new() };
        let outcome = async {
            let (noted, mut handle) = self.create_ours(folder, name.to_string(), name).await?;
            let outcome = async move {
                handle.write(vec![vec![0; bytes.clamp(1, MIB)].into()]).await?;
                handle.close().await
            };
            let outcome = outcome.await;
            // Its noted length is 0, so it is deleted.
            self.finisher.finish(noted.key, noted.note, State::Unknown);
            outcome
        };
        self.folders.tried(folder, outcome.await).inspect(|()| self.folders.passed_probe(folder))
    }

    /// Writes what is ready of the events that the file's encoder was given.
    pub async fn advance(&self, file: &mut File) -> Result<()> {
        file.writer.advance().await.inspect_err(|error| self.folders.spoiled(&file.folder, error))
    }

    /// Writes them all, even if that makes a short block.
    pub async fn flush(&self, file: &mut File) -> Result<()> {
        file.writer.flush().await.inspect_err(|error| self.folders.spoiled(&file.folder, error))
    }

    /// Starts to sync a file, unless it has not grown.
    pub async fn sync(&self, file: &mut File) -> Result<Option<Wait>> {
        self.flush(file).await?;
        if file.writer.length == file.noted.note.length {
            return Ok(None);
        }
        let (folders, folder) = (self.folders.clone(), file.folder.clone());
        let synced = file.writer.handle.sync().await.inspect_err(|error| folders.spoiled(&folder, error))?;
        file.noted.note.length = file.writer.length;
        let change = (file.noted.key.clone(), Some(file.noted.note.encode()));
        Ok(Some(Box::pin(async move { folders.synced(&folder, synced.await).map(|()| change) })))
    }

    /// Closes the file in the background. The next checkpoint waits for that, and fails if it failed.
    pub fn close(&self, File { noted, folder, writer }: File) {
        let (closing, folders, stats) = (self.closing.clone(), self.folders.clone(), self.stats.clone());
        let (Noted { key, note: FileNote { rename_to, .. } }, ending) = (noted.clone(), self.format.ending());
        let task = spawn(async move {
            let _turn = closing.acquire().await;
            let closed = writer.close(ending).await;
            stats.add(if closed.is_ok() { CONNECTION_CLOSED } else { CONNECTION_FAILED }, 1);
            let note = FileNote { rename_to, length: folders.synced(&folder, closed)?, ending: Vec::new() };
            // A file with no in-use name is finished by this very checkpoint.
            Ok((key, note.rename_to.is_some().then(|| note.encode())))
        });
        self.closed.lock().push((noted, Box::pin(async { task.await.map_err(Error::retry)? })));
    }

    fn key(&self, path: &str) -> String {
        format!("{}{path}", self.location)
    }
}

impl File {
    pub fn encoder(&mut self) -> &mut Encoder {
        &mut self.writer.encoder
    }

    /// The memory of the events that wait to fill a block.
    pub fn held_bytes(&self) -> usize {
        self.writer.encoder.held_bytes()
    }
}
