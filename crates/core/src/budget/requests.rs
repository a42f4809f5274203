//! The memory that all connections of a source may fill with requests that no channel has taken yet.

use super::{Budget, MEMORY_PROPERTY};
use crate::component::Context;
use crate::fair::FairLine;
use crate::limits::{KIB, MAX_BATCH_BYTES, MIB, in_units};
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

/// On a roomy machine. Elsewhere each byte takes as many permits as the budget's divisor.
const ALLOWED_BYTES: usize = 32 * MIB;
/// A connection reads one frame at a time, so frames this small are bounded by the number of connections.
const FREE_BYTES: usize = 16 * KIB;
/// Larger frames pass one at a time, on the overdraft, so that a few of them cannot crowd out all the others.
const LARGE_BYTES: usize = 4 * MIB;
/// A large frame grows by this much between looks at the process's memory. No frame below it is large.
const STEP_BYTES: usize = MIB;
const LOOK_PERIOD: Duration = Duration::from_millis(100);
/// While others wait for it, a sender may pause this long within a frame, and take this long over it.
pub const LONGEST_STALL: Duration = Duration::from_secs(5);
const LONGEST_FRAME: Duration = Duration::from_secs(60);

/// The default is for a client's connection, whose replies are short.
#[derive(Clone)]
pub struct Allowance {
    source: Option<Arc<Context>>,
    line: FairLine,
    bytes: Arc<Semaphore>,
    /// Lets one frame at a time grow outside the allowance. So half-read frames never all wait for each other.
    overdraft: Arc<Semaphore>,
    /// Has a receiver for each frame that waits.
    waiters: watch::Sender<()>,
}

/// One frame's part of the allowance, until it is dropped.
#[derive(Default)]
pub struct Share {
    covered: usize,
    bytes: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
    turn: Option<OwnedSemaphorePermit>,
}

/// For reading large frames, shared by all sources. They are so few that half-read frames cannot fill the memory.
pub(super) struct Turns {
    turns: Arc<Semaphore>,
    waiters: watch::Sender<()>,
}

impl Turns {
    pub fn within(bytes: usize) -> Self {
        Self { turns: Semaphore::new((bytes / MAX_BATCH_BYTES).max(1)).into(), waiters: watch::Sender::new(()) }
    }
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            source: None,
            line: FairLine::default(),
            bytes: Arc::new(Semaphore::new(ALLOWED_BYTES)),
            overdraft: Arc::new(Semaphore::new(1)),
            waiters: watch::Sender::new(()),
        }
    }
}

impl Allowance {
    pub fn of_source(context: &Context) -> Self {
        Self { source: Some(context.clone().into()), ..Self::default() }
    }

    /// Waits until the share covers `total` bytes. It fails if the agent never has room for so many. Safe to cancel.
    pub async fn cover(&self, share: &mut Share, total: usize) -> io::Result<()> {
        if total <= FREE_BYTES.max(share.covered) {
            return Ok(());
        }
        let divisor = self.source.as_ref().map_or(1, |source| source.env.budget.divisor());
        let is_large = total > (LARGE_BYTES / divisor).max(STEP_BYTES);
        if share.overdraft.is_none() {
            let _waiting = self.waiters.subscribe();
            // Never more than all permits, even if a reload has changed the divisor within the frame.
            let permits = (total * divisor).saturating_sub(share.permits());
            let in_turn = async {
                let _turn = self.line.turn(total - share.covered).await;
                self.bytes.clone().acquire_many_owned(permits as u32).await
            };
            tokio::select! {
                biased;
                Ok(more) = in_turn, if !is_large => match &mut share.bytes {
                    Some(bytes) => bytes.merge(more),
                    None => share.bytes = Some(more),
                },
                Ok(overdraft) = self.overdraft.clone().acquire_owned(), if share.covered > 0 || is_large => {
                    (share.bytes, share.overdraft) = (None, Some(overdraft));
                }
            }
        }
        share.covered = match self.source.as_ref().filter(|_| is_large) {
            Some(source) => make_room(source, share, total).await?,
            None => total,
        };
        Ok(())
    }

    /// Whether a sender must give way, having been silent for so long now and having been waited for so long in all.
    pub fn is_hogged(&self, share: &Share, silence: Duration, waited: Duration) -> bool {
        let holds_up_source =
            || (share.permits() > 0 || share.overdraft.is_some()) && self.waiters.receiver_count() > 0;
        let holds_up_agent = |source: &Arc<Context>| source.env.budget.0.large_requests.waiters.receiver_count() > 0;
        (silence >= LONGEST_STALL || waited >= LONGEST_FRAME)
            && (holds_up_source() || (share.turn.is_some() && self.source.iter().any(holds_up_agent)))
    }
}

/// A large frame is beyond any component's part, so it grows only into memory that is really free. Returns how far.
async fn make_room(Context { env, stats, .. }: &Context, share: &mut Share, total: usize) -> io::Result<usize> {
    let budget = &env.budget;
    budget.admit_request(total)?;
    if share.turn.is_none() {
        let Turns { turns, waiters } = &budget.0.large_requests;
        let _waiting = waiters.subscribe();
        share.turn = turns.clone().acquire_owned().await.ok();
    }
    // A channel and a sink may each make a copy, and the last eighth is the kernel's.
    let fits = || env.machine.resident_bytes() + 2 * total <= budget.memory_bytes() / 8 * 7;
    if !fits() {
        stats.failing(format_args!("a request of {} waits for room within {}", in_units(total), budget.memory_limit()));
        // Also if the request is given up meanwhile.
        scopeguard::defer!(stats.recovered());
        while !fits() {
            tokio::time::sleep(LOOK_PERIOD).await;
        }
    }
    Ok(total.next_multiple_of(STEP_BYTES).min(budget.request_bytes()))
}

impl Budget {
    /// Refuses what could never pass without the risk of being killed for it.
    pub fn admit_request(&self, bytes: usize) -> io::Result<()> {
        if bytes <= self.request_bytes() {
            return Ok(());
        }
        let (most, limit) = (in_units(self.request_bytes()), self.memory_limit());
        let fix = format_args!("send smaller batches, or raise the cgroup's limit or -D{MEMORY_PROPERTY}");
        let why = format!("the request is longer than the {most} that {limit} allows; {fix}");
        Err(io::Error::new(io::ErrorKind::InvalidData, why))
    }
}

impl Share {
    /// Returns what was set aside for bytes that have not come.
    pub fn shrink_to(&mut self, total: usize) {
        let total = if total > FREE_BYTES { total } else { 0 };
        if total < self.covered {
            let spare = self.permits() * (self.covered - total) / self.covered;
            drop(self.bytes.as_mut().and_then(|bytes| bytes.split(spare)));
            self.covered = total;
        }
    }

    /// The frame is whole. While it waits for a channel, other sources may read large frames.
    pub fn end_reading(&mut self) {
        self.turn = None;
    }

    fn permits(&self) -> usize {
        self.bytes.as_ref().map_or(0, OwnedSemaphorePermit::num_permits)
    }
}
