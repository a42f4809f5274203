//! A flumen or Java Flume agent in a process of its own.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::process::{read_log, server, show_log_if_panicking, signal};
use crate::{Config, Metrics, PATIENCE, Usage, free_port, holds_within, http_get, output_of, wait_for, wait_until};

/// An agent with a private folder for its configuration, log and state. All three outlast a restart.
pub struct Agent {
    options: AgentOptions,
    dir: TempDir,
    metrics_port: Option<u16>,
    child: Child,
    /// Where the present process began to write in the log.
    log_start: u64,
}

/// How to start an [`Agent`].
#[derive(Clone)]
#[must_use]
pub struct AgentOptions {
    /// `None` is Java Flume.
    binary: Option<PathBuf>,
    config: String,
    name: String,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
    wrapper: Vec<OsString>,
    metrics: bool,
    /// In the agent's folder, unless it is absolute.
    state_dir: PathBuf,
}

impl Agent {
    /// The flumen at `binary`, running the agent `a1` of `config`, with metrics.
    pub fn flumen(binary: impl AsRef<Path>, config: &str) -> AgentOptions {
        AgentOptions { binary: Some(binary.as_ref().into()), metrics: true, ..Agent::flume(config) }
    }

    /// Java Flume 1.11, running the agent `a1` of `config`. Its metrics are off unless asked for, because Flume serves
    /// them on every interface.
    pub fn flume(config: &str) -> AgentOptions {
        AgentOptions {
            binary: None,
            config: config.into(),
            name: "a1".into(),
            args: Vec::new(),
            env: Vec::new(),
            wrapper: Vec::new(),
            metrics: false,
            state_dir: "state".into(),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn state_dir(&self) -> PathBuf {
        self.dir.path().join(&self.options.state_dir)
    }

    /// The file that the next start reads.
    pub fn config_file(&self) -> PathBuf {
        self.dir.path().join(CONFIG)
    }

    /// Standard output and error of every start so far.
    pub fn log(&self) -> String {
        let mut log = read_log(&self.dir.path().join(LOG));
        // A read may see the start of a line that is being written.
        log.truncate(log.rfind('\n').map_or(0, |last| last + 1));
        log
    }

    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the log"), || self.log().contains(text));
    }

    /// Waits until the present process says that it has started.
    #[track_caller]
    pub fn wait_until_started(&mut self) {
        wait_until("the agent to start", || {
            let exit = self.exit_status();
            let started = self.has_started();
            assert!(started || exit.is_none(), "the agent ended while starting: {exit:?}");
            started
        });
    }

    /// Whether the present process has said that it has started.
    pub fn has_started(&self) -> bool {
        let mut file = File::open(self.dir.path().join(LOG)).expect("open the log");
        let mut log = Vec::new();
        file.seek(SeekFrom::Start(self.log_start)).and_then(|_| file.read_to_end(&mut log)).expect("read the log");
        self.options.says_started(&String::from_utf8_lossy(&log))
    }

    /// The present process's `/metrics`.
    #[track_caller]
    pub fn metrics(&self) -> Metrics {
        wait_for("the agent's /metrics", || serde_json::from_str(&self.get("/metrics").ok()?.1).ok().map(Metrics))
    }

    /// Of the monitoring port, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.monitoring_port())
    }

    pub fn monitoring_port(&self) -> u16 {
        self.metrics_port.expect("this agent was started without metrics")
    }

    /// Asks the monitoring port.
    pub fn get(&self, path: &str) -> io::Result<(u16, String)> {
        http_get(self.monitoring_port(), path)
    }

    /// Waits until a counter, such as `("SINK.k1", "EventDrainSuccessCount")`, is at least `value`.
    #[track_caller]
    pub fn wait_for_metric(&self, component: &str, name: &str, value: u64) {
        let reached = holds_within(PATIENCE, || self.metrics().find(component, name) >= Some(value));
        assert!(reached, "timed out waiting for {component} {name} to reach {value}: {}", self.metrics().0);
    }

