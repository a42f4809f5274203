//! The flumen agents that send to a source, and how far each has come. It outlives a restart, which must not make
//! the source forget a sender that is silent.

use crate::hop::Told;
use flumen_core::component::{Context, Stop, until};
use flumen_core::env::Disk;
use flumen_core::marks::{Mark, PERIOD, merge};
use flumen_core::retry::Backoff;
use flumen_core::{Doing, Error, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const FILE: &str = "senders.json";
const VERSION: u32 = 1;
/// How long a source that knows no senders gives them to connect.
const FIRST_WAIT: Duration = Duration::from_secs(5);
/// How long one that has started again gives those to connect that had been silent before.
const RETURN_WAIT: Duration = Duration::from_secs(60);
const SAVE_PERIOD: Duration = Duration::from_secs(60);
const FORGET_AFTER: Duration = Duration::from_secs(7 * 86_400);
const MOST_SENDERS: usize = 100_000;
const MOST_NAME_CHARS: usize = 200;

/// A sender's name and instance.
type Key = (String, u32);

/// Clones share it.
#[derive(Clone, Default)]
pub struct Roster(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    senders: BTreeMap<Key, Sender>,
    has_newcomer: bool,
}

struct Sender {
    marks: Vec<Mark>,
    connections: usize,
    /// When the last of them ended, or else when this source began to listen.
    left: Instant,
    /// Its silence before that.
    silent_before: Duration,
}

#[derive(Serialize, Deserialize)]
struct Saved {
    version: u32,
    /// With the seconds for which each has been silent.
    #[serde(default)]
    senders: Vec<(Told, u64)>,
}

/// Counts a sender as live until it is dropped.
pub struct Presence(Roster, Key);

impl Roster {
    /// `presence` belongs to the connection.
    pub fn hear(&self, presence: &mut Option<Presence>, Told { sender, instance, mut marks }: Told) {
        let key = (name(&sender), instance);
        presence.take_if(|presence| presence.1 != key);
        let State { senders, has_newcomer } = &mut *self.0.lock();
        if !senders.contains_key(&key) && senders.len() >= MOST_SENDERS {
            return;
        }
        let sender = senders.entry(key.clone()).or_insert_with(|| (*has_newcomer = true, Sender::new(Vec::new())).1);
        presence.get_or_insert_with(|| {
            (sender.connections, sender.silent_before) = (sender.connections + 1, Duration::ZERO);
            Presence(self.clone(), key)
        });
        if !marks.is_empty() {
            marks.iter_mut().for_each(|mark| mark.sender = name(&mark.sender));
            sender.marks = merge(marks);
        }
    }

    /// Gives the source's marks, from when it is first asked until it stops.
    pub async fn keep(self, context: Context, stop: Stop) {
        context.stats.marks().wait_for(|marks| marks.is_asked()).await;
        let mut backoff = Backoff::default();
        while let Some(Err(error)) = until(&stop, self.give_marks(&context)).await {
            log::warn!(target: context.stats.label(), "{error}; folders get no marker meanwhile");
            backoff.wait().await;
        }
    }

    async fn give_marks(&self, Context { env, stats, state_dir, .. }: &Context) -> Result<()> {
        let path = state_dir.join(FILE);
        let known = env.blocking({
            let path = path.clone();
            move |disk| load(disk, &path).doing(|| format!("cannot read {}", path.display()))
        });
        let known = known.await?;
        let first = Instant::now() + if known.is_empty() { FIRST_WAIT } else { Duration::ZERO };
        for (Told { sender, instance, marks }, seconds) in known {
            let silent = || Sender { silent_before: Duration::from_secs(seconds), ..Sender::new(marks) };
            self.0.lock().senders.entry((sender, instance)).or_insert_with(silent);
        }
        let mut save_at = first;
        loop {
            if std::mem::take(&mut self.0.lock().has_newcomer) || Instant::now() >= save_at {
                let (saved, folder, path) = (self.tidy(), state_dir.clone(), path.clone());
                let save = move |disk: &dyn Disk| {
                    let bytes = serde_json::to_vec(&saved).expect("a roster is valid JSON");
                    let written = disk.create_folders(&folder).and_then(|()| disk.replace(&path, &bytes));
                    written.doing(|| format!("cannot write {}", path.display()))
                };
                env.blocking(save).await?;
                save_at = Instant::now() + SAVE_PERIOD;
            }
            if Instant::now() >= first {
                // Java senders say nothing, and get the clock.
                let mut marks = vec![Mark::own(env.now_ms())];
                self.0.lock().senders.iter().for_each(|((name, _), sender)| marks.extend(sender.marks(name)));
                stats.marks().lock().latest = merge(marks);
            }
            sleep(PERIOD / 2).await;
        }
    }

    /// Forgets those that are long gone, and returns the others.
    fn tidy(&self) -> Saved {
        let senders = &mut self.0.lock().senders;
        let silence = |sender: &Sender| sender.silence().unwrap_or_default().saturating_add(sender.silent_before);
        senders.retain(|_, sender| silence(sender) < FORGET_AFTER);
        let save = |((name, instance), sender): (&Key, &Sender)| {
            (Told { sender: name.clone(), instance: *instance, marks: sender.marks.clone() }, silence(sender).as_secs())
        };
        Saved { version: VERSION, senders: senders.iter().map(save).collect() }
    }
}

impl Sender {
    fn new(marks: Vec<Mark>) -> Self {
        Self { marks, connections: 0, left: Instant::now(), silent_before: Duration::ZERO }
    }

    /// Only while this source has listened, since it may have been the one that was away.
    fn silence(&self) -> Option<Duration> {
        (self.connections == 0).then(|| self.left.elapsed())
    }

    /// When a relay falls silent, so do those behind it.
    fn marks(&self, name: &str) -> Vec<Mark> {
        let in_all = |now: Duration| if now < RETURN_WAIT { now } else { now.saturating_add(self.silent_before) };
        let silent_ms = self.silence().map(|silence| in_all(silence).as_millis() as u64);
        let as_seen_here = |mark: &Mark| match mark.silent_ms {
            Some(ms) => Mark { silent_ms: Some(ms.saturating_add(silent_ms.unwrap_or(0))), ..mark.clone() },
            None if silent_ms.is_some() || mark.sender.is_empty() => Mark { sender: name.into(), silent_ms, ..*mark },
            None => mark.clone(),
        };
        let unknown = self.marks.is_empty().then(|| Mark::own(i64::MIN));
        self.marks.iter().chain(&unknown).map(as_seen_here).collect()
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        if let Some(sender) = self.0.0.lock().senders.get_mut(&self.1) {
            (sender.connections, sender.left) = (sender.connections - 1, Instant::now());
        }
    }
}

fn name(told: &str) -> String {
    told.chars().filter(|letter| !letter.is_control()).take(MOST_NAME_CHARS).collect()
}

fn load(disk: &dyn Disk, path: &Path) -> Result<Vec<(Told, u64)>> {
    let bytes = match disk.read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        read => read?,
    };
    let saved: Value = serde_json::from_slice(&bytes).map_err(Error::retry)?;
    match saved["version"].as_u64().filter(|&version| version > u64::from(VERSION)) {
        Some(version) => Err(Error::retry(format_args!("it has version {version}, of a newer flumen"))),
        None => Saved::deserialize(saved).map(|saved| saved.senders).map_err(Error::retry),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_restart_gives_a_silent_sender_a_minute_and_not_a_new_deadline() {
        let sender = Sender { silent_before: Duration::from_secs(7200), ..Sender::new(vec![Mark::own(5)]) };
        for (seconds, silent_ms) in [(59, 59_000), (1, 7_260_000)] {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            let expected = Mark { sender: "web/a1".into(), past_ms: 5, silent_ms: Some(silent_ms) };
            assert_eq!(sender.marks("web/a1"), [expected]);
        }
    }
}
