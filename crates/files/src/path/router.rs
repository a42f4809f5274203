//! Sorts events into buckets. A bucket is one expansion of the path and prefix, and has one open file.

use super::{Calendar, Template, Unit};
use crate::store::Location;
use flumen_core::Batch;
use flumen_core::component::SetAside;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

pub struct Router {
    pub template: Template,
    pub calendar: Calendar,
    /// Otherwise the time is the clock's.
    pub uses_event_time: bool,
    pub location: Location,
    /// The bytes that a file's name adds to its stem, at most.
    pub name_bytes: usize,
}

/// The events of one write that belong in one bucket, in order.
#[derive(Debug, Default)]
pub struct Share {
    /// The path of the bucket's files, up to their counter.
    pub stem: String,
    /// The times that the bucket stands for, if its path shows the time.
    pub period: Option<Range<i64>>,
    pub events: Selection,
}

/// Stretches of batches.
#[derive(Debug, Default)]
pub struct Selection(pub VecDeque<(Batch, VecDeque<Range<usize>>)>);

impl Selection {
    fn add(&mut self, batch: &Batch, events: Range<usize>) {
        match self.0.back_mut() {
            Some((last, runs)) if std::ptr::eq(last.spans(), batch.spans()) => match runs.back_mut() {
                Some(run) if run.end == events.start => run.end = events.end,
                _ => runs.push_back(events),
            },
            _ => self.0.push_back((batch.clone(), [events].into())),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn body_bytes(&self) -> usize {
        self.0.iter().flat_map(|(batch, runs)| runs.iter().map(|run| batch.body_bytes(run.clone()))).sum()
    }

    pub fn into_batches(self) -> impl Iterator<Item = Batch> {
        self.0.into_iter().map(|(batch, runs)| batch.select(runs.into_iter().flatten()))
    }
}

const NO_TIMESTAMP: &str = "the path has time escapes, and the event has no timestamp header";
const BAD_TIMESTAMP: &str = "the timestamp header is not a time in milliseconds";

/// The longest name in a folder, on Linux and by default in HDFS.
const MAX_NAME_BYTES: usize = 255;
/// Within Linux's 4,096 bytes and HDFS's 8,000 characters.
const MAX_PATH_BYTES: usize = 4000;
/// Within HDFS's 1,000.
const MAX_DEPTH: usize = 900;

impl Router {
    /// Events that can have no path are rejected.
    pub fn route(&self, batches: &[Batch], now_ms: i64, aside: &mut SetAside) -> Vec<Share> {
        let mut sorting = Sorting::new(self, now_ms);
        let reads_headers = !sorting.headers.is_empty() || (self.uses_event_time && sorting.finest.is_some());
        let mut rejected = BTreeMap::<_, Selection>::new();
        for batch in batches.iter().filter(|batch| !batch.is_empty()) {
            let mut sort = |run: Range<usize>| match sorting.share_of(batch, run.start) {
                Ok(share) => sorting.shares[share].events.add(batch, run),
                Err(reason) => rejected.entry(reason).or_default().add(batch, run),
            };
            if reads_headers { batch.header_runs().for_each(sort) } else { sort(0..batch.len()) }
        }
        for (reason, events) in rejected {
            events.into_batches().for_each(|batch| aside.reject(batch, reason));
        }
        sorting.shares
    }

    pub fn folder_depends_on_event(&self) -> bool {
        self.template.folder_depends_on_event(self.uses_event_time)
    }

    /// The stem for this time and these headers, if it is below the fixed folder and the store can take it.
    pub fn stem<'a>(&self, ms: i64, header: impl Fn(&str) -> Option<&'a str>) -> Result<String, &'static str> {
        let path = self.template.expand(ms, &self.calendar.shown(ms).ok_or(BAD_TIMESTAMP)?, header);
        let (folder, file) = path.rsplit_once('/').expect("paths are absolute");
        let folders = || folder.split('/').filter(|name| !matches!(*name, "" | "."));
        let on_hdfs = self.location != Location::Local;
        if folders().any(|name| name == "..") {
            Err("the path holds .., which could leave its folder")
        } else if path.contains(char::is_control) {
            Err("the path holds a control character")
        } else if file.len() + self.name_bytes > MAX_NAME_BYTES || folders().any(|name| name.len() > MAX_NAME_BYTES) {
            Err("a name in the path is longer than 255 bytes")
        } else if path.len() + self.name_bytes > MAX_PATH_BYTES || folders().count() > MAX_DEPTH {
            Err("the path is too long")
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

/// One call of [`Router::route`]. It expands the template once for each distinct set of inputs.
struct Sorting<'a> {
    router: &'a Router,
    headers: Vec<&'a str>,
    finest: Option<Unit>,
    now_ms: i64,
    shares: Vec<Share>,
    by_stem: HashMap<String, usize>,
    by_inputs: HashMap<Vec<u8>, Route>,
    inputs: Vec<u8>,
    previous: (Vec<u8>, Route),
    /// The latest few, newest first.
    periods: VecDeque<Range<i64>>,
}

impl<'a> Sorting<'a> {
    fn new(router: &'a Router, now_ms: i64) -> Self {
        Self {
            router,
            headers: router.template.headers().collect(),
            finest: router.template.finest_unit(router.calendar.rounding),
            now_ms,
            shares: Vec::new(),
            by_stem: HashMap::new(),
            by_inputs: HashMap::new(),
            inputs: Vec::new(),
            previous: (Vec::new(), Ok(0)),
            periods: VecDeque::new(),
        }
    }

    fn share_of(&mut self, batch: &Batch, event: usize) -> Route {
        let ms = match self.finest {
            Some(_) if self.router.uses_event_time => {
                batch.header(event, "timestamp").ok_or(NO_TIMESTAMP)?.parse().map_err(|_| BAD_TIMESTAMP)?
            }
            _ => self.now_ms,
        };
        let period = self.finest.map(|finest| self.period(ms, finest).ok_or(BAD_TIMESTAMP)).transpose()?;

        self.inputs.clear();
        self.inputs.extend_from_slice(&period.as_ref().map_or(0, |period| period.start).to_le_bytes());
        for name in &self.headers {
            self.inputs.extend_from_slice(batch.header(event, name).unwrap_or_default().as_bytes());
            // No text holds this byte.
            self.inputs.push(0xff);
        }
        if self.inputs != self.previous.0 {
            let route = self.by_inputs.get(&self.inputs).copied().unwrap_or_else(|| {
                let stem = self.router.stem(ms, |name| batch.header(event, name));
                let route = stem.map(|stem| self.share_for(stem, period));
                self.by_inputs.insert(self.inputs.clone(), route);
                route
            });
            std::mem::swap(&mut self.inputs, &mut self.previous.0);
            self.previous.1 = route;
        }
        self.previous.1
    }

    fn period(&mut self, ms: i64, finest: Unit) -> Option<Range<i64>> {
        self.periods.iter().find(|period| period.contains(&ms)).cloned().or_else(|| {
            let period = self.router.calendar.period(ms, finest)?;
            self.periods.truncate(31);
            self.periods.push_front(period.clone());
            Some(period)
        })
    }

    fn share_for(&mut self, stem: String, period: Option<Range<i64>>) -> usize {
        *self.by_stem.entry(stem).or_insert_with_key(|stem| {
            self.shares.push(Share { stem: stem.clone(), period, events: Selection::default() });
            self.shares.len() - 1
        })
    }
}
