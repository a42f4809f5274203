//! One connection to a broker. Requests and entries overlap on it, and its first failure fails them all, so that no
//! entry counts as stored after an earlier one was lost.

use crate::settings::{PulsarSink, Security};
use crate::wire::{self, Command, Connect, Connected, Credential, Empty, Features, PROTOCOL_VERSION, Renewal};
use bytes::Bytes;
use flumen_core::component::Context;
use flumen_core::env::{Stream, Task, spawn};
use flumen_core::limits::MIB;
use flumen_core::retry::{silent, within};
use flumen_core::stats::{self, Peer, Stats, Wait};
use flumen_core::{Address, Doing, Env, Error, Result};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

/// Of a broker that does not tell its own.
const DEFAULT_MAX_MESSAGE_BYTES: usize = 5 * MIB;
const FRAMES_AT_ONCE: usize = 256;

pub struct Link {
    shared: Arc<Shared>,
    pub max_message_bytes: usize,
    pub looks_without_creating: bool,
    operation_timeout: Duration,
    _task: Task,
}

struct Shared {
    /// "broker host:6650".
    name: String,
    address: String,
    stats: Stats,
    frames: mpsc::UnboundedSender<[Bytes; 2]>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failure: Option<Error>,
    last_request: u64,
    requests: BTreeMap<u64, oneshot::Sender<Command>>,
    /// By producer and sequence id.
    entries: BTreeMap<(u64, u64), Awaited>,
    /// While entries are under way: since the latest receipt, or since the first of them was sent.
    wait: Option<(Instant, Wait)>,
}

struct Awaited {
    outcome: oneshot::Sender<Outcome>,
    is_probe: bool,
    _room: OwnedSemaphorePermit,
}

pub enum Outcome {
    Stored,
    /// Only of a probe. With the broker's reason.
    TooLarge(Error),
}

/// The broker's answer to one entry.
pub struct Receipt(Arc<Shared>, oneshot::Receiver<Outcome>);

impl Receipt {
    pub async fn outcome(self) -> Result<Outcome> {
        self.1.await.map_err(|_| self.0.failure())
    }
}

impl Link {
    /// With `behind`, the address is a proxy's, which passes the connection on to that broker.
    pub async fn open(
        context: &Context,
        settings: &PulsarSink,
        to: &Address,
        behind: Option<&Address>,
    ) -> Result<Self> {
        let name = behind.map_or_else(|| format!("broker {to}"), |broker| format!("broker {broker} behind {to}"));
        let (stats, address) = (context.stats.clone(), to.to_string());
        let _wait = stats.waiting(Peer::Broker, "a connection", &address);
        let greeted = within(settings.connection_timeout.0, greet(context, &settings.security, to, behind)).await;
        context.stats.add(if greeted.is_ok() { stats::CONNECTION_CREATED } else { stats::CONNECTION_FAILED }, 1);
        let (stream, connected) = greeted.doing(|| format!("cannot connect to {name}"))?;

        let (frames, queue) = mpsc::unbounded_channel();
        let shared = Arc::new(Shared { name, address, stats, frames, state: Mutex::default() });
        let (own, context, security) = (shared.clone(), context.clone(), settings.security.clone());
        let send_timeout = settings.send_timeout.0;
        let task = spawn(async move {
            let (reader, writer) = tokio::io::split(stream);
            let Err(error) = tokio::select! {
                biased;
                ended = own.read(BufReader::new(reader), &context.env, &security) => ended,
                ended = write(writer, queue) => ended.map_err(Security::explain),
                ended = own.watch(send_timeout) => ended,
            };
            own.fail(error);
        });
        let limit = connected.max_message_bytes.and_then(|bytes| usize::try_from(bytes).ok().filter(|&it| it > 0));
        Ok(Self {
            shared,
            max_message_bytes: limit.unwrap_or(DEFAULT_MAX_MESSAGE_BYTES),
            looks_without_creating: connected.features.is_some_and(|features| features.looks_without_creating()),
            operation_timeout: settings.operation_timeout.0,
            _task: task,
        })
    }

    pub fn is_open(&self) -> bool {
        self.shared.state.lock().failure.is_none()
    }

    /// `build` is given the request's id.
    pub async fn call(&self, step: &'static str, build: impl FnOnce(Option<u64>) -> Command) -> Result<Command> {
        let _wait = self.shared.waiting(step);
        let (reply, replied) = oneshot::channel();
        {
            let mut state = self.shared.state.lock();
            state.failure.clone().map_or(Ok(()), Err)?;
            state.last_request += 1;
            let request = state.last_request;
            state.requests.insert(request, reply);
            self.shared.tell(build(Some(request)));
        }
        match tokio::time::timeout(self.operation_timeout, replied).await {
            Ok(Ok(Command::Failure(failure))) => Err(wire::refusal(failure.error(), failure.text())),
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(_)) => Err(self.shared.failure()),
            Err(_) => Err(silent(self.operation_timeout)).doing(|| &self.shared.name),
        }
    }

    /// Queues an entry, which holds its `room` until the broker answers. The link outlives the refusal of a probe,
    /// so nothing may be sent behind one before its outcome is known.
    pub fn send(
        &self,
        id: (u64, u64),
        frame: [Bytes; 2],
        is_probe: bool,
        room: OwnedSemaphorePermit,
    ) -> Result<Receipt> {
        let (outcome, receipt) = oneshot::channel();
        let mut state = self.shared.state.lock();
        state.failure.clone().map_or(Ok(()), Err)?;
        state.wait.get_or_insert_with(|| self.shared.await_receipt());
        state.entries.insert(id, Awaited { outcome, is_probe, _room: room });
        // If the queue is gone, the link is about to fail the entry.
        let _ = self.shared.frames.send(frame);
        Ok(Receipt(self.shared.clone(), receipt))
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.fail(Error::retry("the connection was given up"));
    }
}

