//! Times flumen beside other systems, and checks every event. `scripts/bench` builds and runs it.
//!
//! [`paths`] is the main part: a table of rows, and one engine that runs them. A megabyte is 10^6 bytes.

mod cost;
mod gateway;
mod input;
mod java;
mod paths;
mod sinks;
mod tally;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Times flumen beside other systems, and checks every event. Files go under TMPDIR, and are removed.
#[derive(Parser)]
#[command(args_override_self = true)]
struct Args {
    /// The binary to time
    #[arg(long, global = true, value_name = "PATH", default_value = "target/release/flumen")]
    flumen: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Every source, channel, interceptor, format, light sink and command, beside Flume, other agents and the limit
    #[command(after_help = "Example: scripts/bench paths memory formats --only flumen,limit")]
    Paths(paths::Args),
    /// Print the Markdown table of results that `paths --json` kept, and draw their chart
    #[command(after_help = "Example: scripts/bench report results.json --chart docs/performance.svg")]
    Report(paths::report::Args),
    /// The sinks with heavy servers, beside each server's own client
    #[command(after_help = "Example: scripts/bench sinks hbase --runs 1")]
    Sinks(sinks::Args),
    /// examples/gateway.conf, beside Flume with a Java interceptor
    #[command(after_help = "Example: scripts/bench gateway --megabytes 100")]
    Gateway(gateway::Args),
}

fn main() -> ExitCode {
    let Args { flumen, command } = Args::parse();
    let outcome = match command {
        Command::Paths(args) => paths::run(&args, &flumen),
        Command::Report(args) => paths::report::run(&args),
        Command::Sinks(args) => sinks::compare(&args, &flumen),
        Command::Gateway(args) => gateway::compare(&args, &flumen),
    };
    outcome.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn median<R>(mut runs: Vec<R>, figure: fn(&R) -> f64) -> R {
    runs.sort_by(|a, b| figure(a).total_cmp(&figure(b)));
    runs.swap_remove((runs.len() - 1) / 2)
}

fn met(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn scratch() -> tempfile::TempDir {
    tempfile::TempDir::with_prefix("flumen-bench-").expect("create a temporary folder")
}

/// Writes out dirty pages, so that a run pays for nothing but itself.
fn settle() {
    let dir = std::fs::File::open(std::env::temp_dir()).expect("open the temporary folder");
    rustix::fs::syncfs(dir).expect("sync the temporary folder's disk");
}

/// A virtual machine may hand its free memory back to its host, and then pays several times over for the first use of a page.
fn warm_memory(bytes: usize) {
    std::hint::black_box(vec![1u8; bytes]);
}

/// As [`warm_memory`], for a round that fills the page cache. That takes larger stretches of free memory than a program does.
fn warm_page_cache(bytes: usize) {
    let (mut file, block) = (tempfile::tempfile().expect("create a temporary file"), vec![1; 1 << 20]);
    (0..bytes / block.len()).try_for_each(|_| file.write_all(&block)).expect("fill the temporary file");
}

fn uncache(path: &std::path::Path) {
    let file = std::fs::File::open(path).expect("open the file");
    file.sync_data().expect("sync the file");
    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed).expect("drop the file from the page cache");
}
