//! Folders on an HDFS cluster.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::{
    AgentOptions, Benchmarked, Config, Destination, Hdfs, HdfsOptions, HdfsShell, Promise, Refusal, read_folder,
};

pub struct HdfsDestination {
    shell: HdfsShell,
    hdfs: Hdfs,
}

impl HdfsDestination {
    pub fn replicated() -> Self {
        Self::start(Hdfs::options())
    }

    pub fn erasure_coded() -> Self {
        Self::start(Hdfs::options().datanodes(3)).with_policy("XOR-2-1-1024k")
    }

    pub fn full_jvm() -> Self {
        Self::start(Hdfs::options().datanodes(5).full_jvm()).with_policy("RS-3-2-1024k")
    }

    fn start(options: HdfsOptions) -> Self {
        let hdfs = options.set("dfs.heartbeat.interval", 1).start();
        Self { shell: HdfsShell::start(&hdfs), hdfs }
    }

    fn with_policy(self, policy: &str) -> Self {
        self.hdfs.erasure_code("/", policy);
        self
    }
}

impl Destination for HdfsDestination {
    fn promise(&self) -> Promise {
        Promise::ExactlyOnceInOrder
    }

    /// The sink makes the folder.
    fn sink(&mut self, place: &str) -> Vec<(&'static str, String)> {
        let keys = [("type", "hdfs"), ("hdfs.fileType", "DataStream"), ("hdfs.rollSize", "0"), ("hdfs.rollCount", "0")];
        let own = [("hdfs.path", format!("{}/{place}", self.hdfs.url())), ("hdfs.rollInterval", "1".into())];
        keys.into_iter().map(|(key, value)| (key, value.into())).chain(own).collect()
    }

    fn agent(&self, _: &str, options: AgentOptions) -> AgentOptions {
        options.hadoop_conf(self.hdfs.conf_dir())
    }

    fn pids(&self) -> Vec<u32> {
        self.hdfs.pids()
    }

    fn stop(&mut self) {
        self.hdfs.kill_all();
    }

    fn restart(&mut self) {
        self.hdfs.restart_dead();
        // Its connection to the NameNode that was killed would fail its next command.
        self.shell = HdfsShell::start(&self.hdfs);
    }

    /// Its header would put a colon in the file's name.
    fn refusal(&self) -> Option<Refusal> {
        let mut properties = Config::header_extractor("name");
        properties.push(("a1.sinks.k1.hdfs.filePrefix", "events%{name}".into()));
        Some(Refusal { properties, ..Refusal::new("name=a:b", "colon") })
    }

    fn read(&mut self, place: &str, mut out: &mut dyn Write) {
        let copy = tempfile::tempdir().expect("create a folder");
        self.shell.dfs(&["-get", &format!("/{place}"), &copy.path().to_string_lossy()]);
        let files = read_folder(&copy, &mut out);
        let is_finished = |file: &PathBuf| !file.to_string_lossy().ends_with(".tmp");
        let is_filled = |file: &PathBuf| file.metadata().is_ok_and(|it| it.len() > 0);
        assert!(files.iter().all(|file| is_finished(file) && is_filled(file)), "{files:#?}");
    }
}

impl Benchmarked for HdfsDestination {
    fn client(&self) -> &'static str {
        "hdfs dfs -put"
    }

    fn load(&mut self, place: &str, input: &Path) -> Duration {
        let (shell, folder) = (&mut self.shell, format!("/{place}"));
        shell.dfs(&["-mkdir", &folder]);
        let start = Instant::now();
        shell.dfs(&["-put", &input.to_string_lossy(), &folder]);
        start.elapsed()
    }
}
