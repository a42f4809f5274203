//! An open file on the local disk. What it is given waits in one list, which each write or sync empties.

use super::{LocalStore, failure};
use async_trait::async_trait;
use bytes::Bytes;
use flumen_core::env::{File, Task, spawn};
use flumen_core::store::OpenFile;
use flumen_core::{Error, Result};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use std::io;
use std::num::NonZeroU64;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::sync::{OwnedRwLockReadGuard, OwnedSemaphorePermit, mpsc};

/// A write costs two changes of thread, so a small one waits this long for others to join it.
const GATHERING: Duration = Duration::from_millis(10);
/// What any file may gather. A longer write goes past the page cache, which is then worth a wait for the disk.
const GATHERED_BYTES: usize = 512 << 10;
/// Files gather further while they have no more than this together.
pub const SHARED_ROOM_BYTES: usize = 4 << 20;
/// Spread over many files, the events of that time would make tiny writes.
const GATHERING_PER_FILE: Duration = Duration::from_micros(100);
const LONGEST_GATHERING: Duration = Duration::from_millis(100);
/// The end of a file, for those who follow it. Older pages would only push the applications' own out of the cache.
const CACHED_BYTES: u64 = 16 << 20;

/// Keeps one write under way, so that the sink can unpack the next batches meanwhile.
pub struct LocalFile {
    handle: Arc<Handle>,
    length: u64,
    writing: Option<Task<Result<()>>>,
}

pub struct Handle {
    store: LocalStore,
    path: String,
    file: Arc<dyn File>,
    waiting: Mutex<Option<Waiting>>,
    /// The file's length, or the first failure to write. Locked during each write, which keeps them in order.
    written: Mutex<Result<u64>>,
    /// Linux reports lost pages to one sync only, so syncs take turns and remember.
    sync_failed: Mutex<bool>,
}

struct Waiting {
    pieces: Vec<Bytes>,
    bytes: usize,
    room: Option<OwnedSemaphorePermit>,
    _under_way: OwnedRwLockReadGuard<()>,
}

impl LocalFile {
    pub fn new(store: LocalStore, path: &str, file: Arc<dyn File>) -> Self {
        let (waiting, sync_failed) = Default::default();
        let handle = Handle { store, path: path.into(), file, waiting, written: Mutex::new(Ok(0)), sync_failed };
        Self { handle: Arc::new(handle), length: 0, writing: None }
    }

    async fn finish_writing(&mut self) -> Result<()> {
        match self.writing.take() {
            Some(task) => task.await.map_err(Error::retry)?,
            None => Ok(()),
        }
    }
}

#[async_trait]
impl OpenFile for LocalFile {
    async fn write(&mut self, pieces: Vec<Bytes>) -> Result<()> {
        let bytes: usize = pieces.iter().map(Bytes::len).sum();
        self.length += bytes as u64;
        let gathered = self.handle.waiting.lock().as_ref().map_or(0, |waiting| waiting.bytes);
        let room = self.handle.store.room.clone().try_acquire_many_owned(bytes.try_into().unwrap_or(u32::MAX)).ok();
        let is_small = room.is_some() || (bytes < GATHERED_BYTES / 2 && gathered + bytes <= GATHERED_BYTES);
        if !is_small {
            self.finish_writing().await?;
        }
        let under_way = self.handle.store.writes.clone().read_owned().await;
        let is_first = self.handle.add(Waiting { pieces, bytes, room, _under_way: under_way });
        if !is_small {
            let handle = self.handle.clone();
            let write = async move { handle.store.clone().wait_for("a write", move |_| handle.write_waiting()).await };
            self.writing = Some(spawn(write));
        } else if is_first {
            self.handle.store.small_writes.get_or_init(SmallWrites::start).add(&self.handle);
        }
        Ok(())
    }

    async fn sync(&mut self) -> Result<BoxFuture<'static, Result<()>>> {
        self.finish_writing().await?;
        let old_end = NonZeroU64::new(self.length.saturating_sub(CACHED_BYTES));
        Ok(self.handle.store.sync(self.handle.clone(), old_end))
    }

    async fn close(mut self: Box<Self>) -> Result<()> {
        self.sync().await?.await
    }
}

impl Handle {
    /// Returns whether nothing was waiting.
    fn add(&self, more: Waiting) -> bool {
        match &mut *self.waiting.lock() {
            Some(waiting) => {
                waiting.pieces.extend(more.pieces);
                waiting.room = waiting.room.take().into_iter().chain(more.room).reduce(|mut all, more| {
                    all.merge(more);
                    all
                });
                waiting.bytes += more.bytes;
                false
            }
            none => {
                *none = Some(more);
                true
            }
        }
    }

    /// Blocks. Once it has failed, it always does.
    fn write_waiting(&self) -> Result<()> {
        let mut written = self.written.lock();
        let waiting = self.waiting.lock().take();
        let offset = written.clone()?;
        let Some(mut waiting) = waiting else { return Ok(()) };
        waiting.room = None;
        let write = if waiting.bytes <= GATHERED_BYTES { File::write_at } else { File::write_past_cache };
        *written = match write(&*self.file, offset, &Vec::from_iter(waiting.pieces.iter().map(|piece| &piece[..]))) {
            Ok(()) => Ok(offset + waiting.bytes as u64),
            Err(error) => Err(failure("write", &self.path, &error)),
        };
        written.clone().map(drop)
    }

    /// Blocks. A failure shows in the sync that follows.
    pub fn start_sync(&self) {
        let _ = self.write_waiting();
        self.file.start_sync();
    }

    /// Blocks.
    pub fn sync(&self, old_end: Option<NonZeroU64>) -> Result<()> {
        self.write_waiting()?;
        let mut failed = self.sync_failed.lock();
        let synced = if *failed { Err(io::Error::other("an earlier sync failed")) } else { self.file.sync() };
        *failed = synced.is_err();
        synced.map_err(|error| failure("sync", &self.path, &error))?;
        old_end.into_iter().for_each(|end| self.file.uncache(end));
        Ok(())
    }
}

/// Makes the small writes of all files of a store in one change of thread. A failure shows in the file's next sync.
pub struct SmallWrites {
    files: mpsc::UnboundedSender<Weak<Handle>>,
    _task: Task,
}

impl SmallWrites {
    fn start() -> Self {
        let (files, mut added) = mpsc::unbounded_channel::<Weak<Handle>>();
        let task = spawn(async move {
            while let Some(first) = added.recv().await {
                tokio::time::sleep(GATHERING).await;
                let longer = LONGEST_GATHERING.min(GATHERING_PER_FILE * added.len() as u32);
                if longer > GATHERING {
                    tokio::time::sleep(longer - GATHERING).await;
                }
                let all = [first].into_iter().chain(std::iter::from_fn(|| added.try_recv().ok()));
                let handles = Vec::from_iter(all.filter_map(|handle| handle.upgrade()));
                if let Some(store) = handles.first().map(|handle| handle.store.clone()) {
                    store.wait_for("a write", move |_| handles.iter().for_each(|it| drop(it.write_waiting()))).await;
                }
            }
        });
        Self { files, _task: task }
    }

    fn add(&self, handle: &Arc<Handle>) {
        let _ = self.files.send(Arc::downgrade(handle));
    }
}
