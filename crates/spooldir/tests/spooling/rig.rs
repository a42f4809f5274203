//! A source on a simulated host, and a channel elsewhere that keeps a ledger.

use async_trait::async_trait;
use flumen_core::component::{Context, Intake, Offer, Receipt, Receipts, Source, SourceSettings, Stop};
use flumen_core::env::{Disk, Open, Task, spawn};
use flumen_core::id::{BatchId, Run};
use flumen_core::settings::{Section, Settings};
use flumen_core::stats::{Metric, Role, Stats};
use flumen_core::{Env, Result};
use flumen_simulator::{Boot, Crash, Host, World};
use flumen_spooldir::Spooldir;
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

pub struct Rig {
    pub host: Host,
    pub disk: Arc<dyn Disk>,
    pub stats: Stats,
    /// Parted by `; `. Of two with one name, the later counts.
    pub keys: String,
    ledger: Arc<Shared>,
    running: Option<(Boot, Task<Result<()>>, Stop)>,
}

#[derive(Default)]
struct Shared(Mutex<Ledger>);

#[derive(Default)]
pub struct Ledger {
    pub events: Vec<Event>,
    pub repeats: usize,
    /// It is full once it has so many batches.
    pub capacity: Option<usize>,
    /// Receipts wait here rather than being confirmed.
    pub withheld: Option<Receipts>,
    pub batches: BTreeMap<BatchId, Range<usize>>,
    floors: BTreeMap<Run, u64>,
}

/// Its headers as `name=value ` in the order of their names, and its body.
pub type Event = (String, Vec<u8>);

#[async_trait]
impl Intake for Shared {
    async fn offer(&self, offer: Offer) -> Receipt {
        let is_full = |ledger: &Ledger| ledger.capacity.is_some_and(|most| ledger.batches.len() >= most);
        while is_full(&self.0.lock()) {
            sleep(Duration::from_millis(10)).await;
        }
        let (ledger, stamp, batch) = (&mut *self.0.lock(), offer.stamp.unwrap(), offer.events.unpack().unwrap());
        let event = |at| {
            let headers: BTreeMap<_, _> = batch.headers(at).collect();
            (headers.iter().map(|(name, value)| format!("{name}={value} ")).collect(), batch.body(at).to_vec())
        };
        let events: Vec<Event> = (0..batch.len()).map(event).collect();
        let floor = ledger.floors.entry(stamp.id.run).or_default();
        *floor = stamp.floor.max(*floor);
        if let Some(original) = ledger.batches.get(&stamp.id) {
            assert!(ledger.events[original.clone()] == events, "an id must always stand for the same events");
            ledger.repeats += 1;
        } else {
            assert!(stamp.id.number >= *floor && !events.is_empty(), "a ledger would drop this batch");
            ledger.batches.insert(stamp.id, ledger.events.len()..ledger.events.len() + events.len());
            ledger.events.extend(events);
        }
        ledger.withheld.as_mut().map_or_else(Receipt::confirmed, Receipts::issue)
    }

    fn keep_alive(&self) -> Duration {
        Duration::MAX
    }
}

pub fn with_rig(keys: &str, story: impl AsyncFnOnce(&mut Rig)) {
    World::run(0, async |world| story(&mut Rig::new(&world, keys)).await);
}

pub fn section(keys: &str) -> Section {
    let pairs = keys.split("; ").filter_map(|key| key.split_once(" = "));
    Section::of([("spoolDir", "/spool")].into_iter().chain(pairs))
}

impl Rig {
    pub fn new(world: &World, keys: &str) -> Self {
        let (host, stats) = (world.host("agent"), Stats::new(Role::Source, "r1"));
        host.disk().create_folders(&path("")).unwrap();
        Self { disk: host.disk(), host, stats, keys: keys.into(), ledger: Arc::default(), running: None }
    }

