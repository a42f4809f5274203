//! Divides what is fetched of one partition into batches: first the unconfirmed ones as they were, then new ones.

use super::positions::Stretch;
use flumen_core::id::BatchId;
use flumen_core::limits::BATCH_TARGET_BYTES;
use flumen_kafka_client::consumer::{Partition, StoredBatch};
use std::collections::VecDeque;
use std::ops::Range;

pub struct Cutter {
    pub partition: Partition,
    /// In the order of their offsets, and all before `fresh_from`.
    pub replays: VecDeque<(BatchId, Stretch)>,
    pub fresh_from: i64,
    /// The beginning of a replay that one fetch did not cover.
    pub held: Vec<StoredBatch>,
}

/// One batch to be, not yet decoded. Its record batches may reach beyond its offsets.
pub struct Piece {
    pub stretch: Stretch,
    pub batches: Vec<StoredBatch>,
    /// The id that these offsets had, and whether they still hold the same records.
    pub was: Option<(BatchId, bool)>,
}

impl Cutter {
    /// The first offset that is wanted.
    pub fn wanted_from(&self) -> i64 {
        self.replays.front().map_or(self.fresh_from, |(_, stretch)| stretch.offsets.start)
    }

    /// `batches` are all that is visible between the previous call's `next` and this one's.
    pub fn cut(&mut self, batches: Vec<StoredBatch>, next: i64, pieces: &mut Vec<Piece>) {
        self.held.extend(batches);
        while let Some((id, old)) = self.replays.pop_front_if(|(_, old)| old.offsets.end <= next) {
            let overlaps =
                |batch: &&StoredBatch| batch.offsets.start < old.offsets.end && old.offsets.start < batch.offsets.end;
            let piece = self.piece(old.offsets.clone(), self.held.iter().filter(overlaps).cloned().collect());
            pieces.push(Piece { was: Some((id, piece.stretch == old)), ..piece });
        }
        let wanted_from = self.wanted_from();
        self.held.retain(|batch| batch.offsets.end > wanted_from);
        if !self.replays.is_empty() || next <= self.fresh_from {
            return;
        }
        let mut fresh = std::mem::take(&mut self.held).into_iter().peekable();
        while self.fresh_from < next {
            let (mut batches, mut bytes) = (Vec::new(), 0);
            while let Some(batch) = fresh.next_if(|_| bytes < BATCH_TARGET_BYTES) {
                bytes += batch.likely_plain_bytes();
                batches.push(batch);
            }
            let end = fresh.peek().map_or(next, |following| following.offsets.start.clamp(self.fresh_from, next));
            pieces.push(self.piece(self.fresh_from..end, batches));
            self.fresh_from = end;
        }
    }

    /// Goes on at `to`, and returns the replays that can no longer be read.
    pub fn moved(&mut self, from: Option<i64>, to: i64) -> Vec<BatchId> {
        let is_forward = from.is_some_and(|from| from < to);
        self.fresh_from = if is_forward { self.fresh_from.max(to) } else { to };
        self.held.clear();
        let gone = self.replays.iter().take_while(|(_, old)| !is_forward || old.offsets.end <= to).count();
        self.replays.drain(..gone).map(|(id, _)| id).collect()
    }

    fn piece(&self, offsets: Range<i64>, batches: Vec<StoredBatch>) -> Piece {
        let checksum = flumen_core::checksum(&batches.iter().map(StoredBatch::head).collect::<Vec<_>>());
        Piece { stretch: Stretch { partition: self.partition.clone(), offsets, checksum }, batches, was: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fastrand::Rng;

    /// Feeds the log to the cutter in fetches of any size, as far as it asks.
    fn fetch_all(cutter: &mut Cutter, log: &[StoredBatch], rng: &mut Rng) -> Vec<Piece> {
        let (mut pieces, mut from) = (Vec::new(), cutter.wanted_from());
        loop {
            let rest = log.iter().filter(|batch| batch.offsets.end > from);
            let batches: Vec<_> = rest.take(rng.usize(1..9)).cloned().collect();
            let Some(next) = batches.last().map(|last| last.offsets.end) else { return pieces };
            cutter.cut(batches, next, &mut pieces);
            from = next.max(cutter.wanted_from());
        }
    }

    #[test]
    fn a_replay_gives_the_same_batches_however_it_is_fetched() {
        for seed in 0..100 {
            let mut rng = Rng::with_seed(seed);
            let stored = |start: i64| StoredBatch {
                offsets: start * 10 + rng.i64(0..3)..start * 10 + 10,
                bytes: vec![start as u8 * 8; rng.usize(100..200_000)].into(),
            };
            let log: Vec<_> = (0..30).map(stored).collect();
            let cutter =
                |replays, fresh_from| Cutter { partition: Partition::new("t", 0), replays, fresh_from, held: vec![] };
            let first = fetch_all(&mut cutter(VecDeque::new(), 15), &log, &mut rng);
            let offsets = first.iter().flat_map(|piece| piece.stretch.offsets.clone());
            assert!(offsets.eq(15..300), "seed {seed}");

            let read = &first[..rng.usize(1..first.len())];
            let numbered = (0..).zip(read).map(|(number, old)| (BatchId { number, ..BatchId::default() }, old));
            let replays: VecDeque<_> =
                numbered.filter(|_| rng.bool()).map(|(id, old)| (id, old.stretch.clone())).collect();
            let fresh_from = read[read.len() - 1].stretch.offsets.end;
            let second = fetch_all(&mut cutter(replays.clone(), fresh_from), &log, &mut rng);
            let (again, fresh) = second.split_at(replays.len());
            assert!(again.iter().map(|piece| piece.was).eq(replays.iter().map(|(id, _)| Some((*id, true)))));
            assert!(fresh.iter().flat_map(|piece| piece.stretch.offsets.clone()).eq(fresh_from..300), "seed {seed}");
        }
    }
}
