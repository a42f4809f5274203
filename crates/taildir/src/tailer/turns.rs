//! Whose turn it is. Files take turns, but a new generation waits until the older ones are read.

use crate::positions::FileId;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// The generations of a file share a family, and sort by age within it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat {
    pub family: u64,
    pub file: FileId,
}

#[derive(Default)]
pub struct Turns {
    queue: VecDeque<Seat>,
    queued: BTreeSet<FileId>,
    /// The position that each must reach before younger generations go. It is fixed when they appear, so a file that
    /// keeps growing cannot starve them.
    debts: BTreeMap<Seat, u64>,
    waiting: BTreeSet<Seat>,
}

impl Turns {
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Those that may have something to read.
    pub fn files(&self) -> impl Iterator<Item = FileId> {
        self.queued
            .iter()
            .copied()
            .chain(self.waiting.iter().map(|seat| seat.file).filter(|it| !self.queued.contains(it)))
    }

    pub fn has(&self, seat: Seat) -> bool {
        self.queued.contains(&seat.file) || self.waiting.contains(&seat)
    }

    pub fn push(&mut self, seat: Seat) {
        if self.queued.insert(seat.file) {
            self.queue.push_back(seat);
        }
    }

    /// For a file that may not pause, or was quiet, so that its line need not wait behind a backlog of many files.
    pub fn push_front(&mut self, seat: Seat) {
        if self.queued.insert(seat.file) {
            self.queue.push_front(seat);
        }
    }

    pub fn pop(&mut self) -> Option<FileId> {
        while let Some(seat) = self.queue.pop_front() {
            self.queued.remove(&seat.file);
            if !self.is_behind(seat) {
                return Some(seat.file);
            }
            self.waiting.insert(seat);
        }
        None
    }

    fn is_behind(&self, seat: Seat) -> bool {
        self.debts.range(Seat { file: 0, ..seat }..seat).next().is_some()
    }

    pub fn owe(&mut self, seat: Seat, position: u64) {
        self.debts.insert(seat, position);
        self.push(seat);
    }

    pub fn reached(&mut self, seat: Seat, position: u64) {
        if self.debts.get(&seat).is_some_and(|&debt| position >= debt) {
            self.release(seat);
        }
    }

    /// Lets younger generations go, however far this one got.
    pub fn release(&mut self, seat: Seat) {
        self.debts.remove(&seat);
        while let Some(&next) = self.waiting.range(seat..=Seat { file: FileId::MAX, ..seat }).next()
            && !self.is_behind(next)
        {
            self.waiting.remove(&next);
            self.push(next);
        }
    }
}
