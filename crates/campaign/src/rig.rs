//! Applications that write logs, their collectors, the tiers behind them, and the final check.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use flumen_testkit::{Agent, AgentOptions, Checker, Config, Lines, holds_within};
use tempfile::TempDir;

use crate::app_log::{AppLog, FORMAT};
use crate::{Outcome, Output};

/// What every scenario is given.
#[derive(clap::Args)]
pub struct Setup {
    /// The binary to test
    #[arg(long, default_value = "target/release/flumen")]
    pub flumen: PathBuf,
    /// Fixes the random choices [default: random]
    #[arg(long, default_value_t = fastrand::u32(..).into(), hide_default_value = true)]
    pub seed: u64,
    /// 1.0 is the full campaign.
    #[arg(skip = 1.0)]
    pub scale: f64,
}

impl Setup {
    pub(crate) fn scaled(&self, full: u64) -> u64 {
        ((full as f64 * self.scale).round() as u64).max(1)
    }
}

pub struct Rig {
    pub collectors: Vec<Agent>,
    /// The agents behind the collectors, upstream first.
    pub tiers: Vec<Agent>,
    pub(crate) logs: Vec<AppLog>,
    pub(crate) rng: Rng,
    /// The pause between two writes of an application.
    pub(crate) tick: Duration,
    flumen: PathBuf,
    dir: TempDir,
}

/// Output that has not grown for this long is taken to be all there will be. It outlasts HDFS's time-outs.
const STALL: Duration = Duration::from_secs(120);

