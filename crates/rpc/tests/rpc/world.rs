//! A network in memory, and a channel that the test controls.

use async_trait::async_trait;
use flumen_core::component::{
    Checkpoint, Context, Delivery, Intake, Note, NoteChange, Notebook, Offer, Receipt, Receipts, SetAside, Sink,
    SinkSettings, SourceSettings, Stop,
};
use flumen_core::env::{self, Listener, Machine, Net, Stream, Task};
use flumen_core::id::{BatchId, Stamp};
use flumen_core::settings::{Section, Settings};
use flumen_core::stats::{Role, Stats};
use flumen_core::{Batch, Env, ErrorKind, Result};
use flumen_rpc::{AvroSink, AvroSource};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};

pub type Socket = Box<dyn Stream>;

pub const KEEP_ALIVE: Duration = Duration::from_secs(3);

/// One port. A new listener takes the place of the one before.
#[derive(Clone)]
pub struct World {
    port: Arc<Mutex<Option<mpsc::UnboundedSender<io::Result<Socket>>>>>,
    /// What a connection holds in each direction.
    buffer_bytes: usize,
    /// The host of each try to connect, as it was given.
    pub dialed: Arc<Mutex<Vec<String>>>,
}

pub struct Port(mpsc::UnboundedReceiver<io::Result<Socket>>);

pub struct RunningSource {
    pub channel: Arc<Channel>,
    pub offers: mpsc::UnboundedReceiver<(Offer, Receipts)>,
    pub stats: Stats,
    pub stop: Stop,
    pub task: Task<Result<()>>,
}

pub struct Channel {
    pub has_room: watch::Sender<bool>,
    /// The offers that have come, whether or not they were put.
    pub arrivals: watch::Sender<usize>,
    offers: mpsc::UnboundedSender<(Offer, Receipts)>,
}

impl World {
    pub fn new() -> Self {
        Self::with_buffers(64 << 10)
    }

    pub fn with_buffers(buffer_bytes: usize) -> Self {
        Self { port: Arc::default(), buffer_bytes, dialed: Arc::default() }
    }

    pub fn port(&self) -> Port {
        let (sender, receiver) = mpsc::unbounded_channel();
        *self.port.lock() = Some(sender);
        Port(receiver)
    }

    pub async fn dial(&self) -> Socket {
        self.connect("", 0).await.unwrap()
    }

    pub fn fail_accept(&self) {
        self.port.lock().as_ref().unwrap().send(Err(io::Error::other("too many open files"))).ok().unwrap();
    }

    pub async fn source(&self) -> RunningSource {
        self.source_of::<AvroSource>().await
    }

    pub async fn source_of<S: Settings + SourceSettings>(&self) -> RunningSource {
        let settings = S::read_checked(&mut Section::of([("bind", "here"), ("port", "1")])).unwrap();
        let (context, stop, (sender, offers)) = (self.context(Role::Source), Stop::new(), mpsc::unbounded_channel());
        let channel = Channel { has_room: watch::Sender::new(true), arrivals: watch::Sender::new(0), offers: sender };
        let (channel, stats) = (Arc::new(channel), context.stats.clone());
        let task = env::spawn(settings.start(context).await.unwrap().run(channel.clone(), stop.clone()));
        RunningSource { channel, offers, stats, stop, task }
    }

    /// Not open yet.
    pub async fn sink(&self, keys: &[(&str, &str)]) -> Box<dyn Sink> {
        self.sink_of::<AvroSink>(keys).await
    }

    pub async fn sink_of<S: Settings + SinkSettings>(&self, keys: &[(&str, &str)]) -> Box<dyn Sink> {
        let mut section = Section::of([("hostname", "there"), ("port", "1")].into_iter().chain(keys.iter().copied()));
        let settings = S::read_checked(&mut section).unwrap();
        settings.start(self.context(Role::Sink), Arc::new(NoNotes)).await.unwrap()
    }

    pub async fn open_sink(&self, keys: &[(&str, &str)]) -> Box<dyn Sink> {
        let mut sink = self.sink(keys).await;
        sink.open().await.unwrap();
        sink
    }

