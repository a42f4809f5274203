//! A running agent's drain, as `flumen drain` asks for it and follows it.

use super::client::{Client, Lines};
use crate::monitoring::server::line_of;
use crate::systemd;
use flumen_agent::{Agent, WorkLeft};
use flumen_core::Result;
use flumen_core::component::Stop;
use futures_util::Stream;
use hyper::Method;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

pub(super) const PATH: &str = "/control/drain";
const REPORT_PERIOD: Duration = Duration::from_millis(50);
/// For the commands to read the last report, before the agent exits.
const TIME_TO_HEAR: Duration = Duration::from_secs(2);

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct DrainReport {
    #[serde(with = "Left")]
    pub left: WorkLeft,
    pub is_final: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "WorkLeft")]
struct Left {
    measure: u64,
    lines: Vec<String>,
}

impl Client {
    pub async fn drain(&self) -> Result<Lines<DrainReport>> {
        self.follow(Method::POST, PATH).await
    }
}

#[derive(Clone, Default)]
pub struct Drain {
    asked: Stop,
    progress: watch::Sender<DrainReport>,
}

impl Drain {
    pub(super) fn ask(&self) -> impl Stream<Item = String> + use<> {
        self.asked.cancel();
        futures_util::stream::unfold(self.progress.subscribe(), async |progress| {
            sleep(REPORT_PERIOD).await;
            let latest = line_of(&*progress.borrow());
            Some((latest, progress))
        })
    }

    pub async fn asked(&self) {
        self.asked.cancelled().await;
    }

    /// Returns whether the agent is empty. It must not be cancelled, so it asks whether to go on.
    pub async fn run(&self, agent: &mut Agent, goes_on: impl Fn() -> bool) -> bool {
        log::info!("draining: the intake stops, and the agent exits when all is delivered");
        systemd::status("draining");
        agent.begin_drain();
        while let left = agent.work_left()
            && !left.lines.is_empty()
        {
            if !goes_on() {
                return false;
            }
            self.progress.send_replace(DrainReport { left, is_final: false });
            sleep(REPORT_PERIOD).await;
            agent.move_sinks_on().await;
        }
        true
    }

    /// Follows [`Self::run`].
    pub async fn end(&self, agent: Agent) {
        let left = WorkLeft { measure: 0, lines: agent.end_drain().await };
        self.progress.send_replace(DrainReport { left, is_final: true });
        let _ = timeout(TIME_TO_HEAR, self.progress.closed()).await;
    }
}
