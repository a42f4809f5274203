//! Rotation from another thread, in the middle of the source's system calls.

use crate::rig::{Rig, assert_same, numbered};
use std::time::Duration;

async fn race(pattern: &str, copies: bool, zips: bool) {
    const GENERATIONS: u32 = 150;
    let mut rig = Rig::new(pattern);
    rig.start().await;
    let logs = rig.logs.clone();
    let writing = tokio::task::spawn_blocking(move || {
        let mut random = fastrand::Rng::with_seed(7);
        for generation in 0..GENERATIONS {
            for first in (generation * 100..).step_by(25).take(4) {
                logs.write("app.log", first + 1..=first + 25);
                std::thread::sleep(Duration::from_micros(random.u64(0..5000)));
            }
            if zips && generation > 0 {
                logs.gzip("app.log.1");
            }
            logs.shift(generation);
            if copies { logs.copy_truncate("app.log", "app.log.1") } else { logs.rename("app.log", "app.log.1") }
        }
    });
    writing.await.unwrap();
    rig.logs.write("app.log", GENERATIONS * 100 + 1..=GENERATIONS * 100 + 1);
    let expected: Vec<_> = numbered(1..=GENERATIONS * 100 + 1).lines().map(String::from).collect();
    rig.until("last line", |rig| rig.count() >= expected.len() && rig.lines().contains(expected.last().unwrap())).await;
    rig.stop().await;
    assert_same(&rig.lines(), &expected);
}

#[tokio::test]
async fn renaming() {
    tokio::join!(race(r"app\.log", false, false), race(r"app\.log.*", false, false));
}

#[tokio::test]
async fn copying_and_truncating() {
    tokio::join!(race(r"app\.log", true, false), race(r"app\.log.*", true, false));
}

#[tokio::test]
async fn compressing() {
    tokio::join!(race(r"app\.log", false, true), race(r"app\.log.*", true, true));
}
