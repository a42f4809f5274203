//! `flumen why`

mod text;
mod time;

use crate::control::AgentAddress;
use crate::output::Format;
use crate::runtime;
use crate::state::{self, Run};
use flumen_core::{Env, Error, Result};
use flumen_status::{Component, Level, Past, Snapshot, history};
use jiff::{Timestamp, ZonedDateTime};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flumen why
  flumen why --at 03:10
  flumen why --at '2 days ago' --url http://aggregator-1:41414")]
pub struct Args {
    /// Look back, up to a week: 03:10, 'yesterday 23:50', '2027-01-02 03:10' or '2h ago'. The agent may be stopped
    #[arg(long, value_name = "TIME", value_parser = |text: &str| time::parse(text, &ZonedDateTime::now()))]
    at: Option<Timestamp>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    agent: AgentAddress,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (json, text) = runtime::block_on(async {
        let Some(at) = args.at else {
            let now: Snapshot = args.agent.find().await?.get("/status").await?;
            return Ok((present_json(&now), text::present(&now)));
        };
        let past = past(&args.agent, at.as_millisecond()).await?;
        Ok((json!(past), text::past(&past)))
    })?;
    args.format.print(&json, |out| writeln!(out, "{text}"))?;
    Ok(ExitCode::SUCCESS)
}

/// All that the text tells.
fn present_json(now: &Snapshot) -> Value {
    let remarks = |it: &Component| {
        json!({
            "role": it.role,
            "name": it.name,
            "errors": it.errors,
            "lag_bytes": it.lag_bytes,
            "marker": it.marker,
            "dead_letter_bytes": it.dead_letter_bytes,
        })
    };
    json!({
        "agent": now.agent,
        "host": now.host,
        "at_ms": now.at_ms,
        "findings": now.findings,
        "channels": Vec::from_iter(now.components.iter().filter_map(Level::of)),
        "components": Value::from_iter(now.components.iter().map(remarks)),
        "silent_collectors": Vec::from_iter(now.collectors.iter().filter(|it| it.is_silent)),
        "last_reload": now.last_reload,
        "unfinished_reload": now.unfinished_reload,
    })
}

async fn past(agent: &AgentAddress, ms: i64) -> Result<Past> {
    let read = |state_dir: &Path| history::read(&*Env::real().disk, state_dir, ms);
    if let Some(state_dir) = agent.state_dir.as_ref().filter(|folder| history::exists(folder)) {
        return read(state_dir);
    } else if let Some(client) = agent.running().await? {
        return client.get(&format!("/status?at={ms}")).await;
    }
    let [only] = &stopped(agent)[..] else {
        let absence = agent.absence().await?;
        return Err(Error::retry(format_args!("{absence}. For a stopped agent's history, give its --state-dir")));
    };
    log::info!("reading the history in {}", only.display());
    read(only)
}

/// The state folders that have a history, and that the options may mean.
fn stopped(agent: &AgentAddress) -> Vec<PathBuf> {
    let mut folders = agent.state_dir.as_deref().map_or_else(state::usual_folders, state::folders_in);
    let is_meant = |last: Run| agent.may_mean(&last.agent, &last.places);
    folders.retain(|folder| history::exists(folder) && Run::last_in(folder).ok().flatten().is_some_and(is_meant));
    folders
}
