//! Posts alerts to a URL, for those who have no Prometheus.

mod alarms;
mod poster;

use alarms::Alarms;
use flumen_core::settings;
use flumen_core::settings::{Check, Seconds, Secret, Section, Settings};
use flumen_http::client::Url;
use flumen_status::Monitor;
use flumen_tls::ClientTls;
use poster::{Message, Outbox};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const KEYS: &str = "flume.monitoring.webhook.*";
const URL_KEY: &str = "flume.monitoring.webhook.url";
const URL_FILE_KEY: &str = "flume.monitoring.webhook.urlFile";
const LONGEST_URL_FILE: u64 = 16 << 10;
/// How often the agent is looked at in the time that trouble must last, or be gone.
const LOOKS: u32 = 6;
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

settings! {
    struct Place as "webhook" {
        url: Option<Secret> = "flume.monitoring.webhook.url",
        url_file: Option<PathBuf> = "flume.monitoring.webhook.urlFile",
    }
}

settings! {
    struct Limits as "webhook" {
        fill_percent: u64 = "flume.monitoring.webhook.fillPercent" or "80",
        disk_megabytes: u64 = "flume.monitoring.webhook.diskMegabytes" or "1000",
        fire_after: Seconds = "flume.monitoring.webhook.fireAfter" or "60",
        clear_after: Seconds = "flume.monitoring.webhook.clearAfter" or "120",
    }
}

impl Check for Place {}

impl Check for Limits {
    fn check(&self, section: &mut Section) {
        if !(1..=100).contains(&self.fill_percent) {
            section.error("flume.monitoring.webhook.fillPercent", "must be from 1 to 100", "");
        }
    }
}

pub struct Webhook {
    url: Url,
    tls: ClientTls,
    limits: Limits,
}

impl Webhook {
    /// `None` if there is to be none, or the section has errors.
    pub fn read(section: &mut Section) -> Option<Self> {
        let (place, limits) = (Place::read(section), Limits::read_checked(section));
        let known = Vec::from_iter(Place::SPEC.names().chain(Limits::SPEC.names()));
        for key in section.keys_matching(KEYS) {
            if !known.contains(&&*key) {
                let names = Vec::from_iter(known.iter().map(|name| &name[KEYS.len() - 1..])).join(", ");
                section.warn(&key, "is unknown, and ignored", format_args!("the webhook has {names}"));
            } else if !section.is_set(URL_KEY) && !section.is_set(URL_FILE_KEY) {
                section.warn(&key, "is ignored, as the webhook has no URL", format_args!("set -D{URL_FILE_KEY}"));
            }
        }
        let (key, url) = match place? {
            Place { url: None, url_file: None } => return None,
            Place { url: Some(url), url_file: None } => (URL_KEY, parse(url.text())),
            Place { url: None, url_file: Some(file) } => (URL_FILE_KEY, read_url(&file)),
            Place { .. } => (URL_KEY, Err(format!("cannot be set beside -D{URL_FILE_KEY}"))),
        };
        let url = url.map_err(|message| section.error(key, message, "")).ok()?;

        // Only Java's global properties apply, so the section is empty.
        let mut global = Section { launch: crate::launch::get(), ..Section::default() };
        let tls = ClientTls::read_if(url.origin.is_https, &mut global);
        global.problems.iter().for_each(|it| section.error(key, format_args!("{}: {}", it.key, it.message), &it.fix));
        Some(Self { url, tls: tls?, limits: limits? })
    }

    /// A receiver that is slow or down does not hold up the looking, so what it gets later is still true to the times.
    pub async fn run(self, monitor: Monitor) {
        log::info!(target: super::TARGET, "posting alerts to {}", self.url.origin);
        let (outbox, mut alarms) = (Outbox::default(), Alarms::new(self.limits.clone()));
        let pause = self.limits.fire_after.0.min(self.limits.clear_after.0) / LOOKS;
        let looking = async {
            loop {
                tokio::time::sleep(pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
                let snapshot = monitor.snapshot();
                alarms.look_at(&snapshot).into_iter().for_each(|change| outbox.push(Message::of(change, &snapshot)));
            }
        };
        tokio::join!(looking, outbox.post_to(self));
    }
}

fn read_url(file: &Path) -> Result<Url, String> {
    let text = std::fs::File::open(file).and_then(|file| std::io::read_to_string(file.take(LONGEST_URL_FILE)));
    let text = text.map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    parse(text.trim_start_matches('\u{feff}').trim())
}

/// The error does not quote the text, which is a secret.
fn parse(text: &str) -> Result<Url, String> {
    if text.split('/').nth(2).is_some_and(|authority| authority.contains('@')) {
        return Err("gives a URL with a user name, which flumen cannot send".into());
    }
    Url::parse(text).ok_or_else(|| "must give one http or https URL".into())
}
