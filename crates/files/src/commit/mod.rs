//! The sink behind both `hdfs` and `file_roll`, which leaves each event in a finished file exactly once.
//!
//! 1. A file has a note in the channel's ledger before it holds a byte.
//! 2. A checkpoint syncs the files, and the ledger records their lengths in one step with the finished batches.
//! 3. A closed file gets its final name only once a checkpoint that covers all of it is in the ledger.
//! 4. After a crash or an error, every noted file is cut back to its noted length and renamed, or deleted if that is
//!    0. The batches that no checkpoint covered go into new files meanwhile.
//!
//! A file that is whole or nothing is never synced. Its noted length stays 0 until it is closed: see [`hold`]. An upload
//! can vanish until it is an object, so step 3 comes before the batches are finished: see [`publisher`].

mod bucket;
mod create;
mod files;
mod finisher;
mod folders;
mod hold;
mod limits;
mod note;
mod publisher;
mod roll;
mod sealing;
mod writer;

pub use roll::Rolling;

use crate::marker::Marking;
use crate::path::{InUse, Namer, Router, Share, folder_of};
use crate::schemas::{SchemaSource, Schemas};
use crate::store::{Store, Stores};
use async_trait::async_trait;
use bucket::{Bucket, Stopped};
use files::{AT_ONCE, Files, Noted};
use finisher::Finisher;
use flumen_core::component::{Checkpoint, Context, Delivery, Notebook, Pace, Publisher, SetAside, Sink};
use flumen_core::limits::KIB;
use flumen_core::{Batch, Env, Error, ErrorKind, Result};
use flumen_formats::Format;
use flumen_formats::avro::Schema;
use folders::Trust;
use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use hold::Latest;
use publisher::Uploads;
use sealing::Sealing;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use writer::Compressors;

/// A checkpoint ends every block. While they are shorter than this on average, it may wait for `TRICKLE_PERIOD`.
const SHORT_BLOCK_BYTES: usize = 64 * KIB;
const TRICKLE_PERIOD: Duration = Duration::from_secs(10);

/// A stem and a schema.
type BucketKey = (String, Option<Schema>);

/// What a sink's settings come to.
pub struct Layout {
    pub router: Router,
    pub namer: Namer,
    pub in_use: Option<InUse>,
    pub format: Format,
    pub schemas: Option<SchemaSource>,
    pub rolling: Rolling,
    pub max_open_files: usize,
    pub marking: Option<Marking>,
}

pub struct FileSink {
    router: Router,
    schemas: Option<Schemas>,
    rolling: Rolling,
    max_open_files: usize,
    files: Files,
    uploads: Arc<Uploads>,
    buckets: BTreeMap<BucketKey, Bucket>,
    shares_written: u64,
    /// What that was at the last two checkpoints, the older first.
    checkpointed_at: [u64; 2],
    latest: Latest,
    /// For each checkpoint under way, the closed files that it covers.
    covered: VecDeque<Vec<Noted>>,
}

impl FileSink {
    pub fn new(layout: Layout, context: &Context, notebook: Arc<dyn Notebook>, stores: Stores) -> Result<Self> {
        let Layout { router, mut namer, in_use, format, schemas, rolling, max_open_files, marking } = layout;
        let stores = Arc::new(stores);
        let schemas =
            schemas.map(|source| Schemas::new(source, router.location.clone(), context.clone(), stores.clone()));
        let (location, stats) = (router.location.clone(), context.stats.clone());
        let uploads = Arc::new(Uploads { stores: stores.clone(), location, stats });
        let (finisher, run) = (Finisher::new(context, notebook, stores.clone()), context.env.new_run());
        let start = |(marking, folders)| Sealing::start(marking, folders, &router.location, &finisher, context);
        let sealing = marking.zip(router.time_folders.clone()).map(start).transpose()?;
        // A name is published before the file gets it, so it must not be one that another writer may pick.
        sealing.iter().for_each(|_| namer.sign(run));
        let files = Files {
            env: context.env.clone(),
            stats: context.stats.clone(),
            location: router.location.clone(),
            store: stores.get(&router.location)?,
            format,
            compressors: Compressors::new(context.env.clone()),
            finisher,
            folders: Arc::default(),
            namer: namer.into(),
            in_use,
            sealing,
            run,
            probes: Default::default(),
            unanswered: Default::default(),
            closing: Arc::new(Semaphore::new(AT_ONCE)),
            closed: Default::default(),
        };
        let (buckets, latest, covered) = Default::default();
        Ok(Self {
            router,
            schemas,
            rolling,
            max_open_files,
            files,
            uploads,
            buckets,
            shares_written: 0,
            checkpointed_at: [0; 2],
            latest,
            covered,
        })
    }

