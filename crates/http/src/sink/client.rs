//! The endpoint, and a POST to it.

use super::HttpSink;
use crate::client::{Connection, Url};
use bytes::Bytes;
use flumen_core::component::Context;
use flumen_core::limits::{MAX_HTTP_REDIRECTS, MAX_HTTP_REPLY_BYTES};
use flumen_core::settings::{Section, Setting, Spec};
use flumen_core::{Error, Result};
use flumen_tls::ClientTls;
use hyper::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use hyper::{Request, StatusCode};
use std::fmt;

#[derive(Clone, Debug)]
pub struct Endpoint {
    url: Url,
    tls: ClientTls,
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
    pub connection: Connection,
}

impl Client {
    pub fn new(settings: HttpSink, context: Context) -> Self {
        let Endpoint { url, tls } = settings.endpoint.clone();
        let connection = Connection::new(url.origin, tls, settings.connect_timeout.0, context.clone());
        Self { settings, context, connection }
    }

    /// Follows redirections within the endpoint's server, with the body.
    pub async fn post(&mut self, body: &[u8]) -> Result<Reply> {
        let HttpSink { endpoint, content_type, accept, request_timeout, .. } = &self.settings;
        let (body, mut target) = (Bytes::copy_from_slice(body), endpoint.url.target.clone());
        for _ in 0..=MAX_HTTP_REDIRECTS {
            let request = Request::post(target).header(CONTENT_TYPE, &content_type.0).header(ACCEPT, &accept.0);
            let request = request.body(body.clone()).map_err(Error::retry)?;
            let response = self.connection.send("a POST", &request, request_timeout.0, MAX_HTTP_REPLY_BYTES).await?;
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok()).map(String::from);
            let reply = Reply { status: response.status(), location };
            let location = reply.location.as_deref().filter(|_| matches!(reply.status.as_u16(), 301 | 302 | 307 | 308));
            let next = location.and_then(|location| match location.starts_with('/') && !location.starts_with("//") {
                true => location.parse().ok(),
                false => Url::parse(location).filter(|url| url.origin == endpoint.url.origin).map(|url| url.target),
            });
            let Some(next) = next else { return Ok(reply) };
            target = next;
        }
        Err(Error::retry(format_args!("it redirects more than {MAX_HTTP_REDIRECTS} times")))
    }
}
