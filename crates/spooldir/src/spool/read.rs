//! Makes batches: first those that earlier runs left unconfirmed, then new ones. Small files share a batch.

use super::{Candidate, Spool, is_bad_content};
use crate::BATCHES_CHANGED;
use crate::deserializer::{Piece, Reader};
use crate::folder::is_gone;
use crate::positions::{Change, FileId, Known, Part, Stage, Version};
use flumen_core::Batch;
use flumen_core::batch::EventHeaders;
use flumen_core::env::Disk;
use flumen_core::id::BatchId;
use flumen_core::limits::{BATCH_TARGET_BYTES, KIB};
use flumen_core::replay::ROUND_BYTES;
use flumen_taildir::{Mark, Name};
use std::io;

/// A larger piece is a batch of its own, since sharing one takes a copy.
const SMALL_BYTES: usize = 64 * KIB;
/// What a piece counts as besides its memory, so that a round of tiny files ends too.
const PIECE_BYTES: usize = KIB;
/// How many files are checked for writers at once.
const CLEARED_AT_ONCE: usize = 500;

pub struct Reading {
    pub id: FileId,
    known: Known,
    reader: Reader,
}

/// The pieces of the next batch.
#[derive(Default)]
struct Gathered {
    parts: Vec<Part>,
    batches: Vec<Batch>,
    bytes: usize,
}

impl Spool {
    pub(super) fn read_round(&mut self, disk: &dyn Disk) -> Vec<(BatchId, Batch)> {
        if !self.replays.is_empty() {
            return self.replay_round(disk);
        }
        let (mut round, mut gathered, mut total) = (Vec::new(), Gathered::default(), 0);
        while total < self.env.budget.scaled(ROUND_BYTES) && self.has_more() {
            let piece = self.next_piece(disk);
            let bytes = PIECE_BYTES + piece.as_ref().map_or(0, |(_, batch)| batch.held_bytes());
            total += bytes;
            let Some((part, batch)) = piece else { continue };
            if bytes > SMALL_BYTES || gathered.bytes + bytes > BATCH_TARGET_BYTES {
                round.extend(self.record(std::mem::take(&mut gathered)));
            }
            gathered.parts.push(part);
            gathered.batches.push(batch);
            gathered.bytes += if bytes > SMALL_BYTES { BATCH_TARGET_BYTES } else { bytes };
        }
        round.extend(self.record(gathered));
        round
    }

    fn record(&mut self, Gathered { parts, batches, .. }: Gathered) -> Option<(BatchId, Batch)> {
        let batch = (!parts.is_empty()).then(|| join(batches))?;
        let id = self.next_id.take_next(self.env.now_ms());
        self.journal.append(Change::Read(id, parts));
        self.unless_empty(id, batch)
    }

    fn unless_empty(&self, id: BatchId, batch: Batch) -> Option<(BatchId, Batch)> {
        if batch.is_empty() {
            self.journal.append(Change::Settled(id));
        }
        (!batch.is_empty()).then_some((id, batch))
    }

    /// `None` if the file whose turn it was gave nothing.
    fn next_piece(&mut self, disk: &dyn Disk) -> Option<(Part, Batch)> {
        let mut reading = self.current.take().or_else(|| self.open_next(disk))?;
        let from = reading.known.mark;
        let piece = reading.reader.next(&self.deserializer, from);
        // What was read of a file that is being written may end anywhere. It gets another turn once it is stable.
        let piece = match reading.reader.content.refresh() {
            Ok(now) if Version::from(now) != reading.known.version => return None,
            Ok(_) => piece,
            Err(error) => Err(error),
        };
        let piece = piece.inspect_err(|error| self.set_aside(&reading.known.name, error)).ok()?;
        let (part, batch) = self.labelled(&reading, from, piece);
        reading.known.mark = part.to;
        if part.is_last {
            self.seen.remove(&reading.known.name);
        } else {
            self.current = Some(reading);
        }
        Some((part, batch))
    }

    fn labelled(&self, reading: &Reading, from: Mark, piece: Piece) -> (Part, Batch) {
        let (Piece { mut batch, to, is_last, checksum }, settings) = (piece, &self.settings);
        let name = &reading.known.first_name;
        if settings.file_header {
            batch =
                batch.with_header(&settings.file_header_key, &settings.folder.absolute.join(&**name).to_string_lossy());
        }
        if settings.basename_header {
            batch = batch
                .with_header(&settings.basename_header_key, &name.file_name().unwrap_or_default().to_string_lossy());
        }
        (Part { file: reading.id, from, to, is_last, checksum }, batch)
    }

    fn open_next(&mut self, disk: &dyn Disk) -> Option<Reading> {
        if self.cleared == 0 {
            let front: Vec<_> = self.queue.drain(..self.queue.len().min(CLEARED_AT_ONCE)).collect();
            let paths: Vec<_> = front.iter().map(|candidate| self.folder.path(&candidate.name)).collect();
            for (candidate, _) in front.into_iter().zip(disk.have_writers(&paths)).rev().filter(|(_, has)| !has) {
                self.queue.push_front(candidate);
                self.cleared += 1;
            }
        }
        self.cleared = self.cleared.checked_sub(1)?;
        let candidate = self.queue.pop_front()?;
        match self.open(disk, &candidate) {
            Err(error) if !is_gone(&error) => {
                self.set_aside(&candidate.name, &error);
                None
            }
            opened => opened.ok()?,
        }
    }

