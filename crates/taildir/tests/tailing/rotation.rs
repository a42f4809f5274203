use crate::rig::{Rig, numbered, seconds};
use flumen_taildir::{BYTES_VANISHED, DELETED_BYTES_HELD, FILES_OPEN, FILES_TRACKED};
use std::fs;
use std::io::Write;

/// With rotated names that match, and with names that do not.
const PATTERNS: [&str; 2] = [r"app\.log.*", r".*\.log"];

/// Every way of being there or not for a rotation, after the first so many lines were read.
async fn after_reading(lines: u32, last: u32, rotate: impl Fn(&Rig)) {
    for (pattern, is_stopped) in PATTERNS.into_iter().flat_map(|pattern| [(pattern, false), (pattern, true)]) {
        println!("{pattern}, stopped: {is_stopped}");
        let mut rig = Rig::new(pattern);
        rig.logs.write("app.log", 1..=lines);
        rig.start().await;
        rig.expect_numbers(1..=lines).await;
        if is_stopped {
            rig.stop().await;
        }
        rotate(&rig);
        if is_stopped {
            rig.start().await;
        }
        rig.expect_numbers(1..=last).await;
        rig.stop().await;
        rig.start().await;
        rig.expect_numbers(1..=last).await;
        assert_eq!(rig.metric(BYTES_VANISHED), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_renamed_file_is_finished_before_its_successor() {
    after_reading(100, 200, |rig| {
        rig.logs.rename("app.log", "app.log.1");
        rig.logs.write("app.log.1", 101..=110);
        rig.logs.write("app.log", 111..=200);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_file_is_found_under_any_name() {
    after_reading(100, 200, |rig| {
        rig.logs.write("app.log", 101..=110);
        rig.logs.rename("app.log", "whatever");
        rig.logs.write("app.log", 111..=150);
        rig.logs.write("app.log", 151..=200);
    })
    .await;
    after_reading(100, 200, |rig| {
        rig.logs.write("app.log", 101..=110);
        rig.logs.copy_truncate("app.log", "whatever");
        rig.logs.write("app.log", 111..=200);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn copy_and_truncate_is_noticed_however_far_the_file_regrows() {
    for (read, last) in [(2, 7), (2, 3000), (1000, 1015), (1000, 3000)] {
        after_reading(read, last, |rig| {
            rig.logs.write("app.log", read + 1..=read + 3);
            rig.logs.copy_truncate("app.log", "app.log.1");
            rig.logs.write("app.log", read + 4..=last);
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_lacks_the_last_lines_read_is_not_sent_again() {
    after_reading(100, 110, |rig| {
        rig.logs.write("app.log.1", 1..=90);
        rig.logs.open("app.log").set_len(0).unwrap();
        rig.logs.write("app.log", 101..=110);
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn generations_that_came_and_went_unseen_arrive_in_order() {
    for copies in [false, true] {
        after_reading(100, 60_010, |rig| {
            for generation in 0..4 {
                rig.logs.write("app.log", (generation * 15_000).max(100) + 1..=(generation + 1) * 15_000);
                if generation > 0 {
                    rig.logs.gzip("app.log.1");
                }
                rig.logs.shift(generation);
                if copies {
                    rig.logs.copy_truncate("app.log", "app.log.1")
                } else {
                    rig.logs.rename("app.log", "app.log.1")
                }
            }
            rig.logs.write("app.log", 60_001..=60_010);
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn dates_and_rising_counts_give_the_order_too() {
    for names in [
        ["app.log-20270101", "app.log-20270102", "app.log-20270103"],
        ["app.log.9", "app.log.10", "app.log.11"],
        ["app.log.2027-01-01.9", "app.log.2027-01-01.10", "app.log.2027-01-02.1"],
    ] {
        after_reading(10, 50, |rig| {
            for (name, first) in names.into_iter().zip([11, 21, 31]) {
                rig.logs.write("app.log", first..=first + 9);
                rig.logs.rename("app.log", name);
            }
            rig.logs.write("app.log", 41..=50);
        })
        .await;
    }
}

#[tokio::test(start_paused = true)]
async fn history_is_left_alone_unless_asked_for() {
    for (read_rotated, first) in [("new", 201), ("all", 1)] {
        let mut rig = Rig::new(r"app\.log");
        rig.set("readRotated", read_rotated);
        rig.logs.write("app.log.2", 1..=100);
        rig.logs.gzip("app.log.2");
        rig.logs.write("app.log.1", 101..=200);
        rig.logs.write("app.log", 201..=210);
        rig.start().await;
        rig.expect_numbers(first..=210).await;
        rig.stop().await;
        rig.logs.gzip("app.log.1");
        rig.logs.shift(2);
        rig.logs.rename("app.log", "app.log.1");
        rig.logs.write("app.log", 211..=220);
        rig.start().await;
        rig.expect_numbers(first..=220).await;
    }
}

#[tokio::test(start_paused = true)]
async fn unseen_generations_can_be_ignored() {
    let mut rig = Rig::new(r"app\.log");
    rig.set("readRotated", "none");
    rig.start().await;
    rig.logs.append("app.log.1", "not ours\n");
    rig.logs.append("app.log", "ours\n");
    rig.expect(["ours"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_copy_under_way_is_not_a_new_file() {
    for pattern in PATTERNS {
        let mut rig = Rig::new(pattern);
        rig.logs.write("app.log", 1..=1000);
        rig.start().await;
        rig.expect_numbers(1..=1000).await;
        for piece in numbered(1..=1000).as_bytes().chunks(7000) {
            rig.logs.append("app.log.1", piece);
            seconds(3).await;
        }
        rig.logs.open("app.log").set_len(0).unwrap();
        rig.logs.write("app.log", 1001..=1010);
        rig.expect_numbers(1..=1010).await;
    }
}

#[tokio::test(start_paused = true)]
async fn replaced_content_is_read_from_its_start() {
    let mut rig = Rig::new(".*");
    let header = "h".repeat(2000);
    rig.logs.append("a", format!("{header}\n{}", numbered(1..=1000)));
    rig.start().await;
    rig.until_count(1001).await;
    rig.stop().await;
    fs::write(rig.logs.path("a"), format!("{header}\n{}", numbered(1001..=3000))).unwrap();
    rig.start().await;
    rig.expect(format!("{header}\n{}{header}\n{}", numbered(1..=1000), numbered(1001..=3000)).lines()).await;
}

#[tokio::test(start_paused = true)]
async fn files_that_begin_alike_are_each_read() {
    let mut rig = Rig::new(".*");
    rig.logs.append("a.csv", "id,name\n");
    rig.start().await;
    rig.expect(["id,name"]).await;
    rig.logs.append("b.csv", "id,name\n");
    rig.expect(["id,name"; 2]).await;
    rig.logs.append("a.csv.1", "id,name\n");
    rig.expect(["id,name"; 3]).await;
    rig.logs.remove("b.csv");
    rig.logs.append("c.csv", "id,name\n1,x\n");
    rig.expect(["id,name", "id,name", "id,name", "id,name", "1,x"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_remounted_folder_is_not_read_again() {
    let mut rig = Rig::new(r"mount/app\.log");
    rig.logs.write("mount/app.log", 1..=100);
    rig.start().await;
    rig.expect_numbers(1..=100).await;
    rig.stop().await;
    rig.logs.rename("mount", "away");
    fs::create_dir(rig.logs.path("mount")).unwrap();
    rig.start().await;
    seconds(60).await;
    // The same text under another inode.
    rig.logs.write("mount/app.log", 1..=110);
    rig.expect_numbers(1..=110).await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_file_is_finished_and_let_go() {
    let mut rig = Rig::new(r"app\.log");
    rig.logs.append("app.log", "one\r\ntw");
    rig.start().await;
    seconds(300).await;
    rig.expect(["one"]).await;
    let mut writer = fs::File::options().append(true).open(rig.logs.path("app.log")).unwrap();
    rig.logs.rename("app.log", "app.log.1");
    seconds(1).await;
    rig.logs.remove("app.log.1");
    seconds(1).await;
    writer.write_all(b"o").unwrap();
    rig.expect(["one", "two"]).await;
    assert_eq!([FILES_OPEN, FILES_TRACKED, BYTES_VANISHED].map(|metric| rig.metric(metric)), [0, 0, 0]);
}

/// Rotates and deletes 50 files of 100 lines while the channel is full.
async fn delete_while_blocked(rig: &mut Rig) -> u64 {
    rig.channel().is_full = true;
    rig.start().await;
    for first in (1..5000).step_by(100) {
        rig.logs.write("app.log", first..=first + 99);
        seconds(1).await;
        rig.logs.remove("app.log");
    }
    seconds(1).await;
    let held = rig.metric(DELETED_BYTES_HELD);
    rig.channel().is_full = false;
    held
}

#[tokio::test(start_paused = true)]
async fn files_deleted_while_the_channel_is_full_are_held_and_then_freed() {
    let mut rig = Rig::new(r"app\.log");
    assert!(delete_while_blocked(&mut rig).await >= numbered(1..=4700).len() as u64);
    rig.expect_numbers(1..=5000).await;
    assert_eq!([FILES_OPEN, DELETED_BYTES_HELD, BYTES_VANISHED].map(|metric| rig.metric(metric)), [0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn deleted_files_past_their_limit_are_let_go_and_counted() {
    let mut rig = Rig::new(r"app\.log");
    rig.set("maxDeletedBytes", 10_000);
    assert!(delete_while_blocked(&mut rig).await <= 10_000);
    seconds(10).await;
    assert!(rig.count() < 1000);
    assert_eq!(rig.metric(BYTES_VANISHED), numbered(1..=5000 - rig.count() as u32).len() as u64);
}

#[tokio::test(start_paused = true)]
async fn a_link_is_followed_through_its_targets_rotation_and_when_it_moves() {
    let mut rig = Rig::new(r"containers/.*\.log");
    rig.logs.write("pods/x/0.log", 1..=10);
    fs::create_dir(rig.logs.path("containers")).unwrap();
    std::os::unix::fs::symlink("../pods/x/0.log", rig.logs.path("containers/x.log")).unwrap();
    rig.start().await;
    let mut random = fastrand::Rng::with_seed(1);
    for turn in 1..=200 {
        if turn % 50 == 45 {
            rig.stop().await;
        }
        rig.logs.rename("pods/x/0.log", &format!("pods/x/0.log.20270101-{turn:06}"));
        if turn % 50 == 0 {
            rig.start().await;
        }
        tokio::time::sleep(std::time::Duration::from_millis(random.u64(0..50))).await;
        rig.logs.write("pods/x/0.log", turn * 10 + 1..=turn * 10 + 10);
    }
    rig.expect_numbers(1..=2010).await;
    rig.logs.write("pods/x/1.log", 2011..=2020);
    rig.logs.remove("containers/x.log");
    std::os::unix::fs::symlink("../pods/x/1.log", rig.logs.path("containers/x.log")).unwrap();
    rig.expect_numbers(1..=2020).await;
}

#[tokio::test(start_paused = true)]
async fn a_file_with_several_names_or_a_new_folder_is_read_once() {
    let mut rig = Rig::new("**/.*");
    rig.logs.write("a/app.log", 1..=10);
    fs::hard_link(rig.logs.path("a/app.log"), rig.logs.path("a/twin")).unwrap();
    std::os::unix::fs::symlink("a/app.log", rig.logs.path("current")).unwrap();
    rig.start().await;
    rig.expect_numbers(1..=10).await;
    rig.logs.remove("a/twin");
    fs::create_dir(rig.logs.path("old")).unwrap();
    rig.logs.rename("a/app.log", "old/app.log");
    rig.logs.write("old/app.log", 11..=20);
    rig.expect_numbers(1..=20).await;
}

#[tokio::test(start_paused = true)]
async fn a_closed_file_that_grows_while_the_channel_is_full_outlives_its_deletion() {
    let mut rig = Rig::new(".*");
    rig.set("idleTimeout", 100);
    rig.logs.append("quiet", "early\n");
    rig.start().await;
    rig.expect(["early"]).await;
    rig.channel().is_full = true;
    for number in 1..=3 {
        rig.logs.append("busy", format!("{number}\n"));
        seconds(1).await;
    }
    rig.logs.append("quiet", "late\n");
    seconds(1).await;
    rig.logs.remove("quiet");
    seconds(10).await;
    rig.channel().is_full = false;
    rig.until("late line", |rig| rig.lines().contains(&"late".into())).await;
}
