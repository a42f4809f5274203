//! Appends the waiting batches to the log, with one sync for all that arrived during the last.

use super::record::{HEAD_BYTES, Head, encode_counts, sealing_context};
use super::segment::Segment;
use super::{Log, PUT_ERRORS, UNHEALTHY};
use crate::ledger::{Change, LogEnd};
use flumen_core::batch::{Codec, Packed};
use flumen_core::counts::Counts;
use flumen_core::env::{Disk, File, Open};
use flumen_core::id::{BatchId, Run, Stamp};
use flumen_core::limits::MIB;
use flumen_core::retry::Backoff;
use flumen_core::stats::Peer;
use flumen_core::{Doing, Error, Events, Result, checksum, stats};
use flumen_crypto::{Algorithm, Key};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

const MAX_SEGMENT_BYTES: u64 = 64 * MIB as u64;

pub struct Writer {
    log: Arc<Log>,
    run: Run,
    /// The newest segment's, while it may be written. Each start and each error begins a new segment.
    file: Option<Arc<dyn File>>,
    /// What that segment is encrypted with.
    key: Option<(Key, Algorithm)>,
    /// Which data folder to try first for the next segment.
    next_folder: usize,
}

impl Writer {
    pub async fn start(log: Arc<Log>) -> Self {
        let mut writer = Self { run: log.queue.env.new_run(), log, file: None, key: None, next_folder: 0 };
        let room = writer.folder_with_room().await;
        writer.report(room.map(drop));
        // Events from before encryption must leave the disk once delivered, even if no more come.
        let ends_in_clear = writer.log.state.lock().segments.newest().is_some_and(|newest| newest.key.is_none());
        if ends_in_clear && writer.log.is_encrypting() {
            writer.let_newest_go().await;
        }
        writer
    }

    pub async fn run(mut self) {
        let mut backoff = Backoff::up_to(Duration::from_secs(1));
        loop {
            let log = self.log.clone();
            if log.state.lock().is_stuck {
                backoff.wait().await;
            } else {
                backoff.reset();
                log.queue.wait_until(|_| !log.state.lock().unsynced.is_empty()).await;
            }
            let mut result = self.write_waiting().await;
            if result.is_ok() && self.file.is_none() {
                result = self.folder_with_room().await.map(drop);
            }
            if result.is_err() {
                self.let_newest_go().await;
            }
            self.report(result);
        }
    }

    fn report(&self, result: Result<()>) {
        let stats = &self.log.queue.stats;
        let was_stuck = std::mem::replace(&mut self.log.state.lock().is_stuck, result.is_err());
        match &result {
            Err(error) => stats.failing(error),
            Ok(()) if was_stuck => stats.recovered(),
            Ok(()) => return,
        }
        stats.set(UNHEALTHY, result.is_err().into());
        self.log.queue.update(|queue| queue.needs_space = result.is_err());
    }

