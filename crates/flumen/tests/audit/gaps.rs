//! Each kind of gap, caused for real.

use super::{Audit, flumen, folders, run, text, urls};
use flumen_testkit::{Config, Format, Lines, free_port, wait_until};
use std::path::Path;

fn aggregator(dir: &Path, port: u16) -> Config {
    Config::aggregator(&dir.join("aggregator"), port).file_roll("k1", &dir.join("out"))
}

#[test]
fn a_log_that_is_deleted_unread_during_an_outage_is_named_with_its_host_even_once_the_collector_is_gone() {
    let (dir, port) = (tempfile::tempdir().unwrap(), free_port());
    let config = Config::collector(dir.path(), port).set("a1.channels.c1.capacity", 5000).replace("a1.", "web.");
    let mut collector = flumen(&config).name("web").start();
    let [kept, unread, idle] = ["kept.log", "unread.log", "idle.log"].map(|it| Config::logs_dir(dir.path()).join(it));
    let mut aggregator = flumen(&aggregator(dir.path(), port)).start();
    std::fs::write(&idle, "delivered\n").unwrap();
    Audit::once("the first line", &urls(&[&collector]), |it| it.sum("sent_on") == 1);
    assert!(aggregator.terminate().success());
    Lines::new(Format::Access, 0).append_to(&kept, 99_999);
    let waiting = Audit::once("a full channel", &urls(&[&collector]), |it| it.events("on_its_way") >= 5000);
    assert!(waiting.of_kind("lost").is_empty());
    let mut lines = Lines::new(Format::Access, 1);
    for _ in 0..2 {
        let before = collector.metrics().get("SOURCE.r1", "UnreadBytes");
        lines.append_to(&unread, 50_000);
        collector.wait_for_metric("SOURCE.r1", "UnreadBytes", before + 1);
    }
    assert!(collector.terminate().success());
    [&unread, &idle].into_iter().for_each(|log| std::fs::remove_file(log).unwrap());

    aggregator.restart();
    collector.restart();
    let is_settled =
        |it: &Audit| it.sum("sent_on") == 100_000 && it.sum("delivered") == 100_000 && it.gaps().len() >= 2;
    Audit::once("the losses to be counted", &urls(&[&collector, &aggregator]), is_settled);
    collector.restart();
    Audit::once("the collector to tell its counts", &urls(&[&aggregator]), is_settled);
    drop(collector);

    let audit = Audit::of(&urls(&[&aggregator]));
    // If the hour has just turned, the collector's silence since then is a gap too.
    let is_silence = |gap: &serde_json::Value| gap["kind"] == "unknown" && gap["file"].is_null();
    assert_eq!(audit.gaps().iter().filter(|gap| !is_silence(gap)).count(), 2, "{audit:?}");
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let [vanished] = audit.of_kind("vanished")[..] else { panic!("{audit:?}") };
    assert_eq!((&vanished["sender"], &vanished["file"]), (&format!("{host}/web").into(), &unread.to_str().into()));
    assert_eq!(vanished["bytes"], 100_000 * Format::Access.line_bytes());
    assert!(audit.of_kind("unknown").iter().any(|gap| gap["file"].as_str() == idle.to_str()), "{audit:?}");
    let text = text(&urls(&[&aggregator]));
    println!("{text}");
    assert!(text.contains(&format!("{host}/web source r1: at least")) && text.contains(unread.to_str().unwrap()));
}

#[test]
fn filtered_events_are_no_gap_and_dead_letters_are_one_until_they_are_replayed() {
    let dir = tempfile::tempdir().unwrap();
    let out = |folder: &str| format!("file://{}/out/{folder}", dir.path().display());
    let config = Config::collector(dir.path(), 1).without("a1.sinks.k1.").set_all(&[
        ("a1.sinks.k1.type", "hdfs".into()),
        ("a1.sinks.k1.channel", "c1".into()),
        ("a1.sinks.k1.hdfs.fileType", "DataStream".into()),
        ("a1.sinks.k1.hdfs.path", out("%Y")),
        ("a1.sources.r1.interceptors", "i1".into()),
        ("a1.sources.r1.interceptors.i1.type", "regex_filter".into()),
        ("a1.sources.r1.interceptors.i1.regex", "^keep".into()),
    ]);
    let mut agent = flumen(&config).start();
    let (logs, args) = (Config::logs_dir(dir.path()), folders(&[&agent]));
    std::fs::write(logs.join("mixed.log"), "keep\ndrop\nkeep\nkeep\n").unwrap();
    let audit = Audit::once("dead letters", &args, |it| it.events("dead_letters") == 3);
    assert_eq!(["read", "filtered", "delivered"].map(|figure| audit.sum(figure)), [4, 1, 0]);
    std::fs::write(logs.join("none.log"), "drop\ndrop\n").unwrap();
    Audit::once("a batch of which nothing is left", &args, |it| it.sum("filtered") == 3);

    std::fs::write(agent.config_file(), &*config.set("a1.sinks.k1.hdfs.path", out("all"))).unwrap();
    agent.restart();
    agent.dead_letters(&["replay"]);
    let audit = Audit::once("the replay", &args, |it| it.gaps().is_empty());
    assert_eq!(["read", "filtered", "dead_letters", "delivered"].map(|figure| audit.sum(figure)), [6, 3, 0, 3]);
}

#[test]
fn what_a_memory_channel_had_from_a_sender_that_cannot_replay_is_on_its_way_and_after_a_kill_lost() {
    let dir = tempfile::tempdir().unwrap();
    let config = Config::collector(dir.path(), free_port()).without("a1.sources.r1.").set_all(&[
        ("a1.sources.r1.type", "stress".into()),
        ("a1.sources.r1.channels", "c1".into()),
        ("a1.sources.r1.maxTotalEvents", "70".into()),
    ]);
    let mut agent = flumen(&config).start();
    let args = folders(&[&agent]);
    Audit::once("the events", &args, |it| it.events("on_its_way") == 70);
    let disk = flumen_core::Env::real().disk;
    wait_until("the ledger to be written", || {
        let now = flumen_core::counts::Hour::of(jiff::Timestamp::now().as_millisecond()).0;
        let read = |hour| flumen_agent::counts::read_sheet(&*disk, &agent.state_dir(), flumen_core::counts::Hour(hour));
        (now - 1..=now).flat_map(read).map(|it| it.rows().map(|row| row.figures.queued).sum::<u64>()).sum::<u64>() == 70
    });
    let url = agent.url();
    agent.kill();
    assert_eq!(Audit::of(&args).events("lost"), 70);

    let list = dir.path().join("agents.txt");
    std::fs::write(&list, format!("\u{feff}# all\r\n\r\n{url} \r\n{}\r\n./none\r\n", agent.state_dir().display()))
        .unwrap();
    let args = [format!("--agents={}", list.display())];
    let audit = Audit::of(&args);
    assert_eq!((audit.events("lost"), audit.of_kind("not_asked").len()), (70, 2), "{audit:?}");
    std::fs::write(&list, "# none\n").unwrap();
    assert!(String::from_utf8(run(&args).stderr).unwrap().contains("lists no agent"));
}
