//! The file channel: batches in a log of segments, beside the ledger.
//!
//! What holds at every moment, and so after any crash:
//! - A batch is confirmed to its sender, and lent to a sink, only after its record is synced.
//! - Records are numbered without gaps across segments, and a segment's name has the number of its first.
//! - The ledger knows the senders' ids of all records up to `log_end`. A start reads only the log after that.
//! - A segment is deleted only after the ledger has durably finished all its records. The newest is never deleted.
//! - A segment has one key or none. Checksums cover the stored bytes, so recovery needs no key.

mod encryption;
mod folders;
mod inspect;
mod reader;
mod reclaimer;
mod record;
mod recovery;
mod rereader;
mod segment;
mod shared;
mod takeover;
mod writer;

pub use inspect::Report;

use crate::queue::{Queue, QueueLender};
use async_trait::async_trait;
use encryption::{CipherProvider, Enabled, JceksFile};
use flumen_core::cipher::Cipher;
use flumen_core::component::{
    Backlog, Channel, ChannelSettings, Claim, Context, Describe, Lender, Offer, Receipt, Receipts, Trial,
};
use flumen_core::counts::{Counts, Hour, Page};
use flumen_core::env::{Disk, Lock, Task, spawn};
use flumen_core::fair::{FairLine, Turn};
use flumen_core::id::BatchId;
use flumen_core::settings::{Check, Commas, Lenient, Prefixed, Seconds, Section, Words};
use flumen_core::stats::Metric;
use flumen_core::{Env, Result, settings};
use parking_lot::Mutex;
use shared::{Log, LogState};
use std::any::Any;
use std::collections::{BTreeSet, VecDeque};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use takeover::{FlumeLock, Takeover};

const CLOSED: Metric = Metric("Closed");
const UNHEALTHY: Metric = Metric("Unhealthy");
const PUT_ERRORS: Metric = Metric("EventPutErrorCount");
const TAKE_ERRORS: Metric = Metric("EventTakeErrorCount");
const DAMAGED_BATCHES: Metric = Metric("DamagedBatchCount");
const DAMAGED_EVENTS: Metric = Metric("DamagedEventCount");
/// Flume's, for checkpoint files that we do not write.
const ALWAYS_ZERO: [Metric; 2] = [Metric("CheckpointWriteErrorCount"), Metric("CheckpointBackupWriteErrorCount")];

settings! {
    /// Keeps events on disk, and confirms a batch once it is synced.
    pub struct FileChannel as "file" | "org.apache.flume.channel.file.FileChannel" {
        /// Senders wait while this many events wait for a sink. It may be changed at any time.
        pub(crate) capacity: Lenient<NonZeroU64> = "capacity" or "1000000",
        /// How long a Java sender waits for room before it is told to try again, and a source for an optional channel.
        pub(crate) keep_alive: Seconds = "keep-alive" or "3",
        /// Where Flume has left its checkpoint. Otherwise it holds only locks and the list of the data folders in use.
        checkpoint_dir: PathBuf = "checkpointDir" or "~/.flume/file-channel/checkpoint",
        /// Whether Flume kept a copy of its checkpoint, which a takeover reads if the first is unusable.
        has_backup_checkpoint: bool = "useDualCheckpoints" or "false",
        /// Where Flume kept that copy. A takeover removes it.
        backup_checkpoint_dir: Option<PathBuf> = "backupCheckpointDir",
        /// The folders of the log, used in turn. The one that came first at the first start also has the ledger and
        /// the dead letters.
        data_dirs: Commas<PathBuf> = "dataDirs" or "~/.flume/file-channel/data",
        /// Only compared with batch sizes by `check`.
        transaction_capacity: Lenient<NonZeroU64> = "transactionCapacity" or "10000",
        /// The size at which the log begins a new file. More than the default is never used, so that space returns
        /// soon.
        max_file_size: NonZeroU64 = "maxFileSize" or "67108864",
        /// Senders wait while no data folder has this many bytes free. Sinks go on draining.
        minimum_required_space: u64 = "minimumRequiredSpace" or "524288000",
        /// The bytes of dead letters and postponed events that each sink may store before the flow waits.
        dead_letter_capacity: NonZeroU64 = "deadLetterCapacity" or "1073741824",
        /// Encrypts the log and the dead letters with this file from `flumen keygen`, which is read again when it
        /// changes.
        key_file: Option<PathBuf> = "encryption.keyFile",
        /// Encrypts them with a key from a Java key store instead.
        key_provider: Option<JceksFile> = "encryption.keyProvider",
        /// The alias of the store's key for new events.
        active_key: Option<String> = "encryption.activeKey",
        /// A JCEKS or PKCS12 store.
        key_store: Option<PathBuf> = "encryption.keyProvider.keyStoreFile",
        /// A file that holds the store's password.
        key_store_password: Option<PathBuf> = "encryption.keyProvider.keyStorePasswordFile",
        /// The aliases that are still in use.
        key_aliases: Option<Words> = "encryption.keyProvider.keys",
        /// `<alias>.passwordFile` holds the password of a key that has its own.
        key_passwords: Prefixed<PathBuf> = "encryption.keyProvider.keys.*",
        /// Flume's AESCTRNOPADDING means AES-GCM here.
        cipher_provider: CipherProvider = "encryption.cipherProvider" or "AES-GCM",
        /// With `false`, new events are stored in clear, while the keys still open a backlog.
        is_encrypting: Enabled = "encryption.enabled" or "true",
    }
    unneeded {
        "checkpointInterval" => "the ledger is always current",
        "checkpointOnClose" => "the ledger is always current",
        "compressBackupCheckpoint" => "the ledger always has two files",
        "fsyncPerTransaction" => "every batch is synced, many at a time",
        "fsyncInterval" => "every batch is synced, many at a time",
        "use-fast-replay" => "a start does not replay the log",
        "use-log-replay-v1" => "a start does not replay the log",
    }
}