    async fn write_waiting(&mut self) -> Result<()> {
        let batches: Vec<_> = (self.log.state.lock().unsynced.iter())
            .map(|batch| (batch.sender, batch.events.clone(), encode_counts(&batch.counts)))
            .collect();
        if batches.is_empty() {
            return Ok(());
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let folder = self.folder_with_room().await?;
                self.begin_segment(folder).await?
            }
        };
        let (segment, start) = {
            let log = self.log.state.lock();
            (log.segments.newest().expect("the file's segment").clone(), log.end)
        };
        let (queue, settings, count) = (&self.log.queue, &self.log.settings, batches.len());
        let name = segment.path.display().to_string();
        let _wait = queue.stats.waiting(Peer::Disk, "a sync", &segment.folder().to_string_lossy());
        let (run, target, key, log) = (self.run, file.clone(), self.key.clone(), self.log.clone());
        let written = queue.env.blocking(move |disk| {
            let end = append(&*target, &segment, key, run, start, &batches)?;
            let is_key_active = log.active_key().as_ref().map(|(key, _)| key.id()) == segment.key.as_ref();
            Ok::<_, Error>((end, is_key_active, disk.free_bytes(segment.folder()).unwrap_or(0)))
        });
        match written.await {
            Ok((end, is_key_active, free)) => {
                let has_room = end.offset < settings.max_file_size.get().min(MAX_SEGMENT_BYTES);
                self.file = Some(file).filter(|_| has_room && is_key_active && free >= self.log.required_space());
                self.log.queue.stats.set(stats::DISK_ROOM, free.saturating_sub(self.log.required_space()));
                self.confirm(count, end);
                Ok(())
            }
            Err(error) => {
                queue.stats.add(PUT_ERRORS, 1);
                self.take_back(file).await;
                Err(error.doing(format_args!("cannot write {name}")))
            }
        }
    }

    fn confirm(&self, count: usize, end: LogEnd) {
        let mut log = self.log.state.lock();
        let (mut batches, mut counts) = (Vec::from_iter(log.unsynced.drain(..count)), Counts::default());
        batches.iter_mut().for_each(|batch| counts += &std::mem::take(&mut batch.counts));
        let stamps: Vec<Stamp> = batches.iter().filter_map(|batch| batch.sender).collect();
        for stamp in &stamps {
            log.ids.remove(&stamp.id);
        }
        log.bytes -= batches.iter().map(|batch| batch.events.held_bytes()).sum::<usize>();
        log.segments.0.last_mut().expect("the segment just written").len = end.offset;
        self.log.queue.stats.add(stats::EVENT_PUT_SUCCESS, end.events - log.end.events);
        log.end = end;
        // Under the same lock as `ids`, so that a repeat finds its original in one or the other.
        self.log.queue.record(Change::Entered { stamps, end, counts });
        drop(log);
        self.log.queue.wake();
        batches.into_iter().for_each(|batch| batch.receipts.confirm());
    }

    /// Frees what a failed write took. If that fails too, the next segment's name says where this one ends.
    async fn take_back(&self, file: Arc<dyn File>) {
        let segment = self.log.state.lock().segments.newest().expect("the file's segment").clone();
        let removed = self.log.queue.env.blocking(move |disk| {
            let is_cut = file.set_len(segment.len).and_then(|()| file.sync()).is_ok();
            // A disk that keeps failing must not collect empty files.
            if segment.len > 0 || disk.remove(&segment.path).is_err() {
                return false;
            }
            // The next segment may take its sequence unless a power cut could bring it back with bytes. If not, it must
            // exist, since a gap in the sequence would make the ledger look old.
            let is_free = disk.sync_folder(segment.folder()).is_ok() || is_cut;
            if !is_free {
                let _ = disk.open(&segment.path, Open::CreatePrivate);
            }
            is_free
        });
        if removed.await {
            self.log.state.lock().segments.0.pop();
        }
    }

    /// The newest segment is never deleted, so on a full disk an empty one takes its place.
    async fn let_newest_go(&mut self) {
        let newest = self.log.state.lock().segments.newest().filter(|newest| newest.len > 0).cloned();
        if let Some(newest) = newest {
            let _ = self.begin_segment(newest.folder().into()).await;
        }
    }

    async fn folder_with_room(&mut self) -> Result<PathBuf> {
        let (mut folders, needed) = (self.log.settings.data_dirs.0.clone(), self.log.required_space());
        let first = self.next_folder % folders.len();
        folders.rotate_left(first);
        let found = self.log.queue.env.blocking(move |disk| {
            let room = |(at, folder): (usize, &PathBuf)| Some((at, disk.free_bytes(folder).ok()?.checked_sub(needed)?));
            let found = folders.iter().enumerate().find_map(room);
            found.map(|(skipped, room)| (skipped, folders.swap_remove(skipped), room)).ok_or_else(|| {
                let folders = folders.iter().map(|folder| folder.display().to_string()).collect::<Vec<_>>().join(", ");
                Error::retry(format_args!(
                    "senders must wait: less than minimumRequiredSpace ({needed} bytes) is free in {folders}"
                ))
            })
        });
        let found = found.await;
        self.log.queue.stats.set(stats::DISK_ROOM, found.as_ref().map_or(0, |found| found.2));
        let (skipped, folder, _) = found?;
        self.next_folder = first + skipped;
        Ok(folder)
    }

    async fn begin_segment(&mut self, folder: PathBuf) -> Result<Arc<dyn File>> {
        self.next_folder += 1;
        let env = &self.log.queue.env;
        if self.log.is_encrypting() {
            let log = self.log.clone();
            self.key = env.blocking(move |_| log.active_key()).await;
        }
        let segment = {
            let log = self.log.state.lock();
            // The ledger may know a segment that has been taken away, and its place must not fit the new one.
            let after_known = if log.end.offset > 0 { log.end.segment + 1 } else { log.end.segment };
            let sequence = log.segments.newest().map_or(0, |newest| newest.sequence + 1).max(after_known);
            let key = self.key.as_ref().map(|(key, _)| key.id().clone());
            Segment::new(&folder, sequence, log.end.records, env.machine.random(), key)
        };
        let path = segment.path.clone();
        let _wait = self.log.queue.stats.waiting(Peer::Disk, "a new file", &folder.to_string_lossy());
        let file = env.blocking(move |disk| create(disk, &path)).await?;
        let mut log = self.log.state.lock();
        log.end = LogEnd { segment: segment.sequence, offset: 0, ..log.end };
        log.segments.0.push(segment);
        drop(log);
        self.log.queue.wake();
        Ok(file)
    }
}

