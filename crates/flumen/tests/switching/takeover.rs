//! Folders that Java Flume wrote.

use crate::flume::{Flume, body};
use crate::{FLUMEN, Site, assert_says};
use flumen_testkit::{Agent, Config, files_under, wait_until};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

impl Site {
    /// Changes the log that holds the event, given where its body begins.
    fn edit_log(&self, event: u32, edit: impl FnOnce(&mut Vec<u8>, usize)) -> PathBuf {
        let wanted = body(event);
        let find = |path: PathBuf| {
            let bytes = fs::read(&path).unwrap();
            Some((bytes.windows(wanted.len()).position(|window| window == wanted.as_bytes())?, bytes, path))
        };
        let (at, mut bytes, path) = self.logs().into_iter().find_map(find).unwrap();
        edit(&mut bytes, at);
        fs::write(&path, bytes).unwrap();
        path
    }

    fn config_with_source(&self, events: u32) -> Config {
        let config = self.config().set("a1.sources", "r1").set("a1.sources.r1.type", "seq");
        config.set("a1.sources.r1.totalEvents", events).set("a1.sources.r1.channels", "c1")
    }

    fn config_without_sink(&self) -> Config {
        self.config_with_source(0).without("a1.sinks")
    }

    fn without_checkpoint(self) -> Self {
        fs::remove_dir_all(self.path("channel/checkpoint")).unwrap();
        self
    }
}

/// Where a log's filling begins.
fn end_of_data(log: &[u8]) -> usize {
    log.iter().rposition(|&byte| byte != 0x80).unwrap() + 1
}

#[test]
fn flume_and_flumen_take_turns_on_the_same_folders_and_shut_each_other_out() {
    let site = Site::new().with("maxFileSize", 300_000).with("useDualCheckpoints", true);
    let site = site.with("backupCheckpointDir", "@/channel/backup");
    let mut flume = Flume::on(&site);
    // The queue wraps around its ring, and transactions span logs.
    flume.put(0..4000, 99);
    assert_eq!(flume.take(3500).len(), 3500);
    flume.put(4000..6000, 99);
    assert_says(site.command("drain"), 1, &["channel/checkpoint is locked: Flume is using it"]);
    assert_says(site.command("channel show"), 1, &["is locked: Flume is using it"]);
    let locks = ["checkpoint", "one", "two"].map(|folder| site.path(&format!("channel/{folder}/in_use.lock")));
    // As another Flume does when it exits.
    let delete_locks = || locks.iter().for_each(|lock| fs::remove_file(lock).unwrap());
    delete_locks();
    assert_says(site.command("drain"), 1, &["channel/one is locked: Flume is using it"]);
    flume.say("stop");
    assert!(site.logs().len() > 10);
    assert_says(site.command("channel show"), 0, &["from Flume  2500 events"]);
    let from_backup = site.copy().without_checkpoint();
    let (_, text) = crate::run(from_backup.command("drain --state-lost"));
    assert!(!text.contains("no usable checkpoint") && from_backup.delivered().into_iter().eq(3500..6000), "{text}");

    let mut agent = Agent::flumen(FLUMEN, &site.config()).start();
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 2500);
    assert_eq!(agent.metrics().get("CHANNEL.c1", "TakenOverEventCount"), 2500);
    assert!(!flume.open(&site));
    delete_locks();
    wait_until("the locks to be renewed", || locks.iter().all(|lock| lock.exists()));
    assert!(!flume.open(&site));
    assert!(agent.terminate().success());
    assert_eq!(site.delivered(), Vec::from_iter(3500..6000));

    // Another capacity makes Flume replay every log, or restore its backup.
    let site = site.with("capacity", 6000);
    drop(flume);
    let mut flume = Flume::on(&site);
    assert_eq!(flume.take(10), [0; 0]);
    flume.put(0..300, 99);
    flume.say("stop");
    assert_eq!(site.drain(), Vec::from_iter(0..300));
    assert_eq!((site.drain().len(), site.logs().len()), (0, 0));
}

