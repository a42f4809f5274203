//! Each source into a memory channel and file_roll, judged by events per CPU second of the agent.

mod senders;

use std::fs;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use flumen_testkit::{Agent, Checker, Config, Format, Lines, Report, Usage, free_port, read_folder};
use tempfile::TempDir;

use crate::Args;
use crate::input::Multiset;
use crate::results::{Process, Run};
use crate::workload::{BATCH, System};
use senders::Sender;

const TARGET: f64 = 3.0;
const MEGABYTES: u64 = 400;
const LINE_BYTES: u64 = 200;
/// The longest that Flume is warmed up, and that an agent is given load while it is measured.
const PHASE: Duration = Duration::from_secs(5);
/// The most events on their way. The channel has room for more, since some of Flume's sources drop what does not fit.
const WINDOW: u64 = 10 * BATCH;
/// Events that have not arrived after this long without progress are lost.
const SILENCE: Duration = Duration::from_secs(15);
/// stress needs no sender, so it is soon through the others' amount.
const STRESS_FACTOR: u64 = 3;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Source {
    Spooldir,
    Exec,
    Netcat,
    Netcatudp,
    Syslogtcp,
    Syslogudp,
    MultiportSyslogtcp,
    Http,
    Thrift,
    Stress,
}

/// Numbered lines, and how far they have come with it.
type Chunk = (Vec<u8>, Lines);

/// Returns whether flumen delivered each event once.
pub fn compare(args: &Args) -> bool {
    assert!(args.input.is_none() && args.format() == Format::Access, "this workload brings its own input");
    let count =
        |system| (args.megabytes(system, (MEGABYTES, u64::MAX)) * 1_000_000).div_ceil(BATCH * LINE_BYTES).max(2);
    let mut lines = Lines::new(Format::Access, 0);
    let chunks: Vec<Chunk> =
        (0..count(System::Flumen).max(count(System::Flume))).map(|_| (lines.take(BATCH), lines.clone())).collect();

    let (mut rows, mut exact) = (Vec::new(), true);
    for &source in Source::value_variants().iter().filter(|it| args.source.is_empty() || args.source.contains(it)) {
        let runs = [System::Flumen, System::Flume].map(|system| {
            let run = args.wants(system).then(|| run(source, system, &args.flumen, &chunks[..count(system) as usize]));
            run.inspect(|run| eprintln!("{}, {}", source.name(), run.details()))
        });
        exact &= runs[0].as_ref().is_none_or(|run| run.check.is_some_and(|report| report.is_exactly_once()));
        rows.push((source, runs));
    }

    println!("\nThousands of events per CPU second. The target is {TARGET} times Flume.\n");
    println!("| Source              |  flumen |   Flume |  Times | Target | Output of flumen | Output of Flume |");
    println!("|---------------------|--------:|--------:|-------:|--------|------------------|-----------------|");
    for (source, runs) in rows {
        let figures = runs.each_ref().map(|run| run.as_ref().map(Run::records_per_cpu_second));
        let ratio = figures[0].zip(figures[1]).map(|(ours, theirs)| ours / theirs);
        let [ours, theirs] = figures.map(|figure| figure.map_or(String::new(), |it| format!("{:.0}", it / 1e3)));
        let [our_output, their_output] = runs.map(|run| run.map_or(String::new(), |run| run.verdict()));
        println!(
            "| {:<19} | {ours:>7} | {theirs:>7} | {:>6} | {:<6} | {our_output:<16} | {their_output:<15} |",
            source.name(),
            ratio.map_or(String::new(), |ratio| format!("{ratio:.1}")),
            ratio.map_or("", |ratio| if ratio >= TARGET { "met" } else { "MISSED" }),
        );
    }
    exact
}

impl Source {
    fn name(self) -> String {
        self.to_possible_value().expect("each has a name").get_name().into()
    }

    /// The same for both systems. `input` is the folder of spooldir, or the pipe of exec.
    fn config(self, input: &Path, port: u16, events: u64) -> Config {
        let keys = match self {
            Self::Spooldir => format!("spoolDir = {}; deletePolicy = immediate; batchSize = 1000", input.display()),
            Self::Exec => format!("command = cat {}; batchSize = 1000", input.display()),
            Self::Netcat | Self::Netcatudp | Self::Http | Self::Thrift => format!("bind = 127.0.0.1; port = {port}"),
            Self::Syslogtcp | Self::Syslogudp => format!("host = 127.0.0.1; port = {port}"),
            Self::MultiportSyslogtcp => format!("host = 127.0.0.1; ports = {port}; batchSize = 1000"),
            Self::Stress => format!("size = {}; maxTotalEvents = {events}; batchSize = 1000", LINE_BYTES - 1),
        };
        let kind = if self == Self::Stress { "org.apache.flume.source.StressSource".into() } else { self.name() };
        let keys: String = keys.split("; ").map(|key| format!("a1.sources.r1.{key}\n")).collect();
        Config::new(&format!(
            "a1.sources = r1\na1.channels = c1\na1.sinks = k1
             a1.sources.r1.type = {kind}
             a1.sources.r1.channels = c1
             a1.channels.c1.type = memory
             a1.channels.c1.capacity = {}
             a1.channels.c1.transactionCapacity = 1000
             a1.channels.c1.keep-alive = 1
             {keys}",
            2 * WINDOW
        ))
    }
}

