//! Signed calls to one bucket, over a few connections.

use crate::credentials::Login;
use crate::reply::Reply;
use crate::settings::{Headers, Settings, is_region};
use crate::sign::{self, Signer};
use bytes::Bytes;
use flumen_core::component::Context;
use flumen_core::limits::MAX_S3_REPLY_BYTES;
use flumen_core::retry::Backoff;
use flumen_core::{Doing, Error, Result};
use flumen_http::client::{Connection, Origin};
use hyper::header::DATE;
use hyper::{Method, Request, StatusCode};
use jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

/// A failure of one call makes the sink write all its open files again, so a passing one is worth a few tries.
const TRIES: usize = 5;
/// Servers refuse a signature whose time is 15 minutes off, and some one that is 5 minutes off.
const SKEW_MS: u64 = 4 * 60_000;

pub struct Client {
    pub settings: Settings,
    pub context: Context,
    call_timeout: Duration,
    login: Login,
    region: Mutex<String>,
    /// How far the server's clock is ahead, once it has refused ours.
    skew_ms: AtomicI64,
    idle: Mutex<Vec<(Origin, Connection)>>,
}

#[derive(Default)]
pub struct Call<'a> {
    /// Completes "has waited for".
    pub step: &'static str,
    pub method: Method,
    pub path: &'a str,
    pub query: &'a [(&'a str, &'a str)],
    pub headers: Headers,
    pub body: Bytes,
    /// It must not be repeated unless the server has refused it.
    pub is_once: bool,
}

impl Client {
    pub fn new(context: Context, settings: Settings, call_timeout: Duration) -> Self {
        let (region, (login, skew_ms, idle)) = (settings.region.clone().into(), Default::default());
        Self { settings, context, call_timeout, login, region, skew_ms, idle }
    }

    /// Says where, before the cause.
    pub fn failed(&self, verb: &str, path: &str) -> String {
        let (origin, _) = self.settings.address(&self.region.lock());
        format!("cannot {verb} s3a://{}{path} at {origin}", self.settings.bucket)
    }

    /// Returns any answer, even a refusal.
    pub async fn call(&self, call: Call<'_>) -> Result<Reply> {
        let (mut backoff, mut tries) = (Backoff::default(), 0);
        loop {
            let (region, skew_ms) = (self.region.lock().clone(), self.skew_ms.load(Ordering::Relaxed));
            let (origin, request) = self.request(&call, &region, skew_ms).await?;
            let (began, outcome) = (tokio::time::Instant::now(), self.send(&call, origin, &request).await);
            let may_repeat = match &outcome {
                Ok(reply) if self.follow_region(reply, &region) || self.follow_clock(reply, skew_ms) => true,
                Ok(reply) if call.is_once => reply.code() == "SlowDown",
                Ok(reply) => reply.is_passing_failure(),
                Err(_) => !call.is_once && began.elapsed() < self.call_timeout,
            };
            tries += 1;
            if !may_repeat || tries == TRIES {
                let is_refused =
                    |reply: &Reply| matches!(reply.status, StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN);
                if outcome.as_ref().is_ok_and(is_refused) {
                    self.login.doubt().await;
                }
                return outcome;
            }
            backoff.wait().await;
        }
    }

    async fn request(&self, call: &Call<'_>, region: &str, skew_ms: i64) -> Result<(Origin, Request<Bytes>)> {
        let credentials = self.login.credentials(&self.settings.providers, &self.context).await;
        let credentials = credentials.doing(|| "cannot log in")?;
        let (origin, base) = self.settings.address(region);
        let mark = if call.query.is_empty() { "" } else { "?" };
        let target = format!("{base}{}{mark}{}", sign::path(call.path), sign::query(call.query));
        let request = Request::builder().method(&call.method).uri(target).body(call.body.clone());
        let mut request = request.map_err(Error::retry)?;
        call.headers.iter().try_for_each(|(name, value)| sign::set(&mut request, name, value.text()))?;
        if call.body.is_empty() && matches!(call.method, Method::PUT | Method::POST) {
            sign::set(&mut request, "content-length", "0")?;
        }
        let (host, now_ms) = (&origin.authority(), self.context.env.now_ms() + skew_ms);
        Signer { credentials: &credentials, host, region, service: "s3", now_ms }.sign(&mut request)?;
        Ok((origin, request))
    }

    async fn send(&self, call: &Call<'_>, origin: Origin, request: &Request<Bytes>) -> Result<Reply> {
        let idle = self.idle.lock().pop().filter(|(to, _)| *to == origin).map(|idle| idle.1);
        let new =
            || Connection::new(origin.clone(), self.settings.tls.clone(), self.call_timeout, self.context.clone());
        let mut connection = idle.unwrap_or_else(new);
        let response = match call.is_once {
            true => connection.send_once(call.step, request, self.call_timeout, MAX_S3_REPLY_BYTES).await,
            false => connection.send(call.step, request, self.call_timeout, MAX_S3_REPLY_BYTES).await,
        };
        let reply = Reply::new(response?)?;
        self.idle.lock().push((origin, connection));
        Ok(reply)
    }

    /// Returns whether the refusal may be due to our clock. The server's is used from now on.
    fn follow_clock(&self, reply: &Reply, used_ms: i64) -> bool {
        let date = reply.headers.get(DATE).filter(|_| reply.status == StatusCode::FORBIDDEN);
        let time = date.and_then(|date| DateTimeParser::new().parse_timestamp(date).ok());
        let skew_ms = time.map(|time| time.as_millisecond() - self.context.env.now_ms());
        skew_ms
            .filter(|ms| ms.abs_diff(used_ms) > SKEW_MS)
            .map(|ms| self.skew_ms.store(ms, Ordering::Relaxed))
            .is_some()
    }

    /// Returns whether the refusal says that the bucket is in another region, which is used from now on.
    fn follow_region(&self, reply: &Reply, used: &str) -> bool {
        if self.settings.is_region_set || !matches!(reply.status.as_u16(), 301 | 307 | 400) {
            return false;
        }
        let header = reply.headers.get("x-amz-bucket-region").and_then(|value| Some(value.to_str().ok()?.to_owned()));
        let named = header.or_else(|| reply.all("Error").pop()?.remove("Region"));
        named.filter(|named| named != used && is_region(named)).map(|named| *self.region.lock() = named).is_some()
    }
}
