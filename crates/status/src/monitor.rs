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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Cause;
    use flumen_agent::{Agent, Options};
    use flumen_channels::MemoryChannel;
    use flumen_core::plan::{Plan, PlannedChannel};
    use flumen_core::settings::{Section, Settings};
    use flumen_core::stats::EVENT_PUT_SUCCESS;
    use tokio::time::sleep;

    /// An agent with one channel, which has been idle for half a minute.
    async fn rested(dir: &tempfile::TempDir) -> (Agent, Monitor) {
        let settings = Arc::new(MemoryChannel::read_checked(&mut Section::default()).unwrap());
        let channel = PlannedChannel { name: "c1".into(), type_name: "memory", settings, properties: [].into() };
        let options = Options { env: Env::real(), state_dir: dir.path().into(), launch: Arc::default() };
        let agent = Agent::start(&Plan { channels: vec![channel], ..Plan::default() }, options).await.unwrap();
        let monitor = Monitor::start(Env::real(), dir.path(), agent.live()).await;
        sleep(Duration::from_millis(30_500)).await;
        (agent, monitor)
    }

    /// Unlike [`Monitor::snapshot`], it takes no sample.
    fn unasked(monitor: &Monitor) -> Arc<Snapshot> {
        monitor.shared.state.lock().latest.clone()
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_agent_is_not_sampled_and_yet_looks_fresh_and_has_its_whole_hour() {
        let dir = tempfile::tempdir().unwrap();
        let (_agent, monitor) = rested(&dir).await;
        assert!(unasked(&monitor).uptime_seconds < 3.0);
        assert_eq!((monitor.snapshot().uptime_seconds as u64, monitor.hour().at_ms.len()), (30, 7));
        sleep(Duration::from_secs(600)).await;
        assert!(unasked(&monitor).uptime_seconds >= 570.0, "the history needs a sample now and then");
        assert_eq!(monitor.hour().series[0].rate, [0.0; 127]);
    }

    #[tokio::test(start_paused = true)]
    async fn the_first_rate_after_a_rest_is_over_five_seconds_and_returns_to_zero() {
        let dir = tempfile::tempdir().unwrap();
        let (agent, monitor) = rested(&dir).await;
        agent.stats()[0].add(EVENT_PUT_SUCCESS, 500);
        sleep(Duration::from_millis(10)).await;
        assert_eq!(unasked(&monitor).components[0].rate.round(), 100.0);
        sleep(Duration::from_secs(30)).await;
        let last = unasked(&monitor);
        assert_eq!((last.components[0].rate, last.uptime_seconds < 40.0), (0.0, true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_fault_during_a_rest_is_found_in_time_although_nobody_looks_and_nothing_more_changes() {
        let dir = tempfile::tempdir().unwrap();
        let (agent, monitor) = rested(&dir).await;
        agent.stats()[0].failing("broken");
        sleep(Duration::from_millis(3000)).await;
        assert_eq!(Vec::from_iter(unasked(&monitor).findings.iter().map(|it| it.cause)), [Cause::Failing]);
    }
}
