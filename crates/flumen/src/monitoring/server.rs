//! A small HTTP server, for the monitoring port and the agent's local socket.

use super::TARGET;
use flumen_core::env::{Listener, Stream, Task, spawn};
use flumen_core::limits::{MAX_MONITORING_CONNECTIONS, MAX_MONITORING_HEAD_BYTES};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS};
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// For a request and its response together. A connection serves one request.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(10);
/// The page runs only its own files, and the browser refuses to turn any text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

pub const JSON: &str = "application/json;charset=utf-8";

pub type Body = UnsyncBoxBody<Bytes, Infallible>;

/// As an extension of a response, lets it go on for as long as the client reads. Only for clients that are trusted.
#[derive(Clone, Copy)]
pub struct Lasting;

pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = status;
    let headers = [
        (CONTENT_TYPE, content_type),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CONTENT_SECURITY_POLICY, POLICY),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

pub fn as_json(status: StatusCode, value: &impl Serialize) -> Response<Body> {
    reply(status, JSON, line_of(value))
}

pub fn line_of(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("its keys are strings") + "\n"
}

pub fn refusal(status: StatusCode, reason: impl Display) -> Response<Body> {
    reply(status, "text/plain;charset=utf-8", format!("{}\n", flumen_config::without_secrets(&reason.to_string())))
}

pub async fn serve<Handler, Reply>(mut listener: Box<dyn Listener>, handler: Handler)
where
    Handler: Fn(Request<Incoming>) -> Reply + Clone + Send + 'static,
    Reply: Future<Output = Response<Body>> + Send + 'static,
{
    let mut connections = VecDeque::<(Task, Arc<AtomicBool>)>::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                connections.retain(|(connection, _)| !connection.is_finished());
                // The oldest gives way, so that silent clients cannot keep out one that asks.
                if connections.len() >= MAX_MONITORING_CONNECTIONS {
                    connections.remove(connections.iter().position(|(_, lasts)| !lasts.load(Relaxed)).unwrap_or(0));
                }
                let lasts = Arc::<AtomicBool>::default();
                connections.push_back((spawn(exchange(stream, handler.clone(), lasts.clone())), lasts));
            }
            Err(error) => {
                log::warn!(target: TARGET, "cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn exchange<Reply>(stream: Box<dyn Stream>, handler: impl Fn(Request<Incoming>) -> Reply, lasts: Arc<AtomicBool>)
where
    Reply: Future<Output = Response<Body>>,
{
    let marked = lasts.clone();
    let service = hyper::service::service_fn(move |request| {
        let (reply, lasts) = (handler(request), marked.clone());
        async move {
            let response = reply.await;
            lasts.store(response.extensions().get::<Lasting>().is_some(), Relaxed);
            Ok::<_, Infallible>(response)
        }
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(MAX_MONITORING_HEAD_BYTES);
    let mut connection = std::pin::pin!(server.serve_connection(TokioIo::new(stream), service));
    let end = match tokio::time::timeout(EXCHANGE_TIMEOUT, &mut connection).await {
        Ok(end) => end,
        Err(_) if lasts.load(Relaxed) => connection.await,
        Err(_) => return,
    };
    if let Err(error) = end {
        log::debug!(target: TARGET, "{error}");
    }
}
