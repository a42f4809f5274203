use crate::rig::{Rig, numbered, seconds};
use flumen_core::settings::Settings;
use flumen_core::stats::EVENT_READ_FAIL;
use flumen_taildir::{FILES_OPEN, FILES_TRACKED, Taildir};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;
use tokio::time::Instant;

fn sorted(mut lines: Vec<String>) -> Vec<String> {
    lines.sort();
    lines
}

#[tokio::test(start_paused = true)]
async fn folders_may_be_literal_wildcards_or_any_depth() {
    let names = ["a.log", "web-1/a.log", "web-1/a.txt", "web-1/deep/a.log", "db/a.log", "web.log/x"];
    for (pattern, expected) in [
        (r".*\.log", &["a.log"][..]),
        (r"web-1/(?!.*txt).*", &["web-1/a.log"]),
        (r"web-?/.*\.log", &["web-1/a.log"]),
        (r"*/a\.log", &["db/a.log", "web-1/a.log"]),
        (r"**/.*\.log", &["a.log", "db/a.log", "web-1/a.log", "web-1/deep/a.log"]),
    ] {
        let mut rig = Rig::new(pattern);
        rig.start().await;
        names.iter().for_each(|name| rig.logs.append(name, format!("{name}\n")));
        std::os::unix::fs::symlink("..", rig.logs.path("db/circle")).unwrap();
        seconds(10).await;
        rig.stop().await;
        rig.start().await;
        seconds(10).await;
        assert_eq!(sorted(rig.lines()), expected, "{pattern}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_group_has_its_headers_and_a_name_need_not_be_text() {
    let mut rig = Rig::new("a.*");
    rig.set("filegroups", "f1 f2");
    rig.set("filegroups.f2", rig.logs.path(".*").display());
    [("headers.f1.x.y", "one"), ("headers.f2.x.y", "two"), ("fileHeader", "true"), ("fileHeaderKey", "from")]
        .into_iter()
        .for_each(|(key, value)| rig.set(key, value));
    rig.logs.append(OsStr::from_bytes(b"a\xff"), "1\n");
    rig.start().await;
    rig.expect([1]).await;
    rig.logs.append("b", "2\n");
    rig.stop().await;
    rig.start().await;
    rig.expect([1, 2]).await;
    assert_eq!(rig.headers("x.y"), ["one", "two"]);
    assert_eq!(rig.headers("from"), ["a\u{fffd}", "b"].map(|name| rig.logs.path(name).display().to_string()));
}

#[tokio::test(start_paused = true)]
async fn an_unreadable_file_or_a_missing_folder_affects_nothing_else() {
    let mut rig = Rig::new(".*");
    rig.set("filegroups", "f1 f2");
    rig.set("filegroups.f2", rig.logs.path("later/.*").display());
    rig.logs.append("bad.gz", "this is not gzip at all\n");
    std::os::unix::fs::symlink("nowhere", rig.logs.path("dangling")).unwrap();
    rig.logs.append("good", "1\n");
    rig.start().await;
    rig.expect([1]).await;
    rig.logs.append("later/a", "2\n");
    rig.expect([1, 2]).await;
    assert_eq!(rig.metric(EVENT_READ_FAIL), 1);
}

#[tokio::test(start_paused = true)]
async fn a_backlog_does_not_starve_another_file() {
    for quiet in ["b.log", "a.log.1"] {
        let mut rig = Rig::new(".*");
        rig.logs.append(quiet, "first\n");
        rig.start().await;
        rig.until_count(1).await;
        rig.channel().is_full = true;
        rig.logs.append("a.log", numbered(1..=1000).repeat(600));
        seconds(2).await;
        rig.logs.append(quiet, "lone\n");
        seconds(2).await;
        rig.channel().is_full = false;
        rig.until_count(600_002).await;
        let channel = rig.channel();
        let place = channel.batches.iter().position(|batch| batch.body(0) == b"lone").unwrap();
        assert!(place < channel.batches.len() / 2, "batch {place} of {}", channel.batches.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_lone_line_goes_at_once_and_a_chatty_writer_shares_batches() {
    let mut rig = Rig::new(".*");
    rig.start().await;
    for number in 1..=5 {
        tokio::time::sleep(Duration::from_millis(1234)).await;
        let written = Instant::now();
        rig.logs.write("a", number..=number);
        rig.until_count(number as usize).await;
        assert!(written.elapsed() <= Duration::from_millis(100), "{:?} of virtual time", written.elapsed());
    }
    for number in 6..=1000 {
        rig.logs.write("a", number..=number);
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    rig.expect_numbers(1..=1000).await;
    assert!(rig.channel().batches.len() < 40);
}

#[tokio::test(start_paused = true)]
async fn many_files_share_few_descriptors_and_are_forgotten_when_they_go() {
    let mut rig = Rig::new(r".*\.log");
    rig.set("maxOpenFiles", 8);
    let names: Vec<_> = (0..2000).map(|number| format!("job-{number:06}.log")).collect();
    names.iter().for_each(|name| rig.logs.append(name, "done\n"));
    rig.start().await;
    rig.until_count(2000).await;
    rig.logs.append(&names[1000], "more\n");
    rig.logs.append("live.log", "live\n");
    rig.until_count(2002).await;
    assert!(rig.metric(FILES_OPEN) <= 8);
    names.iter().for_each(|name| rig.logs.remove(name));
    rig.until("shrinking", |rig| rig.metric(FILES_TRACKED) == 1).await;
    assert_eq!(rig.count(), 2002);
}

#[tokio::test(start_paused = true)]
async fn skipping_to_the_end_applies_to_the_first_start_alone() {
    let mut rig = Rig::new(".*");
    rig.set("skipToEnd", true);
    rig.logs.append("a", "old\nhalf");
    rig.start().await;
    rig.logs.append("a", " done\n");
    rig.expect(["half done"]).await;
    rig.stop().await;
    rig.logs.append("b", "while stopped\n");
    rig.start().await;
    rig.expect(["half done", "while stopped"]).await;
}

#[test]
fn wrong_settings_are_named() {
    for (key, value, cause) in [
        ("filegroups.f1", "/var/log/*.log", "no regular expression"),
        ("filegroups.f1", "/var/log/", "pattern for the file name"),
        ("filegroups.f1", "app.log", "folder"),
        ("maxLineLength", "100000000", "from 16 to 67108864"),
        ("inputCharset", "klingon", "character set"),
        ("multiline.startPattern", r"\Ga", "not supported"),
    ] {
        let mut rig = Rig::new(".*");
        rig.set(key, value);
        let mut section = rig.section();
        assert!(Taildir::read_checked(&mut section).is_none());
        assert!(
            section.problems[0].key == key && section.problems[0].message.contains(cause),
            "{:?}",
            section.problems
        );
    }
}
