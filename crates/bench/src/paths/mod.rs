//! `scripts/bench paths`. [`table`] has the rows, [`timing`] runs one system through one, and [`verdict`] judges it.

mod chart;
mod clock;
mod config;
mod expect;
mod feed;
mod figures;
mod forms;
mod limit;
mod output;
mod peers;
pub mod report;
mod rig;
mod row;
mod site;
mod table;
mod timing;
mod verdict;
mod watched;
mod wire;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::input::{ACCESS, Text};
use figures::{Entry, Figures, RowResult};
use limit::Limit;
use row::{Output, PEERS, Row, Source, System, Timed};
use site::Site;

#[derive(clap::Args)]
pub struct Args {
    /// Those to run [default: all]
    #[arg(value_name = "ROW or GROUP")]
    names: Vec<String>,
    /// List the groups and their rows, and run nothing
    #[arg(long)]
    list: bool,
    /// The systems to run, parted by commas [default: all]
    #[arg(long, value_enum, value_delimiter = ',', value_name = "SYSTEMS")]
    only: Vec<System>,
    /// About how long each system is timed
    #[arg(long, default_value_t = 2.5, value_parser = parse_seconds)]
    seconds: f64,
    /// Give no system more input than this at a time
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    megabytes: Option<u64>,
    /// How often flumen runs, and each peer that comes near it; the median is shown
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Tail the lines of the text files below this folder, in the rows that take any text
    #[arg(long, value_name = "DIR")]
    input: Option<PathBuf>,
    /// Keep the results in this file, for `report`
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Profile flumen with `perf record`. The file keeps the last timed round
    #[arg(long, value_name = "FILE")]
    perf: Option<PathBuf>,
    /// A further option of `perf record`, such as --call-graph=dwarf
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true, requires = "perf")]
    perf_option: Vec<String>,
    /// It needs the modules for RELP and Kafka
    #[arg(long, value_name = "PATH", default_value = "/usr/sbin/rsyslogd")]
    rsyslog: PathBuf,
    /// Without it, Fluent Bit is not measured
    #[arg(long, value_name = "PATH")]
    fluent_bit: Option<PathBuf>,
    /// Without it, Vector is not measured
    #[arg(long, value_name = "PATH")]
    vector: Option<PathBuf>,
}

fn parse_seconds(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|seconds| (0.1..=60.0).contains(seconds)).ok_or("give a number from 0.1 to 60")
}

pub fn run(args: &Args, flumen: &Path) -> Result<(), String> {
    let groups = choose(args)?;
    if args.list {
        for (group, rows) in groups {
            println!("{group}: {}", Vec::from_iter(rows.iter().map(|row| row.name.as_str())).join(" "));
        }
        return Ok(());
    }
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).map_err(|error| error.to_string())?;
    let (mut site, mut results) = (Site::new(args, flumen)?, Vec::new());
    report::print_titles();
    for (group, rows) in groups {
        // The disk's speed drifts, so each group has its own limits.
        let mut limits = Vec::new();
        for row in rows {
            println!("{}", row.name);
            let systems = row.systems().filter(|system| args.only.is_empty() || args.only.contains(system));
            let mut result =
                RowResult { group: group.into(), name: row.name.clone(), entries: vec![], findings: vec![] };
            for system in systems {
                let entry = entry(&site, &row, system, result.of(System::Flumen), &mut limits);
                report::print_entry(&entry);
                result.entries.push(entry);
            }
            result.findings = verdict::judge(&row, &result, &results);
            println!("  {}", report::verdict(&result));
            results.push(result);
            if let Some(path) = &args.json {
                let json = serde_json::to_vec_pretty(&results).expect("results are JSON");
                std::fs::write(path, json).map_err(|error| format!("{}: {error}", path.display()))?;
            }
        }
        site.stop_servers();
    }
    println!("\n{}", report::summary(&results));
    let has_failed = |row: &&RowResult| row.entries.iter().any(|it| it.system == System::Flumen && it.figures.is_err());
    let failed = Vec::from_iter(results.iter().filter(has_failed).map(|row| row.name.as_str()));
    if failed.is_empty() { Ok(()) } else { Err(format!("flumen failed in {}", failed.join(", "))) }
}

