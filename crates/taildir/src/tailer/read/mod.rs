//! A file's turn: one batch, replayed or new.

mod unfinished;

use super::{GRACE, Tailer};
use crate::content::{Content, Mark, PRINT_BYTES, Print, Proof};
use crate::events::{Block, Formed, Patience};
use crate::positions::{Change, FileId, Sent};
use flumen_core::Batch;
use flumen_core::env::Disk;
use flumen_core::id::BatchId;
use flumen_core::limits::BATCH_TARGET_BYTES;
use std::io;
use std::time::Duration;
use tokio::time::Instant;

/// What a turn counts for at least, so that a round ends even if the files yield little.
const TURN_BYTES: usize = 1024;
const SOON: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_secs(1);

/// The state of a file that has bytes but no complete event at its position.
pub struct Wait {
    /// When it last yielded a batch.
    since: Instant,
    alarm: Option<Instant>,
    /// Where reading goes on, if a hole lies at the position.
    past_hole: u64,
    /// Zeros below this length are final from this time on.
    settles: Option<(u64, Instant)>,
    /// The length up to which the file was found to end in zeros.
    blank_to: Option<u64>,
}

enum Outcome {
    Batch {
        id: BatchId,
        batch: Batch,
        has_more: bool,
    },
    /// Progress without a batch.
    Again,
    /// Nothing more until the file changes, or until this time.
    Idle(Option<Instant>),
    /// Nothing until this time, and younger generations must wait too.
    Paused(Instant),
    /// It is not the file that the mark was made in.
    Other,
}

impl Tailer {
    pub(super) fn read_round(&mut self, disk: &dyn Disk, bytes: usize) -> Vec<(BatchId, Batch)> {
        let (mut batches, mut held) = (Vec::new(), 0);
        while held < bytes
            && let Some(file) = self.turns.pop()
        {
            let batch = self.take_turn(disk, file);
            held += batch.as_ref().map_or(0, |(_, batch)| batch.held_bytes()).max(TURN_BYTES);
            batches.extend(batch);
        }
        batches
    }

    /// Opens a file that has changed and not had its turn, so that its new lines outlive a deletion, or are counted.
    pub(super) fn hold(&mut self, disk: &dyn Disk, file: FileId) {
        let is_unread = self.tails.get(&file).is_some_and(|tail| tail.is_unproved);
        // A failure is met again at its turn.
        let Some(Some(Ok(mut content))) = is_unread.then(|| self.take_content(disk, file)) else { return };
        let tail = self.tail(file);
        if !content.is_gzip() {
            if content.metadata.inode != tail.known.inode || !content.bears(&tail.known.mark).unwrap_or(true) {
                return self.doubt(file);
            }
            tail.known.len = content.metadata.len;
            self.changes.push(Change::Grew(file, content.metadata.len));
        }
        self.keep_open(file, content);
    }

    /// `None` if the file has neither a name nor a descriptor.
    fn take_content(&mut self, disk: &dyn Disk, file: FileId) -> Option<io::Result<Content>> {
        Some(match self.open.remove(&file) {
            Some(mut content) => content.refresh().map(|_| content),
            None => Content::open(disk, &self.tails[&file].path()?),
        })
    }

