//! An agent that tails numbered lines into HDFS.

use flumen_testkit::{Agent, Checker, Config, Format, Hdfs, HdfsFile, Lines, wait_until};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;
use tempfile::TempDir;

/// Each stream is a log of its own, and goes to a folder of its own: `FOLDER/0`, `FOLDER/1` and so on.
pub struct Job {
    pub agent: Agent,
    folder: String,
    logs: Vec<(PathBuf, Lines)>,
    dir: TempDir,
}

impl Job {
    /// `site` holds Hadoop's site files. `settings` are keys of the sink, after `hdfs.`.
    pub fn start(site: &Path, folder: &str, streams: u32, settings: &[(&str, &str)]) -> Job {
        let dir = tempfile::tempdir().unwrap();
        let log = |stream| dir.path().join(format!("{stream}.log"));
        let groups: Vec<_> = (0..streams).map(|stream| format!("f{stream}")).collect();
        let mut config = Config::new(&format!(
            "a1.sources = r1
            a1.channels = c1
            a1.sinks = k1
            a1.sources.r1.type = TAILDIR
            a1.sources.r1.channels = c1
            a1.sources.r1.positionFile = {}/positions.json
            a1.sources.r1.filegroups = {}
            a1.channels.c1.type = memory
            a1.channels.c1.capacity = 20000
            a1.sinks.k1.type = hdfs
            a1.sinks.k1.channel = c1
            a1.sinks.k1.hdfs.path = {folder}/%{{stream}}
            a1.sinks.k1.hdfs.fileType = DataStream
            a1.sinks.k1.hdfs.rollInterval = 0
            a1.sinks.k1.hdfs.rollSize = 0
            a1.sinks.k1.hdfs.rollCount = 0",
            dir.path().display(),
            groups.join(" ")
        ));
        for stream in 0..streams {
            config = config.set(&format!("a1.sources.r1.filegroups.f{stream}"), log(stream).display());
            config = config.set(&format!("a1.sources.r1.headers.f{stream}.stream"), stream);
        }
        for (key, value) in settings {
            config = config.set(&format!("a1.sinks.k1.hdfs.{key}"), value);
        }
        let agent = Agent::flumen(env!("CARGO_BIN_EXE_flumen"), &config).hadoop_conf(site);
        let agent = agent.env("KRB5_CONFIG", site.join("krb5.conf"));
        Job {
            agent: agent.env("HADOOP_USER_NAME", "flume").start(),
            folder: folder.into(),
            logs: (0..streams).map(|stream| (log(stream), Lines::new(Format::Access, stream))).collect(),
            dir,
        }
    }

    /// Starts on a new folder that the agent's user may write to.
    pub fn on(hdfs: &Hdfs, folder: &str, streams: u32, settings: &[(&str, &str)]) -> Job {
        make_folder(hdfs, folder);
        Job::start(&hdfs.conf_dir(), folder, streams, settings)
    }

    /// Adds lines to every log.
    pub fn write(&mut self, lines: u64) {
        self.logs.iter_mut().for_each(|(path, log)| log.append_to(path, lines));
    }

    /// Adds lines to every log, and waits until all so far are safe. The agent must not have been restarted.
    pub fn deliver(&mut self, lines: u64) {
        self.write(lines);
        self.agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", self.written());
    }

    /// Keeps the logs growing while `trouble` runs.
    pub fn during(&mut self, trouble: impl FnOnce(&mut Agent)) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let stopped = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !stopped.load(Ordering::Relaxed) {
                    self.logs.iter_mut().for_each(|(path, log)| log.append_to(path, 37));
                    thread::sleep(Duration::from_millis(20));
                }
            });
            let _even_on_a_panic = Stop(&stopped);
            trouble(&mut self.agent);
        });
    }

    pub fn finish(&mut self, hdfs: &Hdfs) -> Vec<HdfsFile> {
        self.stop();
        self.check(hdfs)
    }

    /// Stops the agent once it has delivered everything.
    pub fn stop(&mut self) {
        let positions = self.dir.path().join("positions.json");
        let bytes = self.written() * Format::Access.line_bytes() as u64;
        wait_until("every line to be confirmed", || {
            let files: Vec<serde_json::Value> =
                std::fs::read(&positions).map_or(Vec::new(), |text| serde_json::from_slice(&text).unwrap());
            files.iter().filter_map(|file| file["pos"].as_u64()).sum::<u64>() == bytes
        });
        let in_use = || self.agent.metrics().get("SINK.k1", "OpenFileCount");
        wait_until("broken files to be recovered", || in_use() <= self.logs.len() as u64);
        assert!(self.agent.terminate().success());
    }

    /// Checks the output, and returns its files.
    pub fn check(&self, hdfs: &Hdfs) -> Vec<HdfsFile> {
        let mut checker = Checker::new(Format::Access);
        let files = hdfs.read_folder(&self.folder, &mut checker);
        assert!(files.iter().all(|file| file.length > 0 && !file.path.ends_with(".tmp")), "{files:#?}");
        checker.report(self.logs.iter().map(|(_, log)| log)).assert_exact();
        assert!(!hdfs.dfsadmin(&["-listOpenFiles", "-path", &self.folder]).contains(&format!("{}/", self.folder)));
        assert!(!self.agent.log().contains(".java:"), "a stack trace was logged");
        println!("{}", self.agent.log());
        files
    }

    fn written(&self) -> u64 {
        self.logs.iter().map(|(_, log)| log.count()).sum()
    }
}

pub fn make_folder(hdfs: &Hdfs, folder: &str) {
    hdfs.dfs(&["-Dfs.permissions.umask-mode=000", "-mkdir", "-p", folder]);
}

/// Waits until the sink has made more lines safe than it had.
pub fn wait_for_progress(agent: &Agent) {
    for _ in 0..2 {
        let drained = agent.metrics().get("SINK.k1", "EventDrainSuccessCount");
        agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", drained + 1);
    }
}

/// Site files for a name service `ns` with a server on each port.
pub fn name_service(ports: &[u16]) -> TempDir {
    let names: Vec<_> = ports.iter().map(u16::to_string).collect();
    let address = |port| (format!("dfs.namenode.rpc-address.ns.{port}"), format!("127.0.0.1:{port}"));
    let service = [("fs.defaultFS".into(), "hdfs://ns".into()), ("dfs.ha.namenodes.ns".into(), names.join(","))];
    let property = |(key, value): (String, String)| format!("<property name='{key}' value='{value}'/>");
    let properties: String = ports.iter().map(address).chain(service).map(property).collect();
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("core-site.xml"), format!("<configuration>{properties}</configuration>")).unwrap();
    dir
}