    /// The source that these keys describe, not yet started.
    pub fn source(&self, env: &Env, name: &str) -> impl Future<Output = Result<Box<dyn Source>>> + use<> {
        let mut section = section(&self.keys);
        let settings = Spooldir::read_checked(&mut section).unwrap_or_else(|| panic!("{:?}", section.problems));
        let stats = if name == self.stats.name() { self.stats.clone() } else { Stats::new(Role::Source, name) };
        let context = Context { env: env.clone(), stats, state_dir: PathBuf::new(), launch: Arc::default() };
        async move { settings.start(context).await }
    }

    pub fn start(&mut self) {
        let (boot, stop) = (self.host.boot(), Stop::new());
        let (source, ledger, stopped) = (self.source(&boot.env, "r1"), self.ledger.clone(), stop.clone());
        self.running = Some((boot, spawn(async move { source.await?.run(ledger, stopped).await }), stop));
    }

    /// Starts if need be, and lets the source do all that it can.
    pub async fn run(&mut self) {
        if self.running.is_none() {
            self.start();
        }
        sleep(Duration::from_secs(20)).await;
        if self.running.as_ref().is_some_and(|(_, task, _)| task.is_finished()) {
            panic!("the source has ended: {:?}", self.stop().await);
        }
    }

    /// `None` if it crashed meanwhile.
    pub async fn stop(&mut self) -> Option<Result<()>> {
        let (boot, task, stop) = self.running.take().unwrap();
        stop.cancel();
        let decline = async {
            loop {
                self.ledger().withheld.iter_mut().for_each(|receipts| *receipts = Receipts::default());
                sleep(Duration::from_millis(10)).await;
            }
        };
        tokio::select! {
            biased;
            () = boot.died() => None,
            result = task => Some(result.unwrap()),
            never = decline => never,
        }
    }

    /// Afterwards the channel has room, and confirms.
    pub fn crash(&mut self, crash: Crash) {
        self.host.crash(crash);
        self.running = None;
        let mut ledger = self.ledger();
        (ledger.capacity, ledger.withheld) = (None, None);
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.0.lock()
    }

    pub fn metric(&self, metric: Metric) -> u64 {
        self.stats.get(metric)
    }

    /// The events so far, each as its headers and its body.
    pub fn shown(&self) -> Vec<String> {
        self.ledger()
            .events
            .iter()
            .map(|(headers, body)| format!("{headers}{}", String::from_utf8_lossy(body)))
            .collect()
    }

    /// The bodies so far, each with a line feed.
    pub fn text(&self) -> String {
        self.ledger().events.iter().flat_map(|(_, body)| [str::from_utf8(body).unwrap(), "\n"]).collect()
    }

    /// Puts a whole file there, in one step.
    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        let (draft, folder) = (path(".draft"), path(name).parent().unwrap().to_owned());
        self.disk.create_folders(&folder).unwrap();
        self.disk.replace(&draft, contents.as_ref()).unwrap();
        self.disk.rename(&draft, &path(name)).and_then(|()| self.disk.sync_folder(&folder)).unwrap();
    }

    pub fn append(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let file = self.disk.open(&path(name), Open::Write).unwrap();
        file.write_at(file.metadata().unwrap().len, &[bytes.as_ref()]).and_then(|()| file.sync()).unwrap();
    }

    /// Those in a folder that are not hidden.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let names = self.disk.list(&path(folder)).unwrap().into_iter().map(|it| it.name.into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
        names.sort();
        names
    }
}

pub fn path(name: &str) -> PathBuf {
    Path::new("/spool").join(name)
}

/// Lines of 200 bytes.
pub fn numbered(numbers: Range<usize>) -> String {
    numbers.map(|number| format!("{number:08} {}\n", "x".repeat(190))).collect()
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(text.as_ref()).unwrap();
    packed.finish().unwrap()
}

pub async fn millis(count: u64) {
    sleep(Duration::from_millis(count)).await;
}
