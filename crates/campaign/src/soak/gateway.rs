//! examples/gateway.conf, with one run of Flume's Java client that sends a file every few seconds.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use flumen_testkit::{Agent, Gateway, Hdfs, Kafka, Report, output_of, wait_for};

use super::audit;
use crate::{Outcome, Setup};

const NAME: &str = "dpi";
const RECORDS_A_FILE: u64 = 300;
const BETWEEN_FILES: Duration = Duration::from_secs(3);
const SENDER_LOG: &str = "sender.log";

pub struct GatewayJob {
    pub agent: Agent,
    gateway: Gateway,
    sender: Sender,
    flumen: PathBuf,
}

/// It would try for ever.
struct Sender(Child);

impl Drop for Sender {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

impl GatewayJob {
    pub fn start(setup: &Setup, hdfs: &Hdfs, kafka: &Kafka, length: Duration) -> GatewayJob {
        // No record is bad, since dead letters are meant to pile up.
        let gateway = Gateway::generate(&setup.flumen, length.as_secs() / BETWEEN_FILES.as_secs(), RECORDS_A_FILE, 0);
        let config = gateway.config(kafka, NAME).replace("rollInterval = 300", "rollInterval = 60");
        let agent = Agent::flumen(&setup.flumen, &config).hadoop_conf(hdfs.conf_dir()).start();

        // The sender reads each file from a named pipe, and so waits until it is due.
        let pipes: Vec<_> = gateway.files.iter().map(|file| file.with_extension("pipe")).collect();
        output_of(Command::new("mkfifo").args(&pipes));
        let log = File::create(gateway.file(SENDER_LOG)).expect("create the sender's log");
        let sender = Sender(gateway.sender(&pipes).stdout(Stdio::null()).stderr(log).spawn().expect("run Java"));
        let (files, start) = (gateway.files.clone(), Instant::now());
        thread::spawn(move || {
            for ((file, pipe), number) in files.iter().zip(pipes).zip(0..) {
                thread::sleep((BETWEEN_FILES * number).saturating_sub(start.elapsed()));
                fs::read(file).and_then(|bytes| fs::write(pipe, bytes)).expect("pass a file to the sender");
            }
        });
        GatewayJob { agent, gateway, sender, flumen: setup.flumen.clone() }
    }

    /// Waits for the last file, stops the agent, and reads both outputs back.
    pub fn finish(mut self, hdfs: &Hdfs, kafka: &Kafka) -> Vec<(&'static str, Outcome)> {
        let sent = wait_for("the gateway's last file", || self.sender.0.try_wait().expect("poll the sender"));
        let stopped = self.agent.terminate();
        let (mut archived, mut streamed) = (Vec::new(), Vec::new());
        let files = hdfs.read_folder_as_text(&format!("/{NAME}"), &mut archived);
        kafka.read_lines(NAME, &mut streamed);

        let read = |name| fs::read_to_string(self.gateway.file(name)).expect("read the gateway's file");
        let (valid, retries) = (read("valid.txt"), read(SENDER_LOG).matches("will send").count() as u64);
        let mut archive = self.check(&archived, valid.lines(), retries);
        let stream = self.check(&streamed, valid.lines().filter(|line| Gateway::is_web(line.as_bytes())), retries);
        archive.require(sent.success() && stopped.success(), format!("the sender {sent}, the agent {stopped}"));
        archive.require(files.iter().all(|file| !file.path.ends_with(".tmp")), ".tmp files left");
        let lines = [&archived, &streamed].map(|text| memchr::memchr_iter(b'\n', text).count() as u64);
        audit::require_whole(&mut archive, &self.flumen, [&self.agent].into_iter(), lines.iter().sum());
        archive.note(format!("{retries} files sent again"));
        vec![("gateway-hdfs", archive), ("gateway-kafka", stream)]
    }

    fn check<'a>(&self, stored: &[u8], expected: impl Iterator<Item = &'a str>, retries: u64) -> Outcome {
        let mut plain = Vec::new();
        self.gateway.decrypt(|input| input.write_all(stored).expect("write to flumen decrypt"), &mut plain);
        let mut outcome = Outcome::default();
        outcome.report = Some(compare(&String::from_utf8_lossy(&plain), expected));
        outcome.may_reorder = true;
        // Flume's RPC gives a file no identity.
        outcome.repeats_allowed = retries * RECORDS_A_FILE;
        outcome
    }
}

fn compare<'a>(arrived: &str, expected: impl Iterator<Item = &'a str>) -> Report {
    let mut copies: HashMap<&str, u64> = expected.map(|record| (record, 0)).collect();
    let mut report = Report { written: copies.len() as u64, ..Report::default() };
    for record in arrived.lines() {
        *copies.get_mut(record).unwrap_or(&mut report.torn) += 1;
    }
    report.lost = copies.values().filter(|&&count| count == 0).count() as u64;
    report.repeated = copies.values().map(|count| count.saturating_sub(1)).sum();
    report
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lost_repeated_and_strange_records_are_counted() {
        let report = compare("c\na\na\na\nx\n", ["a", "b", "c"].into_iter());
        assert_eq!(report, Report { written: 3, lost: 1, repeated: 2, torn: 1, out_of_order: 0 });
    }
}