#[test]
fn after_kill_9_the_committed_events_are_delivered_with_or_without_a_checkpoint() {
    let site = Site::new();
    let mut flume = Flume::on(&site);
    flume.put(0..500, 50);
    flume.say("take done 30, take never 40, take undone 30, put late 500 520, put lost 9000 9010, checkpoint");
    flume.say("take done 10, commit done, put late 520 530, commit late, rollback undone");
    assert_eq!(flume.take(5), Vec::from_iter(70..75));
    flume.say("put first 540 550, put second 530 540, commit second, commit first, put no 9010 9020, rollback no");
    flume.say("put last 550 560, commit last");
    drop(flume);
    let left = |end| Vec::from_iter((30..70).chain(75..100).chain(110..end));

    assert_eq!(site.copy().drain(), left(560));
    assert_eq!(site.copy().without_checkpoint().drain(), left(560));
    // One that is being written, and one whose open takes are damaged.
    for (file, at) in [("checkpoint", 39), ("inflighttakes", 40)] {
        let copy = site.copy();
        let path = copy.path("channel/checkpoint").join(file);
        let mut bytes = fs::read(&path).unwrap();
        bytes[at] ^= 1;
        fs::write(path, bytes).unwrap();
        assert_says(copy.command("drain"), 0, &["no usable checkpoint"]);
        assert_eq!(copy.delivered(), left(560));
    }
    // The last commit is torn, or the put before it.
    for (torn, is_cut) in [(1, false), (3, true), (20, false), (34, false), (60, false), (60, true)] {
        let copy = site.copy();
        copy.edit_log(559, |log, _| {
            let (end, len) = (end_of_data(log) - torn, log.len());
            log.truncate(end);
            log.resize(if is_cut { end } else { len }, 0x80);
        });
        assert_eq!(copy.drain(), left(550), "{torn} bytes");
        assert!(!copy.path("channel/one/damaged").exists() && !copy.path("channel/two/damaged").exists());
    }
}

#[test]
fn what_cannot_be_read_is_set_aside_and_counted_and_the_rest_is_delivered() {
    let site = Site::new().with("maxFileSize", 100_000);
    let mut flume = Flume::on(&site);
    flume.put(0..1000, 10);
    flume.say("stop");
    let all_but = |lost: &[u32]| Vec::from_iter((0..1000).filter(|number| !lost.contains(number)));

    let copy = site.copy();
    let damaged = fs::read(copy.edit_log(123, |log, at| log[at + 9] ^= 1)).unwrap();
    let mut agent = Agent::flumen(FLUMEN, &copy.config()).start();
    agent.wait_for_log("took over");
    assert_eq!(agent.metrics().get("CHANNEL.c1", "DamagedEventCount"), 1);
    assert!(agent.terminate().success());
    assert_eq!(copy.delivered(), all_but(&[123]));
    assert!(files_under(copy.path("channel")).iter().any(|file| fs::read(file).unwrap() == damaged));
    assert_says(copy.command("channel show"), 0, &["set aside", "damaged/flume-"]);

    // Zeros from within one event into the next, where only a scan can find the records.
    let copy = site.copy().without_checkpoint();
    copy.edit_log(123, |log, at| log[at + 400..at + 600].fill(0));
    assert_says(copy.command("drain"), 0, &["1 events of Flume's log-", "are damaged, and are set aside"]);
    assert_eq!(copy.delivered(), all_but(&[123, 124]));

    // A commit is lost. Its events come last.
    let copy = site.copy().without_checkpoint();
    copy.edit_log(129, |log, at| log[at + body(129).len() + 10..][..20].fill(0xff));
    assert_eq!(copy.drain(), Vec::from_iter((0..120).chain(130..1000).chain(120..130)));

    let copy = site.copy();
    fs::remove_file(copy.edit_log(123, |_, _| {})).unwrap();
    let (_, text) = crate::run(copy.command("drain"));
    let lost = 1000 - copy.delivered().len();
    assert!(lost < 250 && text.contains(&format!("{lost} events of Flume's log-")), "{text}");

    // Bad bytes anywhere never stop it, and never make up an event.
    let mut rng = fastrand::Rng::with_seed(6);
    for round in 0..6 {
        let copy = if round % 2 == 0 { site.copy() } else { site.copy().without_checkpoint() };
        copy.edit_log(rng.u32(1..50), |log, _| {
            let end = end_of_data(log);
            (0..40).for_each(|_| log[rng.usize(..end)] = rng.u8(..));
        });
        assert!(copy.drain().len() >= 960);
    }
}

