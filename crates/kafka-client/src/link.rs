//! One socket to a broker. Requests go out without waiting, and replies come back in their order.

use crate::security::explain;
use crate::{Request, check};
use bytes::{Buf, BufMut, Bytes};
use flumen_core::env::{self, Stream, Task};
use flumen_core::limits::MAX_KAFKA_REPLY_BYTES;
use flumen_core::retry::silent;
use flumen_core::{Error, Result};
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes, VersionRange};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

pub const CHECK_PROTOCOL: &str = "check the port and security.protocol";

pub struct Link {
    client_id: StrBytes,
    versions: BTreeMap<i16, VersionRange>,
    next_id: AtomicI32,
    requests: mpsc::UnboundedSender<Outgoing>,
    /// Why the link is of no more use.
    failure: Arc<OnceLock<Error>>,
    task: Task,
}

struct Outgoing {
    frame: Vec<u8>,
    /// Gets the reply, or nothing once a request that has none is written.
    reply: oneshot::Sender<Bytes>,
    has_reply: bool,
}

impl Link {
    /// Asks the broker which versions it speaks.
    pub async fn open(stream: Box<dyn Stream>, client_id: StrBytes, limit: Duration) -> Result<Self> {
        let (requests, queue) = mpsc::unbounded_channel();
        let failure = Arc::new(OnceLock::new());
        let task = env::spawn(serve(stream, queue, failure.clone()));
        // Every broker takes the first version of this request.
        let versions = [(ApiVersionsRequest::KEY as i16, VersionRange { min: 0, max: 0 })].into();
        let mut link = Self { client_id, versions, next_id: AtomicI32::new(0), requests, failure, task };
        let reply = link.call(limit, 0, |_| ApiVersionsRequest::default()).await?;
        check(reply.error_code)?;
        link.versions = (reply.api_keys.iter())
            .map(|api| (api.api_key, VersionRange { min: api.min_version, max: api.max_version }))
            .collect();
        Ok(link)
    }

    pub fn is_open(&self) -> bool {
        self.failure.get().is_none() && !self.requests.is_closed()
    }

    pub async fn call<R: Request>(
        &self,
        limit: Duration,
        newest: i16,
        build: impl FnOnce(i16) -> R,
    ) -> Result<R::Response> {
        let (version, id) = (self.version::<R>(newest)?, self.next_id.fetch_add(1, Ordering::Relaxed));
        let frame = self.frame(build(version), version, id)?;
        let mut reply = self.exchange(limit, frame, true).await?;
        let header = ResponseHeader::decode(&mut reply, R::Response::header_version(version));
        let body = header.ok().filter(|header| header.correlation_id == id);
        body.and_then(|_| R::Response::decode(&mut reply, version).ok())
            .ok_or_else(|| self.fail(Error::retry(format_args!("its reply to {:?} is not valid", R::KEY))))
    }

    /// Sends a request that the broker does not answer.
    pub async fn tell<R: Request>(&self, limit: Duration, newest: i16, request: R) -> Result<()> {
        let frame = self.frame(request, self.version::<R>(newest)?, -1)?;
        self.exchange(limit, frame, false).await.map(drop)
    }

    fn version<R: Request>(&self, newest: i16) -> Result<i16> {
        let ours = VersionRange { min: R::VERSIONS.min, max: newest.min(R::VERSIONS.max) };
        let common = self.versions.get(&(R::KEY as i16)).map(|theirs| theirs.intersect(&ours));
        common
            .filter(|common| !common.is_empty())
            .map(|common| common.max)
            .ok_or_else(|| Error::retry(format_args!("it has none of the versions {ours} of the {:?} request", R::KEY)))
    }

