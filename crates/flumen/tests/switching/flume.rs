//! Java Flume's file channel in a JVM of its own, with numbered events.

use crate::Site;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, ChildStdout, Stdio};

pub fn body(number: u32) -> String {
    format!("{number} {}", "x".repeat(if number < 100_000 { number as usize % 50 * 20 } else { 0 }))
}

pub fn headers(number: u32) -> BTreeMap<String, String> {
    let all = [("file".into(), format!("é{}", number / 7)), ("empty".into(), String::new())];
    all.into_iter().filter(|_| !number.is_multiple_of(5)).collect()
}

/// Dropping it is a kill -9.
pub struct Flume(Child, BufReader<ChildStdout>);

impl Flume {
    pub fn start() -> Self {
        let mut java = flumen_testkit::server();
        java.args(["java", "flume", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8"]);
        java.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/switching/FlumeChannel.java"));
        let mut child = java.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(child.stdout.take().unwrap());
        Self(child, replies)
    }

    pub fn on(site: &Site) -> Self {
        let mut flume = Self::start();
        assert!(flume.open(site));
        flume
    }

    /// Commands are parted by commas. Returns the last reply.
    pub fn say(&mut self, commands: &str) -> String {
        let mut last = String::new();
        for command in commands.split(", ") {
            writeln!(self.0.stdin.as_ref().unwrap(), "{command}").unwrap();
            let reply = (&mut self.1).lines().find_map(|line| line.unwrap().strip_prefix("reply ").map(String::from));
            last = reply.unwrap_or_else(|| panic!("Flume failed on {command}"));
        }
        last
    }

    /// Whether the channel started.
    pub fn open(&mut self, site: &Site) -> bool {
        self.say(&site.keys().fold("open".into(), |words, (key, value)| format!("{words} {key}={value}"))) == "true"
    }

    pub fn put(&mut self, numbers: Range<u32>, at_once: u32) {
        for from in numbers.clone().step_by(at_once as usize) {
            self.say(&format!("put t {from} {}, commit t", numbers.end.min(from + at_once)));
        }
    }

    pub fn take(&mut self, most: u32) -> Vec<u32> {
        let numbers = self.say(&format!("take t {most}"));
        self.say("commit t");
        numbers.split_whitespace().map(|number| number.parse().unwrap()).collect()
    }
}

impl Drop for Flume {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}
