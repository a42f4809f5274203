//! One connection to the endpoint, kept open between requests.

use super::HttpSink;
use crate::io_error;
use bytes::Bytes;
use flumen_core::component::Context;
use flumen_core::env::{Task, spawn};
use flumen_core::limits::{KIB, MIB};
use flumen_core::settings::{Section, Setting, Spec};
use flumen_core::stats::{CONNECTION_CLOSED, CONNECTION_CREATED, CONNECTION_FAILED};
use flumen_core::{Error, Result};
use flumen_tls::ClientTls;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{ACCEPT, CONTENT_TYPE, HOST, LOCATION, USER_AGENT};
use hyper::http::uri::PathAndQuery;
use hyper::{Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use std::time::Duration;
use std::{fmt, io};
use tokio::time::timeout;

/// A longer reply is not worth reading in order to keep the connection.
const MAX_REPLY_BYTES: usize = MIB;
const MAX_REDIRECTS: usize = 5;
const TIME_PER_KIB: Duration = Duration::from_millis(10);

#[derive(Clone, Debug)]
pub struct Endpoint {
    url: Url,
    tls: ClientTls,
}

#[derive(Clone, Debug)]
struct Url {
    origin: Origin,
    target: PathAndQuery,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Origin {
    is_https: bool,
    /// An IPv6 address has its brackets.
    host: String,
    port: u16,
}

impl Url {
    fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let (is_https, usual_port) = match uri.scheme_str()? {
            "http" => (false, 80),
            "https" => (true, 443),
            _ => return None,
        };
        let host = uri.host().filter(|host| !host.is_empty())?;
        let port = match uri.authority()?.as_str().rsplit_once(host)?.1.strip_prefix(':') {
            Some(port) => port.parse().ok()?,
            None => usual_port,
        };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let target = format!("{}{query}", uri.path()).parse().ok()?;
        Some(Self { origin: Origin { is_https, host: host.to_ascii_lowercase(), port }, target })
    }
}

impl Origin {
    fn authority(&self) -> String {
        let is_usual = self.port == if self.is_https { 443 } else { 80 };
        if is_usual { self.host.clone() } else { format!("{}:{}", self.host, self.port) }
    }
}

/// The rest of a URL may hold a token, so it is never shown.
impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.is_https { "https" } else { "http" }, self.authority())
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.origin.fmt(f)
    }
}

impl Setting for Endpoint {
    const EXPECTS: &'static str = "an http or https URL";
    const REQUIRED: bool = true;
    const PART: Option<&'static Spec> = ClientTls::PART;

    fn read(section: &mut Section, key: &str, _: Option<&str>) -> Option<Self> {
        let text = section.take(key);
        let url = text.as_deref().and_then(Url::parse);
        let tls = ClientTls::read_if(url.as_ref().is_some_and(|url| url.origin.is_https), section);
        let (Some(text), Some(url)) = (text, url) else {
            section.error(key, format_args!("must be {}", Self::EXPECTS), "");
            return None;
        };
        if text.split('/').nth(2).is_some_and(|authority| authority.contains('@')) {
            section.warn(key, "has a user name, which is not sent, as in Flume", "remove it");
        }
        let proxy = if url.origin.is_https { "https.proxyHost" } else { "http.proxyHost" };
        if section.launch.properties.contains_key(proxy) {
            section.warn(key, format_args!("is reached directly, since flumen does not obey -D{proxy}"), "");
        }
        Some(Self { url, tls: tls? })
    }
}

pub struct Reply {
    pub status: StatusCode,
    location: Option<String>,
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it answers {}", self.status)?;
        match self.location.as_deref().and_then(Url::parse) {
            Some(url) if self.status.is_redirection() => write!(f, ", pointing to {}; change endpoint", url.origin),
            _ => Ok(()),
        }
    }
}

pub struct Client {
    pub settings: HttpSink,
    pub context: Context,
    link: Option<Link>,
}

struct Link {
    requests: SendRequest<Full<Bytes>>,
    connection: Task<hyper::Result<()>>,
}

