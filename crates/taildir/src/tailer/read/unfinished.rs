//! What follows a file's last whole event: a line that may yet be ended, or zeros.

use super::{Outcome, RETRY};
use crate::content::Content;
use crate::events::{Block, Patience};
use crate::positions::FileId;
use crate::tailer::{GRACE, Place, Tailer};
use std::io;
use std::time::Duration;
use tokio::time::Instant;

/// On NFS, zeros can stand for a moment where text will be.
const HOLE_PATIENCE: Duration = Duration::from_secs(2);

impl Tailer {
    /// What to leave unsent at the file's end, and when that changes.
    pub(super) fn patience(&mut self, file: FileId, content: &Content) -> (Patience, Option<Instant>) {
        let (tail, idle) = (&self.tails[&file], self.settings.idle_timeout.0);
        let given_up_after = match tail.place {
            Place::Named { is_live: true, .. } => None,
            Place::Missing { .. } if content.metadata.links == 0 => Some(GRACE.min(idle)),
            _ => Some(idle),
        };
        let stalled_since = tail.wait.as_ref().map_or(self.now, |wait| wait.since);
        let is_multiline = self.former.is_multiline();
        // A rotated file's last event must go before the next generation's first.
        let event_timeout = if given_up_after.is_some() { Duration::ZERO } else { self.settings.multiline_timeout.0 };
        let stages = [
            is_multiline.then(|| (Patience::Records, tail.changed_at + event_timeout)),
            self.former.has_records().then(|| (Patience::Lines, stalled_since + idle)),
            given_up_after.map(|after| (Patience::None, tail.changed_at + after)),
        ];
        let stages = stages.into_iter().flatten();
        let reached = stages.clone().filter(|stage| stage.1 <= self.now).map(|stage| stage.0).max();
        (reached.unwrap_or(Patience::Events), stages.map(|stage| stage.1).filter(|&at| at > self.now).min())
    }

    /// Sends bytes that nothing will complete.
    pub(super) fn take_rest(
        &mut self,
        file: FileId,
        content: &mut Content,
        offset: u64,
        len: usize,
    ) -> io::Result<Outcome> {
        let bytes = content.read(offset, len)?;
        let Some(proof) = content.prove(&self.tail(file).known.mark)? else { return Ok(Outcome::Other) };
        Ok(match self.former.cut(Block { bytes, offset, head: &proof.head }, Patience::None).formed {
            Some(formed) => self.record(file, offset, formed, proof, true),
            None => self.pass_to(file, offset + len as u64),
        })
    }

    /// Passes over bytes that hold no event.
    fn pass_to(&mut self, file: FileId, offset: u64) -> Outcome {
        self.wait(file).past_hole = offset;
        Outcome::Again
    }

    /// Deals with zeros that begin `before` bytes after the offset, with no complete event ahead of them.
    pub(super) fn pass_hole(
        &mut self,
        file: FileId,
        content: &mut Content,
        offset: u64,
        before: usize,
        patience: Patience,
    ) -> io::Result<Outcome> {
        let (now, hole, len) = (self.now, offset + before as u64, self.tail(file).known.len);
        let is_given_up = patience == Patience::None;
        let is_blank = self.wait(file).blank_to == Some(len);
        let text = if is_blank { None } else { content.skip_zeros(hole)? };
        let Some(text) = text else {
            // Space that was allocated ahead. Writes through a mapping may fill it without changing the file's time.
            self.wait(file).blank_to = Some(len);
            if is_given_up && before > 0 {
                return self.take_rest(file, content, offset, before);
            }
            let tail = self.tail(file);
            tail.known.len = tail.known.len.min(hole);
            return Ok(Outcome::Idle((tail.is_live() || before > 0).then_some(now + RETRY)));
        };
        let settles = &mut self.wait(file).settles;
        let (_, at) = *settles.insert(settles.filter(|settles| hole < settles.0).unwrap_or((len, now + HOLE_PATIENCE)));
        if now < at && !content.is_gzip() {
            return Ok(Outcome::Paused(at));
        }
        if before > 0 {
            return self.take_rest(file, content, offset, before);
        }
        let text = text - text % self.former.unit_bytes(&content.head()?) as u64;
        self.stats.add(crate::ZEROS_SKIPPED, text - hole);
        Ok(self.pass_to(file, text))
    }
}
