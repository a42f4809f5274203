//! One socket to a region server, with many calls under way.

use crate::cluster::Cluster;
use crate::failure::{Cause, Failure};
use crate::login::{self, NOT_HBASE, read_sized};
use crate::messages::{CellBlock, RequestHeader, ResponseHeader};
use bytes::{Buf, Bytes, BytesMut};
use flumen_core::env::{Task, spawn};
use flumen_core::limits::MAX_HBASE_REPLY_BYTES;
use flumen_core::retry::{silent, within};
use flumen_core::stats::{self, Peer, Stats};
use flumen_core::{Address, Env, Error, Result};
use flumen_kerberos::Layer;
use parking_lot::Mutex;
use prost::Message;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

/// A server that takes longer to accept a socket and a login is taken for dead.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Connection {
    pub address: String,
    /// As long as the calls under way, which the callers bound.
    frames: mpsc::UnboundedSender<Vec<u8>>,
    calls: Arc<Mutex<Calls>>,
    timeout: Duration,
    stats: Stats,
    _tasks: [Task; 2],
}

#[derive(Default)]
struct Calls {
    latest: u32,
    waiting: BTreeMap<u32, oneshot::Sender<Result<Bytes, Failure>>>,
    broken: Option<Failure>,
}

pub struct Reply {
    pub message: Bytes,
    pub cells: Bytes,
}

impl Connection {
    pub async fn open(env: &Env, cluster: &Cluster, address: &Address, stats: &Stats) -> Result<Self, Failure> {
        let _wait = stats.waiting(Peer::Server, "a connection", &address.to_string());
        let limit = CONNECT_TIMEOUT.min(cluster.timeout);
        let opened = within(limit, login::open(env, cluster, address)).await;
        stats.add(if opened.is_ok() { stats::CONNECTION_CREATED } else { stats::CONNECTION_FAILED }, 1);
        let (stream, layer) = opened.map_err(|failure| failure.doing(format_args!("cannot connect to {address}")))?;
        let ((input, output), layer) = (tokio::io::split(stream), layer.map(Arc::new));
        let ((frames, queue), calls) = (mpsc::unbounded_channel(), Arc::<Mutex<Calls>>::default());
        let (sending, answered) = (send(env.clone(), output, layer.clone(), queue), calls.clone());
        let receiving = async move {
            let Err(failure) = receive(BufReader::new(input), layer, &answered).await;
            answered.lock().fail(failure);
        };
        // A socket that fails to send fails to receive too, and by then the server's last words have been read.
        let tasks = [spawn(receiving), spawn(async { drop(sending.await) })];
        let (address, stats) = (address.to_string(), stats.clone());
        Ok(Self { address, frames, calls, timeout: cluster.timeout, stats, _tasks: tasks })
    }

    pub fn is_broken(&self) -> bool {
        self.calls.lock().broken.is_some()
    }

    /// `cells` are the pieces of the cell block.
    pub async fn call<'a>(
        &self,
        (method, step): (&str, &'static str),
        request: &[u8],
        cells: impl Iterator<Item = &'a [u8]> + Clone,
    ) -> Result<Reply, Failure> {
        let (call, answer) = self.calls.lock().begin()?;
        let cell_bytes: usize = cells.clone().map(<[u8]>::len).sum();
        let header = RequestHeader {
            call,
            method: method.into(),
            has_request: true,
            cells: (cell_bytes > 0).then_some(CellBlock { bytes: cell_bytes as u32 }),
            timeout_ms: self.timeout.as_millis().min(i32::MAX as u128) as u32,
        };
        let mut head = header.encode_length_delimited_to_vec();
        prost::encoding::encode_varint(request.len() as u64, &mut head);
        let length = head.len() + request.len() + cell_bytes;
        let mut frame = Vec::with_capacity(4 + length);
        [&(length as u32).to_be_bytes(), &head[..], request].iter().for_each(|part| frame.extend_from_slice(part));
        cells.for_each(|piece| frame.extend_from_slice(piece));

        let _wait = self.stats.waiting(Peer::Server, step, &self.address);
        let _ = self.frames.send(frame);
        let Ok(Ok(answer)) = timeout(self.timeout, answer).await else {
            self.calls.lock().fail(silent(self.timeout).into());
            return Err(silent(self.timeout).into());
        };
        let mut rest = answer?;
        let length = prost::decode_length_delimiter(&mut rest).ok().filter(|&length| length <= rest.len());
        Ok(Reply { message: rest.split_to(length.ok_or_else(|| Error::retry(NOT_HBASE))?), cells: rest })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stats.add(stats::CONNECTION_CLOSED, 1);
    }
}

impl Calls {
    fn begin(&mut self) -> Result<(u32, oneshot::Receiver<Result<Bytes, Failure>>), Failure> {
        if let Some(failure) = &self.broken {
            return Err(failure.clone());
        }
        // Java takes the number for signed, and gives the negative ones other meanings.
        self.latest = self.latest % i32::MAX as u32 + 1;
        let (sender, answer) = oneshot::channel();
        self.waiting.insert(self.latest, sender);
        Ok((self.latest, answer))
    }

    fn fail(&mut self, failure: Failure) {
        for waiting in std::mem::take(&mut self.waiting).into_values() {
            let _ = waiting.send(Err(failure.clone()));
        }
        self.broken.get_or_insert(failure);
    }
}

async fn send(
    env: Env,
    mut output: impl AsyncWrite + Unpin,
    layer: Option<Arc<Layer>>,
    mut queue: mpsc::UnboundedReceiver<Vec<u8>>,
) -> Result<()> {
    while let Some(mut frame) = queue.recv().await {
        if let Some(layer) = layer.clone() {
            frame = env.blocking(move |_| layer.wrap(&frame)).await?;
        }
        output.write_all(&frame).await?;
    }
    Ok(())
}

async fn receive(
    mut input: impl AsyncRead + Unpin,
    layer: Option<Arc<Layer>>,
    calls: &Mutex<Calls>,
) -> Result<Infallible, Failure> {
    let mut unwrapped = BytesMut::new();
    loop {
        let mut frame: Bytes = match &layer {
            None => read_sized(&mut input).await?.into(),
            Some(layer) => loop {
                match unwrapped.first_chunk().map(|&length| u32::from_be_bytes(length) as usize) {
                    Some(length) if length > MAX_HBASE_REPLY_BYTES => return Err(Error::retry(NOT_HBASE).into()),
                    Some(length) if unwrapped.len() >= 4 + length => {
                        unwrapped.advance(4);
                        break unwrapped.split_to(length).freeze();
                    }
                    _ => unwrapped.extend_from_slice(&layer.unwrap(&read_sized(&mut input).await?)?),
                }
            },
        };
        let header = ResponseHeader::decode_length_delimited(&mut frame).map_err(|_| Error::retry(NOT_HBASE))?;
        let waiting = calls.lock().waiting.remove(&header.call);
        match (waiting, header.exception.map(|exception| exception.failure())) {
            (Some(waiting), failure) => drop(waiting.send(failure.map_or(Ok(frame), Err))),
            // The server refuses the connection itself, which is no row's fault.
            (None, Some(failure)) if failure.cause == Cause::Moved => return Err(failure),
            (None, Some(failure)) => return Err(Failure::setup(failure.error)),
            (None, None) => return Err(Error::retry(NOT_HBASE).into()),
        }
    }
}