async fn within<T>(limit: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let silent = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {} ms", limit.as_millis()));
    timeout(limit, work).await.map_err(silent)?
}

impl Client {
    pub fn new(settings: HttpSink, context: Context) -> Self {
        Self { settings, context, link: None }
    }

    pub async fn connect(&mut self) -> Result<()> {
        self.disconnect();
        let (Endpoint { url, tls }, context) = (&self.settings.endpoint, &self.context);
        let host = url.origin.host.trim_matches(['[', ']']);
        let connecting = async {
            let stream = tls.connect(context, host, context.env.net.connect(host, url.origin.port).await?).await?;
            let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
            let (requests, connection) = handshake.await.map_err(io_error)?;
            Ok(Link { requests, connection: spawn(connection) })
        };
        let link = within(self.settings.connect_timeout.0, connecting).await;
        context.stats.add(if link.is_ok() { CONNECTION_CREATED } else { CONNECTION_FAILED }, 1);
        self.link = Some(link?);
        Ok(())
    }

    pub fn disconnect(&mut self) {
        self.context.stats.add(CONNECTION_CLOSED, self.link.take().is_some().into());
    }

    /// Follows redirections within the endpoint's server, with the body.
    pub async fn post(&mut self, body: &[u8]) -> Result<Reply> {
        let (body, Url { origin, mut target }) = (Bytes::copy_from_slice(body), self.settings.endpoint.url.clone());
        for _ in 0..=MAX_REDIRECTS {
            let reply = self.post_to(&target, &body).await?;
            let location = reply.location.as_deref().filter(|_| matches!(reply.status.as_u16(), 301 | 302 | 307 | 308));
            let next = location.and_then(|location| match location.starts_with('/') && !location.starts_with("//") {
                true => location.parse().ok(),
                false => Url::parse(location).filter(|url| url.origin == origin).map(|url| url.target),
            });
            let Some(next) = next else { return Ok(reply) };
            target = next;
        }
        Err(Error::retry(format_args!("it redirects more than {MAX_REDIRECTS} times")))
    }

    async fn post_to(&mut self, target: &PathAndQuery, body: &Bytes) -> Result<Reply> {
        // A server may close a connection that it finds idle just as a request is on its way.
        if self.link.as_ref().is_some_and(|link| !link.requests.is_closed()) {
            match self.exchange(target, body).await {
                Err(error) if error.kind() != io::ErrorKind::TimedOut => {}
                result => return Ok(result?),
            }
        }
        self.connect().await?;
        Ok(self.exchange(target, body).await.map_err(ClientTls::explain)?)
    }

    async fn exchange(&mut self, target: &PathAndQuery, body: &Bytes) -> io::Result<Reply> {
        let HttpSink { endpoint, content_type, accept, request_timeout, .. } = &self.settings;
        let request = Request::post(target.clone())
            .header(HOST, endpoint.url.origin.authority())
            .header(USER_AGENT, concat!("flumen/", env!("CARGO_PKG_VERSION")))
            .header(CONTENT_TYPE, &content_type.0)
            .header(ACCEPT, &accept.0);
        let request = request.body(Full::new(body.clone())).map_err(io::Error::other)?;
        let Link { requests, connection } = self.link.as_mut().expect("it is connected");
        let sending = async {
            match async { requests.ready().await.and(requests.send_request(request).await) }.await {
                // The connection's own end has the cause.
                Err(error) if error.is_canceled() || error.is_closed() => {
                    Err(io_error(connection.await.ok().and_then(Result::err).unwrap_or(error)))
                }
                result => result.map_err(io_error),
            }
        };
        let response = within(request_timeout.0 + TIME_PER_KIB * (body.len() / KIB) as u32, sending).await;
        let patience = request_timeout.0;
        let (head, rest) = response.inspect_err(|_| self.disconnect())?.into_parts();
        if !matches!(timeout(patience, Limited::new(rest, MAX_REPLY_BYTES).collect()).await, Ok(Ok(_))) {
            self.disconnect();
        }
        let location = head.headers.get(LOCATION).and_then(|value| value.to_str().ok()).map(String::from);
        Ok(Reply { status: head.status, location })
    }
}
