//! The sinks on a store in memory that fails on demand, with the clock paused.

mod faulty_store;
mod folders;
mod formats;
mod holding;
mod local_store;
mod markers;
mod paths;
mod recovery;
mod rolls;
mod schemas;
mod settings;

use crate::commit::FileSink;
use crate::store::{Location, Store, Stores};
use crate::{FileRoll, HdfsSink};
use async_trait::async_trait;
use faulty_store::{Call, FaultyStore};
use flumen_core::batch::EventHeaders;
use flumen_core::budget::Budget;
use flumen_core::component::{Context, Delivery, Note, NoteChange, Notebook, SetAside, Sink};
use flumen_core::env::Machine;
use flumen_core::settings::{Section, Settings};
use flumen_core::stats::{Metric, Role, Stats};
use flumen_core::{Batch, Env, ErrorKind, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;

/// 2023-11-14 22:13:20 UTC, when each test begins.
const START_MS: i64 = 1_700_000_000_000;

/// Drives a sink as the agent does.
struct Rig {
    sink: FileSink,
    store: Arc<FaultyStore>,
    notebook: Arc<MemoryNotebook>,
    context: Context,
    keys: Vec<(String, String)>,
    aside: SetAside,
}

const UNLIMITED: &str = "hdfs.path=hdfs://nn/logs hdfs.filePrefix=f hdfs.fileType=DataStream hdfs.timeZone=UTC \
                         hdfs.rollInterval=0 hdfs.rollSize=0 hdfs.rollCount=0";

const AVRO_BODIES: &str = "serializer=org.apache.flume.sink.hdfs.AvroEventSerializer$Builder";

/// `key=value` pairs, parted by blanks.
fn pairs(text: &str) -> impl Iterator<Item = (String, String)> {
    text.split_whitespace().map(|pair| pair.split_once('=').unwrap()).map(|(key, value)| (key.into(), value.into()))
}

fn section(keys: &[(String, String)]) -> Section {
    Section::of(keys.iter().map(|(key, value)| (&**key, &**value)))
}

impl Rig {
    /// An hdfs sink that never rolls unless the keys say so, or with `sink.directory` a file_roll sink.
    async fn new(keys: &str) -> Self {
        let machine = Arc::new(PausedMachine(Instant::now(), fastrand::Rng::with_seed(1).into()));
        let context = Context {
            env: Env { machine, budget: Budget::new(1 << 30, 65_536), ..Env::real() },
            stats: Stats::new(Role::Sink, "k1"),
            state_dir: Default::default(),
            launch: Default::default(),
        };
        let (store, notebook) = Default::default();
        let keys: Vec<_> = pairs(UNLIMITED).chain(pairs(keys)).collect();
        let sink = start(&keys, &context, &store, &notebook).await;
        Self { sink, store, notebook, context, keys, aside: SetAside::default() }
    }

    /// A power cut, and a start with these keys changed.
    async fn crash(&mut self, keys: &str) {
        self.keys.extend(pairs(keys));
        self.notebook.lose_unsynced();
        self.sink = start(&self.keys, &self.context, &self.store, &self.notebook).await;
    }

    async fn write(&mut self, batch: Batch) -> Result<()> {
        self.sink.write(vec![Delivery { stamp: Default::default(), events: batch.into() }], &mut self.aside).await
    }

    async fn checkpoint(&mut self, last: bool) -> Result<()> {
        let changes = self.sink.checkpoint(last).await?.await?;
        if self.commit(changes).await { Ok(()) } else { Err(flumen_core::Error::retry("an upload is lost")) }
    }

    /// Returns whether its uploads, if any, became objects.
    async fn commit(&mut self, changes: Vec<NoteChange>) -> bool {
        loop {
            match self.sink.publisher().unwrap().publish(&changes).await {
                Ok(true) => break,
                Ok(false) => return false,
                Err(_) => {}
            }
        }
        self.notebook.change(changes);
        self.notebook.sync().await;
        self.sink.committed();
        true
    }

    async fn deliver(&mut self, batch: Batch) -> Result<()> {
        self.write(batch).await?;
        self.checkpoint(false).await
    }

    async fn rewind(&mut self) {
        self.sink.abandon();
        self.sink.open().await.unwrap();
    }

    /// Lets time pass, and returns how many checkpoints the sink asked for.
    async fn idle(&mut self, seconds: u64) -> usize {
        let (until, mut checkpoints) = (Instant::now() + Duration::from_secs(seconds), 0);
        while let Ok(wish) = tokio::time::timeout_at(until, self.sink.attention()).await {
            wish.unwrap();
            self.checkpoint(false).await.unwrap();
            checkpoints += 1;
        }
        checkpoints
    }

    /// Stops cleanly, and returns the contents of the files in the order of their names.
    async fn stop(&mut self) -> Vec<String> {
        self.checkpoint(true).await.unwrap();
        self.sink.close().await;
        assert_eq!(self.in_use(), [""; 0]);
        self.store.files().into_values().collect()
    }

    fn names(&self) -> Vec<String> {
        self.store.files().into_keys().collect()
    }

    fn in_use(&self) -> Vec<String> {
        self.names().into_iter().filter(|name| name.ends_with(".tmp")).collect()
    }

    fn metric(&self, key: &'static str) -> u64 {
        self.context.stats.get(Metric(key))
    }

    /// Each body that was set aside, with the folder that it waits for or else the reason.
    fn take_aside(&mut self) -> Vec<String> {
        let mut found = Vec::new();
        for (batch, reason, folder) in self.aside.batches.drain(..) {
            let why = folder.unwrap_or(reason);
            found.extend(batch.bodies().map(|body| format!("{}: {why}", body.escape_ascii())));
        }
        found
    }
}

async fn start(
    keys: &[(String, String)],
    context: &Context,
    store: &Arc<FaultyStore>,
    notebook: &Arc<MemoryNotebook>,
) -> FileSink {
    let section = &mut section(keys);
    let layout = match section.is_set("sink.directory") {
        true => FileRoll::read_checked(section).unwrap().layout(context).unwrap(),
        false => HdfsSink::read_checked(section).unwrap().layout(&context.launch).unwrap(),
    };
    let stores = Stores::new(context.clone(), "/", Duration::MAX)
        .with(Location::Local, Store::Files(store.clone()))
        .with(Location::Hdfs("nn".into()), Store::Files(store.clone()))
        .with(Location::S3("b".into()), Store::Objects(store.clone()));
    let mut sink = FileSink::new(layout, context, notebook.clone(), stores).unwrap();
    sink.open().await.unwrap();
    sink
}

/// One event for each word.
fn lines(words: &str) -> Batch {
    Batch::from_lines(words.split(' ').flat_map(|word| [word, "\n"]).collect::<String>().into())
}

/// Events with a header of their own, given as (value, body).
fn with_header(name: &str, events: &[(&str, &str)]) -> Batch {
    let mut headers = EventHeaders::default();
    events.iter().for_each(|(value, _)| headers.push([(name, *value)]));
    Batch::from_bodies(events.iter().map(|event| event.1)).with_event_headers(headers)
}

struct PausedMachine(Instant, Mutex<fastrand::Rng>);

#[async_trait]
impl Machine for PausedMachine {
    fn now_ms(&self) -> i64 {
        START_MS + self.0.elapsed().as_millis() as i64
    }

    fn random(&self) -> u64 {
        self.1.lock().u64(..)
    }

    async fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        work();
    }
}

#[derive(Default)]
struct MemoryNotebook {
    current: Mutex<BTreeMap<String, Note>>,
    synced: Mutex<BTreeMap<String, Note>>,
}

impl MemoryNotebook {
    fn lose_unsynced(&self) {
        *self.current.lock() = self.synced.lock().clone();
    }
}

#[async_trait]
impl Notebook for MemoryNotebook {
    fn notes(&self) -> BTreeMap<String, Note> {
        self.current.lock().clone()
    }

    fn change(&self, changes: Vec<NoteChange>) {
        for (key, value) in changes {
            match value {
                Some(value) => self.current.lock().insert(key, Note { value, may_be_old: false }),
                None => self.current.lock().remove(&key),
            };
        }
    }

    async fn sync(&self) {
        tokio::task::yield_now().await;
        *self.synced.lock() = self.notes();
    }
}
