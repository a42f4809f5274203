//! The memory that all connections of a source may fill with requests that no channel has taken yet.

use crate::fair::FairLine;
use crate::limits::{KIB, MIB};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

const BUDGET_BYTES: usize = 32 * MIB;
/// A connection reads one frame at a time, so frames this small are bounded by the number of connections.
const FREE_BYTES: usize = 16 * KIB;
/// Larger frames pass one at a time, on the overdraft, so that a few of them cannot crowd out all the others.
const LARGE_BYTES: usize = 4 * MIB;
/// While others wait for the budget, a sender may pause this long within a frame, and take this long over it.
pub const LONGEST_STALL: Duration = Duration::from_secs(5);
const LONGEST_FRAME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Budget {
    line: FairLine,
    bytes: Arc<Semaphore>,
    /// Lets one frame at a time grow outside the budget. So half-read frames never all wait for each other.
    overdraft: Arc<Semaphore>,
    /// Has a receiver for each frame that waits.
    waiters: watch::Sender<()>,
}

/// One frame's part of the budget, until it is dropped.
#[derive(Default)]
pub struct Share {
    bytes: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            line: FairLine::default(),
            bytes: Arc::new(Semaphore::new(BUDGET_BYTES)),
            overdraft: Arc::new(Semaphore::new(1)),
            waiters: watch::Sender::new(()),
        }
    }
}

impl Budget {
    /// Waits until the share covers `total` bytes. Safe to cancel.
    pub async fn cover(&self, share: &mut Share, total: usize) {
        let held = share.held();
        if total <= FREE_BYTES.max(held) || share.overdraft.is_some() {
            return;
        }
        let _waiting = self.waiters.subscribe();
        let in_turn = async {
            let _turn = self.line.turn(total - held).await;
            self.bytes.clone().acquire_many_owned((total - held) as u32).await
        };
        tokio::select! {
            biased;
            Ok(more) = in_turn, if total <= LARGE_BYTES => match &mut share.bytes {
                Some(bytes) => bytes.merge(more),
                None => share.bytes = Some(more),
            },
            Ok(overdraft) = self.overdraft.clone().acquire_owned(), if held > 0 || total > LARGE_BYTES => {
                *share = Share { bytes: None, overdraft: Some(overdraft) };
            }
        }
    }

    /// Whether a sender must give way, having been silent for so long now and having been waited for so long in all.
    pub fn is_hogged(&self, share: &Share, silence: Duration, waited: Duration) -> bool {
        (silence >= LONGEST_STALL || waited >= LONGEST_FRAME) && self.is_held_up_by(share)
    }

    /// Whether others wait while this share holds something.
    pub fn is_held_up_by(&self, share: &Share) -> bool {
        (share.held() > 0 || share.overdraft.is_some()) && self.waiters.receiver_count() > 0
    }
}

impl Share {
    /// Returns what was set aside for bytes that have not come.
    pub fn shrink_to(&mut self, total: usize) {
        let spare = self.held().saturating_sub(if total > FREE_BYTES { total } else { 0 });
        drop(self.bytes.as_mut().and_then(|bytes| bytes.split(spare)));
    }

    fn held(&self) -> usize {
        self.bytes.as_ref().map_or(0, OwnedSemaphorePermit::num_permits)
    }
}