    async fn route(&mut self, batches: Vec<Batch>, aside: &mut SetAside) -> Result<Vec<Share>> {
        let now_ms = self.files.env.now_ms();
        let Some(schemas) = &mut self.schemas else { return Ok(self.router.route(batches, now_ms, aside)) };
        let mut shares = Vec::new();
        for (schema, batches) in schemas.sort(batches, aside).await? {
            let routed = self.router.route(batches, now_ms, aside);
            shares.extend(routed.into_iter().map(|share| Share { schema: Some(schema.clone()), ..share }));
        }
        Ok(shares)
    }

    /// Writes a few shares side by side. Returns those that stopped cleanly, each with its error.
    async fn write_shares(&mut self, shares: Vec<Share>, has_sibling: bool) -> Result<Vec<(Share, Error)>> {
        let mut work: Vec<_> =
            shares.into_iter().map(|share| (self.buckets.remove(&share.bucket()).unwrap_or_default(), share)).collect();
        self.keep_at_most(self.most_open_files().saturating_sub(work.len()));

        let (files, rolling, isolates) = (&self.files, &self.rolling, self.router.folder_depends_on_event());
        let writes = work.iter_mut().map(|(bucket, share)| async move {
            if isolates {
                regain_trust(files, share, has_sibling).await.map_err(Stopped::Cleanly)?;
            }
            bucket.write(share, files, rolling).await
        });
        let outcomes = join_all(writes.collect::<Vec<_>>()).await;

        let (mut stopped, mut in_doubt) = (Vec::new(), None);
        for ((mut bucket, share), outcome) in work.into_iter().zip(outcomes) {
            self.shares_written += 1;
            bucket.last_used = self.shares_written;
            if bucket.ever_had_a_file() {
                self.buckets.insert(share.bucket(), bucket);
            }
            match outcome {
                Ok(()) => {}
                Err(Stopped::Cleanly(error)) if error.kind != ErrorKind::Retry => stopped.push((share, error)),
                Err(Stopped::Cleanly(error) | Stopped::InDoubt(error)) => in_doubt = in_doubt.or(Some(error)),
            }
        }
        in_doubt.map_or(Ok(stopped), Err)
    }
}

#[async_trait]
impl Sink for FileSink {
    async fn open(&mut self) -> Result<()> {
        let highest = self.files.finisher.take_over();
        self.files.namer.get_mut().stay_above(highest);
        match &self.files.store {
            Store::Files(_) => Ok(()),
            Store::Objects(store) => store.check().await,
        }
    }

    fn pace(&self) -> Pace {
        Pace::Timed
    }

    fn checkpoint_period(&self) -> Duration {
        let (count, bytes) = self.held();
        match self.files.closed.lock().is_empty() {
            true if self.is_holding() => Duration::MAX,
            true if bytes < count * SHORT_BLOCK_BYTES => TRICKLE_PERIOD,
            _ => Duration::from_secs(1),
        }
    }

    fn window_bytes(&self) -> usize {
        self.window_for_busy_files()
    }

    fn is_holding(&self) -> bool {
        self.buckets.values().any(Bucket::is_holding)
    }

    fn stop_holding(&mut self) {
        self.close_held(None);
    }

    fn left_out(&self) -> usize {
        self.buckets.values().filter(|bucket| bucket.is_holding()).map(Bucket::events).sum()
    }

    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        let batches = unpack(&self.files.env, &deliveries, aside).await;
        let events = deliveries.iter().map(|delivery| delivery.events.len()).sum();
        let mut shares = VecDeque::new();
        for share in self.route(batches, aside).await? {
            match aside.is_waiting(folder_of(&share.stem)) {
                true => postpone(share, aside, "earlier events wait for this folder"),
                false => shares.push_back(share),
            }
        }

