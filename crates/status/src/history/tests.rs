use super::*;
use crate::{Cause, Component, Fill, Role, Snapshot};
use flumen_core::Env;
use std::fs;
use std::ops::Range;
use tempfile::TempDir;

const DAY: i64 = 86_400;

struct Life<'a>(&'a TempDir, Recorder);

impl Life<'_> {
    fn at(&mut self, second: i64, mark: Option<Mark>, stalled_since: Option<i64>) {
        let finding = |since: i64| Finding {
            channel: "c1".into(),
            role: Role::Sink,
            component: "k1".into(),
            cause: Cause::SlowNameNode,
            culprit: "router-1:8888".into(),
            tiers: Vec::new(),
            since_ms: since * 1000,
            state: String::new(),
            reason: format!("{} s", second - since),
            advice: "x".repeat(400),
        };
        let findings = stalled_since.map(finding).into_iter().collect();
        // The backlog is oldest in a stall's sixth second.
        let oldest_seconds = stalled_since.map_or(0, |since| 6 - (second - since - 6).abs()) as f64;
        let fill = Some(Fill { oldest_seconds, ..Fill::default() });
        let components = vec![Component { fill, ..Component::new(Role::Channel, "c1") }];
        let now = Snapshot {
            at_ms: second * 1000,
            uptime_seconds: second as f64,
            components,
            findings,
            ..Snapshot::default()
        };
        self.1.observe(&now, mark).iter().for_each(|it| append(&*Env::real().disk, self.0.path(), it).unwrap());
    }

    fn run(&mut self, seconds: Range<i64>, stalled_since: Option<i64>) {
        seconds.for_each(|second| self.at(second, None, stalled_since));
    }
}

fn start(dir: &TempDir, second: i64) -> Life<'_> {
    let mut life = Life(dir, Recorder::default());
    life.at(second, Some(Mark::Started), None);
    life
}

fn past(dir: &TempDir, second: i64) -> Past {
    read(&*Env::real().disk, dir.path(), second * 1000).unwrap()
}

fn sizes(dir: &TempDir) -> Vec<u64> {
    fs::read_dir(dir.path().join(FOLDER)).unwrap().map(|it| it.unwrap().metadata().unwrap().len()).collect()
}

#[test]
fn a_short_stall_across_midnight_is_found_from_minutes_away_and_kept_for_a_week() {
    let dir = TempDir::new().unwrap();
    let mut life = start(&dir, DAY - 100);
    life.run(DAY - 2..DAY + 3, Some(DAY - 5));
    life.run(DAY + 3..DAY + 10, None);
    life.at(DAY + 10, Some(Mark::Stopped), None);
    (2..8).for_each(|day| drop(start(&dir, day * DAY)));

    let [Episode { finding, until_ms, is_over: true, .. }] = &past(&dir, DAY - 600).nearby[..] else { panic!("one") };
    assert_eq!((finding.since_ms / 1000, until_ms / 1000, &*finding.reason), (DAY - 5, DAY + 3, "6 s"));
    assert_eq!([DAY, DAY + 11].map(|second| past(&dir, second).was_down), [false, true]);
    assert_eq!(past(&dir, DAY + 4000).nearby, []);
    start(&dir, 9 * DAY);
    assert_eq!(past(&dir, DAY), Past { asked_ms: DAY_MS, ..Past::default() });
}

#[test]
fn a_crash_ends_an_episode_at_its_last_record_and_a_torn_line_spoils_no_other() {
    let dir = TempDir::new().unwrap();
    start(&dir, 0).run(10..100, Some(7));
    let path = file_of(dir.path(), 0);
    fs::write(&path, [&fs::read(&path).unwrap()[..], b"\n{\"at_ms\":9"].concat()).unwrap();
    start(&dir, 1000);
    let down = past(&dir, 900);
    assert_eq!((down.was_down, down.nearby[0].until_ms, down.nearby[0].is_over), (true, 70_000, true));
    assert_eq!(past(&dir, 1000).moment.unwrap().mark, Some(Mark::Started));
}

#[test]
fn an_idle_day_takes_a_few_lines_and_a_day_of_stalls_is_recorded_to_its_end() {
    let (idle, restless) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    start(&idle, 0).run(1..DAY, None);
    assert!(sizes(&idle)[0] < 5000, "{:?}", sizes(&idle));
    assert!(!past(&idle, 3599).was_down);

    let mut life = start(&restless, 0);
    (1..DAY).for_each(|second| life.at(second, None, (second % 10 < 5).then_some(second / 10 * 10)));
    assert!(sizes(&restless)[0] < MOST_BYTES_A_DAY);
    assert!(past(&restless, DAY - 1).nearby.last().unwrap().until_ms > (DAY - 120) * 1000);
}

#[test]
fn a_newer_version_is_refused_by_name_and_any_time_may_be_asked_for() {
    let dir = TempDir::new().unwrap();
    start(&dir, 0).run(1..3, Some(0));
    let read = |ms| read(&*Env::real().disk, dir.path(), ms);
    assert!(read(i64::MIN).is_ok() && read(i64::MAX).is_ok());
    fs::write(file_of(dir.path(), 0), "{\"history_version\":2}").unwrap();
    assert!(read(0).unwrap_err().to_string().ends_with("1970-01-01.jsonl has version 2, of a newer flumen"));
}

#[test]
fn a_newer_file_is_neither_appended_to_nor_deleted() {
    let (dir, newer) = (TempDir::new().unwrap(), "\n{\"history_version\":2}\n{}");
    start(&dir, 0);
    let moment = past(&dir, 1).moment.unwrap();
    start(&dir, DAY);
    fs::write(file_of(dir.path(), 0), newer).unwrap();
    let error = append(&*Env::real().disk, dir.path(), &moment).unwrap_err().to_string();
    assert!(error.ends_with("1970-01-01.jsonl has version 2, of a newer flumen"), "{error}");
    start(&dir, 30 * DAY);
    assert_eq!(fs::read_to_string(file_of(dir.path(), 0)).unwrap(), newer);
    assert!(!file_of(dir.path(), DAY * 1000).exists());
}
