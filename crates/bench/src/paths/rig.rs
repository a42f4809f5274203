//! One system, set up for one row: its folders, its ports and its processes.

use std::cell::OnceCell;
use std::fs::{self, File};
use std::net::TcpStream;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use flumen_testkit::{Agent, Signal, Usage, free_port, wait_until};
use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;

use super::peers::{self, Peer};
use super::row::{Output, PEERS, Row, Source, System, Tier, Timed};
use super::site::Site;
use super::{config, output, timing};
use crate::cost::{self, Perf};
use crate::java::{Count, flumen_count};

pub const PARTITIONS: u32 = 3;

pub struct Rig<'a> {
    pub site: &'a Site<'a>,
    pub row: &'a Row,
    pub system: System,
    /// Of its topic, and of its folder in HDFS.
    pub name: String,
    /// Where the source listens.
    pub port: u16,
    /// Where the next tier listens.
    hop: u16,
    /// The last comes first, in these two.
    pub agents: Vec<Agent>,
    peers: Vec<Peer>,
    pub connections: OnceCell<Vec<TcpStream>>,
    /// What the exec source reads.
    pub pipe: Option<File>,
    dir: TempDir,
}

impl<'a> Rig<'a> {
    /// Starts no agent.
    pub fn new(site: &'a Site<'a>, row: &'a Row, system: System) -> Rig<'a> {
        let (name, dir) = (format!("run{}", site.serial()), crate::scratch());
        let (agents, peers, connections, pipe) = Default::default();
        let (port, hop) = (free_port(), free_port());
        let mut rig = Rig { site, row, system, name, port, hop, agents, peers, connections, pipe, dir };
        let logs = (0..=row.collectors).map(|n| rig.folder(n).join("logs"));
        for folder in logs.chain(["0", "1"].map(|place| rig.out().join(place))) {
            fs::create_dir_all(folder).expect("create a folder");
        }
        if row.source == Source::Kafka || row.output == Output::Kafka {
            site.kafka().create_topic_with(&rig.name, PARTITIONS, &[("compression.type", row.topic_codec)]);
        }
        if row.output == Output::Posted {
            output::serve_posts(hop, rig.out().join("0/posted"));
        }
        if row.source == Source::Exec {
            let path = rig.folder(0).join("pipe");
            mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).expect("create the pipe");
            // Opened for reading too, it does not wait for a command that may never start.
            rig.pipe = Some(File::options().read(true).write(true).open(path).expect("open the pipe"));
        }
        rig
    }

    /// Each agent has one: first the collectors, and then the last.
    pub fn folder(&self, agent: usize) -> PathBuf {
        self.dir.path().join(agent.to_string())
    }

    pub fn out(&self) -> PathBuf {
        self.dir.path().join("out")
    }

