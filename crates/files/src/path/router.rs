//! Sorts events into buckets. A bucket is one expansion of the path and prefix, and has one open file.

use super::{Calendar, Selection, Template, TimeFolder, TimeFolders, Unit};
use crate::store::Location;
use flumen_core::Batch;
use flumen_core::component::SetAside;
use flumen_core::limits::{MAX_FILE_NAME_BYTES, MAX_PATH_BYTES, MAX_PATH_DEPTH, MAX_S3_KEY_BYTES};
use flumen_formats::avro::Schema;
use foldhash::HashMap;
use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

pub struct Router {
    pub template: Template,
    pub calendar: Calendar,
    /// Otherwise the time is the clock's.
    pub uses_event_time: bool,
    pub location: Location,
    /// The bytes that a file's name adds to its stem, at most.
    pub name_bytes: usize,
    /// Only if they get markers.
    pub time_folders: Option<TimeFolders>,
}

/// The events of one write that belong in one bucket, in order.
#[derive(Debug)]
pub struct Share {
    /// The path of the bucket's files, up to their counter.
    pub stem: String,
    /// The times that the bucket stands for, if its path shows the time.
    pub period: Option<Range<i64>>,
    /// Only if it gets a marker.
    pub time_folder: Option<TimeFolder>,
    /// That of the bodies, if they are Avro data. Each schema has files of its own.
    pub schema: Option<Schema>,
    pub events: Selection,
}

impl Share {
    pub fn bucket(&self) -> (String, Option<Schema>) {
        (self.stem.clone(), self.schema.clone())
    }
}

const TIMESTAMP: &str = "timestamp";
const NO_TIMESTAMP: &str = "the path has time escapes, and the event has no timestamp header";
const BAD_TIMESTAMP: &str = "the timestamp header is not a time in milliseconds";

impl Router {
    /// Events that can have no path are rejected.
    pub fn route(&self, batches: Vec<Batch>, now_ms: i64, aside: &mut SetAside) -> Vec<Share> {
        let batches = Arc::from(batches);
        let mut sorting = Sorting::new(self, &batches, now_ms);
        let reads_time = self.uses_event_time && sorting.finest.is_some();
        let (mut rejected, mut routed) = (BTreeMap::<_, Selection>::new(), Vec::new());
        for (at, batch) in batches.iter().enumerate().filter(|(_, batch)| !batch.is_empty()) {
            let times = batch.numbers(TIMESTAMP).filter(|_| reads_time);
            let mut texts = sorting.headers.clone();
            texts.extend((reads_time && times.is_none()).then_some(TIMESTAMP));
            let mut sort = |mut run: Range<usize>| {
                while !run.is_empty() {
                    let (route, end) = sorting.share_of(batch, run.clone(), times);
                    let events = std::mem::replace(&mut run.start, end)..end;
                    match route {
                        Ok(share) => routed.push([share, at, events.start, events.end].map(|it| it as u32)),
                        Err(reason) => {
                            rejected.entry(reason).or_insert_with(|| Selection::of(&batches)).add(at, events)
                        }
                    }
                }
            };
            if texts.is_empty() { sort(0..batch.len()) } else { batch.header_runs_of(&texts).for_each(sort) }
        }
        for (reason, events) in rejected {
            events.into_batches().for_each(|batch| aside.reject(batch, reason));
        }
        // Counted first, since growing thousands of lists side by side costs more than the sorting.
        let (mut shares, mut runs) = (sorting.shares, Vec::new());
        runs.resize(shares.len(), 0);
        routed.iter().for_each(|&[share, ..]| runs[share as usize] += 1);
        shares.iter_mut().zip(runs).for_each(|(share, runs)| share.events.reserve(runs));
        for [share, at, start, end] in routed.into_iter().map(|run| run.map(|it| it as usize)) {
            shares[share].events.add(at, start..end);
        }
        shares
    }

    /// With markers, all files are written in one folder, and moved when they are finished.
    pub fn folder_depends_on_event(&self) -> bool {
        self.time_folders.is_none() && self.template.folder_depends_on_event(self.uses_event_time)
    }

    /// The stem for this time and these headers, if it is below the fixed folder and the store can take it.
    pub fn stem<'a>(&self, ms: i64, header: impl Fn(&str) -> Option<&'a str>) -> Result<String, &'static str> {
        let path = self.template.expand(ms, &self.calendar.shown(ms).ok_or(BAD_TIMESTAMP)?, header);
        let (folder, file) = path.rsplit_once('/').expect("paths are absolute");
        let folders = || folder.split('/').filter(|name| !matches!(*name, "" | "."));
        let (on_hdfs, on_s3) = (self.location.is_hdfs(), matches!(self.location, Location::S3(_)));
        if folders().any(|name| name == "..") {
            Err("the path holds .., which could leave its folder")
        } else if path.contains(char::is_control) {
            Err("the path holds a control character")
        } else if file.len() + self.name_bytes > MAX_FILE_NAME_BYTES
            || folders().any(|name| name.len() > MAX_FILE_NAME_BYTES)
        {
            Err("a name in the path is longer than 255 bytes")
        } else if path.len() + self.name_bytes > MAX_PATH_BYTES || folders().count() > MAX_PATH_DEPTH {
            Err("the path is too long: it may have 4,000 bytes and 900 folders")
        } else if on_s3 && path.len() + self.name_bytes > MAX_S3_KEY_BYTES {
            Err("the path is too long for S3, whose keys have at most 1,024 bytes")
        } else if on_s3 && path.contains(['\u{fffe}', '\u{ffff}']) {
            Err("the path holds a character that S3 cannot list")
        } else if on_hdfs && path.contains(':') {
            Err("the path holds a colon, which HDFS refuses")
        } else if on_hdfs && (folders().any(|name| name == ".snapshot") || folders().next() == Some(".reserved")) {
            Err("the path holds a name that HDFS reserves")
        } else {
            Ok(folders().chain([file]).flat_map(|name| ["/", name]).collect())
        }
    }
}

