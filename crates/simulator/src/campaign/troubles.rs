//! What strikes the agents while the applications write.

use super::properties::{CHANNELS, LOG_NAMES};
use super::scenario::Trouble;
use super::story::{Story, alongside};
use crate::{Crash, Failing, NetFault};
use flumen_core::stats::EVENT_PUT_SUCCESS;
use futures_util::future::{join, join_all};
use std::io;
use std::path::Path;
use std::time::Duration;
use tokio::time::sleep;

impl Story<'_> {
    /// Every agent is down when this returns.
    pub async fn suffer(&self, trouble: Trouble) -> io::Result<()> {
        match trouble {
            Trouble::Crashes => self.crashes().await,
            Trouble::Network => self.network_faults().await,
            Trouble::Reloads => {
                self.nodes.iter().for_each(|node| _ = node.edits.replace(Some(self.world.fork_rng())));
                self.crashes().await;
            }
            Trouble::InTurn => self.in_turn().await,
            Trouble::OneAway => self.one_away().await,
            Trouble::FullDisk => self.full_disk().await?,
            Trouble::FailingDisk => self.failing_disk().await,
            Trouble::BlockedFolder => self.blocked_folder().await?,
        }
        self.quiet.set(true);
        Ok(())
    }

    async fn crashes(&self) {
        let lives = self.world.fork_rng().u32(4..30);
        join_all(self.nodes.iter().map(|node| node.crash_repeatedly(lives, self.world.fork_rng()))).await;
    }

    async fn network_faults(&self) {
        let mut rng = self.world.fork_rng();
        let strike = async {
            loop {
                let delay = NetFault::Delay(Duration::from_millis(rng.u64(500..6000)));
                self.world
                    .arm_net_fault(Some((rng.u32(..12), [NetFault::Cut, NetFault::Silence, delay][rng.usize(..3)])));
                sleep(Duration::from_millis(rng.u64(200..3000))).await;
            }
        };
        let live = async {
            // First with no crash to help, which would start everything afresh.
            let lives = self.start_all().await;
            sleep(Duration::from_secs(15)).await;
            self.wait_for_lines("through network faults", |_| true).await;
            lives.into_iter().for_each(|life| life.end(Crash::PowerCut));
            self.crashes().await;
        };
        alongside(live, strike).await;
        self.world.arm_net_fault(None);
    }

    async fn in_turn(&self) {
        let ([collector, members @ ..], mut rng) = (&self.nodes[..], self.world.fork_rng()) else { unreachable!() };
        let mut lives: std::collections::VecDeque<_> =
            join_all(members.iter().map(|node| node.start(None))).await.into();
        let (turns, collector_lives) = (rng.usize(4..20), rng.u32(..12));
        let turns = async {
            for node in members.iter().cycle().take(turns) {
                lives.pop_front().expect("one life for each").meet_any_end(&mut rng).await;
                node.stay_down(&mut rng).await;
                lives.push_back(node.start(None).await);
            }
        };
        let collecting = async {
            collector.crash_repeatedly(collector_lives, self.world.fork_rng()).await;
            collector.start(None).await
        };
        let ((), last) = join(turns, collecting).await;
        lives.into_iter().chain([last]).for_each(|life| life.end(Crash::PowerCut));
    }

    async fn one_away(&self) {
        let mut rng = self.world.fork_rng();
        self.crashes().await;
        let mut lives = self.start_all().await;
        lives.remove(if rng.u8(..3) == 0 { 2 } else { 1 }).meet_any_end(&mut rng).await;
        sleep(Duration::from_secs(2)).await;
        self.quiet.set(true);
        self.wait_for_lines("while one aggregator is away", |_| true).await;
        for life in lives {
            life.stop_and_cut_power().await;
        }
    }

    /// A foreign file takes all that is free under the file channel, or nearly all.
    async fn full_disk(&self) -> io::Result<()> {
        const CAPACITY: u64 = 1 << 30;
        let (node, mut rng) = (&self.nodes[0], self.world.fork_rng());
        let (disk, foreign) = (node.host.disk(), Path::new(CHANNELS).join("foreign"));
        node.start(None).await.stop().await;
        node.host.set_capacity(Path::new(CHANNELS), CAPACITY)?;
        node.crash_repeatedly(rng.u32(..4), rng.fork()).await;

        let life = node.start(None).await;
        sleep(Duration::from_millis(rng.u64(..2000))).await;
        let spare = [0, rng.u64(..20_000)][rng.usize(..2)];
        log::info!(target: "simulator", "filling the disk but for {spare} bytes");
        disk.replace(&foreign, &[])?;
        let file = disk.open(&foreign, flumen_core::env::Open::Write)?;
        file.set_len(disk.free_bytes(&foreign)? - spare).and_then(|()| file.sync())?;
        drop(file);
        life.meet_any_end(&mut rng).await;
        node.crash_repeatedly(rng.u32(..15), rng.fork()).await;

        let life = node.start(None).await;
        let accepted = node.total(EVENT_PUT_SUCCESS) as usize;
        let arrived = || self.destinations[0].counts(&self.written.borrow(), false).into_iter().sum::<u32>() as usize;
        self.wait_until("the channel does not drain on a full disk", || arrived() >= accepted).await;
        sleep(Duration::from_millis(rng.u64(..3000))).await;
        log::info!(target: "simulator", "freeing the disk");
        disk.remove(&foreign).and_then(|()| disk.sync_folder(Path::new(CHANNELS)))?;
        self.wait_for_lines("once the disk has room again", |_| true).await;
        life.meet_any_end(&mut rng).await;
        Ok(())
    }

    async fn failing_disk(&self) {
        let (node, mut rng) = (&self.nodes[0], self.world.fork_rng());
        let failing = [Failing::Writes, Failing::Syncs, Failing::SyncsForGood][rng.usize(..3)];
        let spells = async {
            loop {
                let spell = rng.bool().then(|| (failing, [3, 20, 100][rng.usize(..3)]));
                log::info!(target: "simulator", "failing: {spell:?}");
                node.host.set_failing(spell);
                sleep(Duration::from_millis(rng.u64(..1500))).await;
            }
        };
        node.may_refuse.set(true);
        alongside(self.crashes(), spells).await;
        node.may_refuse.set(false);
        node.host.set_failing(None);
    }

    /// A file stands where the second log's folder belongs.
    async fn blocked_folder(&self) -> io::Result<()> {
        let (node, mut rng) = (&self.nodes[0], self.world.fork_rng());
        let (disk, top) = (node.host.disk(), &self.destinations[0].folders[0].1);
        disk.create_folders(top)?;
        disk.replace(&top.join(LOG_NAMES[1]), &[])?;
        self.crashes().await;
        let life = node.start(None).await;
        self.wait_for_lines("beside a blocked folder", |log| log == LOG_NAMES[0]).await;
        log::info!(target: "simulator", "unblocking the folder");
        disk.remove(&top.join(LOG_NAMES[1])).and_then(|()| disk.sync_folder(top))?;
        if rng.bool() {
            self.wait_for_lines("once the folder works again", |_| true).await;
        }
        life.meet_any_end(&mut rng).await;
        self.crashes().await;
        Ok(())
    }
}
