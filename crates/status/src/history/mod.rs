//! A week of moments in the state folder, in one file of JSON lines for each day. docs/formats.md has the layout.

mod recorder;
#[cfg(test)]
mod tests;

pub(crate) use recorder::Recorder;

use crate::{DAY_MS, Episode, Finding, Mark, Moment, Past, WEEK_MS};
use flumen_core::env::{Disk, File, Open};
use flumen_core::limits::MIB;
use flumen_core::{Doing, Error, Result};
use jiff::Timestamp;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const FOLDER: &str = "history";
const VERSION: u32 = 1;
const MOST_BYTES_A_DAY: u64 = 4 * MIB as u64;
const MOST_HEAD_BYTES: usize = 256;
const AROUND_MS: u64 = 60 * 1000;
const NEARBY_MS: i64 = 30 * 60 * 1000;

#[derive(serde::Serialize, serde::Deserialize)]
struct Head {
    history_version: u32,
}

impl Head {
    /// Of a file's first line, which has the highest version in it.
    fn first_in(file: &dyn File) -> Result<Option<Self>> {
        let mut start = Vec::new();
        file.read_at(0, MOST_HEAD_BYTES, &mut start)?;
        Ok(serde_json::Deserializer::from_slice(&start).into_iter().next().and_then(|head| head.ok()))
    }

    fn check(&self, path: &Path) -> Result<()> {
        match self.history_version {
            ..=VERSION => Ok(()),
            newer => Err(Error::retry(format_args!("{} has version {newer}, of a newer flumen", path.display()))),
        }
    }
}

pub fn exists(state_dir: &Path) -> bool {
    state_dir.join(FOLDER).is_dir()
}

fn file_of(state_dir: &Path, ms: i64) -> PathBuf {
    let time = Timestamp::from_millisecond(ms).unwrap_or_default();
    state_dir.join(FOLDER).join(time.strftime("%Y-%m-%d.jsonl").to_string())
}

/// Nothing is synced: a flow must not wait behind it.
pub(crate) fn append(disk: &dyn Disk, state_dir: &Path, moment: &Moment) -> Result<()> {
    let path = file_of(state_dir, moment.at_ms);
    let file = match disk.open(&path, Open::Write) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            disk.create_folders(&state_dir.join(FOLDER))?;
            let oldest = file_of(state_dir, moment.at_ms - WEEK_MS);
            for entry in disk.list(&state_dir.join(FOLDER))? {
                let old = state_dir.join(FOLDER).join(entry.name);
                if old < oldest && !is_newer(disk, &old) {
                    disk.remove(&old)?;
                }
            }
            disk.open(&path, Open::Create)?
        }
        opened => opened?,
    };
    Head::first_in(&*file)?.map_or(Ok(()), |head| head.check(&path))?;
    let len = file.metadata()?.len;
    if len >= MOST_BYTES_A_DAY {
        return Err(Error::retry("today's file is full"));
    }
    // Each start names its version, since it may not be the one that began the file.
    let head = (len == 0 || moment.mark == Some(Mark::Started)).then(|| line(&Head { history_version: VERSION }));
    Ok(file.write_at(len, &[&head.unwrap_or_default(), &line(moment)])?)
}

fn is_newer(disk: &dyn Disk, path: &Path) -> bool {
    let head = disk.open(path, Open::Read).ok().and_then(|file| Head::first_in(&*file).ok()?);
    head.is_some_and(|head| head.history_version > VERSION)
}

/// The line feed comes first, so that a line torn by a crash does not spoil the next.
fn line(value: &impl serde::Serialize) -> Vec<u8> {
    [b"\n", &serde_json::to_vec(value).expect("it is valid JSON")[..]].concat()
}

/// What the history in a state folder says of a time. The agent need not run.
pub fn read(disk: &dyn Disk, state_dir: &Path, asked_ms: i64) -> Result<Past> {
    let mut past = Past { asked_ms, ..Past::default() };
    for day in -1..=1 {
        let path = file_of(state_dir, asked_ms.saturating_add(day * DAY_MS));
        let text = match disk.read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            text => text.doing(|| format!("cannot read {}", path.display()))?,
        };
        for line in text.split(|&byte| byte == b'\n') {
            if let Ok(head) = serde_json::from_slice::<Head>(line) {
                head.check(&path)?;
            } else if let Ok(moment) = serde_json::from_slice(line) {
                past.add(moment);
            }
        }
    }
    past.was_down = past.moment.as_ref().is_some_and(|last| {
        last.mark == Some(Mark::Stopped) || asked_ms.saturating_sub(last.at_ms) > recorder::longest_gap_ms(last)
    });
    Ok(past)
}

impl Past {
    /// Moments come in the order in which they were written.
    fn add(&mut self, moment: Moment) {
        // After a crash, nobody knows when an episode ended.
        let is_new_life = moment.mark == Some(Mark::Started);
        let as_now = |finding: &Finding| Episode {
            finding: finding.clone(),
            as_of_ms: moment.at_ms,
            oldest_seconds: moment.oldest_seconds(finding),
            until_ms: moment.at_ms,
            is_over: false,
        };
        let weight = |it: &Episode| (it.as_of_ms.abs_diff(self.asked_ms) <= AROUND_MS, it.oldest_seconds);
        for episode in self.nearby.iter_mut().filter(|episode| !episode.is_over) {
            match moment.findings.iter().find(|it| it.continues(&episode.finding)).filter(|_| !is_new_life) {
                Some(finding) if weight(&as_now(finding)) >= weight(episode) => *episode = as_now(finding),
                Some(_) => episode.until_ms = moment.at_ms,
                None if is_new_life => episode.is_over = true,
                None => (episode.is_over, episode.until_ms) = (true, moment.at_ms),
            }
        }
        for finding in moment.findings.iter().filter(|it| it.since_ms <= self.asked_ms.saturating_add(NEARBY_MS)) {
            if !self.nearby.iter().any(|episode| !episode.is_over && finding.continues(&episode.finding)) {
                self.nearby.push(as_now(finding));
            }
        }
        self.nearby.retain(|episode| !episode.is_over || episode.until_ms >= self.asked_ms.saturating_sub(NEARBY_MS));
        if moment.at_ms <= self.asked_ms {
            self.moment = Some(moment);
        }
    }
}
