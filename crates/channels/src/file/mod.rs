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
mod segment;
mod takeover;
mod writer;

pub use inspect::Report;

use crate::ledger::LogEnd;
use crate::lender::QueueLender;
use crate::queue::{Queue, REPEATS_DROPPED, State};
use async_trait::async_trait;
use encryption::{CipherProvider, Enabled, JceksFile};
use flumen_core::cipher::Cipher;
use flumen_core::component::{
    Backlog, Channel, ChannelSettings, Claim, Context, Describe, Lender, Offer, Receipt, Receipts, Trial,
};
use flumen_core::env::{Disk, Lock, Task, spawn};
use flumen_core::fair::{FairLine, Turn};
use flumen_core::id::{BatchId, Stamp};
use flumen_core::limits::MIB;
use flumen_core::settings::{Check, Commas, Lenient, Prefixed, Seconds, Section, Words};
use flumen_core::stats::{self, Metric};
use flumen_core::{Env, Events, Result, settings};
use flumen_crypto::RingCipher;
use parking_lot::Mutex;
use segment::Segments;
use std::collections::{BTreeSet, VecDeque};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use takeover::{FlumeLock, Takeover};

/// Batches that wait for the disk. Enough for the next sync to be worth its while.
const UNSYNCED_BYTES: usize = 8 * MIB;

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
        /// Senders wait while this many events wait for a sink. It may be changed at any start.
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

    fn cipher(&self) -> Result<Option<Arc<dyn Cipher>>> {
        Ok(self.read_keys(Env::real().disk, "dead letters")?.map(|cipher| cipher as _))
    }

    fn home(&self, disk: &dyn Disk, _: &Path) -> PathBuf {
        self.ledger_folder(disk).into()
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
        let log = Arc::new(Log { queue, settings: self.clone(), cipher, state: Mutex::new(state) });
        log.check_keys().await?;
        let takeover = Takeover::find(&log).await?.inspect(|takeover| takeover.announce(&log));
        let writer = writer::Writer::start(log.clone()).await;
        let reader = reader::Reader::start(log.clone(), home).await;
        let mut tasks = vec![spawn(writer.run()), spawn(reader.run()), spawn(reclaimer::run(log.clone()))];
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

/// What the writer, the reader and the reclaimer share. They all wait on the queue.
struct Log {
    queue: Arc<Queue>,
    settings: FileChannel,
    cipher: Option<Arc<RingCipher>>,
    /// Locked after the queue's state and before the ledger.
    state: Mutex<LogState>,
}

struct LogState {
    segments: Segments,
    /// How far the log is synced.
    end: LogEnd,
    unsynced: VecDeque<Unsynced>,
    /// Of the unsynced batches.
    ids: BTreeSet<BatchId>,
    bytes: usize,
    /// The disk is full or failing.
    is_stuck: bool,
}

impl LogState {
    fn can_write(&self) -> bool {
        self.bytes < UNSYNCED_BYTES && !self.is_stuck
    }
}

struct Unsynced {
    sender: Option<Stamp>,
    events: Events,
    receipts: Receipts,
}

impl Log {
    fn admits(&self, queue: &State) -> bool {
        let below_capacity = queue.unread_events + queue.ready_events < self.settings.capacity.0.get();
        queue.closed || (below_capacity && queue.left_by_flume.is_none() && self.state.lock().can_write())
    }

    /// What must stay free. A takeover goes further, since Flume stops at that mark and its files go only afterwards.
    fn required_space(&self) -> u64 {
        let is_taking_over = self.queue.quietly(|queue| queue.left_by_flume.is_some());
        self.settings.minimum_required_space / if is_taking_over { 4 } else { 1 }
    }

    fn put(&self, Offer { events, stamp, .. }: Offer) -> Receipt {
        let (stats, count) = (&self.queue.stats, events.len() as u64);
        self.queue.update(|queue| {
            if queue.closed {
                return Receipt::declined();
            }
            stats.add(stats::EVENT_PUT_ATTEMPT, count);
            let mut log = self.state.lock();
            if let Some(receipt) = stamp.and_then(|stamp| self.as_repeat(&mut log, stamp.id)) {
                stats.add(REPEATS_DROPPED, count);
                return receipt;
            }
            if count == 0 {
                return self.queue.record_empty(stamp);
            }
            let mut receipts = Receipts::default();
            let receipt = receipts.issue();
            queue.unread_events += count;
            log.bytes += events.held_bytes();
            log.ids.extend(stamp.map(|stamp| stamp.id));
            log.unsynced.push_back(Unsynced { sender: stamp, events, receipts });
            receipt
        })
    }

    /// The receipt for a batch that has entered before.
    fn as_repeat(&self, log: &mut LogState, id: BatchId) -> Option<Receipt> {
        if log.ids.contains(&id) {
            let is_original = |batch: &&mut Unsynced| batch.sender.is_some_and(|stamp| stamp.id == id);
            return log.unsynced.iter_mut().find(is_original).map(|original| original.receipts.issue());
        }
        self.queue.ledger.state().has_seen(id).then(Receipt::confirmed)
    }
}

#[async_trait]
impl Channel for OpenChannel {
    async fn room(&self, bytes: usize) -> Turn {
        let turn = self.line.turn(bytes).await;
        self.log.queue.wait_until(|queue| self.log.admits(queue)).await;
        turn
    }

    fn has_room(&self) -> bool {
        self.log.queue.quietly(|queue| self.log.admits(queue))
    }

    fn put(&self, offer: Offer) -> Receipt {
        self.log.put(offer)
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
