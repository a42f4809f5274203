//! Sends the messages in order, each until it is taken. Of the URL, the log shows only the server.

use super::Webhook;
use super::alarms::{Alert, Change};
use crate::monitoring::TARGET;
use flumen_core::retry::Backoff;
use flumen_core::watch::Watch;
use flumen_http::client::Connection;
use flumen_status::{Role, Snapshot};
use hyper::Request;
use hyper::body::Bytes;
use hyper::header::CONTENT_TYPE;
use serde::Serialize;
use std::collections::VecDeque;
use std::time::Duration;

const MOST_WAITING: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The statuses that blame one message, which must not hold back the others.
const BAD_MESSAGE: [u16; 3] = [400, 413, 422];

#[derive(Serialize)]
pub struct Message {
    /// What a chat shows.
    text: String,
    status: &'static str,
    alert: Alert,
    agent: String,
    host: String,
    role: Role,
    component: String,
    summary: String,
    since_ms: i64,
    at_ms: i64,
}

impl Message {
    pub fn of(Change { alert, role, component, is_firing, since_ms, summary }: Change, snapshot: &Snapshot) -> Self {
        let (agent, host, at_ms) = (snapshot.agent.clone(), snapshot.host.clone(), snapshot.at_ms);
        let status = if is_firing { "firing" } else { "resolved" };
        let text = format!("[{}] flumen {agent} on {host}: {summary}", status.to_uppercase());
        // In Slack's markup, these three would let an error's text make links and call people.
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        Self { text, status, alert, agent, host, role, component, summary, since_ms, at_ms }
    }
}

#[derive(Default)]
pub struct Outbox(Watch<VecDeque<Message>>);

impl Outbox {
    pub fn push(&self, message: Message) {
        log::info!(target: TARGET, "alert {}: {}", message.status, message.summary);
        self.0.update(|waiting| {
            if waiting.len() == MOST_WAITING {
                log::warn!(target: TARGET, "{MOST_WAITING} alerts wait for the webhook, so the oldest is dropped");
                waiting.pop_front();
            }
            waiting.push_back(message);
        });
    }

    pub async fn post_to(&self, Webhook { url, tls, .. }: Webhook) {
        let context = crate::launch::context(Role::Sink, "webhook");
        let mut connection = Connection::new(url.origin.clone(), tls, PATIENCE, context);
        loop {
            self.0.wait_for(|waiting| !waiting.is_empty()).await;
            let body = Bytes::from(serde_json::to_vec(&self.0.lock().pop_front()).expect("its keys are strings"));
            let request = Request::post(url.target.clone()).header(CONTENT_TYPE, "application/json").body(body);
            let (request, mut backoff) = (request.expect("its parts are valid"), Backoff::up_to(LONGEST_PAUSE));
            loop {
                let reply = connection.send("an alert", &request, PATIENCE, 0).await;
                connection.disconnect();
                let failure = match reply.map(|reply| reply.status()) {
                    Ok(status) if status.is_success() => break,
                    Ok(status) if BAD_MESSAGE.contains(&status.as_u16()) => {
                        log::error!(target: TARGET, "the webhook at {} refuses an alert with {status}", url.origin);
                        break;
                    }
                    Ok(status) => format!("it answers {status}"),
                    Err(error) => error.to_string(),
                };
                log::warn!(target: TARGET, "cannot post an alert to {}: {failure}; will retry", url.origin);
                backoff.wait().await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_errors_text_calls_nobody_in_a_chat() {
        let (component, summary) = ("c1".into(), "<!channel> & co".into());
        let change =
            Change { alert: Alert::Stall, role: Role::Channel, component, is_firing: true, since_ms: 0, summary };
        let message = Message::of(change, &Snapshot { agent: "a1".into(), host: "h".into(), ..Snapshot::default() });
        assert_eq!(message.text, "[FIRING] flumen a1 on h: &lt;!channel&gt; &amp; co");
        assert_eq!(message.summary, "<!channel> & co");
    }
}
