//! examples/gateway.conf, fed by Flume's Java client and read back with Hadoop's and Kafka's.

use flumen_testkit::{Agent, Config, Gateway, Hdfs, Kafka, files_under, output_of, wait_until};
use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");
const RECORDS_EACH: usize = 2000;
/// One in a hundred is bad.
const VALID_EACH: usize = 1980;

/// One test, since HDFS takes longer to start than these take to run.
#[test]
fn the_gateway_job() {
    let (gateway, hdfs) = (Gateway::generate(FLUMEN, 40, RECORDS_EACH as u64, 1), Hdfs::start());
    every_record_arrives_once_or_is_a_sealed_dead_letter_that_can_be_replayed(&Job::new(&gateway, &hdfs, "dpi"));
    no_acknowledged_file_is_missing_after_kill_9(&Job::new(&gateway, &hdfs, "dpi-killed"));
}

fn every_record_arrives_once_or_is_a_sealed_dead_letter_that_can_be_replayed(job: &Job) {
    let (gateway, files) = (job.gateway, &job.gateway.files[..5]);
    let mut valid = job.records("valid.txt", 5 * VALID_EACH);
    let bad = job.records("bad.txt", 5 * (RECORDS_EACH - VALID_EACH));
    let whole = fs::read(&gateway.files[5]).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 100] ^= 1;
    let broken = [("cut.gz", &whole[..whole.len() - 4]), ("flipped.gz", &flipped)];
    broken.iter().for_each(|(name, bytes)| fs::write(gateway.file(name), bytes).unwrap());
    valid.push(format!("20270101093000|13900000000|460010000000000|rtsp|010|{}|1|2", "x".repeat(10_000_000)));
    fs::write(gateway.file("long"), valid.last().unwrap()).unwrap();
    assert!(Command::new("gzip").arg(gateway.file("long")).status().unwrap().success());

    let mut agent = job.start();
    gateway.send(&[&["cut.gz", "flipped.gz", "long.gz"].map(|name| gateway.file(name)), files].concat());
    assert_eq!(agent.metrics().get("SOURCE.r1", "DeadLetterEventCount"), bad.len() as u64 + 2);
    assert!(agent.terminate().success());
    job.assert_nothing_in_clear(&agent, &whole);

    let letters = output_of(&mut agent.command(&["deadletter", "show", "--decrypt", "--raw"]));
    let holds = |part: &[u8]| letters.windows(part.len()).any(|window| window == part);
    let expected = || bad.iter().map(String::as_bytes).chain(broken.map(|file| file.1));
    assert!(expected().all(|body| holds(&[body, b"\n"].concat())));
    assert_eq!(letters.len(), expected().map(|body| body.len() + 1).sum::<usize>());

    // The operator decides to take the bad records after all: first those with another date format, then the short ones.
    let (short, misdated): (Vec<_>, Vec<_>) = bad.iter().partition(|record| record.split('|').count() == 7);
    for (key, value, mended, left) in
        [("when.format.2", "dd.MM.yyyy HH:mm:ss", &misdated, short.len() + 2), ("shape.count", "7", &short, 2)]
    {
        let config = job.config.clone().set(&format!("a1.sources.r1.interceptors.{key}"), value);
        fs::write(agent.config_file(), &*config).unwrap();
        agent.dead_letters(&["replay"]);
        agent.restart();
        let replayed = mended.len() + mended.iter().filter(|record| Gateway::is_web(record.as_bytes())).count();
        let sinks = ["SINK.hdfs1", "SINK.hdfs2", "SINK.kafka1", "SINK.kafka2"];
        let delivered = || sinks.iter().map(|sink| agent.metrics().get(sink, "EventDrainSuccessCount")).sum::<u64>();
        wait_until("the replay", || {
            delivered() >= replayed as u64 && agent.metrics().get("SOURCE.r1", "DeadLetterEventCount") == left as u64
        });
        assert!(agent.terminate().success());
    }
    valid.extend(bad.iter().cloned());

    let (folders, archived, streamed) = job.output();
    assert_same(archived, valid.clone());
    assert_same(streamed, web(&valid));
    let hours = |protocol| ["09", "10"].map(|hour| format!("/dpi/{protocol}/20270101/{hour}"));
    assert_eq!(folders, ["dns", "http", "https", "rtsp"].into_iter().flat_map(hours).collect());
    job.assert_nothing_in_clear(&agent, &whole);
}

