//! A source in a temporary folder, and a channel that records what it is offered.

use async_trait::async_trait;
use flate2::write::GzEncoder;
use flumen_core::component::{Context, Intake, Offer, Receipt, Receipts, SourceSettings, Stop};
use flumen_core::env::{Task, spawn};
use flumen_core::id::{BatchId, Run};
use flumen_core::settings::{Section, Settings};
use flumen_core::stats::{Metric, Role, Stats};
use flumen_core::{Batch, Env, Result};
use flumen_taildir::Taildir;
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

pub struct Rig {
    pub logs: Logs,
    pub stats: Stats,
    pub env: Env,
    root: tempfile::TempDir,
    keys: BTreeMap<String, String>,
    channel: Arc<Recorder>,
    running: Option<(Task<Result<()>>, Stop)>,
}

#[derive(Default)]
struct Recorder(Mutex<Channel>);

#[derive(Default)]
pub struct Channel {
    /// Without repeats, in the order of arrival.
    pub batches: Vec<Batch>,
    pub repeats: usize,
    pub is_full: bool,
    /// Receipts are kept here rather than confirmed.
    pub withheld: Option<Vec<Receipts>>,
    pub floors: BTreeMap<Run, u64>,
    by_id: BTreeMap<BatchId, Batch>,
}

#[async_trait]
impl Intake for Recorder {
    async fn offer(&self, offer: Offer) -> Receipt {
        while self.0.lock().is_full {
            sleep(Duration::from_millis(10)).await;
        }
        let (mut channel, stamp, batch) = (self.0.lock(), offer.stamp.unwrap(), offer.events.unpack().unwrap());
        let floor = channel.floors.entry(stamp.id.run).or_default();
        *floor = stamp.floor.max(*floor);
        let floor = *floor;
        if let Some(original) = channel.by_id.get(&stamp.id) {
            assert!(events(original) == events(&batch), "an id must always stand for the same events");
            channel.repeats += 1;
        } else {
            assert!(stamp.id.number >= floor, "a ledger would drop this batch");
            assert!(!batch.is_empty());
            channel.by_id.insert(stamp.id, batch.clone());
            channel.batches.push(batch);
        }
        channel.withheld.as_mut().map_or_else(Receipt::confirmed, |withheld| {
            withheld.push(Receipts::default());
            withheld.last_mut().unwrap().issue()
        })
    }

    fn keep_alive(&self) -> Duration {
        Duration::MAX
    }
}

type Event<'a> = (&'a [u8], Vec<(&'a str, &'a str)>);

fn events(batch: &Batch) -> Vec<Event<'_>> {
    (0..batch.len()).map(|event| (batch.body(event), batch.headers(event).collect())).collect()
}

impl Rig {
    /// Follows this pattern, below the folder of the logs.
    pub fn new(pattern: &str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let logs = Logs(root.path().canonicalize().unwrap().join("logs"));
        fs::create_dir(&logs.0).unwrap();
        let stats = Stats::new(Role::Source, "r1");
        let mut rig =
            Self { logs, stats, env: Env::real(), root, keys: BTreeMap::new(), channel: Arc::default(), running: None };
        rig.set("filegroups", "f1");
        rig.set("filegroups.f1", rig.logs.path(pattern).display());
        rig.set("positionFile", rig.position_file().display());
        rig
    }

    pub fn set(&mut self, key: &str, value: impl ToString) {
        self.keys.insert(key.into(), value.to_string());
    }

    pub fn position_file(&self) -> PathBuf {
        self.root.path().join("state/position.json")
    }

    pub fn section(&self) -> Section {
        Section::of(self.keys.iter().map(|(key, value)| (key.as_str(), value.as_str())))
    }

    pub async fn try_start(&mut self) -> Result<()> {
        let mut section = self.section();
        let settings = Taildir::read_checked(&mut section).unwrap_or_else(|| panic!("{:?}", section.problems));
        let (env, stats) = (self.env.clone(), self.stats.clone());
        let source = settings.start(Context { env, stats, state_dir: PathBuf::new(), launch: Arc::default() }).await?;
        let stop = Stop::new();
        self.running = Some((spawn(source.run(self.channel.clone(), stop.clone())), stop));
        Ok(())
    }

    pub async fn start(&mut self) {
        self.try_start().await.unwrap();
    }

    pub async fn stop(&mut self) {
        let (task, stop) = self.running.take().unwrap();
        stop.cancel();
        self.channel().withheld.iter_mut().for_each(Vec::clear);
        task.await.unwrap().unwrap();
    }

