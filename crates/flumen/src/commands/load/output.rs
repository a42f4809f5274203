//! Looks for a run's events in what the chain has written.

use super::events::{Run, Ticket};
use super::tally::{Counts, Tally};
use crate::output::Progress;
use flumen_core::component::Stop;
use flumen_core::stats::Role;
use flumen_core::{Doing, Error, Result};
use flumen_files::Folder;
use flumen_status::words::count;
use serde::Serialize;
use std::io::{self, Read};
use std::time::{Duration, Instant};

/// Older files are passed over. Clocks differ, and an object has the time at which it was begun.
const SLACK_MS: i64 = 24 * 3600 * 1000;
const PAUSE: Duration = Duration::from_secs(1);
/// In the time that a sink puts into the name of each of its files.
const TIME_DIGITS: usize = 13;
const PROBLEMS_SHOWN: usize = 10;

pub struct Output {
    folders: Vec<Folder>,
    has_input: bool,
}

#[derive(Default, Serialize)]
pub struct Found {
    #[serde(flatten)]
    pub counts: Counts,
    pub files: u64,
    /// Those that have the name of a file in use.
    pub open_files: u64,
    pub unreadable_files: u64,
    /// Why, for the first few of those.
    pub problems: Vec<String>,
    pub interrupted: bool,
}

impl Output {
    /// Fails now, before any load, if a place cannot be reached.
    pub async fn open(places: &[String]) -> Result<Option<Self>> {
        let context = crate::launch::context(Role::Sink, "load");
        let mut folders = Vec::<Folder>::new();
        for place in places.iter().filter(|place| *place != "-") {
            let folder = Folder::new(place, &context).doing(|| "--output")?;
            if let Some(other) = folders.iter().find(|other| other.overlaps(&folder)) {
                return Err(Error::retry(format_args!("--output {other} and {folder} would count files twice")));
            }
            folder.check().await?;
            folders.push(folder);
        }
        Ok((!places.is_empty()).then(|| Self { has_input: folders.len() < places.len(), folders }))
    }

    /// Blocks. While events are missing that may yet come, it reads all again, until the deadline.
    pub fn read(&self, ticket: Ticket, is_drained: bool, deadline: Instant, stop: &Stop) -> Result<Found> {
        let mut progress = Progress::start();
        loop {
            let found = self.read_once(ticket, stop, &mut progress)?;
            let is_final = is_drained && found.open_files == 0;
            let may_grow = !is_final && !self.has_input && !found.interrupted && Instant::now() < deadline;
            if found.counts.lost == 0 || !may_grow {
                return Ok(found);
            }
            progress.show(|| format!("waiting for {} more events in the output", count(found.counts.lost as f64)));
            std::thread::sleep(PAUSE);
        }
    }

    fn read_once(&self, ticket: Ticket, stop: &Stop, progress: &mut Progress) -> Result<Found> {
        let (mut tally, mut found) = (Tally::new(ticket), Found::default());
        let mut goes_on = |events: u64| {
            progress.show(|| format!("found {} of {} events", count(events as f64), count(ticket.events as f64)));
            !stop.is_cancelled()
        };
        let mut read = |name: &str, input: io::Result<Box<dyn Read + '_>>, found: &mut Found| {
            found.files += 1;
            let plain = input.and_then(|input| flumen_formats::decode(name, input));
            if let Err(error) = plain.and_then(|mut plain| tally.read(&mut plain, &mut goes_on)) {
                found.unreadable_files += 1;
                found.problems.push(format!("{name}: {error}"));
                found.problems.truncate(PROBLEMS_SHOWN);
            }
        };
        if self.has_input {
            read("standard input", Ok(Box::new(io::stdin())), &mut found);
        }
        let runtime = tokio::runtime::Handle::current();
        for folder in &self.folders {
            for file in runtime.block_on(folder.files_since(ticket.run.start_ms() - SLACK_MS))? {
                let name = file.path.rsplit('/').next().unwrap_or_default();
                if !is_input(name, ticket.run) && !name.ends_with(".crc") && !stop.is_cancelled() {
                    found.open_files +=
                        u64::from(name.ends_with(".tmp") || name.starts_with(['.', '_']) && file.bytes > 0);
                    read(&file.path, folder.open(&file), &mut found);
                }
            }
        }
        Ok(Found { counts: tally.counts(), interrupted: stop.is_cancelled(), ..found })
    }
}

/// The run's own log files would hide any loss. A sink may name its files after them, as with `%{basename}`.
fn is_input(name: &str, run: Run) -> bool {
    let has_time = |rest: &str| rest.split(|it: char| !it.is_ascii_digit()).any(|digits| digits.len() >= TIME_DIGITS);
    name.split_once(&format!("-{run}-")).is_some_and(|(_, rest)| !has_time(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sinks_file_that_is_named_after_a_log_file_is_output() {
        let run = Run::new(1_800_000_000_000, 80);
        let endings = ["log", "log.17", "log.1800000000123", "log.2.1800000000123.gz.tmp"];
        assert_eq!(endings.map(|it| is_input(&format!("app-{run}-1.{it}"), run)), [true, true, false, false]);
    }
}