/// The rows that were named, and those with which they are compared.
fn choose(args: &Args) -> Result<Vec<(&'static str, Vec<Row>)>, String> {
    let mut groups = table::groups();
    let all = || groups.iter().flat_map(|(group, rows)| rows.iter().map(move |row| (*group, row)));
    let names = |name: &String, (group, row): (&str, &Row)| name == group || *name == row.name;
    if let Some(name) = args.names.iter().find(|name| !all().any(|it| names(name, it))) {
        return Err(format!("there is no row or group {name}; --list shows them"));
    }
    let named = all().filter(|&it| args.names.is_empty() || args.names.iter().any(|name| names(name, it)));
    let chosen =
        Vec::from_iter(named.flat_map(|(_, row)| row.tenth.iter().map(|&it| it.into()).chain([row.name.clone()])));
    for (_, rows) in &mut groups {
        rows.retain(|row| chosen.contains(&row.name));
        for row in rows.iter_mut().filter(|row| args.input.is_some() && takes_any_text(row)) {
            row.text = Text::Real;
        }
    }
    groups.retain(|(_, rows)| !rows.is_empty());
    Ok(groups)
}

fn takes_any_text(row: &Row) -> bool {
    let reads_bodies = row.keys.contains("i1.") || row.keys.contains("@schema") || row.output == Output::Lzo;
    let is_plain = row.source == Source::Taildir && row.form.is_none() && !row.keys.contains("multiline");
    row.text == ACCESS && is_plain && row.expect.is_none() && !reads_bodies
}

/// Within so many times flumen's CPU, the noise of a single run of a peer could decide a verdict.
const NEAR: f64 = 4.0;

/// A system that fails ends only its own run.
fn entry(
    site: &Site,
    row: &Row,
    system: System,
    ours: Option<&Figures>,
    limits: &mut Vec<((Limit, Text), Entry)>,
) -> Entry {
    let measure = |run: &dyn Fn() -> Figures| {
        let all = || {
            let first = run();
            let is_near = ours.is_some_and(|ours| first.cpu_per_gigabyte() < NEAR * ours.cpu_per_gigabyte());
            let runs = if system == System::Flumen || system != System::Limit && is_near { site.args.runs } else { 1 };
            (1..runs).map(|_| run()).chain([first]).collect()
        };
        let runs = catch_unwind(AssertUnwindSafe(all)).map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            format!("failed: {:.100}", text.unwrap_or_default())
        })?;
        Ok(crate::median(runs, |it| it.delay_ms.unwrap_or(it.cost.seconds / it.bytes.max(1) as f64)))
    };
    if let Some(limit) = row.limit.filter(|_| system == System::Limit) {
        if let Some((_, known)) = limits.iter().find(|(key, _)| *key == (limit, row.text)) {
            return known.clone();
        }
        let figures = measure(&|| limit.measure(site, row));
        let entry = Entry { system, name: limit.name(), syncs: limit.syncs().into(), figures };
        limits.push(((limit, row.text), entry.clone()));
        return entry;
    }
    if let Some(stand_in) = row.stand_in.as_ref().filter(|_| system.is_flume()) {
        let has_class = ["i1.type", "= bench."].iter().any(|key| stand_in.keys.contains(key));
        let name = if has_class { "Flume with Java" } else { "Flume without it" };
        return Entry { name: name.into(), ..entry(site, stand_in, system, ours, limits) };
    }
    let syncs = match row.peers.filter(|_| PEERS.contains(&system)) {
        Some(flow) => peers::binary(system, site.args).and(peers::flow(system, flow)).map(|(syncs, _)| syncs),
        None => Some(syncs(row, system)),
    };
    let figures = syncs.map_or(Err("not measured".into()), |_| measure(&|| timing::run(site, row, system)));
    Entry { system, name: system.name().into(), syncs: syncs.unwrap_or_default().into(), figures }
}

fn syncs(row: &Row, system: System) -> &'static str {
    if matches!(row.timed, Timed::Check | Timed::Decrypt | Timed::Verify) {
        return "nothing";
    }
    let has_files = !matches!(row.output, Output::Kafka | Output::Posted | Output::Discarded);
    match (system == System::Flumen, row.keys.contains("c1.type = file"), has_files) {
        (true, true, _) => "its queue before the reply, and the output",
        (true, false, true) => "the output",
        (true, false, false) => "its positions",
        (false, true, _) if row.keys.contains("SPILLABLE") => "what overflows its memory",
        (false, true, _) => "its queue before the reply",
        (false, false, _) => "nothing",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_means_one_thing_and_a_row_follows_the_one_that_it_is_compared_with() {
        let groups = table::groups();
        let mut names = Vec::from_iter(groups.iter().map(|(group, _)| *group));
        for row in groups.iter().flat_map(|(_, rows)| rows) {
            assert!(!names.contains(&row.name.as_str()), "{}", row.name);
            assert!(row.tenth.iter().all(|other| names.contains(other)), "{}", row.name);
            assert!(row.peers.is_none_or(|flow| peers::flow(System::Rsyslog, flow).is_some()), "{}", row.name);
            names.push(&row.name);
        }
    }
}
