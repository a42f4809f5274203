//! Takes waiting senders in turn, by the bytes that they bring.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::Notify;

/// A lock with self-clocked fair queuing: senders that keep coming get equal bytes, so one with a few fresh lines
/// passes many that replay megabytes, and nobody starves.
#[derive(Clone, Default)]
pub struct FairLine(Arc<Mutex<Line>>);

#[derive(Default)]
struct Line {
    clock: u64,
    arrivals: u64,
    waiting: BTreeMap<Place, Arc<Notify>>,
    holder: Option<Place>,
}

/// The clock's reading at which a sender is due, then its arrival.
type Place = (u64, u64);

/// Being first in line. Dropping it calls the next sender.
pub struct Turn {
    line: FairLine,
    place: Place,
}

impl FairLine {
    /// Waits for the sender's turn. Safe to cancel.
    pub async fn turn(&self, bytes: usize) -> Turn {
        let call = Arc::new(Notify::new());
        let turn = {
            let mut line = self.0.lock();
            line.arrivals += 1;
            let place = (line.clock + bytes as u64, line.arrivals);
            line.waiting.insert(place, call.clone());
            line.call_next();
            Turn { line: self.clone(), place }
        };
        call.notified().await;
        turn
    }
}

impl Line {
    fn call_next(&mut self) {
        if self.holder.is_none()
            && let Some((place, call)) = self.waiting.pop_first()
        {
            self.clock = place.0;
            self.holder = Some(place);
            call.notify_one();
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut line = self.line.0.lock();
        line.waiting.remove(&self.place);
        line.holder.take_if(|holder| *holder == self.place);
        line.call_next();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures_util::FutureExt;

    #[test]
    fn a_small_sender_passes_large_ones_and_a_cancelled_one_blocks_nobody() {
        let line = FairLine::default();
        let first = line.turn(1).now_or_never().unwrap();
        let [mut large, mut cancelled, mut small] = [1000, 1, 10].map(|bytes| Box::pin(line.turn(bytes)));
        for waiting in [&mut large, &mut cancelled, &mut small] {
            assert!(waiting.now_or_never().is_none());
        }
        drop(first);
        drop(cancelled);
        assert!((&mut large).now_or_never().is_none());
        drop(small.now_or_never().unwrap());
        assert!(large.now_or_never().is_some());
    }
}
