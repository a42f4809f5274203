//! Bounds a sink's buckets in number, age and memory.

use super::FileSink;
use super::bucket::Bucket;
use super::files::File;
use flumen_core::Result;
use flumen_core::limits::{KIB, MIB, SINK_WINDOW_BYTES};
use futures_util::future::join_all;
use tokio::time::Instant;

/// The most memory for the events that wait to fill their blocks, over all files.
const MOST_HELD_BYTES: usize = 32 * MIB;
/// A sync costs about as much as writing half of this, and a checkpoint comes at half the window.
const WINDOW_BYTES_PER_FILE: usize = 256 * KIB;
const WIDEST_WINDOW_BYTES: usize = 256 * MIB;

impl FileSink {
    /// Each checkpoint syncs every file that has grown, so the window grows with their number.
    pub(super) fn window_for_busy_files(&self) -> usize {
        let is_busy = |bucket: &&Bucket| bucket.last_used > self.checkpointed_at[0] && !bucket.is_holding();
        let wanted = self.buckets.values().filter(is_busy).count() * WINDOW_BYTES_PER_FILE;
        wanted.min(self.files.env.budget.open_file_bytes() / 2).clamp(SINK_WINDOW_BYTES, WIDEST_WINDOW_BYTES)
    }

    /// How many files have a block that is being filled, and the memory of those blocks.
    pub(super) fn held(&self) -> (usize, usize) {
        let held = self.buckets.values().filter_map(|bucket| bucket.file.as_ref()).map(File::held_bytes);
        held.filter(|&bytes| bytes > 0).fold((0, 0), |(files, sum), bytes| (files + 1, sum + bytes))
    }

    /// Ends the longer blocks early if all together take too much. At least half the allowance is free afterwards.
    pub(super) async fn limit_memory(&mut self) -> Result<()> {
        let (count, bytes) = self.held();
        let most = self.files.env.budget.scaled(MOST_HELD_BYTES);
        if bytes <= most {
            return Ok(());
        }
        let open = self.buckets.values_mut().filter_map(|bucket| bucket.file.as_mut());
        let longer = open.filter(|file| file.held_bytes() > most / 2 / count);
        let flushes: Vec<_> = longer.map(|file| self.files.flush(file)).collect();
        join_all(flushes).await.into_iter().collect()
    }

    pub(super) fn most_open_files(&self) -> usize {
        self.max_open_files.min(self.files.env.budget.sink_files())
    }

    /// Ends the buckets that were used longest ago.
    pub(super) fn keep_at_most(&mut self, limit: usize) {
        if self.buckets.len() > limit {
            let mut uses: Vec<_> = self.buckets.values().map(|bucket| bucket.last_used).collect();
            let newest_to_go = *uses.select_nth_unstable(self.buckets.len() - limit - 1).1;
            self.end_buckets(|bucket| bucket.last_used <= newest_to_go);
        }
    }

    /// Returns whether that closed a file.
    pub(super) fn end_due_buckets(&mut self) -> bool {
        let now = Instant::now();
        self.end_buckets(|bucket| bucket.deadline.is_some_and(|deadline| deadline <= now))
    }

    pub(super) fn end_buckets(&mut self, ends: impl Fn(&Bucket) -> bool) -> bool {
        let ended = self.buckets.extract_if(.., |_, bucket| ends(bucket));
        ended.fold(false, |closed, (_, mut bucket)| bucket.close(&self.files) | closed)
    }
}