impl Check for FileChannel {
    fn check(&self, section: &mut Section) {
        crate::check_transaction_capacity(section, self.transaction_capacity(), self.capacity.0.get());
        self.check_encryption(section);
    }
}

impl Describe for FileChannel {
    fn place(&self) -> String {
        self.data_dirs.0.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ")
    }

    fn claims(&self) -> Vec<Claim> {
        let key = |folder: &Path| {
            if self.data_dirs.0.iter().any(|data| data == folder) { "dataDirs" } else { "checkpointDir" }
        };
        self.folders().into_iter().map(|path| Claim::Path { key: key(path), path: path.into() }).collect()
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        self.folders().into_iter().map(|folder| Trial::write_folder(&context.env, folder.into())).collect()
    }
}

#[async_trait]
impl ChannelSettings for FileChannel {
    fn is_durable(&self) -> bool {
        true
    }

    fn keep_alive(&self) -> Duration {
        self.keep_alive.0
    }

    fn transaction_capacity(&self) -> u64 {
        self.transaction_capacity.0.get()
    }

    fn dead_letter_capacity(&self) -> u64 {
        self.dead_letter_capacity.get()
    }

    fn cipher(&self, env: &Env) -> Result<Option<Arc<dyn Cipher>>> {
        Ok(self.read_keys(env.disk.clone(), "dead letters")?.map(|cipher| cipher as _))
    }

    fn home(&self, disk: &dyn Disk, _: &Path) -> PathBuf {
        self.ledger_folder(disk).into()
    }

    fn is_adjustable(&self, key: &str) -> bool {
        let is_of_folders = matches!(key, "dataDirs" | "checkpointDir" | "maxFileSize");
        !is_of_folders && !key.starts_with("encryption.")
    }

