//! How `flumen drain` reaches a running agent.
//!
//! The agent locks a file in its state folder. The kernel names the process that holds it, so no stale number can
//! lead to a stranger. That process drains on SIGUSR1, and reports in another file.

use flumen_agent::{Agent, WorkLeft};
use flumen_core::{Doing, Env, Error, Result};
use rustix::process::{Flock, FlockType, Signal, fcntl_getlk, kill_process};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

const LOCK: &str = "process.lock";
const PROGRESS: &str = "drain-progress";
const REPORT_PERIOD: Duration = Duration::from_millis(100);

/// Lets commands find this process until it ends. It must be listening for SIGUSR1.
pub fn register(state_dir: &Path) {
    let _ = fs::remove_file(state_dir.join(PROGRESS));
    let path = state_dir.join(LOCK);
    match Env::real().disk.try_lock_as_java(&path).and_then(|lock| lock.ok_or(io::ErrorKind::ResourceBusy.into())) {
        Ok(lock) => std::mem::forget(lock),
        Err(error) => log::warn!("cannot lock {}: {error}; `flumen drain` will not find this agent", path.display()),
    }
}

fn holder(state_dir: &Path) -> Result<Option<Flock>> {
    let path = state_dir.join(LOCK);
    let held = match fs::File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.and_then(|file| Ok(fcntl_getlk(file, &FlockType::WriteLock.into())?)),
    };
    held.doing(|| format!("cannot read {}", path.display()))
}

pub fn is_running(state_dir: &Path) -> Result<bool> {
    holder(state_dir).map(|held| held.is_some())
}

/// Returns whether there is an agent to ask.
pub fn ask_to_drain(state_dir: &Path) -> Result<bool> {
    let Some(held) = holder(state_dir)? else { return Ok(false) };
    let elsewhere = || Error::retry("the agent runs in another container or on another host; run the command there");
    let pid = held.pid.ok_or_else(elsewhere)?;
    kill_process(pid, Signal::USR1).map_err(io::Error::from).doing(|| format!("cannot signal process {pid}"))?;
    log::info!("asked the agent, process {pid}, to drain");
    Ok(true)
}

/// The agent's side. Returns once the agent is empty.
pub async fn drain(agent: &Agent, state_dir: &Path) {
    log::info!("draining: the intake stops, and the agent exits when all is delivered");
    agent.begin_drain();
    let mut reported = None;
    loop {
        let left = agent.work_left();
        let is_empty = left.lines.is_empty();
        if reported.as_ref() != Some(&left) {
            reported = Some(left.clone());
            Progress { left, is_final: false }.write(state_dir).await;
        }
        if is_empty {
            return;
        }
        tokio::time::sleep(REPORT_PERIOD).await;
    }
}

/// Follows [`drain`].
pub async fn end_drain(agent: Agent, state_dir: &Path) {
    let left = WorkLeft { measure: 0, lines: agent.end_drain().await };
    Progress { left, is_final: true }.write(state_dir).await;
}

#[derive(Default)]
pub struct Progress {
    pub left: WorkLeft,
    pub is_final: bool,
}

impl Progress {
    /// The default until the agent has reported.
    pub fn read(state_dir: &Path) -> Self {
        let text = fs::read(state_dir.join(PROGRESS)).unwrap_or_default();
        let (is_final, measure, lines) = serde_json::from_slice(&text).unwrap_or_default();
        Self { left: WorkLeft { measure, lines }, is_final }
    }

    async fn write(self, state_dir: &Path) {
        let text = serde_json::json!([self.is_final, self.left.measure, self.left.lines]).to_string();
        let path = state_dir.join(PROGRESS);
        if let Err(error) = Env::real().blocking(move |disk| disk.replace(&path, text.as_bytes())).await {
            log::warn!("cannot report the drain's progress in {}: {error}", state_dir.display());
        }
    }
}