/// An index into [`Sorting::shares`], or why there is none.
type Route = Result<usize, &'static str>;

/// In milliseconds, and the period around it if the path shows the time.
type Time = (i64, Option<Range<i64>>);

/// One call of [`Router::route`]. It expands the template once for each distinct set of inputs.
struct Sorting<'a> {
    router: &'a Router,
    batches: &'a Arc<[Batch]>,
    headers: Vec<&'a str>,
    finest: Option<Unit>,
    now_ms: i64,
    shares: Vec<Share>,
    by_stem: HashMap<String, usize>,
    by_inputs: HashMap<Vec<u8>, Route>,
    inputs: Vec<u8>,
    /// The latest few, newest first.
    periods: VecDeque<Range<i64>>,
}

impl<'a> Sorting<'a> {
    fn new(router: &'a Router, batches: &'a Arc<[Batch]>, now_ms: i64) -> Self {
        Self {
            router,
            batches,
            headers: router.template.headers().collect(),
            finest: router.template.finest_unit(router.calendar.rounding),
            now_ms,
            shares: Vec::new(),
            by_stem: HashMap::default(),
            by_inputs: HashMap::default(),
            inputs: Vec::new(),
            periods: VecDeque::new(),
        }
    }

    /// The route of the first event, and the end of those that share it. Their headers differ at most in `times`.
    #[inline]
    fn share_of(&mut self, batch: &Batch, events: Range<usize>, times: Option<&[i64]>) -> (Route, usize) {
        let first = events.start;
        match (self.time_of(batch, first, times), times) {
            (Ok((ms, Some(period))), Some(times)) => {
                let others = times[first + 1..events.end].iter().take_while(|ms| period.contains(ms)).count();
                (self.look_up(batch, first, ms, Some(period)), first + 1 + others)
            }
            (Ok((ms, period)), _) => (self.look_up(batch, first, ms, period), events.end),
            (Err(reason), Some(_)) => (Err(reason), first + 1),
            (Err(reason), None) => (Err(reason), events.end),
        }
    }

    #[inline]
    fn time_of(&mut self, batch: &Batch, event: usize, times: Option<&[i64]>) -> Result<Time, &'static str> {
        let Some(finest) = self.finest else { return Ok((self.now_ms, None)) };
        let ms = match times {
            Some(times) => times[event],
            None if self.router.uses_event_time => {
                batch.header(event, TIMESTAMP).ok_or(NO_TIMESTAMP)?.parse().map_err(|_| BAD_TIMESTAMP)?
            }
            None => self.now_ms,
        };
        Ok((ms, Some(self.period(ms, finest).ok_or(BAD_TIMESTAMP)?)))
    }

    #[inline]
    fn look_up(&mut self, batch: &Batch, event: usize, ms: i64, period: Option<Range<i64>>) -> Route {
        self.inputs.clear();
        self.inputs.extend_from_slice(&period.as_ref().map_or(0, |period| period.start).to_le_bytes());
        for name in &self.headers {
            self.inputs.extend_from_slice(batch.header(event, name).unwrap_or_default().as_bytes());
            // No text holds this byte.
            self.inputs.push(0xff);
        }
        if let Some(route) = self.by_inputs.get(&self.inputs) {
            return *route;
        }
        let header = |name: &str| batch.header(event, name);
        let route = self.router.stem(ms, header).and_then(|stem| {
            let time_folder = self.router.time_folders.as_ref().map(|it| it.of(ms, header).ok_or(BAD_TIMESTAMP));
            Ok(self.share_for(stem, period, time_folder.transpose()?))
        });
        self.by_inputs.insert(self.inputs.clone(), route);
        route
    }

    fn period(&mut self, ms: i64, finest: Unit) -> Option<Range<i64>> {
        self.periods.iter().find(|period| period.contains(&ms)).cloned().or_else(|| {
            let period = self.router.calendar.period(ms, finest)?;
            self.periods.truncate(31);
            self.periods.push_front(period.clone());
            Some(period)
        })
    }

    fn share_for(&mut self, stem: String, period: Option<Range<i64>>, time_folder: Option<TimeFolder>) -> usize {
        *self.by_stem.entry(stem).or_insert_with_key(|stem| {
            let events = Selection::of(self.batches);
            self.shares.push(Share { stem: stem.clone(), period, time_folder, schema: None, events });
            self.shares.len() - 1
        })
    }
}
