//! The http sink: one POST for each event.

mod client;
mod statuses;

use async_trait::async_trait;
use client::{Client, Endpoint};
use flumen_core::component::{Context, Delivery, Describe, Notebook, Progress, SetAside, Sink, SinkSettings, Trial};
use flumen_core::settings::{Check, Millis, Prefixed, Section, Value};
use flumen_core::{Doing, Error, Result, settings};
use hyper::StatusCode;
use hyper::header::HeaderValue;
use statuses::Verdict;
use std::sync::Arc;
use std::time::Duration;

/// For one event, before it counts as refused or the sink as failing.
const TRIES: usize = 3;
/// When so many events in a row are refused, the fault may not be theirs.
const SUSPICIOUS_REFUSALS: usize = 100;
const PAUSE: Duration = Duration::from_secs(1);

settings! {
    /// Posts the body of each event to a URL.
    pub struct HttpSink as "http" | "org.apache.flume.sink.http.HttpSink" {
        /// Where to post. An `https` URL turns TLS on.
        endpoint: Endpoint = "endpoint",
        /// Milliseconds to wait for a connection.
        connect_timeout: Millis = "connectTimeout" or "5000",
        /// Milliseconds to wait for a reply, plus 10 for each KiB of the body.
        request_timeout: Millis = "requestTimeout" or "5000",
        /// The `Content-Type` of each request.
        content_type: Header = "contentTypeHeader" or "text/plain",
        /// The `Accept` of each request.
        accept: Header = "acceptHeader" or "text/plain",
        /// Whether an event is sent again after a status that is not a success.
        default_rollback: bool = "defaultRollback" or "true",
        /// Whether the sink pauses after a status that is not a success.
        default_backoff: bool = "defaultBackoff" or "true",
        /// Whether an event that is not sent again after such a status counts as delivered. If not, it is a dead letter.
        default_counts: bool = "defaultIncrementMetrics" or "false",
        /// `defaultRollback` for one status, such as `404`, or for a class, such as `4XX`. It also binds a success.
        rollback: Prefixed<bool> = "rollback.*",
        /// Likewise for `defaultBackoff`.
        backoff: Prefixed<bool> = "backoff.*",
        /// Likewise for `defaultIncrementMetrics`. A success always counts.
        counts: Prefixed<bool> = "incrementMetrics.*",
    }
}

#[derive(Clone, Debug)]
struct Header(HeaderValue);

impl Value for Header {
    const EXPECTS: &'static str = "text without control characters";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        HeaderValue::from_bytes(text.as_bytes()).map(Self).map_err(|_| String::new())
    }
}

impl Check for HttpSink {
    fn check(&self, section: &mut Section) {
        for (key, timeout) in [("connectTimeout", self.connect_timeout), ("requestTimeout", self.request_timeout)] {
            if timeout.0.is_zero() {
                section.error(key, "must be at least 1", "");
            }
        }
        self.check_statuses(section);
    }
}

impl Describe for HttpSink {
    fn place(&self) -> String {
        self.endpoint.to_string()
    }

    fn trials(&self, context: &Context) -> Vec<Trial> {
        let mut client = Client::new(self.clone(), context.clone());
        let connecting = async move { Ok(client.connection.connect().await?) };
        vec![Trial::new(format_args!("connect to {}", self.endpoint), connecting)]
    }
}

#[async_trait]
impl SinkSettings for HttpSink {
    async fn start(&self, context: Context, _: Arc<dyn Notebook>) -> Result<Box<dyn Sink>> {
        let client = Client::new(self.clone(), context);
        Ok(Box::new(Poster { client, progress: Progress::default(), refusals_in_a_row: 0 }))
    }
}

struct Poster {
    client: Client,
    progress: Progress,
    refusals_in_a_row: usize,
}

impl Poster {
    /// Returns the status with which the event was refused for good, if it was.
    async fn deliver(&mut self, body: &[u8]) -> Result<Option<StatusCode>> {
        let mut tries = 0;
        loop {
            let reply = self.client.post(body).await?;
            let (verdict, pauses) = self.client.settings.verdict(reply.status);
            tries += 1;
            let refusal = match verdict {
                Verdict::Delivered => None,
                Verdict::Refused => Some(reply.status),
                Verdict::BadBody if tries == TRIES => return Ok(Some(reply.status)),
                Verdict::Again if pauses || tries == TRIES => return Err(Error::retry(reply)),
                Verdict::BadBody | Verdict::Again => continue,
            };
            if pauses {
                tokio::time::sleep(PAUSE).await;
            }
            return Ok(refusal);
        }
    }

    async fn deliver_all(&mut self, deliveries: &[Delivery], aside: &mut SetAside) -> Result<()> {
        let mut batches = Vec::new();
        for delivery in deliveries {
            let (id, batch) = (delivery.stamp.id, delivery.unpack(&self.client.context.env, aside).await);
            for event in self.progress.start_of(id)..batch.len() {
                if batch.body(event).is_empty() {
                    self.progress.refuse(id, event, "has an empty body".into());
                    continue;
                }
                let Some(status) = self.deliver(batch.body(event)).await? else {
                    self.refusals_in_a_row = 0;
                    self.progress.advance(id, event + 1);
                    continue;
                };
                self.progress.refuse(id, event, format!("was refused with {status}"));
                self.refusals_in_a_row += 1;
                // Failing makes it known, and slows the sink down, yet never blocks the channel for good.
                if self.refusals_in_a_row >= SUSPICIOUS_REFUSALS
                    && self.client.settings.verdict(status).0 == Verdict::BadBody
                {
                    return Err(Error::retry(format_args!("it refuses every event, with {status}")));
                }
            }
            batches.push(batch);
        }
        self.progress.finish(deliveries, &batches, aside);
        Ok(())
    }
}

#[async_trait]
impl Sink for Poster {
    async fn open(&mut self) -> Result<()> {
        self.client.connection.connect().await.doing(|| format!("cannot connect to {}", self.client.settings.endpoint))
    }

    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()> {
        self.deliver_all(&deliveries, aside).await.doing(|| format!("cannot post to {}", self.client.settings.endpoint))
    }

    fn abandon(&mut self) {
        self.client.connection.disconnect();
    }

    async fn close(&mut self) {
        self.client.connection.disconnect();
    }
}
