//! What `flumen deadletter list` and `show` print.

use super::Found;
use crate::commands::event::{self, Event};
use crate::configuration::Configured;
use crate::launch;
use crate::output::{self, Format, Progress};
use flumen_agent::dead_letters::{Letter, Seal};
use flumen_core::env::Disk;
use flumen_core::stats::Role;
use flumen_core::{Doing, Env, Error, Result};
use flumen_status::words;
use serde_json::json;
use std::io::Write;

const HINT: &str = "--decrypt shows them in clear";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Write only the bodies, unescaped, one to a line
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    /// Show sealed events in clear, with the keys that the configuration names
    #[arg(long)]
    decrypt: bool,
}

pub(super) fn summary(disk: &dyn Disk, file: &Found, format: Format) -> Result<()> {
    let (mut events, mut first, mut progress) = (0, None, Progress::start());
    for letter in file.letters.letters(disk)? {
        let letter = letter?;
        events += letter.count;
        first.get_or_insert(letter);
        progress.show(|| format!("{file}  {} so far", words::events(events as u64)));
    }
    drop(progress);
    let (bytes, is_asked) = (file.letters.bytes, file.letters.replay_asked);
    let (time_ms, reason) = first.as_ref().map(|it| (it.time_ms, &it.reason)).unzip();
    let more =
        json!({ "events": events, "bytes": bytes, "replay_asked": is_asked, "time_ms": time_ms, "reason": reason });
    let (asked, about) = (if is_asked { " (replay asked)" } else { "" }, first.as_ref().map(about).unwrap_or_default());
    format.print(&file.with(more), |out| writeln!(out, "{file}  {events} events{asked}  {about}"))
}

impl Args {
    pub(super) fn show(&self, disk: &dyn Disk, configured: &Configured, files: &[Found], format: Format) -> Result<()> {
        let (seal, mut out) = (self.decrypt.then(|| seal(configured)).transpose()?, output::stdout());
        for file in files {
            for letter in file.letters.letters(disk)? {
                let letter = letter?;
                // Without a seal to open them with, sealed events are only counted.
                let open = || letter.events(&seal.clone().unwrap_or_default()).doing(|| file);
                let batch = (seal.is_some() || !letter.is_sealed).then(open).transpose()?;
                match (self.raw, batch) {
                    (true, Some(batch)) => out.write_all(&batch.lines(0..batch.len()))?,
                    (true, None) => return Err(Error::retry(format_args!("{file} has sealed events; {HINT}"))),
                    (false, batch) => {
                        write(&mut out, file, &letter, batch.map(|it| event::all_of(&it).collect()), format)?
                    }
                }
            }
        }
        Ok(out.flush()?)
    }
}

fn write(out: &mut dyn Write, file: &Found, letter: &Letter, events: Option<Vec<Event>>, format: Format) -> Result<()> {
    let Letter { time_ms, reason, count, is_sealed, .. } = letter;
    let more = json!({ "time_ms": time_ms, "reason": reason, "count": count, "sealed": is_sealed, "events": events });
    Ok(format.write(out, &file.with(more), |out| {
        writeln!(out, "{file}  {}", about(letter))?;
        match &events {
            Some(events) => events.iter().try_for_each(|event| writeln!(out, "  {event}")),
            None => writeln!(out, "  {count} sealed events; {HINT}"),
        }
    })?)
}

fn seal(Configured { plan, .. }: &Configured) -> Result<Seal> {
    let contexts: Vec<_> = plan.sources.iter().map(|source| launch::context(Role::Source, &source.name)).collect();
    flumen_agent::start_interceptors(plan, &contexts, &Env::real()).map(|(_, ciphers)| ciphers.for_opening())
}

fn about(letter: &Letter) -> String {
    let time = jiff::Timestamp::from_millisecond(letter.time_ms).unwrap_or_default();
    format!("{time:.0}  {:?}", flumen_config::without_secrets(&letter.reason))
}