    fn take_turn(&mut self, disk: &dyn Disk, file: FileId) -> Option<(BatchId, Batch)> {
        let (seat, inode) = self.tails.get(&file).map(|tail| (tail.seat, tail.known.inode))?;
        let outcome = self.take_content(disk, file)?.and_then(|mut content| {
            let outcome = match self.tail(file).replays.is_empty() {
                _ if content.metadata.inode != inode => Outcome::Other,
                true => self.read_new(file, &mut content)?,
                false => self.replay(file, &mut content)?,
            };
            // An unpacker's buffers are too large to keep for nothing.
            let is_spent = content.is_gzip()
                && (matches!(outcome, Outcome::Idle(_))
                    || matches!(outcome, Outcome::Batch { has_more: false, .. }) && self.tail(file).is_finished());
            if !matches!(outcome, Outcome::Other) && !is_spent {
                self.keep_open(file, content);
            }
            self.tail(file).is_failing = false;
            Ok(outcome)
        });
        match outcome.unwrap_or_else(|error| self.failed(file, error)) {
            Outcome::Batch { id, batch, has_more } => {
                let tail = &self.tails[&file];
                if !has_more {
                    self.turns.release(seat);
                } else if tail.replays.is_empty() {
                    self.turns.reached(seat, tail.known.mark.position);
                }
                let headers = self.former.headers(&self.groups[tail.group], &tail.known.path);
                if has_more {
                    if self.may_pause(file) { self.turns.push(seat) } else { self.turns.push_front(seat) }
                }
                return Some((id, batch.with_shared_headers(headers)));
            }
            Outcome::Again => self.turns.push(seat),
            Outcome::Idle(until) => {
                self.turns.release(seat);
                until.into_iter().for_each(|until| self.set_alarm(file, until));
            }
            Outcome::Paused(until) => self.set_alarm(file, until),
            Outcome::Other => {
                self.tail(file).is_unproved = true;
                self.doubt(file);
            }
        }
        None
    }

