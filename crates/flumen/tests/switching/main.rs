//! From Flume to flumen on the same folders, and back.

mod flume;
mod interrupted;
mod takeover;
mod way_back;

use flumen_testkit::{Agent, Config, files_under, read_folder};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

/// The folders and keys of a channel with two data folders. `@` in a value is the site's own folder.
struct Site {
    dir: tempfile::TempDir,
    keys: BTreeMap<&'static str, String>,
}

impl Site {
    fn new() -> Self {
        let site = Self { dir: tempfile::tempdir().unwrap(), keys: BTreeMap::new() };
        site.with("type", "file")
            .with("checkpointDir", "@/channel/checkpoint")
            .with("dataDirs", "@/channel/one,@/channel/two")
            .with("capacity", 5000)
            .with("transactionCapacity", 5000)
            .with("checkpointInterval", 3_600_000)
            .with("minimumRequiredSpace", 1 << 20)
    }

    fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.keys.insert(key, value.to_string());
        self
    }

    fn keys(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.keys.iter().map(|(&key, value)| (key, value.replace('@', self.dir.path().to_str().unwrap())))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn copy(&self) -> Self {
        let copy = Self { keys: self.keys.clone(), ..Self::new() };
        assert!(Command::new("cp").arg("-a").arg(self.path(".")).arg(copy.path("")).status().unwrap().success());
        // That is the other site's agent's.
        let _ = fs::remove_dir_all(copy.path("state"));
        copy
    }

    /// Flume's logs, by number.
    fn logs(&self) -> Vec<PathBuf> {
        let number = |path: &Path| path.file_name()?.to_str()?.strip_prefix("log-")?.parse::<u32>().ok();
        let logs = files_under(self.path("channel")).into_iter().filter_map(|path| Some((number(&path)?, path)));
        logs.collect::<BTreeMap<_, _>>().into_values().collect()
    }

    /// The channel, and a file_roll sink.
    fn config(&self) -> Config {
        let config = Config::new("a1.channels = c1\na1.sinks = k1").file_roll("k1", &self.path("out"));
        self.keys().fold(config, |config, (key, value)| config.set(&format!("a1.channels.c1.{key}"), value))
    }

    /// A command for the stopped agent of [`Self::config`].
    fn command(&self, words: &str) -> Command {
        fs::write(self.path("flume.conf"), &*self.config()).unwrap();
        command(words, &self.path("flume.conf"), &self.path("state"))
    }

    /// Returns the numbers of the events that it delivered.
    #[track_caller]
    fn drain(&self) -> Vec<u32> {
        let (code, text) = run(self.command("drain --state-lost"));
        assert_eq!(code, 0, "{text}");
        self.delivered()
    }

    /// Empties the output folder.
    fn delivered(&self) -> Vec<u32> {
        let mut text = Vec::new();
        read_folder(self.path("out"), &mut text).into_iter().for_each(|file| fs::remove_file(file).unwrap());
        let number = |line: &str| {
            let number = line.split(' ').next().unwrap().parse().unwrap();
            assert_eq!(line, flume::body(number));
            number
        };
        String::from_utf8(text).unwrap().lines().map(number).collect()
    }
}

fn command(words: &str, config: &Path, state: &Path) -> Command {
    let mut command = Command::new(FLUMEN);
    command.args(words.split(' ')).args(["-n", "a1", "-f"]).arg(config).arg("--state-dir").arg(state);
    command
}

fn command_for(agent: &Agent, words: &str) -> Command {
    command(words, &agent.config_file(), &agent.state_dir())
}

/// The exit code, and standard output followed by standard error.
fn run(mut command: Command) -> (i32, String) {
    flumen_testkit::outcome(&mut command)
}

#[track_caller]
fn assert_says(command: Command, code: i32, words: &[&str]) {
    let (actual, text) = run(command);
    assert!(actual == code && words.iter().all(|words| text.contains(words)), "exit code {actual}: {text}");
}
