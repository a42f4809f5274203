//! Serves Flume's `/metrics`.

mod json;

use flumen_core::component::Launch;
use flumen_core::env::{Listener, Stream, Task, spawn};
use flumen_core::settings::{Check, Section, Settings};
use flumen_core::stats::Stats;
use flumen_core::{Doing, Env, Result, settings};
use hyper::header::CONTENT_TYPE;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

const TARGET: &str = "monitoring";
const TYPE_KEY: &str = "flume.monitoring.type";
/// For a request's headers and its response together. A connection serves one request.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_CONNECTIONS: usize = 64;
const LONGEST_HEAD: usize = 16 << 10;

settings! {
    /// Read from the `-D` options.
    pub struct Http as "http" | "org.apache.flume.instrumentation.http.HTTPMetricsServer" {
        host: String = "flume.monitoring.bind" or "0.0.0.0",
        port: u16 = "flume.monitoring.port" or "41414",
    }
}

impl Check for Http {}

/// The system properties.
pub fn section(launch: &Launch) -> Section {
    let properties = launch.properties.iter().map(|(name, value)| (name.as_str(), value.trim()));
    Section::of(properties.filter(|(_, value)| !value.is_empty()))
}

/// `None` if monitoring is not asked for, or the section has errors.
pub fn read(section: &mut Section) -> Option<Http> {
    let kind = section.take(TYPE_KEY);
    if kind.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(Http::SPEC.alias) || Http::SPEC.classes.contains(&&**it))
    {
        return Http::read_checked(section);
    }
    match kind {
        Some(kind) => {
            let fix = "set it to http, and let the monitor poll /metrics";
            section.error(TYPE_KEY, format_args!("flumen does not have {kind}"), fix);
        }
        None => {
            for key in section.keys_matching("flume.monitoring.*") {
                section.warn(&key, format_args!("is ignored, as -D{TYPE_KEY} is not set"), "set that to http");
            }
        }
    }
    None
}

/// Takes the port, if monitoring is asked for. Problems in the properties were reported with the configuration's.
pub async fn listen(launch: &Launch, env: &Env) -> Result<Option<Box<dyn Listener>>> {
    let Some(Http { host, port }) = read(&mut section(launch)) else { return Ok(None) };
    let listener = env.net.listen(&host, port).await.doing(|| format!("cannot serve /metrics on {host}:{port}"))?;
    log::info!(target: TARGET, "serving http://{}/metrics", listener.address()?);
    Ok(Some(listener))
}

pub async fn serve(mut listener: Box<dyn Listener>, stats: Vec<Stats>) {
    let stats: Arc<[Stats]> = stats.into();
    let mut connections = VecDeque::<Task>::new();
    loop {
        match listener.accept().await {
            Ok((stream, _)) => {
                connections.retain(|connection| !connection.is_finished());
                // The oldest gives way, so that silent clients cannot keep out one that asks.
                if connections.len() == MOST_CONNECTIONS {
                    connections.pop_front();
                }
                connections.push_back(spawn(exchange(stream, stats.clone())));
            }
            Err(error) => {
                log::warn!(target: TARGET, "cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn exchange(stream: Box<dyn Stream>, stats: Arc<[Stats]>) {
    let service = hyper::service::service_fn(|request| {
        std::future::ready(respond(request.method(), request.uri().path(), &stats))
    });
    let mut server = hyper::server::conn::http1::Builder::new();
    server.keep_alive(false).half_close(true).max_buf_size(LONGEST_HEAD);
    let connection = server.serve_connection(TokioIo::new(stream), service);
    if let Ok(Err(error)) = tokio::time::timeout(EXCHANGE_TIMEOUT, connection).await {
        log::debug!(target: TARGET, "{error}");
    }
}

fn respond(method: &Method, path: &str, stats: &[Stats]) -> hyper::http::Result<Response<String>> {
    let (status, content_type, body) = if matches!(*method, Method::TRACE | Method::OPTIONS) {
        (StatusCode::FORBIDDEN, "text/plain", "Forbidden\n".into())
    } else if path.eq_ignore_ascii_case("/metrics") {
        (StatusCode::OK, "application/json;charset=utf-8", json::render(stats))
    } else if path == "/" {
        (StatusCode::OK, "text/html;charset=utf-8", "<a href=\"./metrics\">Metrics</a>\n".into())
    } else {
        (StatusCode::NOT_FOUND, "text/plain", "Not found\n".into())
    };
    Response::builder().status(status).header(CONTENT_TYPE, content_type).body(body)
}
