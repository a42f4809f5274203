//! Looks into a stopped channel without changing it.

use super::FileChannel;
use super::reader::DAMAGED_FOLDER;
use super::record::{Head, Scanner, Step};
use super::segment::{Segment, Segments};
use super::takeover::Takeover;
use crate::ledger::{self, Ledger};
use flumen_core::env::{Disk, Open};
use flumen_core::journal::Journal;
use flumen_core::{Doing, Env, Error, Events, Result};
use flumen_crypto::{Key, KeyId};
use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::PathBuf;

/// What a stopped file channel holds.
#[derive(Debug, Default)]
pub struct Report {
    pub segments: usize,
    pub disk_bytes: u64,
    /// Those that no sink has finished.
    pub batches: u64,
    pub events: u64,
    /// Those of them that may have reached a sink's far end.
    pub batches_in_doubt: u64,
    /// The events in Flume's files, if there are such files.
    pub left_by_flume: Option<u64>,
    /// The starts of senders whose repeats the channel would recognise.
    pub senders: usize,
    /// The names of the keys that the queued batches need.
    pub keys: BTreeSet<String>,
    /// A sink, and a file that it has yet to finish.
    pub unfinished_files: Vec<(String, String)>,
    /// Copies of records that were found damaged earlier.
    pub set_aside: Vec<PathBuf>,
    /// Bytes of a write that never ended. The next start cuts them, and loses nothing that was confirmed.
    pub torn_bytes: u64,
    pub problems: Vec<String>,
}

impl FileChannel {
    /// With `verify`, it also reads, checks and unpacks every queued batch. Only that needs keys.
    pub fn inspect(&self, disk: &dyn Disk, verify: bool) -> Result<Report> {
        self.inspect_showing(disk, verify, &mut |_, _| {})
    }

    /// The same, telling `progress` how many bytes of the log it has passed, and how many there are.
    pub fn inspect_showing(&self, disk: &dyn Disk, verify: bool, progress: &mut dyn FnMut(u64, u64)) -> Result<Report> {
        let home = self.ledger_folder(disk);
        let ledger_path = home.join(ledger::FILE_NAME);
        let segments = || Segments::list(disk, &self.data_dirs.0);
        if !Journal::<Ledger>::exists(disk, &ledger_path) && segments().map_or(true, |found| found.0.is_empty()) {
            let left_by_flume = Takeover::preview(disk, self, &Ledger::default())?;
            return (left_by_flume.map(|_| Report { left_by_flume, ..Report::default() }))
                .ok_or_else(|| Error::retry(format_args!("{} holds no channel", home.display())));
        }
        let _lock = disk.lock_folder(home)?;
        let ((ledger, damaged), segments) = (Journal::<Ledger>::peek(disk, &ledger_path)?, segments()?);
        let set_aside_in = |folder: PathBuf| {
            disk.list(&folder).unwrap_or_default().into_iter().map(move |entry| folder.join(entry.name))
        };
        let files_of = |(sink, notes): (&String, &std::collections::BTreeMap<String, _>)| {
            notes.keys().map(|key| (sink.clone(), key.clone())).collect::<Vec<_>>()
        };
        let mut report = Report {
            segments: segments.0.len(),
            disk_bytes: segments.0.iter().map(|segment| segment.len).sum(),
            senders: ledger.senders(),
            unfinished_files: ledger.notes.iter().flat_map(files_of).collect(),
            set_aside: self.data_dirs.0.iter().flat_map(|folder| set_aside_in(folder.join(DAMAGED_FOLDER))).collect(),
            left_by_flume: Takeover::preview(disk, self, &ledger)?,
            problems: damaged
                .then(|| format!("{} is damaged, so events may repeat", ledger_path.display()))
                .into_iter()
                .collect(),
            ..Report::default()
        };
        let mut walk = Walk {
            report: &mut report,
            ledger: &ledger,
            verify,
            progress,
            passed_bytes: 0,
            next_record: 0,
            synced_records: ledger.log_end.records,
        };
        let cipher = if verify { self.read_keys(Env::real().disk, "")? } else { None };
        let ring = cipher.map(|cipher| cipher.keys.current());
        for (segment, records) in segments.with_records(u64::MAX) {
            let (key, batches_before) = (segment.key_in(ring.as_deref()), walk.report.batches);
            walk.missing_up_to(records.start, &format!("before {}", segment.path.display()));
            walk.segment(disk, segment, key.clone().unwrap_or_default(), records)
                .doing(|| format!("cannot read {}", segment.path.display()))?;
            if let Some(KeyId { name, .. }) = segment.key.as_ref().filter(|_| walk.report.batches > batches_before) {
                walk.report.keys.insert(name.clone());
                if verify {
                    key?;
                }
            }
        }
        walk.missing_up_to(walk.synced_records, "at the end of the log");
        Ok(report)
    }
}

struct Walk<'a> {
    report: &'a mut Report,
    ledger: &'a Ledger,
    verify: bool,
    progress: &'a mut dyn FnMut(u64, u64),
    /// Those of the segments before the present one.
    passed_bytes: u64,
    next_record: u64,
    synced_records: u64,
}

impl Walk<'_> {
    fn segment(&mut self, disk: &dyn Disk, segment: &Segment, key: Option<Key>, records: Range<u64>) -> io::Result<()> {
        let mut scanner = Scanner { key, ..Scanner::open(disk, segment, Open::Read)? };
        let (ledger, verify) = (self.ledger, self.verify);
        let is_queued = |head: &Head| records.contains(&head.id.number) && !ledger.finished.contains(head.id.number);
        let mut good_end = 0;
        while let Some(step) = scanner.step(|head| verify && is_queued(head))? {
            (self.progress)(self.passed_bytes + scanner.offset, self.report.disk_bytes);
            let Step::Record(head, packed) = step else { continue };
            if !records.contains(&head.id.number) {
                continue;
            }
            self.synced_records = self.synced_records.max(head.synced_records);
            let place = format!("in {} at byte {good_end}", segment.path.display());
            self.missing_up_to(head.id.number.min(self.synced_records), &place);
            (self.next_record, good_end) = (head.id.number + 1, scanner.offset);
            if is_queued(&head) {
                self.report.batches += 1;
                self.report.events += u64::from(head.events);
                self.report.batches_in_doubt += u64::from(ledger.claimant(head.id).is_some());
                self.report.problems.extend(
                    packed
                        .and_then(|packed| Events::Packed(packed).unpack().err())
                        .map(|error| format!("{place}: {error}")),
                );
            }
        }
        self.passed_bytes += segment.len;
        if records.end == u64::MAX && self.next_record >= self.synced_records {
            self.report.torn_bytes = segment.len.saturating_sub(good_end);
        }
        Ok(())
    }

    fn missing_up_to(&mut self, record: u64, place: &str) {
        let first = self.ledger.finished.next_missing(self.next_record);
        if first < record {
            self.report.problems.push(format!("{} batches are damaged or missing {place}", record - first));
        }
        self.next_record = self.next_record.max(record);
    }
}
