//! What the files held at some time, and whether that has been read.

use super::folder::Undecided;
use super::{Tail, Tailer};
use crate::positions::{FileId, Positions};
use crate::rotation::unzipped;
use flumen_core::env::Disk;
use flumen_core::marks::ReadPast;
use std::time::Duration;

/// Keeps the share of these looks small, however many files there are.
const REST_PER_ENTRY: Duration = Duration::from_micros(500);

/// The files that were not finished, each with its size.
pub type Sizes = Vec<(FileId, u64)>;

impl Tailer {
    /// Looks at every folder and file, since polling may be behind. `now_ms` was read before.
    pub fn note_sizes(&mut self, disk: &dyn Disk, now_ms: i64, marks: &mut ReadPast<Sizes>) {
        marks.note(self.now, || {
            let mut entries = self.find_folders(disk);
            Vec::from_iter(self.tails.keys().copied()).into_iter().for_each(|file| self.poll_file(disk, file));
            Vec::from_iter(self.folders.keys().cloned()).iter().for_each(|path| self.reconcile(disk, path));
            entries += self.folders.values().map(|folder| folder.entries).sum::<usize>();
            let is_unreadable = |file: &Undecided| file.is_failing && file.seen.len > 0;
            if self.folders.values().any(|folder| folder.is_stale || folder.undecided.values().any(is_unreadable)) {
                return None;
            }
            let size = |tail: &Tail| {
                // A rotated file may be compressed, and is read to its end.
                let is_plain = tail.is_live() && tail.name().is_some_and(|it| unzipped(it).is_none());
                tail.seen.filter(|_| is_plain).map_or(u64::MAX, |seen| seen.len)
            };
            let unfinished = self.tails.iter().filter(|(_, tail)| !tail.is_finished());
            Some((
                now_ms,
                unfinished.map(|(&file, tail)| (file, size(tail))).collect(),
                REST_PER_ENTRY * entries as u32,
            ))
        });
    }

    /// The journal has every change so far.
    pub fn advance_marks(&self, positions: &Positions, marks: &mut ReadPast<Sizes>) {
        let has_reached = |file: FileId, tail: &Tail, size| {
            // What is left of an idle file is not a whole event yet.
            let is_idle = !self.turns.has(tail.seat) && !tail.is_unproved && !tail.is_failing;
            let is_kept = tail.name().is_some() || self.open.contains_key(&file);
            tail.replays.is_empty() && (tail.known.mark.position >= size && !tail.is_unproved || is_idle && is_kept)
        };
        let is_read = |sizes: &mut Sizes| {
            sizes.retain(|&(file, size)| self.tails.get(&file).is_some_and(|tail| !has_reached(file, tail, size)));
            sizes.is_empty()
        };
        marks.advance(is_read, self.next_batch, positions.unconfirmed.keys());
    }
}
