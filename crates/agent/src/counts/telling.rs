//! An agent tells the next tier what it has counted, and keeps what the tier before tells it. So the aggregators can
//! answer for a collector that is gone.

use super::{Sheet, sheet};
use crate::{Live, View};
use bytes::Bytes;
use flumen_channels::counts::{forget_oldest, path};
use flumen_core::counts::Hour;
use flumen_core::env::Disk;
use flumen_core::stats::{MAX_SHEET_BYTES, Stats};
use flumen_core::{Env, Result, value_file};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

const FOLDER: &str = "told";
const HEARD: &str = "last.v1";
const PERIOD: Duration = Duration::from_secs(5);
const HOURS_TOLD: u32 = 48;
const HOURS_MISSED: u32 = 7 * 24;
/// Hours that have ended and have nothing under way seldom change, and are looked at this seldom.
const PERIOD_AT_REST: Duration = Duration::from_secs(300);

/// The latest hour that a sender has told of. Nothing else shows that it is missing from later ones.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heard {
    pub agent: String,
    pub id: u64,
    pub hour: Hour,
}

pub(crate) async fn run(env: Env, live: Live, state_dir: PathBuf) {
    let (mut told, mut all_due) = (BTreeMap::new(), Instant::now());
    loop {
        sleep(PERIOD).await;
        let seen = live.seen();
        let view = &seen.view;
        let heard: Vec<_> = view.sources.iter().flat_map(Stats::take_heard_sheets).collect();
        let (folder, now) = (state_dir.join(FOLDER), Hour::of(env.now_ms()));
        let mut result = match heard.is_empty() {
            true => Ok(()),
            false => env.blocking(move |disk| keep(disk, &folder, &heard, now)).await,
        };
        if view.sinks.iter().any(|sink| !sink.neighbours().is_empty()) {
            let all = all_due <= Instant::now();
            if all {
                all_due = Instant::now() + PERIOD_AT_REST;
            }
            result = result.and(tell(&env, view, &state_dir, &mut told, all).await);
        }
        if let Err(error) = result {
            log::warn!("{error}; `flumen audit` may have to ask the senders themselves");
            continue;
        }
        // Counts change only along with some component's figures, but the end of an hour is news too.
        let rest_of_hour = Duration::from_millis(now.end_ms().saturating_sub(env.now_ms()).max(0) as u64);
        let _ = timeout(rest_of_hour.min(PERIOD_AT_REST), live.changed_since(&seen)).await;
    }
}

async fn tell(env: &Env, view: &View, state_dir: &Path, told: &mut BTreeMap<Hour, Sheet>, all: bool) -> Result<()> {
    let now = Hour::of(env.now_ms());
    let hours = (now.0.saturating_sub(HOURS_TOLD)..=now.0).map(Hour);
    told.retain(|hour, _| hours.clone().any(|kept| kept == *hour));
    let mut result = Ok(());
    for hour in hours {
        let before = told.get(&hour);
        let is_at_rest = before.is_some_and(|it| !it.is_early() && it.rows().all(|row| row.waiting == 0));
        if all || !is_at_rest {
            // One hour's damaged file must not keep the others untold.
            let read = sheet(env, view, state_dir, hour).await;
            let Ok(latest) = read.map_err(|error| result = Err(error)) else { continue };
            if before.is_none_or(|it| (&it.channels, it.is_early()) != (&latest.channels, latest.is_early())) {
                told.insert(hour, latest);
            }
        }
    }
    let encode =
        |(hour, sheet): (&Hour, &Sheet)| (*hour, postcard::to_stdvec(sheet).expect("writing to memory").into());
    let fitting = told.iter().map(encode).filter(|(_, bytes): &(_, Bytes)| bytes.len() <= MAX_SHEET_BYTES);
    let sheets: BTreeMap<_, _> = fitting.collect();
    view.sinks.iter().for_each(|sink| sink.tell_sheets(sheets.clone()));
    result
}