    fn context(&self, role: Role) -> Context {
        let env = Env { net: Arc::new(self.clone()), machine: Arc::new(OneThread), ..Env::real() };
        Context { env, stats: Stats::new(role, "x"), state_dir: "unused".into(), launch: Arc::default() }
    }
}

impl RunningSource {
    pub async fn next(&mut self) -> (Offer, Receipts) {
        tokio::time::timeout(Duration::from_secs(3600), self.offers.recv()).await.expect("an offer").unwrap()
    }

    /// Confirms the next offer, and returns its events.
    pub async fn confirm(&mut self) -> Batch {
        let (offer, receipts) = self.next().await;
        receipts.confirm();
        offer.events.unpack().unwrap()
    }
}

pub fn delivery(number: u64, batch: Batch) -> Delivery {
    Delivery { stamp: Stamp { id: BatchId { number, ..BatchId::default() }, floor: number / 2 }, events: batch.into() }
}

/// Writes one batch, and returns the wait for it.
pub async fn send(sink: &mut Box<dyn Sink>, number: u64, batch: Batch) -> Checkpoint {
    sink.write(vec![delivery(number, batch)], &mut SetAside::default()).await.unwrap();
    sink.checkpoint(false).await.unwrap()
}

pub async fn fate(checkpoint: Checkpoint) -> Result<(), ErrorKind> {
    checkpoint.await.map(drop).map_err(|error| error.kind)
}

pub fn one(body: impl AsRef<[u8]>) -> Batch {
    Batch::from_bodies([body])
}

/// Each event as `name=value,name=value body`.
pub fn describe(batch: &Batch) -> Vec<String> {
    let describe = |event| {
        let headers: Vec<_> = batch.headers(event).map(|(name, value)| format!("{name}={value}")).collect();
        format!("{} {}", headers.join(","), batch.body(event).escape_ascii())
    };
    (0..batch.len()).map(describe).collect()
}

/// With the clock paused, this returns only when every task has done all that it can.
pub async fn pass(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}

#[async_trait]
impl Net for World {
    async fn connect(&self, host: &str, _: u16) -> io::Result<Socket> {
        self.dialed.lock().push(host.into());
        let (near, far) = tokio::io::duplex(self.buffer_bytes);
        let accepted = self.port.lock().as_ref().is_some_and(|port| port.send(Ok(Box::new(far))).is_ok());
        if accepted { Ok(Box::new(near)) } else { Err(io::ErrorKind::ConnectionRefused.into()) }
    }

    async fn listen(&self, _: &str, _: u16) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(self.port()))
    }
}

#[async_trait]
impl Listener for Port {
    async fn accept(&mut self) -> io::Result<(Socket, SocketAddr)> {
        let Some(socket) = self.0.recv().await else { return std::future::pending().await };
        Ok((socket?, self.address()?))
    }

    fn address(&self) -> io::Result<SocketAddr> {
        Ok(([127, 0, 0, 1], 1).into())
    }
}

#[async_trait]
impl Intake for Channel {
    async fn offer(&self, offer: Offer) -> Receipt {
        self.arrivals.send_modify(|count| *count += 1);
        self.has_room.subscribe().wait_for(|&has_room| has_room).await.unwrap();
        let mut receipts = Receipts::default();
        let receipt = receipts.issue();
        self.offers.send((offer, receipts)).unwrap();
        receipt
    }

    fn keep_alive(&self) -> Duration {
        KEEP_ALIVE
    }
}

struct OneThread;

#[async_trait]
impl Machine for OneThread {
    fn now_ms(&self) -> i64 {
        0
    }

    fn random(&self) -> u64 {
        0
    }

    async fn run_blocking(&self, work: Box<dyn FnOnce() + Send>) {
        // So that work begun later may end sooner.
        tokio::task::yield_now().await;
        work();
    }
}

struct NoNotes;

#[async_trait]
impl Notebook for NoNotes {
    fn notes(&self) -> BTreeMap<String, Note> {
        BTreeMap::new()
    }

    fn change(&self, _: Vec<NoteChange>) {
        unreachable!("the avro sink keeps no notes");
    }

    async fn sync(&self) {}
}