fn run(source: Source, system: System, flumen: &Path, chunks: &[Chunk]) -> Run {
    let dir = TempDir::with_prefix("flumen-bench-").expect("create the run's folder");
    let (input, out, port) = (dir.path().join("in"), dir.path().join("out"), free_port());
    let stress_events = STRESS_FACTOR * BATCH * chunks.len() as u64;
    let config = source.config(&input, port, stress_events).file_roll("k1", &out);
    let config = config.set("a1.sinks.k1.sink.rollInterval", 0).set("a1.sinks.k1.sink.batchSize", 1000);
    senders::prepare(source, &input);
    crate::settle(None);
    // Progress is read from the output's size, since serving metrics takes CPU time too.
    let agent = if system.is_flume() { Agent::flume(&config).arg("-Xmx2g") } else { Agent::flumen(flumen, &config) };
    let mut flow = Flow { agent: agent.metrics(false).spawn(), out, sent: 0 };
    let mut sender = senders::connect(source, system, &input, port);

    // flumen is not warmed up, and its start counts.
    let mut before = (Usage::default(), 0, Instant::now());
    if system.is_flume() {
        let arrived = match &mut sender {
            Some(sender) => flow.send(source, sender, &chunks[..chunks.len() / 2]),
            None => flow.wait_for(stress_events / 2),
        };
        before = (flow.agent.usage(), arrived, Instant::now());
    }
    let arrived = match &mut sender {
        Some(sender) => flow.send(source, sender, chunks),
        None => flow.wait_for(stress_events),
    };
    let (after, seconds, events) = (flow.agent.usage(), before.2.elapsed().as_secs_f64(), arrived - before.1);
    assert!(events > 0, "{} left nothing to measure; give it more input", system.name());

    let check = match sender.take() {
        Some(_) => check_lines(&flow.out, &chunks[flow.sent - 1].1),
        None => check_stress(&flow.out, stress_events),
    };
    Run {
        system,
        lines: events,
        bytes: events * LINE_BYTES,
        seconds,
        processes: vec![Process::between("agent".into(), before.0, after)],
        datanode_cpu: None,
        check: Some(check),
        stored_per_line: None,
    }
}

struct Flow {
    agent: Agent,
    out: PathBuf,
    /// In chunks.
    sent: usize,
}

impl Flow {
    /// Sends more of the chunks, for one phase at most. Returns how many events have then arrived in all.
    fn send(&mut self, source: Source, sender: &mut Sender, chunks: &[Chunk]) -> u64 {
        let end = Instant::now() + PHASE;
        for (text, lines) in chunks[self.sent..].iter().take_while(|_| Instant::now() < end) {
            // Files wait in their folder.
            if source != Source::Spooldir {
                self.wait_for(lines.count().saturating_sub(WINDOW));
            }
            sender(text).unwrap_or_else(|error| panic!("cannot send to {}: {error}", source.name()));
            self.sent += 1;
        }
        self.wait_for(self.sent as u64 * BATCH)
    }

    fn wait_for(&mut self, events: u64) -> u64 {
        let (mut arrived, mut since) = (0, Instant::now());
        loop {
            assert_eq!(self.agent.exit_status(), None, "the agent ended");
            let files = fs::read_dir(&self.out).expect("list the output").flatten();
            let now = files.flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>() / LINE_BYTES;
            if now >= events || since.elapsed() > SILENCE {
                return now;
            } else if now > arrived {
                (arrived, since) = (now, Instant::now());
            }
            sleep(Duration::from_millis(2));
        }
    }
}

fn check_lines(out: &Path, sent: &Lines) -> Report {
    let mut checker = Checker::new(Format::Access);
    read_folder(out, &mut checker);
    checker.report([sent])
}

fn check_stress(out: &Path, events: u64) -> Report {
    let mut bodies = Multiset::default();
    (0..events).for_each(|_| bodies.expect_line(&[0x7f; LINE_BYTES as usize - 1]));
    read_folder(out, &mut bodies);
    bodies.report()
}
