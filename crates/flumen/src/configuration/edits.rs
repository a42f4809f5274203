//! Notices when a running agent's configuration changes, and makes a plan of it.

use super::file_events::FileEvents;
use super::options::Options;
use super::place::Place;
use super::{Earlier, Texts, backup};
use flumen_agent::Agent;
use flumen_config::Configuration;
use flumen_core::env::{Task, spawn};
use flumen_core::plan::Plan;
use flumen_core::{Doing, Env, Error, Result};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

/// For servers, and for changes to files that the kernel does not see, as over NFS.
const POLL_PERIOD: Duration = Duration::from_secs(30);
/// A change counts once it has lasted this long, since it may be half of an edit.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// How an agent came by its first configuration.
pub struct Origin {
    pub(super) options: Options,
    pub(super) configuration: Configuration,
    /// `None` if the last good copy stood in.
    pub(super) texts: Option<Texts>,
}

pub struct Edits {
    options: Arc<Options>,
    running: Configuration,
    edits: mpsc::Receiver<Edit>,
    _tasks: Vec<Task>,
}

pub struct Edit(Result<(Plan, Configuration)>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// Time has passed, or something has happened near a file.
    Look,
    ZooKeeper,
    Signal,
}

impl Edits {
    /// From now on SIGHUP asks for a reload.
    pub fn watch(Origin { options, configuration, texts }: Origin) -> Result<Self> {
        let (options, (wake, causes), (found, edits)) = (Arc::new(options), channel(), mpsc::channel(1));
        let (mut hang_up, mut tasks) = (signal(SignalKind::hangup())?, Vec::new());
        if let (true, [Place::ZooKeeper(node)]) = (options.reloads, &options.places[..]) {
            let wake = wake.clone();
            tasks.push(spawn(node.clone().watch(move || _ = wake.send(Cause::ZooKeeper))));
        }
        let files = FileEvents::of(options.places.iter().filter_map(Place::file).cloned().collect());
        if options.reloads {
            let wake = wake.clone();
            tasks.extend(files.follow(move || _ = wake.send(Cause::Look)).map(spawn));
        }
        tasks.push(spawn(async move {
            while hang_up.recv().await.is_some() {
                let _ = wake.send(Cause::Signal);
            }
        }));
        let watcher = Watcher { options: options.clone(), files, causes, tried: texts.map(Some) };
        let thread = std::thread::Builder::new().name("flumen-conf".into());
        thread.spawn(move || watcher.run(&found)).doing(|| "cannot start threads")?;
        Ok(Self { options, running: configuration, edits, _tasks: tasks })
    }

    /// The running configuration has proved good.
    pub async fn back_up(&self) {
        if let Some(path) = self.options.backup.clone() {
            let text = self.running.to_properties();
            if let Err(error) = Env::real().blocking(move |_| backup::save(&path, &text)).await {
                log::warn!("there is no backup of this configuration: {error}");
            }
        }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Option<Edit> {
        self.edits.recv().await
    }

    /// Returns whether the agent took it.
    pub async fn apply(&mut self, Edit(edit): Edit, agent: &mut Agent, earlier: &mut Earlier) -> bool {
        let (plan, configuration) = match edit {
            Ok((plan, configuration)) => {
                let kept = earlier.keep(&self.running, &agent.live().now().plan, &plan).await;
                (kept.map(|()| plan), Some(configuration))
            }
            Err(error) => (Err(error), None),
        };
        let (Ok(()), Some(configuration)) = (agent.reload(plan).await, configuration) else { return false };
        self.running = configuration;
        self.back_up().await;
        true
    }
}

/// It has a thread of its own, since files, servers and config filters may all take long.
struct Watcher {
    options: Arc<Options>,
    files: FileEvents,
    causes: Receiver<Cause>,
    /// What was last handed to the agent, if anything was. `Some(None)` if that was a failure to read.
    tried: Option<Option<Texts>>,
}

impl Watcher {
    fn run(mut self, found: &mpsc::Sender<Edit>) {
        while let Some(cause) = self.wait() {
            let mut now = self.options.fetch();
            if self.files.is_being_written() || cause == Cause::Look {
                now = self.settled(now);
            }
            if cause == Cause::Signal || self.is_new(&now) {
                self.tried = Some(now.as_ref().ok().cloned());
                if found.blocking_send(Edit(now.and_then(|texts| self.plan(&texts)))).is_err() {
                    return;
                }
            }
        }
    }

    /// `None` once the agent has stopped.
    fn wait(&self) -> Option<Cause> {
        let Options { places, reloads, poll_interval, .. } = &*self.options;
        let is_watched = matches!((&places[..], &self.tried), ([Place::ZooKeeper(_)], Some(Some(_))));
        let period = if *reloads && !is_watched { poll_interval.unwrap_or(POLL_PERIOD) } else { Duration::MAX };
        match self.causes.recv_timeout(period) {
            Ok(first) => Some(self.causes.try_iter().fold(first, Cause::max)),
            Err(RecvTimeoutError::Timeout) => Some(Cause::Look),
            Err(RecvTimeoutError::Disconnected) => None,
        }
    }

    fn is_new(&self, now: &Result<Texts>) -> bool {
        self.tried.as_ref().is_none_or(|tried| !self.agree(tried.as_ref(), now.as_ref().ok()))
    }

    /// Comments do not count, since a server may put the time into each answer.
    fn agree(&self, one: Option<&Texts>, other: Option<&Texts>) -> bool {
        let parse = |texts| self.options.parse(texts);
        one == other || one.zip(other).is_some_and(|(one, other)| parse(one).says_the_same_as(&parse(other)))
    }

    /// Reads again until nobody is writing, and two readings agree.
    fn settled(&mut self, mut now: Result<Texts>) -> Result<Texts> {
        while self.is_new(&now) {
            std::thread::sleep(SETTLING_TIME);
            let before = std::mem::replace(&mut now, self.options.fetch());
            let is_written = self.files.is_being_written();
            if !is_written && self.agree(before.as_ref().ok(), now.as_ref().ok()) {
                break;
            }
        }
        now
    }

    fn plan(&self, texts: &Texts) -> Result<(Plan, Configuration)> {
        let configuration = self.options.parse(texts);
        let plan = self.options.plan_or_first_error(&configuration).map_err(Error::retry)?;
        Ok((plan, configuration))
    }
}