    /// `None` if it has changed since the scan.
    fn open(
        &self,
        disk: &dyn Disk,
        &Candidate { ref name, version, known }: &Candidate,
    ) -> io::Result<Option<Reading>> {
        let mut reader = self.deserializer.open(disk, &self.folder.path(name))?;
        if Version::from(reader.content.metadata) != version {
            return Ok(None);
        }
        let mut begun = known.and_then(|id| Some((id, self.journal.state().files.get(&id)?.clone())));
        if let Some((id, known)) = &begun
            && known.version != version
        {
            // Once a file is read to its end, another may take its name and begin with the same lines.
            let is_moved = Version { inode: version.inode, ..known.version } == version;
            let may_go_on = known.stage == Stage::Reading || known.version.inode == version.inode || is_moved;
            if !(may_go_on && reader.content.bears(&known.mark)?) {
                self.report_vanished(known, 0);
                self.journal.append(Change::Forgot(*id));
                begun = None;
            }
        }
        let (id, known) = begun.unwrap_or_else(|| self.new_file(name, version, Mark::default()));
        let known = Known { version, stage: Stage::Reading, ..known };
        self.journal.append(Change::File(id, known.clone()));
        Ok(Some(Reading { id, known, reader }))
    }

    pub(super) fn new_file(&self, name: &Name, version: Version, mark: Mark) -> (FileId, Known) {
        let known = Known { name: name.clone(), first_name: name.clone(), version, mark, stage: Stage::Reading };
        (self.journal.state().next, known)
    }

    fn replay_round(&mut self, disk: &dyn Disk) -> Vec<(BatchId, Batch)> {
        let (mut round, mut total) = (Vec::new(), 0);
        while let Some(&id) = self.replays.front().filter(|_| total < self.env.budget.scaled(ROUND_BYTES)) {
            let parts = self.journal.state().unconfirmed.get(&id).map(|sent| sent.parts.clone()).unwrap_or_default();
            match parts.iter().map(|part| self.replay(disk, part)).collect::<Result<Option<Vec<_>>, _>>() {
                Ok(Some(batches)) => {
                    let batch = join(batches);
                    total += batch.held_bytes() + PIECE_BYTES * parts.len();
                    round.extend(self.unless_empty(id, batch));
                }
                Ok(None) => {
                    log::warn!(target: self.stats.label(), "the files of an unconfirmed batch have changed; it may repeat");
                    self.stats.add(BATCHES_CHANGED, 1);
                    self.journal.append(Change::Withdrawn(id));
                }
                // Going on without it would break the order, and giving it up might repeat it.
                Err(message) => {
                    self.fail(message);
                    self.is_paused = true;
                    break;
                }
            }
            self.replays.pop_front();
        }
        if self.replays.is_empty() {
            (self.current, self.scan_at, self.is_paused) = (None, self.now, true);
        }
        round
    }

    /// `None` if the part would not give the same events.
    fn replay(&mut self, disk: &dyn Disk, part: &Part) -> Result<Option<Batch>, String> {
        let known = self.journal.state().files.get(&part.file).cloned();
        // An earlier part of the file may have been withdrawn.
        let Some(known) = known.filter(|known| known.mark.position >= part.to.position) else { return Ok(None) };
        let (id, path) = (part.file, self.folder.path(&known.name));
        let reading = match self.current.take().filter(|current| current.id == id) {
            Some(current) => Ok(current),
            None => self.deserializer.open(disk, &path).map(|reader| Reading { id, known, reader }),
        };
        let again = reading.and_then(|mut reading| {
            let piece = reading.reader.again(&self.deserializer, part)?;
            let again = piece.map(|piece| self.labelled(&reading, part.from, piece));
            self.current = Some(reading);
            Ok(again.filter(|(again, _)| again.checksum == part.checksum).map(|(_, batch)| batch))
        });
        match again {
            Err(error) if is_gone(&error) || is_bad_content(&error) => Ok(None),
            again => again.map_err(|error| format!("cannot read {path:?} again: {error}")),
        }
    }
}

fn join(batches: Vec<Batch>) -> Batch {
    if let [only] = &batches[..] {
        return only.clone();
    }
    let joined = Batch::from_bodies(batches.iter().flat_map(Batch::bodies));
    let runs = || batches.iter().flat_map(|batch| batch.header_runs().map(move |run| (batch, run)));
    if runs().all(|(batch, run)| run.is_empty() || batch.headers(run.start).next().is_none()) {
        return joined;
    }
    let mut headers = EventHeaders::default();
    for (batch, run) in runs().filter(|(_, run)| !run.is_empty()) {
        headers.push(batch.headers(run.start));
        run.skip(1).for_each(|_| headers.repeat());
    }
    joined.with_event_headers(headers)
}
