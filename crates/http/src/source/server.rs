//! Serves connections, and answers each request with Flume's status.

use super::HttpSource;
use super::handler::Refusal;
use async_trait::async_trait;
use flumen_core::Result;
use flumen_core::budget::{Allowance, LONGEST_STALL, Share};
use flumen_core::component::{Context, Intake, Source, Stop, until};
use flumen_core::limits::{KIB, MIB};
use flumen_core::stats::{APPEND_BATCH_ACCEPTED, APPEND_BATCH_RECEIVED, CHANNEL_WRITE_FAIL, EVENT_READ_FAIL};
use flumen_ports::{Connection, Ports};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, X_CONTENT_TYPE_OPTIONS};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::time::{Instant, timeout};

const READ_BUFFER_BYTES: usize = 128 * KIB;
/// Hyper's least. It also has room for what a head has besides its names and values.
const LEAST_BUFFER_BYTES: usize = 8 * KIB;
/// Above this, parsing is worth a change of threads.
const HEAVY_BYTES: usize = 256 * KIB;
/// How long a stopping source waits for a sender to read its last reply.
const GRACE: Duration = Duration::from_secs(1);

pub struct Listening {
    pub ports: Ports,
    pub context: Context,
    pub settings: HttpSource,
}

/// What the connections of one source share.
struct Server {
    context: Context,
    settings: HttpSource,
    intake: Arc<dyn Intake>,
    stop: Stop,
    allowance: Allowance,
}

#[async_trait]
impl Source for Listening {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let Self { ports, context, settings } = *self;
        let allowance = Allowance::of_source(&context);
        let server = Arc::new(Server { context, settings, intake, stop: stop.clone(), allowance });
        ports.serve(&stop, move |connection| server.clone().serve(connection)).await;
        Ok(())
    }
}

impl Server {
    async fn serve(self: Arc<Self>, Connection { mut stream, peer, .. }: Connection) -> io::Result<()> {
        let is_busy = AtomicBool::new(false);
        let service = hyper::service::service_fn(|request| async {
            is_busy.store(true, Ordering::Relaxed);
            let response = self.respond(request, peer).await;
            is_busy.store(false, Ordering::Relaxed);
            Ok::<_, Infallible>(response)
        });
        let head_bytes = self.settings.max_head_bytes.get() as usize;
        let buffer_bytes = self.context.env.budget.scaled(READ_BUFFER_BYTES).max(head_bytes + LEAST_BUFFER_BYTES);
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(self.settings.idle_timeout.unless_zero());
        // Without `half_close`, a sender that shuts its side down after the request would cancel it.
        builder.half_close(true).title_case_headers(true).max_buf_size(buffer_bytes);
        let result = {
            let mut connection = pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
            let mut result = until(&self.stop, connection.as_mut()).await;
            if result.is_none() {
                connection.as_mut().graceful_shutdown();
            }
            while result.is_none() {
                result = timeout(GRACE, connection.as_mut()).await.ok();
                result = result.or_else(|| (!is_busy.load(Ordering::Relaxed)).then_some(Ok(())));
            }
            result
        };
        flumen_tls::linger(&mut stream).await;
        result.and_then(Result::err).map_or(Ok(()), |error| Err(crate::io_error(error)))
    }

    async fn respond(self: &Arc<Self>, request: Request<Incoming>, peer: SocketAddr) -> Response<String> {
        let Err(Refusal { status, why }) = self.take(request).await else { return Response::default() };
        let mut response = Response::new(format!("{why}\n"));
        *response.status_mut() = status;
        let mut set = |name, value| drop(response.headers_mut().insert(name, HeaderValue::from_static(value)));
        set(CONTENT_TYPE, "text/plain;charset=utf-8");
        set(X_CONTENT_TYPE_OPTIONS, "nosniff");
        let stats = &self.context.stats;
        match status {
            StatusCode::METHOD_NOT_ALLOWED => set(ALLOW, "GET, HEAD, POST"),
            StatusCode::FORBIDDEN | StatusCode::NOT_IMPLEMENTED => {}
            StatusCode::SERVICE_UNAVAILABLE => {
                set(RETRY_AFTER, "1");
                stats.add(CHANNEL_WRITE_FAIL, 1);
            }
            _ => stats.add(EVENT_READ_FAIL, 1),
        }
        log::warn!(target: stats.label(), "answered {} with {}: {why}", peer.ip(), status.as_u16());
        response
    }