fn create(disk: &dyn Disk, path: &std::path::Path) -> Result<Arc<dyn File>> {
    let folder = path.parent().expect("a segment lies in a folder");
    let create = || {
        let file = disk.open(path, Open::CreatePrivate)?;
        disk.sync_folder(folder).map(|()| file).inspect_err(|_| drop(disk.remove(path)))
    };
    create().doing(|| format!("cannot create a file in {}", folder.display()))
}

enum Payload {
    Plain(Packed),
    Sealed(Vec<u8>),
}

impl Payload {
    fn parts(&self) -> [&[u8]; 3] {
        match self {
            Self::Plain(packed) => packed.parts(),
            Self::Sealed(bytes) => [bytes, &[], &[]],
        }
    }
}

/// Writes and syncs the batches, and returns the log's new end.
fn append(
    file: &dyn File,
    segment: &Segment,
    key: Option<(Key, Algorithm)>,
    run: Run,
    start: LogEnd,
    batches: &[(Option<Stamp>, Events, Vec<u8>)],
) -> Result<LogEnd> {
    let mut end = start;
    let mut records = Vec::with_capacity(batches.len());
    for (sender, events, counts) in batches {
        let (packed, id) = (events.pack(Codec::None), BatchId { run, number: end.records });
        let payload = match &key {
            Some((key, algorithm)) => Payload::Sealed(key.seal(*algorithm, &sealing_context(id), &packed.parts())),
            None => Payload::Plain(packed),
        };
        let [first, second, third] = payload.parts();
        let parts = [counts, first, second, third];
        let len: usize = parts.iter().map(|part| part.len()).sum();
        let head = Head {
            payload_len: len as u32,
            payload_sum: checksum(&parts),
            id,
            events_before: end.events,
            events: events.len() as u32,
            synced_records: start.records,
            sender: *sender,
        };
        end.offset += (HEAD_BYTES + len) as u64;
        (end.records, end.events) = (end.records + 1, head.events_after());
        records.push(([&head.encode(segment.salt), &counts[..]].concat(), payload));
    }
    let pieces: Vec<&[u8]> =
        records.iter().flat_map(|(head, payload)| [&head[..]].into_iter().chain(payload.parts())).collect();
    file.write_at(start.offset, &pieces)?;
    file.sync()?;
    Ok(end)
}
