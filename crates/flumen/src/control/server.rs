//! The agent's side: the controls, in front of the monitoring port's routes.

use super::drain::{self, Drain};
use super::socket::Socket;
use super::token::Token;
use super::{ABOUT, About, counts, restrain, rolling, tap};
use crate::monitoring::server::{self, Body, Lasting, as_json, refusal, reply};
use crate::monitoring::{self, Query, Routes};
use flumen_agent::control::Controls;
use flumen_agent::{Agent, Live};
use flumen_core::component::Launch;
use flumen_core::env::{Listener, Task, spawn};
use flumen_core::{Error, Result};
use futures_util::{Stream, StreamExt};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::header::{AUTHORIZATION, HeaderValue, WWW_AUTHENTICATE};
use hyper::{Method, Request, Response, StatusCode, Uri};
use serde::Serialize;
use std::path::Path;
use std::sync::Arc;

/// The monitoring port, with the token that opens its controls.
pub struct Port(Box<dyn Listener>, Option<Token>);

impl Port {
    pub fn new(listener: Box<dyn Listener>, launch: &Launch) -> Result<Self> {
        let token_file = monitoring::read(&mut monitoring::section(launch)).and_then(|http| http.token_file);
        Ok(Self(listener, token_file.as_deref().map(Token::read).transpose()?))
    }
}

/// Serves until it is dropped.
pub struct Server {
    pub drain: Drain,
    _tasks: Vec<Task>,
}

impl Server {
    pub fn start(agent: &Agent, state_dir: &Path, places: Vec<String>, port: Option<Port>, routes: Routes) -> Self {
        let (live, controls) = (agent.live(), agent.controls());
        let about = Arc::new(About { name: live.now().plan.agent.clone(), process: std::process::id(), places });
        let handler = Handler {
            about,
            state_dir: state_dir.into(),
            routes,
            live,
            controls,
            drain: Drain::default(),
            access: Access::Own,
        };
        let socket = Socket::bind(state_dir).inspect_err(|error| {
            log::warn!("cannot make a socket in {}: {error}; commands will need --url", state_dir.display());
        });
        let socket = socket.ok().map(|socket| handler.clone().serve(Box::new(socket)));
        let port = port.map(|Port(it, token)| Handler { access: Access::Token(token), ..handler.clone() }.serve(it));
        Self { drain: handler.drain, _tasks: socket.into_iter().chain(port).collect() }
    }
}

#[derive(Clone)]
enum Access {
    /// The socket lets in only the agent's user and root.
    Own,
    Token(Option<Token>),
}

#[derive(Clone)]
struct Handler {
    about: Arc<About>,
    state_dir: Arc<Path>,
    routes: Routes,
    live: Live,
    controls: Controls,
    drain: Drain,
    access: Access,
}

impl Handler {
    fn serve(self, listener: Box<dyn Listener>) -> Task {
        spawn(server::serve(listener, move |request| self.clone().respond(request)))
    }

    async fn respond(self, request: Request<Incoming>) -> Response<Body> {
        let (head, _) = request.into_parts();
        if head.uri.path() == counts::PATH {
            return self.counts(&head.uri).await;
        } else if !head.uri.path().starts_with("/control/") {
            return self.routes.respond(&head.method, &head.uri).await;
        }
        match (&self.access, head.headers.get(AUTHORIZATION)) {
            (Access::Own, _) => {}
            (Access::Token(Some(token)), Some(offered)) if token.is(offered) => {}
            (Access::Token(Some(_)), _) => {
                let mut response = refusal(StatusCode::UNAUTHORIZED, "this needs the agent's token; give --token-file");
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                return response;
            }
            (Access::Token(None), _) => {
                let cure = "run the command on its host, or start it with -Dflume.monitoring.tokenFile=FILE";
                return refusal(StatusCode::FORBIDDEN, format_args!("its monitoring port is read-only; {cure}"));
            }
        }
        self.control(&head.method, &head.uri).unwrap_or_else(|error| refusal(StatusCode::BAD_REQUEST, error))
    }

    async fn counts(&self, uri: &Uri) -> Response<Body> {
        match counts::hour(&Query::of(uri)) {
            Ok(hour) => (counts::serve(&self.live.now(), &self.state_dir, hour).await)
                .map_or_else(|error| refusal(StatusCode::INTERNAL_SERVER_ERROR, error), |counted| json(&counted)),
            Err(error) => refusal(StatusCode::BAD_REQUEST, error),
        }
    }

    fn control(&self, method: &Method, uri: &Uri) -> Result<Response<Body>> {
        let (view, query) = (self.live.now(), Query::of(uri));
        match (method, uri.path()) {
            (&Method::GET, ABOUT) => Ok(json(&*self.about)),
            (&Method::POST, drain::PATH) => Ok(json_lines(self.drain.ask())),
            (&Method::GET, rolling::PATH) => Ok(json(&rolling::serve(&view))),
            (&Method::GET, tap::PATH) => tap::serve(&query, &self.controls, &view).map(json_lines),
            (&Method::POST, path @ (restrain::PAUSE | restrain::THROTTLE | restrain::RESUME)) => {
                restrain::serve(path, &query, &self.controls, &view).map(|change| json(&change))
            }
            (_, path) => Err(Error::retry(format_args!("it has no control {method} {path}"))),
        }
    }
}

fn json(value: &impl Serialize) -> Response<Body> {
    as_json(StatusCode::OK, value)
}

/// The lines must keep coming, since only a write shows that the client has gone.
fn json_lines(lines: impl Stream<Item = String> + Send + 'static) -> Response<Body> {
    let frames = lines.map(|line| Ok(Frame::data(line.into())));
    let mut response = reply(StatusCode::OK, "application/jsonl", "").map(|_| StreamBody::new(frames).boxed_unsync());
    response.extensions_mut().insert(Lasting);
    response
}