async fn greet(
    context: &Context,
    security: &Security,
    to: &Address,
    behind: Option<&Address>,
) -> Result<(Box<dyn Stream>, Connected)> {
    let Credential { method, credential } = security.login.credential(&context.env).await?;
    let mut stream = security.wrap(context, &to.host, context.env.net.connect(&to.host, to.port).await?).await?;
    let connect = Command::Connect(Connect {
        client_version: Some(concat!("flumen-", env!("CARGO_PKG_VERSION")).into()),
        credential,
        protocol_version: Some(PROTOCOL_VERSION),
        login_method: method,
        proxy_to: behind.map(Address::to_string),
        features: Some(Features { renews_login: Some(true), ..Features::default() }),
    });
    let exchange = async {
        stream.write_all(&connect.frame()).await?;
        stream.flush().await?;
        Command::read(&mut stream).await
    };
    match exchange.await.map_err(|error| security.explain_greeting(error))? {
        Some(Command::Connected(connected)) => Ok((stream, connected)),
        Some(Command::Failure(failure)) => Err(wire::refusal(failure.error(), failure.text())),
        _ => Err(Error::retry("it wants a login other than a token or a certificate")),
    }
}

async fn write(
    mut to: impl AsyncWrite + Unpin,
    mut queue: mpsc::UnboundedReceiver<[Bytes; 2]>,
) -> io::Result<Infallible> {
    let mut frames = Vec::new();
    loop {
        queue.recv_many(&mut frames, FRAMES_AT_ONCE).await;
        let mut slices: Vec<_> = frames.iter().flatten().map(|part| IoSlice::new(part)).collect();
        let mut left = &mut slices[..];
        while !left.is_empty() {
            match to.write_vectored(left).await? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => IoSlice::advance_slices(&mut left, written),
            }
        }
        to.flush().await?;
        frames.clear();
    }
}

impl Shared {
    fn waiting(&self, step: &'static str) -> Wait {
        self.stats.waiting(Peer::Broker, step, &self.address)
    }

    fn await_receipt(&self) -> (Instant, Wait) {
        (Instant::now(), self.waiting("a receipt"))
    }

    fn tell(&self, command: Command) {
        // If the queue is gone, the link is about to fail whoever waits.
        let _ = self.frames.send([command.frame().into(), Bytes::new()]);
    }

    fn fail(&self, error: Error) {
        let mut state = self.state.lock();
        if state.failure.is_none() {
            state.failure = Some(error.doing(&self.name));
            self.stats.add(stats::CONNECTION_CLOSED, 1);
        }
        state.requests.clear();
        state.entries.clear();
        state.wait = None;
    }

    fn failure(&self) -> Error {
        self.state.lock().failure.clone().expect("only a failure drops those who wait")
    }

    async fn read(&self, mut from: impl AsyncRead + Unpin, env: &Env, security: &Security) -> Result<Infallible> {
        loop {
            let Some(command) = Command::read(&mut from).await.map_err(Security::explain)? else { continue };
            match &command {
                // With no ledger, it was dropped: as a repeat, or by a non-persistent topic under load.
                Command::Stored(stored) if stored.position.as_ref().is_some_and(|at| at.ledger() == u64::MAX) => {
                    return Err(Error::retry("it dropped a message instead of storing it"));
                }
                Command::Stored(stored) => self.settle((stored.producer(), stored.sequence()), Outcome::Stored),
                Command::NotStored(refused) => {
                    let (id, error) =
                        ((refused.producer(), refused.sequence()), wire::refusal(refused.error(), refused.text()));
                    if !(refused.is_for_size() && self.state.lock().entries.get(&id).is_some_and(|it| it.is_probe)) {
                        return Err(error);
                    }
                    self.settle(id, Outcome::TooLarge(error));
                }
                Command::Partitions(reply) => self.answer(reply.request(), command),
                Command::Owner(reply) => self.answer(reply.request(), command),
                Command::Opened(reply) => self.answer(reply.request(), command),
                // Of no request: the renewal of the login failed.
                Command::Failure(it) if it.request() == u64::MAX => return Err(wire::refusal(it.error(), it.text())),
                Command::Failure(reply) => self.answer(reply.request(), command),
                Command::ProducerClosed(_) => {
                    return Err(Error::retry("it closed the producer, as when a topic moves"));
                }
                Command::Ping(_) => self.tell(Command::Pong(Empty {})),
                Command::Challenge(_) => {
                    let login = Some(security.login.credential(env).await?);
                    self.tell(Command::Renewal(Renewal { login, protocol_version: Some(PROTOCOL_VERSION) }));
                }
                _ => {}
            }
        }
    }

    fn answer(&self, request: u64, reply: Command) {
        self.state.lock().requests.remove(&request).map(|caller| caller.send(reply));
    }

    fn settle(&self, id: (u64, u64), outcome: Outcome) {
        let mut state = self.state.lock();
        state.entries.remove(&id).map(|awaited| awaited.outcome.send(outcome));
        state.wait = (!state.entries.is_empty()).then(|| self.await_receipt());
    }

    /// Measures silence, not an entry's age: a broker that limits our rate would otherwise get repeats without end.
    async fn watch(&self, limit: Duration) -> Result<Infallible> {
        loop {
            let now = Instant::now();
            let since = self.state.lock().wait.as_ref().map(|(since, _)| *since);
            let deadline = since.unwrap_or(now) + limit;
            if deadline <= now {
                return Err(silent(limit).into());
            }
            sleep_until(deadline).await;
        }
    }
}
