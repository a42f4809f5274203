//! The commands and their options, in the real binary.

mod agent;
mod avro_client;
mod check;
mod custom_agent;
mod filters;
mod installation;
mod manual;
mod packaging;
mod places;
mod reports;
mod state;
mod systemd;

use flumen_testkit::{Config, outcome};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");

/// Logs the numbers below `total`.
fn counting(total: u64) -> Config {
    Config::new(
        "a1.sources = r1
         a1.channels = c1
         a1.sinks = k1
         a1.sources.r1.type = seq
         a1.sources.r1.channels = c1
         a1.channels.c1.type = memory
         a1.sinks.k1.type = logger
         a1.sinks.k1.channel = c1",
    )
    .set("a1.sources.r1.totalEvents", total)
}

/// A temporary folder, which is the working and the home folder of its commands.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    fn command_of(&self, program: impl AsRef<Path>, words: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).env_clear().env("HOME", self.0.path()).env("PATH", env!("PATH"));
        command.args(words.split(' '));
        command
    }

    fn command(&self, words: &str) -> Command {
        self.command_of(FLUMEN, words)
    }

    /// The exit code and all output.
    fn run(&self, words: &str) -> (i32, String) {
        outcome(&mut self.command(words))
    }

    /// Runs a command, which must end so and say this.
    #[track_caller]
    fn expect(&self, words: &str, code: i32, text: &str) -> String {
        let outcome = self.run(words);
        assert!(outcome.0 == code && outcome.1.contains(text), "{words}: {}\n{}", outcome.0, outcome.1);
        outcome.1
    }
}

/// Runs an agent until it logs `text`. Returns its log up to the end of that line.
#[track_caller]
fn log_until(command: &mut Command, text: &str) -> String {
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let (mut log, mut lines) = (String::new(), BufReader::new(child.stderr.take().unwrap()));
    while !log.contains(text) && lines.read_line(&mut log).unwrap() > 0 {}
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(log.contains(text), "the agent never logged {text}:\n{log}");
    log
}

#[track_caller]
fn state_dir_of(command: &mut Command) -> PathBuf {
    const STARTED: &str = "agent a1 started, with its state in ";
    log_until(command, STARTED).split_once(STARTED).unwrap().1.trim_end().into()
}