impl Rig {
    pub fn new(setup: &Setup) -> Rig {
        Rig {
            collectors: Vec::new(),
            tiers: Vec::new(),
            logs: Vec::new(),
            rng: Rng::with_seed(setup.seed),
            tick: Duration::from_millis(5),
            flumen: setup.flumen.clone(),
            dir: TempDir::with_prefix("flumen-campaign-").expect("create the scenario's folder"),
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn flumen(&self, config: &str) -> AgentOptions {
        Agent::flumen(&self.flumen, config)
    }

    /// Starts examples/collector.conf as `adapt` changes it, beside an application that writes `rate` lines a second.
    pub fn add_collector(&mut self, port: u16, rate: u32, adapt: impl FnOnce(Config, &Path) -> Config) {
        let dir = self.add_application(rate);
        let config = adapt(Config::collector(&dir, port), &dir);
        self.collectors.push(self.flumen(&config).start());
    }

    /// Returns the folder for its collector.
    pub(crate) fn add_application(&mut self, rate: u32) -> PathBuf {
        let dir = self.path(&format!("collector{}", self.logs.len()));
        fs::create_dir_all(Config::logs_dir(&dir)).expect("create the folder of logs");
        self.logs.push(AppLog::new(&dir, self.logs.len() as u32, rate.into()));
        dir
    }

    /// examples/aggregator.conf in the folder `name`, writing to `out/name` instead of HDFS.
    pub fn local_aggregator(&self, name: &str, port: u16) -> Config {
        Config::aggregator(&self.path(name), port).file_roll("k1", &self.path("out").join(name))
    }

    /// Where every [`Rig::local_aggregator`] writes.
    pub fn local_output(&self) -> Output<'static> {
        Output::Folder(self.path("out"))
    }

    pub fn add_tier(&mut self, config: &str) {
        self.tiers.push(self.flumen(config).start());
    }

    /// Every application writes `count` lines at once.
    pub fn burst(&mut self, count: u64) {
        self.logs.iter_mut().for_each(|log| log.burst(count));
    }

    /// The applications write for a random number of milliseconds.
    pub(crate) fn run(&mut self, millis: Range<u64>) {
        let duration = Duration::from_millis(self.rng.u64(millis));
        self.run_for(duration);
    }

    pub(crate) fn run_for(&mut self, duration: Duration) {
        // How often the loop turns depends on the machine, and must not change the scenario's later choices.
        let mut rng = self.rng.fork();
        let (start, mut done) = (Instant::now(), Duration::ZERO);
        while done < duration {
            sleep(self.tick.min(duration - done));
            let now = start.elapsed().min(duration);
            self.logs.iter_mut().for_each(|log| log.advance((now - done).as_secs_f64(), &mut rng));
            done = now;
        }
    }

    pub(crate) fn bytes_written(&self) -> u64 {
        self.written().map(Lines::count).sum::<u64>() * FORMAT.line_bytes() as u64
    }

    /// Ends the writing, and waits until the output has all its bytes or has stalled, and no agent has work left.
    pub fn drain(&mut self, output: &Output) {
        self.logs.iter_mut().for_each(AppLog::end_line);
        let (mut most, mut grew) = (0, Instant::now());
        while most < self.bytes_written() && grew.elapsed() < STALL {
            self.assert_running();
            sleep(Duration::from_millis(100));
            let bytes = output.bytes();
            if bytes > most {
                (most, grew) = (bytes, Instant::now());
            }
        }
        // Repeats may have made up the count, or may be still on their way.
        holds_within(STALL, || {
            let before = self.counters();
            sleep(Duration::from_secs(1));
            before == self.counters() && before.iter().all(|&(held, _)| held == 0) && !self.is_recovering()
        });
    }

    /// Drains, stops every agent with SIGTERM, and checks the output.
    pub fn finish(&mut self, output: &Output) -> Outcome {
        self.drain(output);
        let mut outcome = Outcome::default();
        let statuses: Vec<_> = self.agents().map(Agent::terminate).collect();
        let failed: Vec<_> = statuses.iter().filter(|status| !status.success()).collect();
        outcome.require(failed.is_empty(), format!("SIGTERM ended agents with {failed:?}"));
        let panic =
            self.agents().find_map(|agent| agent.log().lines().find(|l| l.contains("panicked")).map(String::from));
        outcome.require(panic.is_none(), panic.unwrap_or_default());

        let mut checker = Checker::new(FORMAT);
        let unfinished = output.read(&mut checker).iter().filter(|path| path.ends_with(".tmp")).count();
        outcome.require(unfinished == 0, format!("{unfinished} .tmp files left"));
        let report = checker.report(self.written());
        outcome.report = Some(report);
        if report.lost + report.torn > 0 || unfinished > 0 {
            self.show_warnings();
        }
        outcome
    }

    pub(crate) fn assert_running(&mut self) {
        self.agents().for_each(|agent| assert_eq!(agent.exit_status(), None, "an agent ended by itself"));
    }

    fn show_warnings(&self) {
        for agent in self.collectors.iter().take(3).chain(&self.tiers) {
            let log = agent.log();
            let warnings: Vec<_> = log.lines().filter(|line| !line.contains("INFO")).collect();
            eprintln!(
                "---- an agent's last warnings ----\n{}",
                warnings[warnings.len().saturating_sub(15)..].join("\n")
            );
        }
    }

    /// What each agent's channel holds, and how much its source has read.
    fn counters(&self) -> Vec<(u64, u64)> {
        let metrics = self.collectors.iter().chain(&self.tiers).map(Agent::metrics);
        metrics.map(|m| (m.get("CHANNEL.c1", "ChannelSize"), m.get("SOURCE.r1", "EventReceivedCount"))).collect()
    }

    fn is_recovering(&self) -> bool {
        self.tiers.iter().any(|agent| agent.metrics().find("SINK.k1", "FinishingFileCount") > Some(0))
    }

    fn agents(&mut self) -> impl Iterator<Item = &mut Agent> {
        self.collectors.iter_mut().chain(&mut self.tiers)
    }

    fn written(&self) -> impl Iterator<Item = &Lines> {
        self.logs.iter().flat_map(|log| &log.written)
    }
}

pub(crate) fn config_of(agent: &Agent) -> Config {
    Config::new(&fs::read_to_string(agent.config_file()).expect("read the configuration"))
}

/// In one step, so that the agent never sees it half written.
pub(crate) fn reconfigure(agent: &Agent, config: &str) {
    let (file, draft) = (agent.config_file(), agent.config_file().with_extension("new"));
    fs::write(&draft, config).and_then(|()| fs::rename(draft, file)).expect("replace the configuration");
}
