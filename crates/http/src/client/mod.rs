//! One HTTP/1.1 connection of a sink, kept open between requests.

mod url;

pub use url::{Origin, Url};

use crate::io_error;
use bytes::Bytes;
use flumen_core::component::Context;
use flumen_core::env::{Task, spawn};
use flumen_core::limits::KIB;
use flumen_core::retry::within;
use flumen_core::stats::{CONNECTION_CLOSED, CONNECTION_CREATED, CONNECTION_FAILED, Peer};
use flumen_tls::ClientTls;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Body;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{HOST, HeaderValue, USER_AGENT};
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use std::io;
use std::time::Duration;
use tokio::time::timeout;

const TIME_PER_KIB: Duration = Duration::from_millis(10);

/// It counts itself in the sink's metrics, and publishes its waits.
pub struct Connection {
    origin: Origin,
    address: String,
    tls: ClientTls,
    connect_timeout: Duration,
    context: Context,
    link: Option<Link>,
}

struct Link {
    host: HeaderValue,
    requests: SendRequest<Full<Bytes>>,
    connection: Task<hyper::Result<()>>,
}

impl Connection {
    /// Contacts nothing yet. `tls` is used for an https origin.
    pub fn new(origin: Origin, tls: ClientTls, connect_timeout: Duration, context: Context) -> Self {
        let tls = if origin.is_https { tls } else { ClientTls::default() };
        Self { address: origin.address().to_string(), origin, tls, connect_timeout, context, link: None }
    }

    pub async fn connect(&mut self) -> io::Result<()> {
        self.disconnect();
        let (address, context) = (self.origin.address(), &self.context);
        let _wait = context.stats.waiting(Peer::Server, "a connection", &self.address);
        let connecting = async {
            let stream = context.env.net.connect(&address.host, address.port).await?;
            let stream = self.tls.connect(context, &address.host, stream).await?;
            let handshake = http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream));
            let (requests, connection) = handshake.await.map_err(io_error)?;
            let host = self.origin.authority().try_into().map_err(io::Error::other)?;
            io::Result::Ok(Link { host, requests, connection: spawn(connection) })
        };
        let link = within(self.connect_timeout, connecting).await;
        context.stats.add(if link.is_ok() { CONNECTION_CREATED } else { CONNECTION_FAILED }, 1);
        self.link = Some(link?);
        Ok(())
    }

    pub fn disconnect(&mut self) {
        self.context.stats.add(CONNECTION_CLOSED, self.link.take().is_some().into());
    }

    /// Connects if need be, and waits `patience`, plus 10 ms for each KiB sent. The server may get the request twice.
    /// The reply has no body if that is late, cut short or longer than `most_bytes`. `step` names the wait.
    pub async fn send(
        &mut self,
        step: &'static str,
        request: &Request<Bytes>,
        patience: Duration,
        most_bytes: usize,
    ) -> io::Result<Response<Option<Bytes>>> {
        // A server may close a connection that it finds idle just as a request is on its way.
        if self.link.as_ref().is_some_and(|link| !link.requests.is_closed()) {
            match self.exchange(step, request, patience, most_bytes).await {
                Err(error) if error.kind() != io::ErrorKind::TimedOut => {}
                result => return result,
            }
        }
        self.disconnect();
        self.send_once(step, request, patience, most_bytes).await
    }

    /// As [`Self::send`], for a request that the server must not get twice.
    pub async fn send_once(
        &mut self,
        step: &'static str,
        request: &Request<Bytes>,
        patience: Duration,
        most_bytes: usize,
    ) -> io::Result<Response<Option<Bytes>>> {
        if self.link.as_ref().is_none_or(|link| link.requests.is_closed()) {
            self.connect().await?;
        }
        self.exchange(step, request, patience, most_bytes).await.map_err(ClientTls::explain)
    }

    async fn exchange(
        &mut self,
        step: &'static str,
        request: &Request<Bytes>,
        patience: Duration,
        most_bytes: usize,
    ) -> io::Result<Response<Option<Bytes>>> {
        let _wait = self.context.stats.waiting(Peer::Server, step, &self.address);
        let time_to_send = TIME_PER_KIB * (request.body().len() / KIB) as u32;
        let Link { host, requests, connection } = self.link.as_mut().expect("it is connected");
        let mut request = request.clone().map(Full::new);
        let headers = request.headers_mut();
        headers.insert(HOST, host.clone());
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("flumen/", env!("CARGO_PKG_VERSION"))));
        let sending = async {
            match async { requests.ready().await.and(requests.send_request(request).await) }.await {
                // The connection's own end has the cause.
                Err(error) if error.is_canceled() || error.is_closed() => {
                    Err(io_error(connection.await.ok().and_then(Result::err).unwrap_or(error)))
                }
                result => result.map_err(io_error),
            }
        };
        let response = within(patience + time_to_send, sending).await;
        let (head, rest) = response.inspect_err(|_| self.disconnect())?.into_parts();
        if rest.is_end_stream() {
            return Ok(Response::from_parts(head, Some(Bytes::new())));
        }
        let body = timeout(patience, Limited::new(rest, most_bytes).collect()).await.ok().and_then(Result::ok);
        if body.is_none() {
            self.disconnect();
        }
        Ok(Response::from_parts(head, body.map(|body| body.to_bytes())))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.disconnect();
    }
}