fn no_acknowledged_file_is_missing_after_kill_9(job: &Job) {
    let (mut agent, files) = (job.start(), &job.gateway.files);
    let mut sender = job.gateway.sender(files).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut replies = BufReader::new(sender.stdout.take().unwrap()).lines().map(Result::unwrap);
    let mut acknowledged: Vec<_> = replies.by_ref().take(10).collect();
    agent.kill();
    // Without the sender's retries, only what was kept can arrive.
    sender.kill().and_then(|()| sender.wait()).unwrap();
    acknowledged.extend(replies);
    assert!((10..files.len()).contains(&acknowledged.len()));
    job.assert_nothing_in_clear(&agent, &fs::read(&files[0]).unwrap());
    agent.restart();
    wait_until("the open files to be finished", || {
        job.hdfs.list(&job.folder()).iter().all(|it| !it.path.ends_with(".tmp"))
    });
    assert!(agent.terminate().success());

    let all = job.records("valid.txt", files.len() * VALID_EACH);
    let is_acknowledged = |file: &Path| acknowledged.iter().any(|path| Path::new(path) == file);
    let owed = all.chunks(VALID_EACH).zip(files).filter(|(_, file)| is_acknowledged(file)).flat_map(|it| it.0);
    let (owed, sent): (Vec<_>, HashSet<_>) = (owed.cloned().collect(), all.iter().collect());
    assert_eq!(owed.len(), acknowledged.len() * VALID_EACH);
    let (_, archived, streamed) = job.output();
    for (arrived, owed) in [(streamed, web(&owed)), (archived, owed)] {
        let distinct: HashSet<_> = arrived.iter().collect();
        assert!(distinct.len() == arrived.len() && distinct.is_subset(&sent), "a record is repeated or torn");
        assert_eq!(owed.iter().filter(|record| !distinct.contains(record)).count(), 0, "records are missing");
    }
}

#[test]
#[ignore = "slow"]
fn one_file_may_hold_more_than_a_channel_or_an_event_can() {
    let (gateway, hdfs) = (Gateway::generate(FLUMEN, 1, 1_100_000, 0), Hdfs::start());
    let job = Job::new(&gateway, &hdfs, "dpi-large");
    let mut agent = job.start();
    gateway.send(&gateway.files);
    assert!(agent.usage().peak_rss < 400_000_000, "{:?}", agent.usage());
    assert!(agent.terminate().success());
    let (valid, (_, archived, streamed)) = (job.records("valid.txt", 1_100_000), job.output());
    assert_same(streamed, web(&valid));
    assert_same(archived, valid);
}

struct Job<'a> {
    gateway: &'a Gateway,
    hdfs: &'a Hdfs,
    name: &'a str,
    config: Config,
}

impl<'a> Job<'a> {
    fn new(gateway: &'a Gateway, hdfs: &'a Hdfs, name: &'a str) -> Self {
        Self { gateway, hdfs, name, config: gateway.config(Kafka::shared(), name) }
    }

    fn start(&self) -> Agent {
        Agent::flumen(FLUMEN, &self.config).hadoop_conf(self.hdfs.conf_dir()).start()
    }

    fn folder(&self) -> String {
        format!("/{}", self.name)
    }

    fn records(&self, file: &str, count: usize) -> Vec<String> {
        let text = fs::read_to_string(self.gateway.file(file)).unwrap();
        text.lines().take(count).map(String::from).collect()
    }

    /// The folders in HDFS, and the records of HDFS and of Kafka, decrypted.
    fn output(&self) -> (BTreeSet<String>, Vec<String>, Vec<String>) {
        let (mut archived, mut streamed) = (Vec::new(), Vec::new());
        let files = self.hdfs.read_folder_as_text(&self.folder(), &mut archived);
        assert!(files.iter().all(|file| file.path.ends_with(".snappy")), "{files:?}");
        Kafka::shared().read_lines(self.name, &mut streamed);
        let [archived, streamed] = [archived, streamed].map(|stored| {
            let is_sealed = |line: &str| line.split('|').skip(1).take(2).all(|column| column.starts_with("aes1."));
            assert!(str::from_utf8(&stored).unwrap().lines().all(is_sealed));
            let mut plain = Vec::new();
            self.gateway.decrypt(|input: &mut dyn Write| input.write_all(&stored).unwrap(), &mut plain);
            plain.lines().map(Result::unwrap).collect()
        });
        (files.iter().map(|file| file.path.rsplit_once('/').unwrap().0.into()).collect(), archived, streamed)
    }

    /// Searches the agent's state and log for each phone number and IMSI, and for a piece of a gzip file.
    fn assert_nothing_in_clear(&self, agent: &Agent, gzip: &[u8]) {
        let records =
            ["valid.txt", "bad.txt"].map(|file| fs::read_to_string(self.gateway.file(file)).unwrap()).concat();
        let numbers: HashSet<_> =
            records.lines().flat_map(|it| it.split('|').skip(1).take(2)).map(str::as_bytes).collect();
        let files = files_under(agent.config_file().parent().unwrap());
        assert!(files.iter().any(|file| file.to_string_lossy().contains("dead-")), "{files:?}");
        for file in files {
            let bytes = fs::read(&file).unwrap();
            let has_number = [11, 15].iter().any(|&len| bytes.windows(len).any(|window| numbers.contains(window)));
            assert!(!has_number && !bytes.windows(32).any(|window| *window == gzip[100..132]), "{}", file.display());
        }
    }
}

fn web(records: &[String]) -> Vec<String> {
    records.iter().filter(|record| Gateway::is_web(record.as_bytes())).cloned().collect()
}

#[track_caller]
fn assert_same(mut arrived: Vec<String>, mut expected: Vec<String>) {
    arrived.sort();
    expected.sort();
    assert!(arrived == expected, "{} records arrived, and {} were expected", arrived.len(), expected.len());
}
