//! One timed run into a new place on a server.

use std::fmt::{self, Display};
use std::path::Path;
use std::time::{Duration, Instant};

use flumen_testkit::{Agent, Benchmarked, Config, Report, Signal, holds_within, wait_until};
use tempfile::TempDir;

use crate::input::{ACCESS, Piece};
use crate::java::{Count, Java, wait_for_count};
use crate::tally::{Arrived, Owed, describe};

pub struct Figures {
    events: u64,
    pub seconds: f64,
    agent_cpu: Option<Duration>,
    server_cpu: Duration,
    pub check: Option<Report>,
}

pub fn own_client(server: &mut dyn Benchmarked, place: &str, input: &Piece) -> Figures {
    server.timed_sink(place);
    let (file, before) = (input.file(), cpu_once_quiet(server));
    let seconds = server.load(place, file).as_secs_f64();
    Figures { events: input.lines, seconds, agent_cpu: None, server_cpu: cpu(server) - before, check: None }
}

/// The agent is stopped as soon as its sink has all the lines, and the clock runs until it has ended. So the time
/// covers the last confirmation, but no idle wait for a checkpoint or a roll.
pub fn flumen(server: &mut dyn Benchmarked, place: &str, input: &Piece, binary: &Path) -> Figures {
    let (dir, config) = configure(server, place);
    // A file that cannot be cut back stays in the channel until it is closed.
    let holds_files = config.get("a1.sinks.k1.type") == Some("hdfs");
    let config = if holds_files { rolling_by_count(config.set("a1.channels.c1.capacity", 1_000_000)) } else { config };
    let agent = server.agent(place, Agent::flumen(binary, &config)).start();
    run(server, place, input, (agent, Owed::default()), dir.path(), |agent, lines| {
        wait_for_count(agent, lines, |agent| agent.metrics().get("SINK.k1", "EventDrainAttemptCount"));
        agent.signal(Signal::TERM);
        wait_until("the agent to end", || agent.usage().rss == 0);
    })
}

/// The usual inputs end with a full file. A stopping agent would wait 200 ms for more events before it closed a part of one.
fn rolling_by_count(config: Config) -> Config {
    let never = ["rollInterval", "rollSize"].map(|key| format!("a1.sinks.k1.hdfs.{key}"));
    never.iter().fold(config, |config, key| config.set(key, 0)).set("a1.sinks.k1.hdfs.rollCount", 500_000)
}

pub fn flume(server: &mut dyn Benchmarked, place: &str, warm_up: &Piece, input: &Piece) -> Figures {
    let (dir, config) = configure(server, place);
    let config = config.set("a1.sources.r1.maxBackoffSleep", 100).set("a1.sources.r1.writePosInterval", 3000);
    let (java, mut owed) = (Java::compile(), Owed::default());
    let mut agent = java.equip(server.flume(&config).expect("Flume has this sink"), true).start();
    let finish = |agent: &mut Agent, lines| wait_for_count(agent, lines, |it| java.flume_count(it, Count::Delivered));
    warm_up.owe(None, &mut owed);
    warm_up.link_into(&Config::logs_dir(dir.path()));
    finish(&mut agent, warm_up.lines);
    run(server, place, input, (agent, owed), dir.path(), finish)
}

fn configure(server: &mut dyn Benchmarked, place: &str) -> (TempDir, Config) {
    let dir = crate::scratch();
    let config = Config::tail_to(dir.path(), &server.timed_sink(place)).set("a1.sources.r1.batchSize", 1000);
    (dir, config)
}

fn run(
    server: &mut dyn Benchmarked,
    place: &str,
    input: &Piece,
    (mut agent, mut owed): (Agent, Owed),
    dir: &Path,
    finish: impl Fn(&mut Agent, u64),
) -> Figures {
    input.owe(None, &mut owed);
    input.file();
    let (server_before, agent_before, start) = (cpu_once_quiet(server), cpu_of(&[agent.pid()]), Instant::now());
    input.link_into(&Config::logs_dir(dir));
    finish(&mut agent, owed.lines());
    let (seconds, server_cpu) = (start.elapsed().as_secs_f64(), cpu(server) - server_before);
    let agent_cpu = Some(cpu_of(&[agent.pid()]) - agent_before);

    drop(agent);
    let mut arrived = Arrived::default();
    server.read(place, &mut arrived);
    let check = Some(owed.compare(arrived));
    Figures { events: input.lines, seconds, agent_cpu, server_cpu, check }
}

fn cpu(server: &dyn Benchmarked) -> Duration {
    cpu_of(&server.pids())
}

fn cpu_of(pids: &[u32]) -> Duration {
    Duration::from_secs_f64(crate::cost::cpu(pids))
}

/// Gives the merges and compactions of the run before some time to end.
fn cpu_once_quiet(server: &dyn Benchmarked) -> Duration {
    const LOOK: Duration = Duration::from_millis(250);
    crate::settle();
    holds_within(Duration::from_secs(5), || {
        let before = cpu(server);
        std::thread::sleep(LOOK);
        cpu(server) - before < LOOK / 5
    });
    cpu(server)
}

impl Figures {
    pub fn events_per_second(&self) -> f64 {
        self.events as f64 / self.seconds
    }

    pub fn megabytes(&self) -> f64 {
        self.events as f64 * ACCESS.line_bytes() as f64 / 1e6
    }

    pub fn agent_micros(&self) -> Option<f64> {
        self.agent_cpu.map(|cpu| self.micros_per_event(cpu))
    }

    pub fn server_micros(&self) -> f64 {
        self.micros_per_event(self.server_cpu)
    }

    pub fn verdict(&self) -> String {
        self.check.map_or("not checked".into(), describe)
    }

    fn micros_per_event(&self, cpu: Duration) -> f64 {
        cpu.as_secs_f64() * 1e6 / self.events as f64
    }
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} k events/s over {:.1} s; {}", self.events_per_second() / 1e3, self.seconds, self.verdict())
    }
}
