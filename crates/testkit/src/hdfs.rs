//! A real HDFS cluster, with one process per daemon.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::files::natural_order;
use crate::process::{read_log, server, signal};
use crate::supervisor::Supervisor;
use crate::{Usage, free_ports, output_of};

/// A cluster in a folder of its own. Its daemons are `namenode` (with HA: `nn1`, `nn2` and `journalnode`),
/// `datanode1`, `datanode2` and so on, `router` and `kdc`.
pub struct Hdfs {
    supervisor: Supervisor,
    base_port: u16,
    ha: bool,
}

/// How to start an [`Hdfs`].
#[derive(Clone, Default)]
#[must_use]
pub struct HdfsOptions {
    args: Vec<String>,
    full_jvm: bool,
}

/// A file as Hadoop's client lists it. The length of an open file may lag.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HdfsFile {
    pub path: String,
    pub length: u64,
}

impl Hdfs {
    /// One NameNode and one DataNode.
    pub fn start() -> Hdfs {
        Hdfs::options().start()
    }

    pub fn options() -> HdfsOptions {
        HdfsOptions::default()
    }

    /// Holds core-site.xml and hdfs-site.xml.
    pub fn conf_dir(&self) -> PathBuf {
        self.supervisor.dir().join("conf")
    }

    /// `fs.defaultFS`: `hdfs://127.0.0.1:PORT`, or `hdfs://ns` with HA.
    pub fn url(&self) -> String {
        if self.ha { "hdfs://ns".into() } else { format!("hdfs://127.0.0.1:{}", self.port("namenode")) }
    }

    /// The RPC port of a NameNode or the router. Its HTTP port is the next.
    pub fn port(&self, daemon: &str) -> u16 {
        match daemon {
            "namenode" | "nn1" => self.base_port,
            "nn2" => self.base_port + 2,
            "router" => self.base_port + 6,
            _ => panic!("{daemon} is neither a NameNode nor the router"),
        }
    }

    pub fn pid(&self, daemon: &str) -> u32 {
        self.supervisor.pid(daemon)
    }

    pub fn pids(&self) -> Vec<u32> {
        self.supervisor.pids()
    }

    pub fn usage(&self, daemon: &str) -> Usage {
        Usage::of(self.pid(daemon))
    }

    pub fn log(&self, daemon: &str) -> String {
        self.supervisor.log(daemon)
    }

    /// kill -9. The daemon stays dead until [`Hdfs::restart_dead`].
    pub fn kill(&self, daemon: &str) {
        self.supervisor.kill(daemon);
    }

    pub fn kill_all(&self) {
        self.supervisor.kill_all();
    }

    /// SIGSTOP.
    pub fn freeze(&self, daemon: &str) {
        signal(self.pid(daemon), Signal::STOP);
    }

    /// SIGCONT.
    pub fn thaw(&self, daemon: &str) {
        signal(self.pid(daemon), Signal::CONT);
    }

    /// Starts every killed daemon again, and waits until the cluster is out of safe mode.
    pub fn restart_dead(&self) {
        self.supervisor.restart_dead();
    }

    /// Runs `hdfs dfs`, which must succeed, and returns its output.
    #[track_caller]
    pub fn dfs(&self, args: &[&str]) -> String {
        self.run("dfs", args)
    }

    #[track_caller]
    pub fn dfsadmin(&self, args: &[&str]) -> String {
        self.run("dfsadmin", args)
    }

    #[track_caller]
    pub fn haadmin(&self, args: &[&str]) -> String {
        self.run("haadmin", args)
    }

    /// Makes a folder with one of Hadoop's policies, such as `XOR-2-1-1024k`.
    #[track_caller]
    pub fn erasure_code(&self, folder: &str, policy: &str) {
        self.dfs(&["-mkdir", "-p", folder]);
        self.run("ec", &["-enablePolicy", "-policy", policy]);
        self.run("ec", &["-setPolicy", "-path", folder, "-policy", policy]);
    }