    fn frame<R: Request>(&self, request: R, version: i16, id: i32) -> Result<Vec<u8>> {
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY as i16)
            .with_request_api_version(version)
            .with_correlation_id(id)
            .with_client_id(Some(self.client_id.clone()));
        let header_version = R::header_version(version);
        let frame = header.compute_size(header_version).and_then(|header_bytes| {
            let bytes = header_bytes + request.compute_size(version)?;
            let mut frame = Vec::with_capacity(4 + bytes);
            frame.put_u32(bytes as u32);
            header.encode(&mut frame, header_version)?;
            request.encode(&mut frame, version)?;
            Ok(frame)
        });
        frame.map_err(|error| Error::retry(format_args!("cannot write version {version} of {:?}: {error}", R::KEY)))
    }

    async fn exchange(&self, limit: Duration, frame: Vec<u8>, has_reply: bool) -> Result<Bytes> {
        let (reply, received) = oneshot::channel();
        // If the task has ended, this drops `reply`, which the wait below reports.
        drop(self.requests.send(Outgoing { frame, reply, has_reply }));
        match tokio::time::timeout(limit, received).await {
            Ok(reply) => reply.map_err(|_| self.fail(self.closed())),
            Err(_) => Err(self.fail(silent(limit).into())),
        }
    }

    /// A broker that wants TLS hangs up on the first request, and one that wants SASL on the second.
    fn closed(&self) -> Error {
        match self.next_id.load(Ordering::Relaxed) {
            ..=2 => Error::retry(format_args!("it closed the connection at once; {CHECK_PROTOCOL}")),
            _ => Error::retry("it closed the connection"),
        }
    }

    /// Ends the link, and returns the first cause.
    fn fail(&self, error: Error) -> Error {
        let first = self.failure.get_or_init(|| error).clone();
        self.task.abort();
        first
    }
}

async fn serve(stream: Box<dyn Stream>, mut queue: mpsc::UnboundedReceiver<Outgoing>, failure: Arc<OnceLock<Error>>) {
    let (reader, writer) = tokio::io::split(stream);
    let (sent, mut waiting) = mpsc::unbounded_channel();
    let ended = tokio::select! {
        biased;
        ended = read_replies(BufReader::new(reader), &mut waiting) => ended,
        ended = write_requests(writer, &mut queue, sent) => ended,
    };
    // Callers wake when the queues are dropped, so the cause is set first.
    if let Err(error) = ended {
        failure.get_or_init(|| error);
    }
}

async fn write_requests(
    mut writer: impl AsyncWrite + Unpin,
    queue: &mut mpsc::UnboundedReceiver<Outgoing>,
    sent: mpsc::UnboundedSender<oneshot::Sender<Bytes>>,
) -> Result<()> {
    while let Some(Outgoing { frame, reply, has_reply }) = queue.recv().await {
        let mut unanswered = Some(reply);
        if let Some(reply) = unanswered.take_if(|_| has_reply) {
            drop(sent.send(reply));
        }
        writer.write_all(&frame).await?;
        writer.flush().await?;
        drop(unanswered.map(|reply| reply.send(Bytes::new())));
    }
    Ok(())
}

async fn read_replies(
    mut reader: impl AsyncRead + Unpin,
    waiting: &mut mpsc::UnboundedReceiver<oneshot::Sender<Bytes>>,
) -> Result<()> {
    loop {
        let bytes = match reader.read_u32().await {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return Ok(()),
            bytes => bytes.map_err(explain)? as usize,
        };
        // A TLS alert, read as a length, is 0x1503xxxx.
        if bytes > MAX_KAFKA_REPLY_BYTES {
            return Err(Error::retry(format_args!("it announced a reply of {bytes} bytes; {CHECK_PROTOCOL}")));
        }
        let mut reply = Vec::with_capacity(bytes).limit(bytes);
        while reply.has_remaining_mut() {
            if reader.read_buf(&mut reply).await? == 0 {
                return Ok(());
            }
        }
        let reply = Bytes::from(reply.into_inner());
        let caller = waiting.try_recv().ok().filter(|_| reply.has_remaining());
        drop(caller.ok_or_else(|| Error::retry("it sent what is not a reply"))?.send(reply));
    }
}
