//! What anybody who reaches the monitoring port may read.

use super::health::{self, Status};
use super::server::{Body, JSON, as_json, refusal, reply};
use super::{Query, json, page, prometheus};
use flumen_core::Env;
use flumen_status::Monitor;
use hyper::{Method, Response, StatusCode, Uri};

#[derive(Clone)]
pub struct Routes(Monitor);

impl Routes {
    pub fn new(monitor: Monitor) -> Self {
        Self(monitor)
    }

    /// Like Flume, it treats all methods alike but two.
    pub async fn respond(&self, method: &Method, uri: &Uri) -> Response<Body> {
        let (monitor, ok) = (&self.0, StatusCode::OK);
        match uri.path() {
            _ if matches!(*method, Method::TRACE | Method::OPTIONS) => refusal(StatusCode::FORBIDDEN, "Forbidden"),
            path if path.eq_ignore_ascii_case("/metrics") => reply(ok, JSON, json::render(&monitor.stats())),
            "/metrics/prometheus" => {
                reply(ok, prometheus::CONTENT_TYPE, prometheus::render(&monitor.snapshot(), &monitor.stats()))
            }
            "/health" => {
                let health = health::judge(&monitor.snapshot(), Env::real().now_ms());
                as_json(if health.status == Status::Failing { StatusCode::SERVICE_UNAVAILABLE } else { ok }, &health)
            }
            "/status" => match Query::of(uri).get("at") {
                Some(time) => self.past(time).await,
                None => as_json(ok, &*monitor.snapshot()),
            },
            "/status/hour" => as_json(ok, &monitor.hour()),
            path => match page::file(path) {
                Some((content_type, text)) => reply(ok, content_type, text),
                None => refusal(StatusCode::NOT_FOUND, "Not found"),
            },
        }
    }

    async fn past(&self, time: &str) -> Response<Body> {
        let Ok(ms) = time.parse() else {
            return refusal(StatusCode::BAD_REQUEST, "at must be a time, in milliseconds since 1970");
        };
        match self.0.at(ms).await {
            Ok(past) => as_json(StatusCode::OK, &past),
            Err(error) => refusal(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}
