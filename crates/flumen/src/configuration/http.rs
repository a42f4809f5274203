//! Fetches a configuration over HTTP or HTTPS.

use base64::Engine;
use flumen_core::limits::MAX_CONFIGURATION_BYTES;
use flumen_core::settings::Secret;
use flumen_core::{Env, Error, Result};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, HOST, LOCATION};
use hyper::{Request, Response, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MOST_REDIRECTS: usize = 10;

/// The value of the `Authorization` header.
pub struct Login(Secret);

impl Login {
    pub fn new(user: &str, password: &str) -> Self {
        Self(Secret::new(format!("Basic {}", base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}")))))
    }
}

/// The body, or a start of it that is longer than a configuration may be. Blocks.
pub fn get(url: &Uri, login: Option<&Login>) -> Result<Vec<u8>> {
    crate::runtime::block_on(async {
        let in_time = tokio::time::timeout(TIME_LIMIT, follow(url, login)).await;
        in_time.unwrap_or_else(|_| Err(Error::retry("no whole answer came within a minute")))
    })
}

async fn follow(first: &Uri, login: Option<&Login>) -> Result<Vec<u8>> {
    let mut url = first.clone();
    for _ in 0..=MOST_REDIRECTS {
        let is_first_server = url.scheme() == first.scheme() && server(&url) == server(first);
        let response = request(&url, login.filter(|_| is_first_server)).await?;
        match (response.status(), response.headers().get(LOCATION).and_then(|it| it.to_str().ok())) {
            (StatusCode::OK, _) => return body_of(response.into_body()).await,
            (status, Some(location)) if status.is_redirection() => url = redirected(&url, location)?,
            (StatusCode::UNAUTHORIZED, _) => return Err(Error::retry("the server wants another -user or -pwd (401)")),
            (status, _) => return Err(Error::retry(format_args!("the server answered {status}"))),
        }
    }
    Err(Error::retry("the server redirects without end"))
}

fn redirected(from: &Uri, location: &str) -> Result<Uri> {
    let (scheme, server) = (from.scheme_str().unwrap_or_default(), server(from));
    let whole = match location.split_once("://") {
        Some((scheme, _)) if scheme.bytes().all(|byte| byte.is_ascii_alphabetic()) => location.into(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{scheme}://{server}{location}"),
        _ => format!("{scheme}://{server}{}/{location}", from.path().rsplit_once('/').unwrap_or_default().0),
    };
    let to = whole.parse::<Uri>().ok().filter(|to| is_secure(to) || to.scheme() == from.scheme());
    to.ok_or_else(|| Error::retry("the server redirects to an address that is not valid, or less secure"))
}

async fn request(url: &Uri, login: Option<&Login>) -> Result<Response<Incoming>> {
    let (env, host) = (Env::real(), url.host().unwrap_or_default().trim_matches(['[', ']']));
    let mut stream = env.net.connect(host, url.port_u16().unwrap_or(if is_secure(url) { 443 } else { 80 })).await?;
    if is_secure(url) {
        stream = flumen_tls::Connector::global(&crate::launch::get())?.connect(&env, "", host, stream).await?;
    }
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await.map_err(Error::retry)?;
    tokio::spawn(connection);
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut request = Request::get(format!("{}{query}", url.path())).header(HOST, server(url));
    if let Some(Login(value)) = login {
        request = request.header(AUTHORIZATION, value.text());
    }
    sender.send_request(request.body(String::new()).map_err(Error::retry)?).await.map_err(Error::retry)
}

async fn body_of(mut body: Incoming) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    while text.len() <= MAX_CONFIGURATION_BYTES
        && let Some(frame) = body.frame().await
    {
        text.extend(frame.map_err(Error::retry)?.into_data().unwrap_or_default());
    }
    Ok(text)
}

fn is_secure(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

/// The host, and the port if the URL has one.
pub fn server(url: &Uri) -> &str {
    url.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default()
}
