//! `flumen load` against real agents. What it reports is compared with a count of whole lines that shares no code with it.

mod chains;
mod outputs;
mod runs;

use flumen_testkit::{Agent, Config, outcome, read_folder};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Output};

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

/// Has the folders `logs` and `out`.
struct Place(tempfile::TempDir);

impl Place {
    fn new() -> Self {
        let place = Self(tempfile::tempdir().unwrap());
        std::fs::create_dir(place.path("logs")).unwrap();
        place
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// From the source r1, which is yet to be described, to `out`.
    fn flow(&self) -> Config {
        let config = Config::new("a1.sources = r1\na1.channels = c1\na1.sinks = k1\na1.sources.r1.channels = c1");
        config.memory_channel().file_roll("k1", &self.path("out"))
    }

    fn tailing(&self) -> Config {
        (self.flow().set("a1.sources.r1.type", "TAILDIR").set("a1.sources.r1.filegroups", "f"))
            .set("a1.sources.r1.filegroups.f", self.path("logs/.*log.*").display())
            .set("a1.sources.r1.positionFile", self.path("position").display())
    }

    fn listening(&self, port: u16) -> Config {
        let config = self.flow().set("a1.sources.r1.type", "avro");
        config.set("a1.sources.r1.bind", "127.0.0.1").set("a1.sources.r1.port", port)
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(FLUMEN);
        command.arg("load").args(words.split_whitespace()).current_dir(&self.0);
        for variable in ["FLUME_CONF_DIR", "HADOOP_CONF_DIR", "HADOOP_HOME", "HADOOP_PREFIX"] {
            command.env_remove(variable);
        }
        command
    }

    /// The run must end so. Returns all that it printed.
    #[track_caller]
    fn text(&self, words: &str, code: i32) -> String {
        let (actual, text) = outcome(&mut self.command(words));
        assert_eq!(actual, code, "{words}\n{text}");
        text
    }

    #[track_caller]
    fn json(&self, words: &str, code: i32) -> Value {
        report(self.command(words).arg("--json").output().unwrap(), code)
    }

    fn read(&self, folder: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        read_folder(self.path(folder), &mut bytes);
        bytes
    }
}

fn start(config: &str) -> Agent {
    Agent::flumen(FLUMEN, config).start()
}

#[track_caller]
fn report(Output { status, stdout, stderr }: Output, code: i32) -> Value {
    assert_eq!(status.code(), Some(code), "{}", String::from_utf8_lossy(&[&stdout[..], &stderr].concat()));
    serde_json::from_slice(&stdout).unwrap()
}

/// Found, lost, repeated and torn, as the report has them.
fn reported(report: &Value) -> [u64; 4] {
    ["found", "lost", "repeated", "torn"].map(|key| report["output"][key].as_u64().unwrap())
}

/// The same, from comparing lines.
fn judged(input: &[u8], output: &[u8]) -> [u64; 4] {
    let [input, output] = [input, output].map(|bytes| str::from_utf8(bytes).unwrap().lines());
    let (mut copies, mut torn): (BTreeMap<_, u64>, _) = (input.map(|line| (line, 0)).collect(), 0);
    output.for_each(|line| *copies.get_mut(line).unwrap_or(&mut torn) += 1);
    let found = copies.values().filter(|&&it| it > 0).count() as u64;
    [found, copies.len() as u64 - found, copies.values().sum::<u64>() - found, torn]
}

/// The output has each number below `events` once.
#[track_caller]
fn assert_each_once(output: &[u8], events: u64) {
    let lines = str::from_utf8(output).unwrap().lines();
    let mut numbers: Vec<u64> = lines.map(|line| line.split(' ').nth(3).unwrap().parse().unwrap()).collect();
    numbers.sort();
    assert!(numbers.iter().copied().eq(0..events), "{} lines for {events} events", numbers.len());
}
