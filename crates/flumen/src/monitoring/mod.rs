//! The monitoring port: Flume's `/metrics`, Prometheus, health and the status page. Also the webhook.

mod health;
mod json;
mod page;
mod prometheus;
mod query;
mod routes;
pub mod server;
mod webhook;

pub use query::Query;
pub use routes::Routes;
pub use webhook::Webhook;

use flumen_core::component::Launch;
use flumen_core::env::Listener;
use flumen_core::settings::{Check, Section, Settings};
use flumen_core::{Doing, Env, Result, settings};

const TARGET: &str = "monitoring";
const TYPE_KEY: &str = "flume.monitoring.type";

settings! {
    /// Read from the `-D` options.
    pub struct Http as "http" | "org.apache.flume.instrumentation.http.HTTPMetricsServer" {
        host: String = "flume.monitoring.bind" or "0.0.0.0",
        port: u16 = "flume.monitoring.port" or "41414",
        pub token_file: Option<std::path::PathBuf> = "flume.monitoring.tokenFile",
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
            let of_webhook = section.keys_matching(webhook::KEYS);
            for key in section.keys_matching("flume.monitoring.*").iter().filter(|key| !of_webhook.contains(key)) {
                section.warn(key, format_args!("is ignored, as -D{TYPE_KEY} is not set"), "set that to http");
            }
        }
    }
    None
}

/// Takes the port, if monitoring is asked for. Problems in the properties were reported with the configuration's.
pub async fn listen(launch: &Launch, env: &Env) -> Result<Option<Box<dyn Listener>>> {
    let Some(Http { host, port, .. }) = read(&mut section(launch)) else { return Ok(None) };
    let listener = env.net.listen(&host, port).await.doing(|| format!("cannot serve /metrics on {host}:{port}"))?;
    log::info!(target: TARGET, "serving the status page and /metrics at http://{}/", listener.address()?);
    Ok(Some(listener))
}
