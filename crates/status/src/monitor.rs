//! Samples a running agent once a second, and keeps what follows from that.
//!
//! While nothing happens, each sample would be like the last, so it rests. Any change ends that at once, and whoever
//! looks meanwhile gets a fresh sample.

use crate::collectors::{self, Collectors};
use crate::history::{self, Recorder};
use crate::hour::HourKeeper;
use crate::sampler::Sampler;
use crate::{Hour, Mark, Moment, Past, Snapshot, TARGET, reports};
use flumen_agent::{Live, Seen};
use flumen_core::env::{Task, spawn};
use flumen_core::stats::Stats;
use flumen_core::{Env, Result};
use parking_lot::{Mutex, MutexGuard};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};

const PERIOD: Duration = Duration::from_secs(1);
/// The history and the collectors' file get their regular entries that much later at most.
const LONGEST_REST: Duration = Duration::from_secs(60);
/// What waits for a slow disk. More is dropped.
const MOST_UNWRITTEN: usize = 64;
const TIME_FOR_LAST_WRITES: Duration = Duration::from_secs(2);

/// Clones share it, and sampling ends with the last.
#[derive(Clone)]
pub struct Monitor {
    shared: Arc<Shared>,
    _tasks: Arc<[Task; 2]>,
}

struct Shared {
    env: Env,
    live: Live,
    state_dir: PathBuf,
    instance: String,
    state: Mutex<State>,
    writes: mpsc::Sender<Write>,
    /// Anybody who reaches the monitoring port may ask for the past, so it is read for one at a time.
    reading: Arc<Semaphore>,
}

struct State {
    sampler: Sampler,
    collectors: Collectors,
    recorder: Recorder,
    hour: HourKeeper,
    latest: Arc<Snapshot>,
    next_due: Instant,
    /// As of `latest`.
    seen: Seen,
    is_resting: bool,
    is_stopped: bool,
}

enum Write {
    Moment(Moment),
    Collectors(Vec<u8>),
    Flush(oneshot::Sender<()>),
}

impl Monitor {
    /// The agent has locked `state_dir`.
    pub async fn start(env: Env, state_dir: &Path, live: Live) -> Self {
        let (mut collectors, file) = (Collectors::default(), state_dir.join(collectors::FILE_NAME));
        if let Ok(saved) = env.blocking(move |disk| disk.read(&file)).await {
            collectors.restore(&saved);
        }
        let (recorder, hour, latest) = Default::default();
        let (sampler, next_due, seen) = (Sampler::new(env.clone()), Instant::now(), live.seen());
        let state =
            State { sampler, collectors, recorder, hour, latest, next_due, seen, is_resting: false, is_stopped: false };
        let (writes, unwritten) = mpsc::channel(MOST_UNWRITTEN);
        let shared = Arc::new(Shared {
            instance: format!("{:08x}", flumen_core::checksum(&[state_dir.as_os_str().as_encoded_bytes()])),
            state_dir: state_dir.into(),
            state: Mutex::new(state),
            reading: Arc::new(Semaphore::new(1)),
            env,
            live,
            writes,
        });
        shared.sample(&mut shared.state.lock(), Some(Mark::Started));
        Self {
            _tasks: Arc::new([spawn(shared.clone().keep_sampling()), spawn(shared.clone().write(unwritten))]),
            shared,
        }
    }

    /// At most a second old. However many ask, one sample is taken a second.
    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.shared.fresh().latest.clone()
    }

    pub fn hour(&self) -> Hour {
        self.shared.fresh().hour.hour.clone()
    }

    /// Of the present components.
    pub fn stats(&self) -> Vec<Stats> {
        self.shared.live.now().stats().cloned().collect()
    }

    pub async fn at(&self, ms: i64) -> Result<Past> {
        let turn = self.shared.reading.clone().acquire_owned().await;
        let state_dir = self.shared.state_dir.clone();
        self.shared.env.blocking(move |disk| (history::read(disk, &state_dir, ms), turn).0).await
    }

    /// Records that the agent has stopped.
    pub async fn stop(&self) {
        self.shared.sample(&mut self.shared.state.lock(), Some(Mark::Stopped));
        let (flushed, done) = oneshot::channel();
        if self.shared.writes.try_send(Write::Flush(flushed)).is_ok() {
            let _ = timeout(TIME_FOR_LAST_WRITES, done).await;
        }
    }
}

impl Shared {
    async fn keep_sampling(self: Arc<Self>) {
        loop {
            let next_due = self.state.lock().next_due;
            sleep_until(next_due).await;
            let rest = Some(self.state.lock()).filter(|state| state.is_resting).map(|state| state.seen.clone());
            if let Some(seen) = rest {
                let _ = timeout(LONGEST_REST, self.live.changed_since(&seen)).await;
            }
            let mut state = self.state.lock();
            if state.is_stopped {
                return;
            }
            if state.next_due <= Instant::now() {
                self.sample(&mut state, None);
            }
        }
    }

    /// Outside a rest it takes no sample, so that `/health` can tell if the sampling is stuck.
    fn fresh(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock();
        if state.is_resting && state.next_due <= Instant::now() {
            self.sample(&mut state, None);
        }
        state
    }

    fn sample(&self, state: &mut State, mark: Option<Mark>) {
        if state.is_stopped {
            return;
        }
        state.is_stopped = mark == Some(Mark::Stopped);
        if state.is_resting {
            let seconds = state.next_due.elapsed().as_secs_f64();
            state.sampler.pass_over(seconds);
            state.collectors.pass_over(seconds);
            state.hour.pass_over(&state.latest, seconds);
        }
        let seen = self.live.seen();
        let view = &seen.view;
        let mut now = state.sampler.sample(view);
        now.collectors = state.collectors.sample(&view.sources, now.at_ms, now.uptime_seconds);
        reports::publish(&now, &self.instance, view.stats());
        state.hour.add(&now);
        let moments = state.recorder.observe(&now, mark).into_iter().map(Write::Moment);
        let collectors = state.collectors.take_unsaved(now.uptime_seconds, state.is_stopped).map(Write::Collectors);
        moments.chain(collectors).for_each(|write| drop(self.writes.try_send(write)));
        state.is_resting = seen == state.seen && now.is_calm() && state.collectors.are_calm(now.uptime_seconds);
        (state.latest, state.next_due, state.seen) = (Arc::new(now), Instant::now() + PERIOD, seen);
    }

    async fn write(self: Arc<Self>, mut unwritten: mpsc::Receiver<Write>) {
        let mut was_failing = false;
        while let Some(write) = unwritten.recv().await {
            let state_dir = self.state_dir.clone();
            let written = self.env.blocking(move |disk| match write {
                Write::Moment(moment) => history::append(disk, &state_dir, &moment),
                Write::Collectors(file) => Ok(disk.replace(&state_dir.join(collectors::FILE_NAME), &file)?),
                Write::Flush(flushed) => {
                    let _ = flushed.send(());
                    Ok(())
                }
            });
            let error = written.await.err();
            if let Some(error) = error.as_ref().filter(|_| !was_failing) {
                log::warn!(target: TARGET, "cannot keep the history in {}: {error}", self.state_dir.display());
            }
            was_failing = error.is_some();
        }
    }
}
