//! Checkpoints of files that are whole or nothing.
//!
//! A checkpoint says that every event up to some point is safe and none after it is. So it closes all such files,
//! except one that holds nothing but the very latest events: the point then lies where that file begins. A sink that
//! writes one file at a time therefore rolls exactly as it is told, even in the middle of a batch.

use super::{BucketKey, FileSink};
use crate::path::Share;
use flumen_core::limits::MIB;
use std::collections::VecDeque;

/// S3 takes 10,000 parts, and the smallest that it allows has 5 MiB.
const LONGEST_FILE_BYTES: u64 = 40 << 30;

/// So many of the latest events all went to one bucket.
#[derive(Default)]
pub struct Latest {
    bucket: BucketKey,
    events: usize,
}

impl Latest {
    /// Follows a write of so many events, of which these shares go to files.
    pub fn follow(&mut self, shares: &VecDeque<Share>, events: usize) {
        let Some(share) = shares.front().filter(|share| share.events.len() == events) else {
            self.events = 0;
            return;
        };
        let bucket = share.bucket();
        let before = if bucket == self.bucket { self.events } else { 0 };
        *self = Self { bucket, events: before + events };
    }
}

impl FileSink {
    pub(super) fn close_held_but_latest(&mut self) {
        let Latest { bucket, events } = &self.latest;
        let spared = self.buckets.get(bucket).filter(|open| open.events() <= *events).map(|_| bucket.clone());
        self.close_held(spared.as_ref());
    }

    pub(super) fn close_held(&mut self, spared: Option<&BucketKey>) {
        for (_, bucket) in self.buckets.iter_mut().filter(|(key, bucket)| bucket.is_holding() && Some(*key) != spared) {
            bucket.close(&self.files);
        }
    }

    /// Closes them if one is as long as it may be, or if their unsent parts together take too much memory.
    pub(super) fn limit_held_files(&mut self) {
        let most_kept = self.files.env.budget.open_file_bytes().min(512 * MIB);
        let files = self.buckets.values().filter(|bucket| bucket.is_holding()).flat_map(|bucket| &bucket.file);
        let (kept, longest) =
            files.fold((0, 0), |(kept, longest), file| (kept + file.kept_bytes(), file.length().max(longest)));
        if kept > most_kept || longest >= LONGEST_FILE_BYTES {
            self.close_held(None);
        }
    }
}