#[test]
fn an_encrypted_channel_is_taken_over_with_its_keys_and_refused_without() {
    let site = Site::new()
        .with("encryption.keyProvider", "JCEKSFILE")
        .with("encryption.cipherProvider", "AESCTRNOPADDING")
        .with("encryption.keyProvider.keyStoreFile", "@/store")
        .with("encryption.keyProvider.keyStorePasswordFile", "@/password")
        .with("encryption.keyProvider.keys", "Old")
        .with("encryption.activeKey", "Old");
    fs::write(site.path("password"), "secret-1\n").unwrap();
    let add_key = |store: &str, alias: &str, bits: &str| {
        let mut keytool = Command::new("keytool");
        keytool.args("-genseckey -keyalg AES -storetype jceks -storepass secret-1 -keypass secret-1".split(' '));
        keytool
            .args(["-J-XX:TieredStopAtLevel=1", "-alias", alias, "-keysize", bits, "-keystore"])
            .arg(site.path(store));
        assert!(keytool.output().unwrap().status.success());
    };
    add_key("store", "Old", "128");
    add_key("store", "new", "256");
    add_key("other-store", "Old", "128");
    let mut flume = Flume::on(&site);
    flume.put(0..300, 50);
    flume.say("stop");
    let site = site.with("encryption.activeKey", "new");
    assert!(flume.open(&site));
    flume.put(300..600, 50);
    flume.take(70);
    drop(flume);

    let mut keyless = site.copy();
    keyless.keys.retain(|key, _| !key.starts_with("encryption"));
    assert_says(keyless.command("drain"), 1, &["log-1: it needs key \"Old\""]);
    let wrong = Site { keys: site.keys.clone(), ..keyless }.with("encryption.activeKey", "Old");
    let wrong = wrong.with("encryption.keyProvider.keyStoreFile", "@/other-store");
    assert_says(wrong.command("drain"), 1, &["key \"Old\" is not the one that encrypted it"]);
    assert_eq!(Site { keys: site.keys.clone(), ..wrong }.drain(), Vec::from_iter(70..600));

    let agent = Agent::flumen(FLUMEN, &site.config_without_sink()).start();
    agent.wait_for_log("took over");
    let holds_clear_text = |file| fs::read(file).unwrap().windows(40).any(|bytes| bytes == [b'x'; 40]);
    assert!(!files_under(site.path("channel")).into_iter().any(holds_clear_text));
    drop(agent);
    assert_eq!(site.drain(), Vec::from_iter(70..600));
}

#[test]
fn a_spillable_channel_has_its_overflow_taken_over_ahead_of_new_events() {
    let mut site = Site::new().with("type", "SPILLABLEMEMORY").with("memoryCapacity", 100);
    site.keys.remove("capacity");
    let site = site.with("overflowCapacity", 5000).with("overflowTimeout", 0).with("byteCapacity", 800_000);
    let mut flume = Flume::on(&site);
    flume.put(0..3000, 100);
    flume.say("stop");

    let mut agent = Agent::flumen(FLUMEN, &site.config_with_source(3)).start();
    agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 2903);
    assert_eq!(agent.metrics().get("CHANNEL.c1", "ChannelCapacity"), 5100);
    assert!(agent.terminate().success() && !agent.log().contains("WARN"), "{}", agent.log());
    let mut text = Vec::new();
    flumen_testkit::read_folder(site.path("out"), &mut text);
    // Flume itself has dropped the first hundred, which were in memory.
    assert!(text == ((100..3000).map(|number| body(number) + "\n").collect::<String>() + "0\n1\n2\n").as_bytes());

    let site = site.with("capacity", 7).with("overflowCapacity", 0);
    assert_says(site.command("channel show"), 0, &["is ignored on this type", "stores this channel's events"]);
}

#[test]
#[ignore = "slow: Flume writes three million events"]
fn memory_does_not_grow_with_the_backlog() {
    let site = Site::new().with("capacity", 3_000_000);
    let mut flume = Flume::on(&site);
    flume.put(100_000..3_100_000, 5000);
    (0..20).for_each(|_| drop(flume.take(5000)));
    flume.say("stop");
    for site in [site.copy().without_checkpoint(), site] {
        let mut agent = Agent::flumen(FLUMEN, &site.config_without_sink()).start();
        agent.wait_for_log("took over");
        let peak = agent.usage().peak_rss;
        assert!(agent.terminate().success() && peak < 64 << 20, "{peak} bytes");
        assert!(site.drain().into_iter().eq(200_000..3_100_000));
    }
}