    async fn open(&self, context: Context) -> Result<Arc<dyn Channel>> {
        let (settings, Context { env, stats, .. }) = (self.clone(), context.clone());
        let prepared = context.env.blocking(move |disk| -> Result<_> {
            Ok((settings.read_keys(env.disk, stats.label())?, settings.take_folders(disk)?))
        });
        let (cipher, (locks, flume_locks, home)) = prepared.await?;
        let queue = Arc::new(Queue::open(&context, &home, self.capacity.0.get()).await?);
        queue.stats.declare(&[CLOSED, UNHEALTHY, PUT_ERRORS, TAKE_ERRORS, DAMAGED_BATCHES, DAMAGED_EVENTS]);
        queue.stats.declare(&ALWAYS_ZERO);
        let (segments, end) = recovery::recover(&queue, self.data_dirs.0.clone()).await?;
        let state =
            LogState { segments, end, unsynced: VecDeque::new(), ids: BTreeSet::new(), bytes: 0, is_stuck: false };
        let minimum_space = self.minimum_required_space.into();
        let log = Arc::new(Log { queue, settings: self.clone(), minimum_space, cipher, state: Mutex::new(state) });
        log.check_keys().await?;
        let takeover = Takeover::find(&log).await?.inspect(|takeover| takeover.announce(&log));
        let writer = writer::Writer::start(log.clone()).await;
        let reader = reader::Reader::start(log.clone(), home).await;
        let mut tasks = vec![spawn(writer.run()), spawn(reader.run()), spawn(reclaimer::run(log.clone()))];
        tasks.extend([spawn(rereader::run(log.clone())), spawn(crate::counts::file_hours(log.queue.clone()))]);
        let flume_locks = Arc::new(Mutex::new(flume_locks));
        tasks.push(spawn(takeover::keep_locks(
            context.env,
            Arc::downgrade(&flume_locks),
            context.stats.label().into(),
        )));
        tasks.extend(takeover.map(|takeover| spawn(takeover.run(log.clone()))));
        Ok(Arc::new(OpenChannel {
            log,
            line: FairLine::default(),
            _tasks: tasks,
            _flume_locks: flume_locks,
            _locks: locks,
        }))
    }
}

struct OpenChannel {
    log: Arc<Log>,
    line: FairLine,
    _tasks: Vec<Task>,
    _flume_locks: Arc<Mutex<Vec<FlumeLock>>>,
    _locks: Vec<Lock>,
}

#[async_trait]
impl Channel for OpenChannel {
    fn adjust(&self, settings: &dyn ChannelSettings) {
        let settings: &FileChannel = (settings as &dyn Any).downcast_ref().expect("settings of its own type");
        self.log.minimum_space.store(settings.minimum_required_space, Ordering::Relaxed);
        self.log.queue.resize(settings.capacity.0.get());
    }

    async fn room(&self, bytes: usize) -> Turn {
        let turn = self.line.turn(bytes).await;
        self.log.queue.wait_until(|queue| self.log.admits(queue)).await;
        turn
    }

    fn has_room(&self) -> bool {
        self.log.queue.quietly(|queue| self.log.admits(queue))
    }

    fn put(&self, offer: Offer) -> Receipt {
        self.put_counted(offer, Counts::default())
    }

    fn put_counted(&self, offer: Offer, counts: Counts) -> Receipt {
        self.log.put(offer, counts)
    }

    async fn counts(&self, hour: Hour) -> Result<Page> {
        self.log.queue.counts(hour).await
    }

    fn knows(&self, id: BatchId) -> bool {
        let log = self.log.state.lock();
        log.ids.contains(&id) || self.log.queue.ledger.state().has_seen(id)
    }

    fn records_ids(&self) -> bool {
        true
    }

    fn lender(&self, sink: &str, doubt_timeout: Duration) -> Arc<dyn Lender> {
        QueueLender::register(&self.log.queue, sink, doubt_timeout)
    }

    fn entered(&self) -> Option<u64> {
        self.log.queue.quietly(|queue| {
            let log = self.log.state.lock();
            queue.left_by_flume.is_none().then(|| log.end.records + log.unsynced.len() as u64)
        })
    }

    fn has_finished(&self, below: u64) -> bool {
        // The ledger knows of a finished batch before that is synced. Until then the batch is still in the queue.
        let queue = &self.log.queue;
        queue.quietly(|state| queue.ledger.state().finished.next_missing(0) >= below && state.has_none_below(below))
    }

    fn backlog(&self) -> Backlog {
        self.log.queue.quietly(|queue| queue.backlog())
    }

    async fn close(&self) {
        self.log.queue.update(|queue| {
            queue.closed = true;
            self.log.state.lock().unsynced.iter_mut().for_each(|batch| batch.receipts = Receipts::default());
        });
        self.log.queue.close().await;
        self.log.queue.stats.set(CLOSED, 1);
    }
}
