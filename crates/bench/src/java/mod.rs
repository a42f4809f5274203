//! The benchmark's Java classes, and the counts of events that it reads from flumen and Flume.

use std::fs;
use std::path::Path;
use std::process::Command;

use flumen_testkit::{Agent, AgentOptions, files_under, holds_within, server};
use tempfile::TempDir;

pub struct Java {
    classes: TempDir,
    flume_jars: String,
}

#[derive(Clone, Copy)]
pub enum Count {
    /// Events that the channels have confirmed.
    Queued,
    /// Events that the sinks have confirmed.
    Delivered,
}

impl Java {
    pub fn compile() -> Java {
        let jars = server().args(["classpath", "flume"]).output().expect("find Flume's jars").stdout;
        let java = Java { classes: crate::scratch(), flume_jars: String::from_utf8_lossy(&jars).trim().into() };
        let mut javac = Command::new("javac");
        // Some of Flume's jars name others that it does not ship.
        javac
            .args(["-proc:none", "-Xlint:all,-path", "-Werror", "-cp", &java.flume_jars, "-d"])
            .arg(java.classes.path());
        let sources = files_under(Path::new(env!("CARGO_MANIFEST_DIR")).join("src/java"));
        javac.args(sources.iter().filter(|path| path.extension().is_some_and(|ending| ending == "java")));
        assert!(javac.status().expect("run javac").success(), "javac failed");
        java
    }

    /// For flumen's JVM.
    pub fn class_path(&self) -> String {
        format!("{}:{}", self.classes.path().display(), self.flume_jars)
    }

    /// Gives Flume its heap and the classes, and if `is_counted`, makes it keep its counts.
    pub fn equip(&self, flume: AgentOptions, is_counted: bool) -> AgentOptions {
        let flume = flume.arg("-Xmx2g").arg("-C").arg(self.classes.path());
        let folder = format!("-Dflume.monitoring.folder={}", self.classes.path().display());
        if is_counted { flume.arg("-Dflume.monitoring.type=Counts").arg(folder) } else { flume }
    }

    pub fn flume_count(&self, flume: &Agent, count: Count) -> u64 {
        let both = fs::read(self.classes.path().join(flume.pid().to_string())).unwrap_or_default();
        both.as_chunks().0.get(count as usize).map_or(0, |&bytes| u64::from_be_bytes(bytes))
    }
}

pub fn flumen_count(flumen: &Agent, count: Count) -> u64 {
    let (role, name) = match count {
        Count::Queued => ("CHANNEL.", "EventPutSuccessCount"),
        Count::Delivered => ("SINK.", "EventDrainSuccessCount"),
    };
    let metrics = flumen.metrics();
    let components = metrics.0.as_object().into_iter().flat_map(|all| all.keys());
    components.filter(|it| it.starts_with(role)).filter_map(|it| metrics.find(it, name)).sum()
}

pub fn wait_for_count(agent: &mut Agent, events: u64, count: impl Fn(&Agent) -> u64) {
    let is_reached = holds_within(std::time::Duration::from_secs(1800), || {
        assert_eq!(agent.exit_status(), None, "the agent ended");
        count(agent) >= events
    });
    assert!(is_reached, "only {} of {events} events arrived", count(agent));
}
