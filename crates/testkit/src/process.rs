//! What agents and servers have in common: signals, resource use and logs.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Pid, Signal};

/// The `servers/server` script, which installs and runs Java Flume and Hadoop. Its `--help` lists the commands.
pub fn server() -> Command {
    Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../servers/server"))
}

/// What a running process has used since it started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// User and system time of all its threads.
    pub cpu: Duration,
    /// Resident bytes now.
    pub rss: u64,
    /// The most resident bytes at any time.
    pub peak_rss: u64,
    /// Resident bytes now, without the pages of files such as the program itself.
    pub anonymous: u64,
    pub threads: u64,
}

impl Usage {
    /// A child that has ended, and is not yet waited for, still has its CPU time, and no memory.
    pub fn of(pid: u32) -> Usage {
        let read = |name| fs::read_to_string(format!("/proc/{pid}/{name}")).expect("the process is running");
        let (stat, status) = (read("stat"), read("status"));
        // utime and stime are the 12th and 13th fields after the name, which may itself hold blanks.
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: u64 = fields.skip(11).take(2).map(|field| field.parse::<u64>().expect("a tick count")).sum();
        let number = |key| {
            let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("0");
            line.trim_end_matches("kB").trim().parse::<u64>().expect("a number")
        };
        Usage {
            cpu: Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second()),
            rss: 1024 * number("VmRSS:"),
            peak_rss: 1024 * number("VmHWM:"),
            anonymous: 1024 * number("RssAnon:"),
            threads: number("Threads:"),
        }
    }
}

pub(crate) fn signal(pid: u32, signal: Signal) {
    let pid = Pid::from_raw(pid.cast_signed()).expect("a process id");
    rustix::process::kill_process(pid, signal).expect("signal the process");
}

pub(crate) fn read_log(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub(crate) fn show_log_if_panicking(title: &str, path: &Path, lines: usize) {
    if std::thread::panicking() {
        let log = read_log(path);
        let all: Vec<&str> = log.lines().collect();
        eprintln!("---- end of the log of {title} ----\n{}", all[all.len().saturating_sub(lines)..].join("\n"));
    }
}