        self.latest.follow(&shares, events);
        self.end_due_buckets();
        let mut stopped = Vec::new();
        while !shares.is_empty() {
            let some = shares.drain(..shares.len().min(AT_ONCE).min(self.most_open_files())).collect();
            stopped.extend(self.write_shares(some, aside.has_sibling).await?);
        }
        self.limit_memory().await?;
        self.limit_held_files();
        if !stopped.is_empty() {
            self.latest = Latest::default();
        }

        // Judged last, when it is known which folders work.
        for (share, error) in stopped {
            let folder = folder_of(&share.stem);
            match error.kind {
                _ if !self.router.folder_depends_on_event() => return Err(Error::retry(error)),
                ErrorKind::Rejected => share.events.into_batches().for_each(|batch| aside.reject(batch, &error)),
                ErrorKind::Folder if self.files.folders.may_postpone(folder, aside.has_sibling) => {
                    postpone(share, aside, &error.to_string());
                }
                _ => return Err(error),
            }
        }
        Ok(())
    }

    async fn checkpoint(&mut self, last: bool) -> Result<Checkpoint> {
        match last {
            true => self.end_buckets(|_| true),
            false => self.end_due_buckets(),
        };
        self.close_held_but_latest();
        self.checkpointed_at = [self.checkpointed_at[1], self.shares_written];
        let open = self.buckets.values_mut().filter_map(|bucket| bucket.file.as_mut());
        let syncs: Vec<_> = open.filter(|file| !file.is_whole_or_nothing()).map(|file| self.files.sync(file)).collect();
        let mut waits: Vec<_> =
            join_all(syncs).await.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;

        let (closed, closes): (Vec<_>, Vec<_>) = self.files.closed.get_mut().drain(..).unzip();
        waits.extend(closes);
        self.covered.push_back(closed);

        // Waits for all, so that every failing folder is known after one rewind.
        let outcomes = stream::iter(waits).buffer_unordered(AT_ONCE).collect::<Vec<_>>();
        Ok(Box::pin(outcomes.map(|outcomes| outcomes.into_iter().collect())))
    }

    fn publisher(&self) -> Option<Arc<dyn Publisher>> {
        Some(self.uploads.clone())
    }

    fn committed(&mut self) {
        self.files.finisher.committed(self.covered.pop_front().unwrap_or_default());
    }

    async fn attention(&mut self) -> Result<()> {
        while !(self.end_due_buckets() | self.serve_sealer()) {
            let (deadline, wanted) =
                (self.buckets.values().filter_map(|it| it.deadline).min(), self.wanted_by_sealer());
            match deadline {
                Some(deadline) => drop(tokio::time::timeout_at(deadline, wanted).await),
                None => wanted.await,
            }
        }
        Ok(())
    }

    fn abandon(&mut self) {
        self.buckets.clear();
        self.covered.clear();
        self.latest = Latest::default();
        self.files.closed.get_mut().clear();
        self.files.finisher.take_over();
    }

    async fn close(&mut self) {
        self.files.finisher.close().await;
    }
}

/// Unpacks side by side, while the store is still sending the previous write.
async fn unpack(env: &Env, deliveries: &[Delivery], aside: &mut SetAside) -> Vec<Batch> {
    let mut asides: Vec<_> = deliveries.iter().map(|_| SetAside::default()).collect();
    let unpacking: Vec<_> = deliveries.iter().zip(&mut asides).map(|(one, aside)| one.unpack(env, aside)).collect();
    let batches = join_all(unpacking).await;
    aside.batches.extend(asides.into_iter().flat_map(|aside| aside.batches));
    batches
}

/// A folder that once took a file and then refused its data must pass a probe before it gets events again.
async fn regain_trust(files: &Files, share: &Share, has_sibling: bool) -> Result<()> {
    let folder = folder_of(&share.stem);
    match files.folders.trust(folder) {
        Trust::Trusted => Ok(()),
        Trust::Resting(error) if files.folders.may_postpone(folder, has_sibling) => Err(error),
        Trust::Resting(_) | Trust::NeedsProbe => files.probe(folder, share.events.body_bytes()).await,
    }
}

fn postpone(share: Share, aside: &mut SetAside, reason: &str) {
    share.events.into_batches().for_each(|batch| aside.postpone(folder_of(&share.stem), batch, reason));
}