fn keep(disk: &dyn Disk, folder: &Path, heard: &[Bytes], now: Hour) -> Result<()> {
    let mut by_hour = BTreeMap::<_, Vec<_>>::new();
    // A sender with a wrong clock must not push the others' hours out.
    let is_near = |sheet: &Sheet| sheet.hour.0.abs_diff(now.0) <= 2 * HOURS_TOLD && sheet.at_ms.is_some();
    for sheet in heard.iter().filter_map(|bytes| postcard::from_bytes(bytes).ok()).filter(is_near) {
        by_hour.entry(sheet.hour).or_default().push(sheet);
    }
    note_senders(disk, &folder.join(HEARD), by_hour.values().flatten(), now)?;
    for (hour, sheets) in by_hour {
        let file = path(folder, hour, 0);
        // If it is damaged, it starts afresh, and the audit names the senders that it lacks.
        let before: Vec<Sheet> = value_file::read(disk, &file).ok().flatten().unwrap_or_default();
        let latest = before.iter().chain(&sheets).map(|sheet| ((&sheet.agent, sheet.id), sheet));
        let has_news = |sheet: &&Sheet| sheet.is_early() || !sheet.channels.is_empty();
        let kept: Vec<_> = BTreeMap::from_iter(latest).into_values().filter(has_news).collect();
        if kept.iter().copied().ne(&before) {
            value_file::write(disk, &file, &kept)?;
        }
    }
    forget_oldest(disk, folder)
}

fn note_senders<'a>(disk: &dyn Disk, file: &Path, sheets: impl Iterator<Item = &'a Sheet>, now: Hour) -> Result<()> {
    let before: Vec<Heard> = value_file::read(disk, file).ok().flatten().unwrap_or_default();
    let mut latest = BTreeMap::from_iter(before.iter().map(|it| ((&it.agent, it.id), it.hour)));
    for sheet in sheets {
        let hour = latest.entry((&sheet.agent, sheet.id)).or_default();
        *hour = sheet.hour.max(*hour);
    }
    latest.retain(|_, hour| now.0.saturating_sub(hour.0) <= HOURS_MISSED);
    let kept = Vec::from_iter(latest.into_iter().map(|((agent, id), hour)| Heard { agent: agent.clone(), id, hour }));
    if kept == before { Ok(()) } else { value_file::write(disk, file, &kept) }
}

pub fn read_heard(disk: &dyn Disk, state_dir: &Path) -> Result<Vec<Heard>> {
    Ok(value_file::read(disk, &state_dir.join(FOLDER).join(HEARD))?.unwrap_or_default())
}

/// The latest that each sender has told an agent about one hour.
pub fn read_told(disk: &dyn Disk, state_dir: &Path, hour: Hour) -> Result<Vec<Sheet>> {
    Ok(value_file::read(disk, &path(&state_dir.join(FOLDER), hour, 0))?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::counts::{INDEX, Index};

    #[tokio::test]
    async fn a_damaged_hour_is_reported_and_the_others_are_told() {
        let (state, env, mut told) = (tempfile::tempdir().unwrap(), Env::real(), BTreeMap::new());
        let index = Index { names: [("c1".into(), "c1".into())].into(), ..Index::default() };
        value_file::write(&*env.disk, &state.path().join(INDEX), &index).unwrap();
        let damaged = Hour(Hour::of(env.now_ms()).0 - 5);
        value_file::write(&*env.disk, &path(&state.path().join("c1/counts"), damaged, 1), &()).unwrap();
        let error = tell(&env, &View::default(), state.path(), &mut told, true).await.unwrap_err();
        assert!(error.to_string().contains("is damaged"), "{error}");
        assert_eq!((told.len(), told.contains_key(&damaged)), (HOURS_TOLD as usize, false));
    }

    #[test]
    fn the_last_hour_of_each_sender_is_remembered_for_a_week() {
        let (state, disk) = (tempfile::tempdir().unwrap(), Env::real().disk);
        let hear = |id: u64, hour: u32, now: u32| {
            let sheet = Sheet { agent: "web/a1".into(), id, hour: Hour(hour), at_ms: Some(0), channels: Vec::new() };
            let bytes = Bytes::from(postcard::to_stdvec(&sheet).unwrap());
            keep(&*disk, &state.path().join(FOLDER), &[bytes], Hour(now)).unwrap();
            Vec::from_iter(read_heard(&*disk, state.path()).unwrap().iter().map(|it| (it.id, it.hour.0)))
        };
        assert_eq!(hear(1, 1000, 1000), [(1, 1000)]);
        assert_eq!(hear(1, 990, 1000), [(1, 1000)]);
        assert_eq!(hear(2, 1168, 1168), [(1, 1000), (2, 1168)]);
        assert_eq!(hear(2, 1169, 1169), [(2, 1169)]);
    }
}