    pub fn perf(&self) -> Option<&'a Perf> {
        self.site.perf.as_ref().filter(|_| self.system == System::Flumen)
    }

    /// The configuration of the last agent, with `more` keys.
    pub fn config(&self, more: &str) -> String {
        self.fill(&config::last(self.row, self.row.system_of(Tier::Last, self.system), more), self.row.collectors)
    }

    /// The last agent gets `more` keys.
    pub fn start(&mut self, more: &str) {
        if PEERS.contains(&self.system) {
            return self.start_peers();
        }
        self.agents.push(self.start_agent(&self.config(more), Tier::Last));
        let collector = config::collector(self.row, self.row.system_of(Tier::Collectors, self.system));
        for n in 0..self.row.collectors {
            self.agents.push(self.start_agent(&self.fill(&collector, n), Tier::Collectors));
        }
    }

    fn start_agent(&self, config: &str, tier: Tier) -> Agent {
        let (site, row) = (self.site, self.row);
        let (system, is_last) = (row.system_of(tier, self.system), tier == Tier::Last);
        // Counts cost CPU time, so they are kept only where the output cannot show the progress.
        let is_counted =
            is_last && (output::is_counted(row.output) || !matches!(row.timed, Timed::FlatOut | Timed::Idle));
        let mut options = match system {
            System::Flume => site.java().equip(Agent::flume(config), is_counted).arg("-XX:+UseParallelGC"),
            System::FlumeAsWritten => site.java().equip(Agent::flume(config), is_counted),
            _ => Agent::flumen(site.flumen, config).metrics(is_counted),
        };
        if system == System::Flumen && row.has_java_interceptor() {
            options = options.arg("-C").arg(site.java().class_path());
        }
        if is_last && row.output == Output::Hdfs {
            options = options.hadoop_conf(site.hdfs().conf_dir());
        }
        // Some of Flume's sources do not say that they have started.
        let is_silent = matches!(row.source, Source::Netcat | Source::NetcatUdp | Source::Stress | Source::Seq);
        if is_silent { options.spawn() } else { options.start() }
    }

    fn start_peers(&mut self) {
        let (flow, last) = (self.row.peers.expect("the row has peers"), self.row.collectors);
        let binary = peers::binary(self.system, self.site.args).expect("the peer was given");
        for n in (0..=last).rev() {
            let name = if n == last { flow.into() } else { format!("{flow} collector") };
            let config = self.fill(&peers::flow(self.system, &name).expect("the peer has the flow").1, n);
            self.peers.push(Peer::start(self.system, binary, &self.folder(n), &config));
            if n > 0 {
                wait_until("the aggregator's port", || {
                    self.assert_running();
                    TcpStream::connect(("127.0.0.1", self.hop)).is_ok()
                });
            }
        }
    }

    fn fill(&self, text: &str, agent: usize) -> String {
        let mut parts = text.split('@');
        let start = parts.next().unwrap_or_default().to_owned();
        parts.fold(start, |filled, part| {
            let (word, rest) = part.split_at(part.find(|it: char| !it.is_ascii_lowercase()).unwrap_or(part.len()));
            let value = match word {
                "dir" => self.folder(agent).display().to_string(),
                "out" => self.out().display().to_string(),
                "port" => self.port.to_string(),
                "hop" => self.hop.to_string(),
                "topic" => self.name.clone(),
                "hdfs" => format!("/{}", self.name),
                "events" => timing::most_lines(self).to_string(),
                _ => self.site.word(word).unwrap_or_else(|| panic!("@{word} means nothing")),
            };
            filled + &value + rest
        })
    }

    /// The places in `agents` of those that are timed.
    fn timed(&self) -> Range<usize> {
        match self.row.flume_tier {
            None => 0..self.agents.len(),
            Some(Tier::Collectors) => 0..1,
            Some(Tier::Last) => 1..self.agents.len(),
        }
    }

    /// Of the processes that are timed.
    pub fn pids(&self) -> Vec<u32> {
        let agents = self.agents[self.timed()].iter().flat_map(|agent| cost::with_jvm(agent.pid()));
        agents.chain(self.peers.iter().map(|peer| peer.child.id())).collect()
    }

    pub fn assert_running(&self) {
        let mut pids = self.agents.iter().map(Agent::pid).chain(self.peers.iter().map(|peer| peer.child.id()));
        assert!(pids.all(|pid| Usage::of(pid).rss > 0), "an agent ended");
    }

    pub fn while_frozen(&self, work: impl FnOnce()) {
        let pids = [self.pids(), self.agents.iter().map(Agent::pid).collect()].concat();
        cost::signal(&pids, Signal::STOP);
        work();
        cost::signal(&pids, Signal::CONT);
    }

    /// That of the last agent.
    pub fn count(&self, count: Count) -> u64 {
        match self.system {
            System::Flumen => flumen_count(&self.agents[0], count),
            _ => self.site.java().flume_count(&self.agents[0], count),
        }
    }

    /// `flumen WORDS`, for the last agent's configuration.
    pub fn command(&self, words: &str) -> Command {
        let file = self.dir.path().join("flume.conf");
        fs::write(&file, self.config("")).expect("write the configuration");
        let mut command = Command::new(self.site.flumen);
        command.args(words.split(' ')).args(["-n", "a1", "-f"]).arg(file).stdout(std::process::Stdio::null());
        command
    }

    /// Flume is slow to stop, so it gets the time only if it has files to finish.
    pub fn stop(&mut self) {
        if self.system == System::Flumen {
            let timed = self.timed();
            for agent in self.agents[timed].iter_mut().rev() {
                let status = agent.terminate();
                assert!(status.success(), "flumen ended with {status}");
            }
        } else if output::is_counted(self.row.output) {
            self.agents[0].terminate();
        }
        self.agents.clear();
        self.peers.clear();
    }
}
