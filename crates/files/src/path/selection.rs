//! Some events of some batches, in order, without a copy.

use flumen_core::Batch;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

const CACHE_LINE_BYTES: usize = 64;
/// The processor fetches the rest of a longer body by itself.
const LINES_FETCHED: usize = 8;

/// Stretches of batches. A write may have thousands of these, with only an event or two of each batch.
#[derive(Debug)]
pub struct Selection {
    batches: Arc<[Batch]>,
    runs: VecDeque<Run>,
}

#[derive(Clone, Copy, Debug)]
struct Run {
    batch: u32,
    start: u32,
    end: u32,
}

impl Run {
    fn events(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Selection {
    /// With no events yet.
    pub fn of(batches: &Arc<[Batch]>) -> Self {
        Self { batches: batches.clone(), runs: VecDeque::new() }
    }

    pub fn reserve(&mut self, runs: usize) {
        self.runs.reserve_exact(runs);
    }

    /// `batch` is a place among the batches.
    #[inline]
    pub fn add(&mut self, batch: usize, events: Range<usize>) {
        let run = Run { batch: batch as u32, start: events.start as u32, end: events.end as u32 };
        match self.runs.back_mut() {
            Some(last) if (last.batch, last.end) == (run.batch, run.start) => last.end = run.end,
            _ => self.runs.push_back(run),
        }
    }

    /// Offers the first run to `take`, which returns the end of the events that it took. Those are removed.
    #[inline]
    pub fn take_first(&mut self, take: impl FnOnce(&Batch, Range<usize>) -> usize) {
        let Some(run) = self.runs.front_mut() else { return };
        run.start = take(&self.batches[run.batch as usize], run.events()) as u32;
        self.runs.pop_front_if(|run| run.start == run.end);
    }

    /// Each with the place of its batch.
    pub fn runs(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        self.runs.iter().map(|run| (run.batch as usize, run.events()))
    }

    /// Brings the start of each run into the processor's cache. Here the misses overlap, and while encoding they do not.
    pub fn fetch_ahead(&self) {
        let bodies = self.runs().map(|(batch, run)| self.batches[batch].body(run.start));
        let bytes =
            bodies.flat_map(|body| body.iter().step_by(CACHE_LINE_BYTES).take(LINES_FETCHED).chain(body.last()));
        std::hint::black_box(bytes.fold(0, |all, byte| all ^ byte));
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    pub fn len(&self) -> usize {
        self.runs().map(|(_, run)| run.len()).sum()
    }

    pub fn body_bytes(&self) -> usize {
        self.runs().map(|(batch, run)| self.batches[batch].body_bytes(run)).sum()
    }

    pub fn into_batches(mut self) -> impl Iterator<Item = Batch> {
        std::iter::from_fn(move || {
            let first = *self.runs.front()?;
            let own = Vec::from_iter(std::iter::from_fn(|| self.runs.pop_front_if(|run| run.batch == first.batch)));
            let batch = &self.batches[first.batch as usize];
            let is_whole = first.events().len() == batch.len();
            Some(if is_whole { batch.clone() } else { batch.select(own.into_iter().flat_map(Run::events)) })
        })
    }
}