    /// Ends the source wherever it is. Afterwards the channel has room, and confirms.
    pub async fn crash(&mut self) {
        let (task, _) = self.running.take().unwrap();
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());
        sleep(Duration::from_millis(1)).await; // Virtual time moves only once blocking work has ended.
        let mut channel = self.channel();
        (channel.is_full, channel.withheld) = (false, None);
    }

    pub fn channel(&self) -> MutexGuard<'_, Channel> {
        self.channel.0.lock()
    }

    pub fn metric(&self, metric: Metric) -> u64 {
        self.stats.get(metric)
    }

    pub fn count(&self) -> usize {
        self.channel().batches.iter().map(Batch::len).sum()
    }

    pub fn bodies(&self) -> Vec<Vec<u8>> {
        self.channel().batches.iter().flat_map(Batch::bodies).map(Vec::from).collect()
    }

    pub fn lines(&self) -> Vec<String> {
        self.bodies().into_iter().map(|body| String::from_utf8(body).unwrap()).collect()
    }

    /// Each event's value of the header, or an empty text.
    pub fn headers(&self, name: &str) -> Vec<String> {
        let values =
            |batch: &Batch| Vec::from_iter((0..batch.len()).map(|at| batch.header(at, name).unwrap_or("").into()));
        self.channel().batches.iter().flat_map(values).collect()
    }

    pub async fn until(&self, what: &str, condition: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(100);
        while !condition(self) {
            assert!(Instant::now() < deadline, "no {what}; {} events, {:?}", self.count(), self.stats.values());
            assert!(self.running.as_ref().is_some_and(|(task, _)| !task.is_finished()), "the source has ended");
            sleep(Duration::from_millis(10)).await;
        }
    }

    pub async fn until_count(&self, count: usize) {
        self.until(&format!("{count} events"), |rig| rig.count() >= count).await;
    }

    /// These arrive in this order, and nothing more for a while.
    pub async fn expect(&self, lines: impl IntoIterator<Item = impl ToString>) {
        let expected: Vec<_> = lines.into_iter().map(|line| line.to_string()).collect();
        self.until_count(expected.len()).await;
        seconds(10).await;
        assert_same(&self.lines(), &expected);
    }

    pub async fn expect_numbers(&self, numbers: RangeInclusive<u32>) {
        self.expect(numbered(numbers).lines()).await;
    }
}

pub fn assert_same(got: &[String], expected: &[String]) {
    let at = got.iter().zip(expected).take_while(|(got, expected)| got == expected).count();
    let near = |lines: &[String]| Vec::from_iter(lines.iter().skip(at).take(4).map(|line| format!("{line:.80}")));
    assert!(
        got == expected,
        "{} for {} lines; from {at}: {:?} for {:?}",
        got.len(),
        expected.len(),
        near(got),
        near(expected)
    );
}

pub async fn seconds(count: u64) {
    sleep(Duration::from_secs(count)).await;
}

pub fn numbered(numbers: RangeInclusive<u32>) -> String {
    numbers.map(|number| format!("line {number:07} of the application's log\n")).collect()
}

#[derive(Clone)]
pub struct Logs(PathBuf);

impl Logs {
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    pub fn append(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::File::options().create(true).append(true).open(path).unwrap().write_all(bytes.as_ref()).unwrap();
    }

    pub fn write(&self, name: &str, numbers: RangeInclusive<u32>) {
        self.append(name, numbered(numbers));
    }

    pub fn open(&self, name: &str) -> fs::File {
        fs::File::options().write(true).open(self.path(name)).unwrap()
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    pub fn copy_truncate(&self, from: &str, to: &str) {
        fs::copy(self.path(from), self.path(to)).unwrap();
        self.open(from).set_len(0).unwrap();
    }

    pub fn gzip(&self, name: &str) {
        let mut packed = GzEncoder::new(fs::File::create(self.path(format!("{name}.gz"))).unwrap(), Default::default());
        packed.write_all(&fs::read(self.path(name)).unwrap()).unwrap();
        packed.finish().unwrap();
        self.remove(name);
    }

    /// Moves `app.log.1` to `app.log.2` and so on, as logrotate does.
    pub fn shift(&self, generations: u32) {
        for (number, ending) in (1..=generations).rev().flat_map(|number| [(number, ""), (number, ".gz")]) {
            let [from, to] = [number, number + 1].map(|number| self.path(format!("app.log.{number}{ending}")));
            let _ = fs::rename(from, to);
        }
    }
}