    /// Returns once the channels answer for the request's events.
    async fn take(self: &Arc<Self>, request: Request<Incoming>) -> Result<(), Refusal> {
        let (head, body) = request.into_parts();
        self.check(&head)?;
        let (mut share, Context { env, stats, .. }) = (Share::default(), &self.context);
        let stopping = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the agent is stopping");
        let body = until(&self.stop, self.read(body, &mut share)).await.ok_or_else(stopping)??;
        let (is_heavy, this) = (body.len() > HEAVY_BYTES, self.clone());
        let parse = move || {
            let mandatory = this.settings.mandatory.as_ref().map_or(&[][..], |names| &names.0);
            this.settings.handler.events(&head, body, mandatory)
        };
        let batch = if is_heavy { env.blocking(|_| parse()).await } else { parse() }?;
        stats.add(APPEND_BATCH_RECEIVED, 1);
        let receipt = self.intake.offer_in_time(batch, self.settings.acknowledge, &self.stop).await;
        drop(share);
        let full = || Refusal::new(StatusCode::SERVICE_UNAVAILABLE, "the channel is full");
        receipt.await.map_err(|_| if self.stop.is_cancelled() { stopping() } else { full() })?;
        stats.add(APPEND_BATCH_ACCEPTED, 1);
        Ok(())
    }

    fn check(&self, head: &Parts) -> Result<(), Refusal> {
        let limit = self.settings.max_head_bytes.get() as usize;
        let target_bytes = head.uri.path_and_query().map_or(0, |target| target.as_str().len());
        let header_bytes: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum();
        let too_long = "the request's head is longer than HttpConfiguration.requestHeaderSize";
        let (status, why) = match head.method {
            _ if target_bytes > limit => (StatusCode::URI_TOO_LONG, too_long),
            _ if target_bytes + header_bytes > limit => (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, too_long),
            Method::POST | Method::GET | Method::HEAD => return Ok(()),
            Method::PUT | Method::DELETE => (StatusCode::METHOD_NOT_ALLOWED, "use POST"),
            Method::TRACE | Method::OPTIONS => (StatusCode::FORBIDDEN, "use POST"),
            _ => (StatusCode::NOT_IMPLEMENTED, "use POST"),
        };
        Err(Refusal::new(status, why))
    }

    /// Takes memory only as bytes really come.
    async fn read(&self, mut body: Incoming, share: &mut Share) -> Result<Vec<u8>, Refusal> {
        let limit = self.settings.max_body_bytes();
        let too_large =
            || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format_args!("the body is longer than {limit} bytes"));
        if body.size_hint().lower() > limit as u64 {
            return Err(too_large());
        }
        let unaffordable = |why: io::Error| Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, why);
        self.context.env.budget.admit_request(body.size_hint().lower() as usize).map_err(unaffordable)?;
        let most = body.size_hint().exact().map_or(limit, |announced| announced as usize);
        let patience = self.settings.idle_timeout.unless_zero().unwrap_or(Duration::MAX);
        let (mut bytes, mut silence, mut waited) = (Vec::new(), Duration::ZERO, Duration::ZERO);
        while !body.is_end_stream() {
            if silence >= patience || self.allowance.is_hogged(share, silence, waited) {
                return Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body comes too slowly"));
            }
            let began = Instant::now();
            let next = timeout(LONGEST_STALL.min(patience - silence), body.frame()).await;
            let passed = began.elapsed();
            (silence, waited) = (if next.is_ok() { Duration::ZERO } else { silence + passed }, waited + passed);
            let piece = match next {
                Ok(Some(Ok(frame))) => frame.into_data().unwrap_or_default(),
                Ok(Some(Err(_))) => return Err(Refusal::bad("the body is cut short or badly chunked")),
                Ok(None) => break,
                Err(_) => continue,
            };
            let len = bytes.len() + piece.len();
            if len > limit {
                return Err(too_large());
            }
            self.allowance.cover(share, len).await.map_err(unaffordable)?;
            if len > bytes.capacity() {
                bytes.reserve_exact((4 * len).min(len + len.max(MIB)).min(most).max(len) - bytes.len());
            }
            bytes.extend_from_slice(&piece);
        }
        share.end_reading();
        Ok(bytes)
    }
}