    /// Runs one of MIT Kerberos's programs in the folder of the keytabs, such as `["kadmin.local", "ktadd", ...]`.
    #[track_caller]
    pub fn kerberos_tool(&self, words: &[&str]) {
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default());
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.conf_dir()).env("PATH", path);
        command.envs(["KRB5_CONFIG", "KRB5_KDC_PROFILE"].map(|name| (name, self.conf_dir().join("krb5.conf"))));
        output_of(&mut command);
    }

    /// `dfs`, `dfsadmin`, `fsck`, `haadmin` or `dfsrouteradmin`, for a caller that wants the status or the streams.
    pub fn command(&self, tool: &str) -> Command {
        let mut command = server();
        command.arg("hdfs").arg(self.supervisor.dir()).arg(tool);
        command
    }

    /// Every file below `folder`, which must exist, in the order of their paths with numbers compared by value.
    #[track_caller]
    pub fn list(&self, folder: &str) -> Vec<HdfsFile> {
        let parse = |line: &str| {
            let length = line.split_whitespace().nth(4)?.parse().ok()?;
            Some(HdfsFile { path: line[line.find(" /")? + 1..].into(), length })
        };
        let listing = self.dfs(&["-ls", "-R", folder]);
        let lines = listing.lines().filter(|line| line.starts_with('-'));
        let mut files: Vec<_> =
            lines.map(|line| parse(line).unwrap_or_else(|| panic!("odd listing: {line}"))).collect();
        files.sort_by_cached_key(|file| natural_order(&file.path));
        files
    }

    /// The bytes of the files that a path or glob names.
    #[track_caller]
    pub fn read(&self, glob: &str) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.stream("dfs", &["-cat", glob], &mut bytes);
        bytes
    }

    /// Writes every file below `folder` to `out`, in the order of [`Hdfs::list`], and returns that list.
    #[track_caller]
    pub fn read_folder(&self, folder: &str, out: &mut impl Write) -> Vec<HdfsFile> {
        self.read_each("-cat", folder, out)
    }

    /// Like [`Hdfs::read_folder`], through Hadoop's codecs.
    #[track_caller]
    pub fn read_folder_as_text(&self, folder: &str, out: &mut impl Write) -> Vec<HdfsFile> {
        self.read_each("-text", folder, out)
    }

    #[track_caller]
    fn read_each(&self, command: &str, folder: &str, out: &mut impl Write) -> Vec<HdfsFile> {
        let files = self.list(folder);
        for some in files.chunks(2000) {
            let args: Vec<&str> = [command].into_iter().chain(some.iter().map(|file| file.path.as_str())).collect();
            self.stream("dfs", &args, out);
        }
        files
    }

    #[track_caller]
    pub fn run(&self, tool: &str, args: &[&str]) -> String {
        let mut output = Vec::new();
        self.stream(tool, args, &mut output);
        String::from_utf8_lossy(&output).into_owned()
    }

    #[track_caller]
    fn stream(&self, tool: &str, args: &[&str], out: &mut impl Write) {
        let errors = tempfile::NamedTempFile::new_in(self.supervisor.dir()).expect("create a file for errors");
        let mut command = self.command(tool);
        command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.reopen().expect("reopen it"));
        let mut child = command.spawn().expect("run Hadoop's client");
        let mut output = io::BufReader::with_capacity(1 << 20, child.stdout.take().expect("a pipe"));
        io::copy(&mut output, out).expect("copy the client's output");
        let status = child.wait().expect("wait for Hadoop's client");
        assert!(status.success(), "hdfs {tool} {:?}: {}", &args[..args.len().min(6)], read_log(errors.path()));
    }
}

impl HdfsOptions {
    /// Files get as many replicas, up to three.
    pub fn datanodes(self, count: u16) -> Self {
        assert!(count <= MAX_DATANODES, "there are ports for {MAX_DATANODES} DataNodes");
        self.arg(format!("--datanodes={count}"))
    }

    /// The name service `ns`, with `nn1` active. Switch with `haadmin(&["-failover", "nn1", "nn2"])`.
    pub fn ha(self) -> Self {
        self.arg("--ha".into())
    }

    /// A federation router in front, on `port("router")`.
    pub fn router(self) -> Self {
        self.arg("--router".into())
    }

    /// With a KDC for `FLUMEN.TEST`. [`Hdfs::conf_dir`] then has krb5.conf, flume.keytab for `flume`, and agent.keytab
    /// for `agent/_HOST`. Hadoop's clients act as the superuser.
    pub fn kerberos(self) -> Self {
        self.arg("--kerberos".into())
    }

    /// A Hadoop setting, for the daemons and the site files.
    pub fn set(self, key: &str, value: impl Display) -> Self {
        self.arg(format!("--set={key}={value}"))
    }

    /// The JVM's best compiler and its default heap: slower to start, and the only fair choice for timing.
    pub fn full_jvm(mut self) -> Self {
        self.full_jvm = true;
        self
    }

    pub fn start(self) -> Hdfs {
        let base_port = free_ports(10 + 3 * MAX_DATANODES);
        let supervisor = Supervisor::start("hdfs", base_port, &self.args, self.full_jvm);
        Hdfs { supervisor, base_port, ha: self.args.iter().any(|arg| arg == "--ha") }
    }

    fn arg(mut self, arg: String) -> Self {
        self.args.push(arg);
        self
    }
}

const MAX_DATANODES: u16 = 5;