    /// A flumen command, such as `["channel", "show"]`, with this agent's name, configuration and state folder.
    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(self.options.binary.as_ref().expect("Flume has no such commands"));
        command.args(words).args(["-n", &self.options.name, "-f"]).arg(self.config_file());
        command.arg("--state-dir").arg(self.state_dir());
        command
    }

    /// The output of `flumen deadletter` with these arguments, for this agent.
    #[track_caller]
    pub fn dead_letters(&self, args: &[&str]) -> String {
        String::from_utf8_lossy(&output_of(&mut self.command(&[&["deadletter"], args].concat()))).into()
    }

    /// What the present process has open.
    pub fn descriptors(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.pid())).expect("the agent is running").flatten();
        entries.flat_map(|entry| entry.path().read_link()).collect()
    }

    /// CPU and memory of the present process.
    pub fn usage(&self) -> Usage {
        Usage::of(self.pid())
    }

    /// `None` while the process runs.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("poll the agent")
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        wait_for("the agent to exit", || self.exit_status())
    }

    /// kill -9. Returns when the process is gone.
    pub fn kill(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).expect("kill the agent");
    }

    /// SIGTERM. Returns when the process is gone.
    #[track_caller]
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait_for_exit()
    }

    /// SIGSTOP.
    pub fn freeze(&mut self) {
        self.signal(Signal::STOP);
    }

    /// SIGCONT.
    pub fn thaw(&mut self) {
        self.signal(Signal::CONT);
    }

    #[track_caller]
    pub fn signal(&mut self, which: Signal) {
        assert_eq!(self.exit_status(), None, "the agent has already ended");
        signal(self.pid(), which);
    }

    /// Kills the process if it still runs, starts another and waits for it.
    #[track_caller]
    pub fn restart(&mut self) {
        self.respawn();
        self.wait_until_started();
    }

    /// Like [`Agent::restart`], without the wait.
    pub fn respawn(&mut self) {
        self.kill();
        self.log_start = fs::metadata(self.dir.path().join(LOG)).expect("the log exists").len();
        self.child = self.options.launch(self.dir.path(), self.metrics_port);
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.kill();
        let program = if self.options.binary.is_some() { "flumen" } else { "Flume" };
        let title = format!("{program} {} (pid {})", self.options.name, self.pid());
        show_log_if_panicking(&title, &self.dir.path().join(LOG), 30);
    }
}

const CONFIG: &str = "flume.conf";
const LOG: &str = "agent.log";

impl AgentOptions {
    /// The agent to run, in place of `a1`.
    pub fn name(mut self, name: &str) -> Self {
        self.name = name.into();
        self
    }

    /// One more argument of `agent`, such as `-Dkey=value` or `-Xmx2g`.
    pub fn arg(mut self, arg: impl Into<OsString>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn env(mut self, key: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((key.into(), value.into()));
        self
    }

    /// The folder of Hadoop's site files.
    pub fn hadoop_conf(self, dir: impl AsRef<Path>) -> Self {
        self.arg("-c").arg(dir.as_ref())
    }

    /// Runs the agent through a command that ends by executing it, such as `["prlimit", "--nofile=1024"]`.
    pub fn wrapper(mut self, command: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.wrapper = command.into_iter().map(Into::into).collect();
        self
    }

    /// A state folder that outlasts the [`Agent`].
    pub fn state_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.state_dir = dir.as_ref().into();
        self
    }

    pub fn metrics(mut self, on: bool) -> Self {
        self.metrics = on;
        self
    }

    /// Starts the agent and waits until it says so.
    #[track_caller]
    pub fn start(self) -> Agent {
        let mut agent = self.spawn();
        agent.wait_until_started();
        agent
    }

    /// Starts the process and returns at once.
    pub fn spawn(self) -> Agent {
        let dir = TempDir::with_prefix("flumen-agent-").expect("create the agent's folder");
        fs::write(dir.path().join(CONFIG), &self.config).expect("write the configuration");
        let metrics_port = self.metrics.then(free_port);
        let child = self.launch(dir.path(), metrics_port);
        Agent { options: self, dir, metrics_port, child, log_start: 0 }
    }

    fn launch(&self, dir: &Path, metrics_port: Option<u16>) -> Child {
        let mut words = self.wrapper.clone();
        match &self.binary {
            Some(binary) => {
                words.extend([binary.into(), "agent".into(), "--state-dir".into(), dir.join(&self.state_dir).into()])
            }
            None => words.extend([server().get_program().into(), "flume-ng".into(), "agent".into(), "-Xmx512m".into()]),
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).args(["-n", &self.name, "-f"]).arg(dir.join(CONFIG)).args(&self.args);
        if let Some(port) = metrics_port {
            command.args(["-Dflume.monitoring.type=http", "-Dflume.monitoring.bind=127.0.0.1"]);
            command.arg(format!("-Dflume.monitoring.port={port}"));
        }
        // The developer's own Hadoop settings must not lead a test to a real cluster.
        for variable in ["HADOOP_CONF_DIR", "HADOOP_HOME", "HADOOP_PREFIX", "HBASE_CONF_DIR", "HBASE_HOME"] {
            command.env_remove(variable);
        }
        let log = File::options().create(true).append(true).open(dir.join(LOG)).expect("open the log");
        command.envs(self.env.iter().cloned()).stdin(Stdio::null());
        command.stdout(log.try_clone().expect("share the log")).stderr(log);
        command.spawn().unwrap_or_else(|error| panic!("cannot run {}: {error}", words[0].display()))
    }

    fn says_started(&self, log: &str) -> bool {
        if self.binary.is_some() {
            let agent = format!("agent {}", self.name);
            return log.lines().any(|line| line.split_once(&agent).is_some_and(|(_, rest)| rest.contains("started")));
        }
        // Flume has no such line, but it starts its sources last, and each reports.
        let config = Config::new(&self.config);
        let mut sources = config.get(&format!("{}.sources", self.name)).unwrap_or_default().split_whitespace();
        log.contains("Starting Channel") && sources.all(|name| log.contains(&format!("SOURCE, name: {name} started")))
    }
}
