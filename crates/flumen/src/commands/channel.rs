//! `flumen channel`

use crate::configuration::AgentArgs;
use crate::output::{self, Format, Progress};
use flumen_agent::dead_letters::NOTE_PREFIX;
use flumen_channels::{FileChannel, Report};
use flumen_core::plan::{Plan, PlannedChannel};
use flumen_core::{Doing, Env, Result};
use flumen_status::words::bytes;
use serde_json::{Value, json};
use std::any::Any;
use std::io::{self, Write};
use std::process::ExitCode;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Action {
    /// Show what is queued
    #[command(after_help = "Example:\n  flumen channel show -n a1 -f flume.conf --json")]
    Show(Which),
    /// Also read, check and unpack every queued batch. Exits 1 if any is damaged or missing
    #[command(after_help = "Example:\n  flumen channel verify c1 -n a1 -f flume.conf")]
    Verify(Which),
    /// Move what is queued to an avro source, flumen's or Flume's. It can be interrupted and run again
    Export(super::export::Args),
}

#[derive(clap::Args)]
pub struct Which {
    #[command(flatten)]
    agent: AgentArgs,
    /// The channel's name [default: each file channel]
    channel: Option<String>,
    #[command(flatten)]
    format: Format,
}

pub fn run(action: Action) -> Result<ExitCode> {
    match action {
        Action::Show(which) => inspect(&which, false),
        Action::Verify(which) => inspect(&which, true),
        Action::Export(args) => super::export::run(args),
    }
}

/// The one with this name, or all. There is at least one.
pub fn file_channels<'a>(plan: &'a Plan, name: Option<&String>) -> Result<Vec<(&'a PlannedChannel, &'a FileChannel)>> {
    let named = plan.channels.iter().filter(|channel| name.is_none_or(|name| *name == channel.name));
    let found: Vec<_> = named.filter_map(|it| Some((it, (&*it.settings as &dyn Any).downcast_ref()?))).collect();
    if found.is_empty() { Err(super::lacking(plan, "file channel", name)) } else { Ok(found) }
}

/// Each with its sink. The other notes are of dead letters, or no paths.
pub fn unfinished_files(report: &Report) -> impl Iterator<Item = &(String, String)> {
    report.unfinished_files.iter().filter(|(_, file)| file.contains('/') && !file.starts_with(NOTE_PREFIX))
}

fn inspect(which: &Which, verify: bool) -> Result<ExitCode> {
    let (plan, mut is_sound) = (which.agent.load()?.plan, true);
    for (PlannedChannel { name, .. }, channel) in file_channels(&plan, which.channel.as_ref())? {
        let report = inspect_one(name, channel, verify)?;
        which.format.print(&as_json(name, &report, verify), |out| write(out, name, &report, verify))?;
        is_sound &= report.problems.is_empty();
    }
    Ok(output::exit_code(is_sound))
}

pub fn inspect_one(name: &str, channel: &FileChannel, verify: bool) -> Result<Report> {
    let mut progress = Progress::start();
    let mut show = |read, all| progress.show(|| format!("channel {name}: read {} of {}", bytes(read), bytes(all)));
    channel.inspect_showing(&*Env::real().disk, verify, &mut show).doing(|| format!("channel {name}"))
}

fn as_json(name: &str, report: &Report, verified: bool) -> Value {
    let unfinished: Value =
        unfinished_files(report).map(|(sink, file)| json!({ "sink": sink, "file": file })).collect();
    json!({
        "channel": name,
        "events": report.events,
        "batches": report.batches,
        "events_left_by_flume": report.left_by_flume,
        "disk_bytes": report.disk_bytes,
        "files": report.segments,
        "senders": report.senders,
        "keys": report.keys,
        "batches_in_doubt": report.batches_in_doubt,
        "torn_bytes": report.torn_bytes,
        "unfinished_files": unfinished,
        "set_aside": Value::from_iter(report.set_aside.iter().map(|copy| copy.to_string_lossy())),
        "problems": report.problems,
        "verified": verified && report.problems.is_empty(),
    })
}

fn write(out: &mut dyn Write, name: &str, report: &Report, verified: bool) -> io::Result<()> {
    writeln!(out, "channel {}", name.escape_debug())?;
    let mut row = |what: &str, text: String| writeln!(out, "  {what:<11} {}", flumen_config::Printable(&text));
    row("queued", format!("{} events in {} batches", report.events, report.batches))?;
    if let Some(events) = report.left_by_flume {
        row("from Flume", format!("{events} events, which the next start takes over"))?;
    }
    row("on disk", format!("{} bytes in {} files", report.disk_bytes, report.segments))?;
    row("senders", format!("{} runs whose repeats are recognised", report.senders))?;
    if !report.keys.is_empty() {
        row("needs keys", Vec::from_iter(report.keys.iter().cloned()).join(", "))?;
    }
    if report.batches_in_doubt > 0 {
        row("in doubt", format!("{} batches may have reached the next tier", report.batches_in_doubt))?;
    }
    if report.torn_bytes > 0 {
        row("torn end", format!("{} bytes that were never confirmed; the next start cuts them", report.torn_bytes))?;
    }
    for (sink, file) in unfinished_files(report) {
        row("unfinished", format!("{file} (sink {sink})"))?;
    }
    for copy in &report.set_aside {
        row("set aside", copy.display().to_string())?;
    }
    for problem in &report.problems {
        row("problem", problem.clone())?;
    }
    if verified && report.problems.is_empty() {
        row("verified", "every queued batch is whole".into())?;
    }
    Ok(())
}