    fn failed(&mut self, file: FileId, error: io::Error) -> Outcome {
        let tail = self.tail(file);
        let Some(path) = tail.path().filter(|_| error.kind() != io::ErrorKind::NotFound) else { return Outcome::Other };
        if !std::mem::replace(&mut tail.is_failing, true) {
            self.wait(file).since = self.now;
            self.report_failure(&path, &error);
        }
        match self.wait(file).since + GRACE > self.now {
            // A damaged gzipped file stays so until it changes, and each try would unpack it again.
            _ if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData) => {
                Outcome::Idle(None)
            }
            true => Outcome::Paused(self.now + RETRY),
            false => Outcome::Idle(Some(self.now + RETRY)),
        }
    }

    fn wait(&mut self, file: FileId) -> &mut Wait {
        let since = self.now;
        let new = || Box::new(Wait { since, alarm: None, past_hole: 0, settles: None, blank_to: None });
        self.tail(file).wait.get_or_insert_with(new)
    }

    fn set_alarm(&mut self, file: FileId, at: Instant) {
        if let Some(earlier) = self.wait(file).alarm.replace(at) {
            self.poller.alarms.remove(&(earlier, file));
        }
        self.poller.alarms.insert((at, file));
    }

    fn new_id(&mut self) -> BatchId {
        self.next_batch.take_next(self.env.now_ms())
    }

    fn replay(&mut self, file: FileId, content: &mut Content) -> io::Result<Outcome> {
        let (old, sent) = self.tail(file).replays[0].clone();
        let (offset, len) = (sent.range.start, sent.range.end - sent.range.start);
        let bytes = content.read(offset, len as usize)?;
        let formed = self.former.replay(Block { bytes, offset, head: &content.head()? });
        let is_same = formed.as_ref().is_some_and(|formed| formed.checksum == sent.checksum);
        if !is_same && !content.bears(&self.tail(file).known.mark)? {
            return Ok(Outcome::Other);
        }
        self.tail(file).replays.pop_front();
        self.report_unsent(old, &sent, len - formed.as_ref().map_or(0, |formed| formed.len as u64));
        let Some(Formed { batch, len, checksum, .. }) = formed else {
            self.changes.push(Change::Settled(old));
            return Ok(Outcome::Again);
        };
        let id = if is_same { old } else { self.new_id() };
        if !is_same {
            self.stats.add(crate::BATCHES_CHANGED, 1);
            let path = sent.path.display();
            log::warn!(target: self.stats.label(), "{path} now reads differently from byte {offset}; lines may repeat");
            let sent = Sent { range: offset..offset + len as u64, checksum, ..sent };
            self.changes.push(Change::Replaced { old, id, sent });
        }
        Ok(Outcome::Batch { id, batch, has_more: true })
    }

    fn read_new(&mut self, file: FileId, content: &mut Content) -> io::Result<Outcome> {
        let now = self.now;
        let tail = self.tail(file);
        tail.see(content.metadata, now);
        let mark = tail.known.mark;
        let offset = tail.wait.as_ref().map_or(0, |wait| wait.past_hole).max(mark.position);
        let is_finished = content.is_finished_gzip(offset)?;
        let mut wanted = BATCH_TARGET_BYTES;
        loop {
            let bytes = if is_finished { Vec::new() } else { content.read(offset, wanted)? };
            let (len, is_cut_short) = (bytes.len(), content.is_cut_short());
            // Checked after reading, so that bytes written after a truncation never pass for this generation's.
            let Some(proof) = content.prove(&mark)? else { return Ok(Outcome::Other) };
            let (is_at_end, end) = (len < wanted, offset + len as u64);
            let tail = self.tail(file);
            tail.is_unproved = false;
            tail.known.len = match content.is_gzip() {
                true if is_at_end => end,
                true => tail.known.len.max(end),
                false => content.metadata.len,
            };
            if len == 0 {
                (tail.wait, tail.known.len) = (None, mark.position);
                return Ok(Outcome::Idle(None));
            }
            let is_longest = wanted >= self.former.longest_block();
            let (patience, until) = match is_at_end {
                true if content.is_gzip() && !is_cut_short => (Patience::None, None),
                true => self.patience(file, content),
                false if is_longest => (Patience::Lines, None),
                false => (Patience::Events, None),
            };
            let is_in_line = !content.is_gzip() && memchr::memchr(b'\n', &bytes).is_none();
            let cut = self.former.cut(Block { bytes, offset, head: &proof.head }, patience.min(Patience::Lines));
            match (cut.formed, cut.hole) {
                (Some(formed), _) => {
                    let has_rest = formed.len < len;
                    let may_take_rest = cut.hole.is_some() || patience == Patience::None || len > BATCH_TARGET_BYTES;
                    let has_more = !is_at_end || has_rest && may_take_rest;
                    let outcome = self.record(file, offset, formed, proof, has_more);
                    if has_rest && !has_more {
                        // Not in this round, or a fast writer would be chased in tiny batches.
                        self.set_alarm(file, now + SOON);
                    }
                    return Ok(outcome);
                }
                (None, Some(hole)) => return self.pass_hole(file, content, offset, hole, patience),
                (None, None) if patience == Patience::None => return self.take_rest(file, content, offset, len),
                (None, None) if is_at_end || is_longest => return Ok(Outcome::Idle(until)),
                // Ever larger tries would read a long line several times over, each into new memory.
                (None, None) if is_in_line => {
                    let longest = self.former.longest_block();
                    let feed = content.find_feed(end..offset + longest as u64)?;
                    wanted = feed.map_or(longest, |feed| (feed + 1 - offset) as usize);
                }
                (None, None) => wanted = (4 * wanted).min(self.former.longest_block()),
            }
        }
    }

    fn record(&mut self, file: FileId, offset: u64, formed: Formed, proof: Proof, has_more: bool) -> Outcome {
        let (id, now) = (self.new_id(), self.now);
        let tail = self.tail(file);
        let follows_on = offset == tail.known.mark.position && formed.last.len() < PRINT_BYTES;
        let last = if follows_on { [proof.last, formed.last].concat() } else { formed.last };
        let mark =
            Mark { head: Print::of_head(&proof.head), last: Print::of(&last), position: offset + formed.len as u64 };
        tail.known.mark = mark;
        tail.wait = tail.wait.take().filter(|_| has_more);
        tail.wait.iter_mut().for_each(|wait| wait.since = now);
        let sent =
            Sent { file, path: tail.known.path.clone(), range: offset..mark.position, checksum: formed.checksum };
        let len = tail.known.len;
        self.changes.push(Change::Read { id, sent, mark, len });
        if formed.splits > 0 {
            self.stats.add(crate::LINES_SPLIT, formed.splits);
        }
        Outcome::Batch { id, batch: formed.batch, has_more }
    }
}
