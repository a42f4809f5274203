//! Times one workload on flumen and on Flume, and checks every line. `scripts/bench` builds and runs it.

mod agents;
mod input;
mod put;
mod results;
mod workload;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use flumen_testkit::{Format, Hdfs};

use input::Input;
use put::Put;
use results::Run;
use workload::{System, Workload};

/// Times one workload on flumen and on Flume, and checks every line. Files go under TMPDIR, and are removed.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Args {
    #[arg(value_enum, default_value_t = Workload::Main)]
    workload: Workload,
    /// The systems to run, parted by commas [default: all]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "SYSTEMS")]
    only: Vec<System>,
    #[arg(long, value_enum, default_value_t = LineKind::Access)]
    lines: LineKind,
    /// Send the text files below this folder instead of generated lines
    #[arg(long, value_name = "DIR", conflicts_with_all = ["megabytes", "flume_megabytes"])]
    input: Option<PathBuf>,
    /// The input of flumen and of put
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u64).range(1..))]
    megabytes: u64,
    /// The input of Flume [default: about half a minute's worth, and no more than --megabytes]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    flume_megabytes: Option<u64>,
    /// How often flumen and put run; the median is shown
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// The binary to time
    #[arg(long, default_value = "target/release/flumen")]
    flumen: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum LineKind {
    /// 200 bytes of an access log
    Access,
    /// 1,000 bytes of JSON
    Json,
}

fn main() -> ExitCode {
    let args = Args::parse();
    let has_hdfs = args.workload == Workload::Main;
    let wanted = |system: &&System| args.only.is_empty() || args.only.contains(system);
    let systems = System::value_variants().iter().filter(wanted).filter(|&&system| has_hdfs || system != System::Put);
    // A short heartbeat lets the DataNode delete one run's blocks before the next run starts.
    let hdfs = has_hdfs.then(|| Hdfs::options().full_jvm().set("dfs.heartbeat.interval", "500ms").start());

    let mut rows = Vec::new();
    let mut exact = true;
    for &system in systems {
        let input = args.input_for(system);
        let mut put = hdfs.as_ref().filter(|_| system == System::Put).map(|hdfs| Put::warmed_up(hdfs, &input));
        let mut runs: Vec<Run> = Vec::new();
        for _ in 0..if system.is_flume() { 1 } else { args.runs } {
            let run = match &mut put {
                Some(put) => put.run(&input),
                None => agents::run(args.workload, system, &args.flumen, &input, hdfs.as_ref()),
            };
            eprintln!("{}", run.details());
            exact &= system != System::Flumen || run.check.is_some_and(|report| report.is_exact());
            runs.push(run);
        }
        runs.sort_by(|a, b| a.megabytes_per_second().total_cmp(&b.megabytes_per_second()));
        rows.push(runs.swap_remove((runs.len() - 1) / 2));
    }

    results::print_table(&rows);
    results::print_ratios(&rows, has_hdfs && args.input.is_none() && args.format() == Format::Access);
    if exact {
        ExitCode::SUCCESS
    } else {
        eprintln!("flumen did not deliver every line exactly once and in order");
        ExitCode::FAILURE
    }
}

impl Args {
    fn format(&self) -> Format {
        match self.lines {
            LineKind::Access => Format::Access,
            LineKind::Json => Format::Json,
        }
    }

    fn input_for(&self, system: System) -> Input {
        let usual = || self.workload.flume_megabytes(system, self.format()).min(self.megabytes);
        let megabytes = if system.is_flume() { self.flume_megabytes.unwrap_or_else(usual) } else { self.megabytes };
        // Flume's agents need long enough for their hot code to be compiled. With flumen, only the DataNode does.
        let warm_up_bytes = megabytes * 1_000_000 / if system.is_flume() { 3 } else { 10 };
        let input = Input::warm_up(self.format(), self.workload.tailers(), warm_up_bytes);
        match &self.input {
            Some(dir) => input.then_copy(dir),
            None => input.then_generate(megabytes * 1_000_000),
        }
    }
}

/// Lets the DataNode finish deleting, and writes out dirty pages, so that a run pays for nothing but itself.
fn settle(hdfs: Option<&Hdfs>) {
    if hdfs.is_some() {
        std::thread::sleep(Duration::from_millis(1500));
    }
    let dir = std::fs::File::open(std::env::temp_dir()).expect("open the temporary folder");
    rustix::fs::syncfs(dir).expect("sync the temporary folder's disk");
}
