//! `flumen check --connect`

use flumen_config::Printable;
use flumen_core::component::{Context, Describe, Launch, Trial};
use flumen_core::env::spawn;
use flumen_core::plan::Plan;
use flumen_core::stats::{Role, Stats};
use flumen_core::{Env, Error, Result};
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Also try each login, folder, topic and next hop. Delivers nothing, and may run beside the agent
    #[arg(long)]
    pub connect: bool,
    /// How long the tries of --connect may take. They run at the same time
    #[arg(long, value_name = "SECONDS", default_value_t = 30, requires = "connect")]
    connect_timeout: u32,
}

/// Prints the outcome of each trial, if they were asked for. Returns whether none failed.
pub fn run(args: &Args, plans: &[Plan], launch: &Arc<Launch>) -> Result<bool> {
    if !args.connect {
        return Ok(true);
    }
    let seconds = args.connect_timeout;
    super::agent::block_on(async {
        let start = |(label, Trial { what, outcome })| {
            (label, what, spawn(tokio::time::timeout(Duration::from_secs(seconds.into()), outcome)))
        };
        let under_way: Vec<_> = plans.iter().flat_map(|plan| trials(plan, launch)).map(start).collect();
        let (mut out, count, mut failures) = (super::output(), under_way.len(), 0);
        for (label, what, outcome) in under_way {
            let late = |_| Err(Error::retry(format_args!("no answer in {seconds} s")));
            let outcome = outcome.await.map_err(Error::retry).and_then(|in_time| in_time.unwrap_or_else(late));
            failures += usize::from(outcome.is_err());
            let line = match outcome {
                Ok(()) => format!("ok      {label}: {what}"),
                Err(error) => format!("FAILED  {label}: {what}: {error}"),
            };
            writeln!(out, "{}", Printable(&line)).and_then(|()| out.flush())?;
        }
        writeln!(out, "{count} tried, {failures} failed").and_then(|()| out.flush())?;
        Ok(failures == 0)
    })
}

/// Each with the prefix of its component's keys.
fn trials(plan: &Plan, launch: &Arc<Launch>) -> Vec<(String, Trial)> {
    let of = |role: Role, name: &str, settings: &dyn Describe| -> Vec<_> {
        let label = format!("{}.{}s.{name}", plan.agent, role.word());
        let (stats, launch) = (Stats::new(role, name), launch.clone());
        let context = Context { env: Env::real(), stats, state_dir: Default::default(), launch };
        settings.trials(&context).into_iter().map(|trial| (label.clone(), trial)).collect()
    };
    (plan.sources.iter().flat_map(|source| of(Role::Source, &source.name, &*source.settings)))
        .chain(plan.channels.iter().flat_map(|channel| of(Role::Channel, &channel.name, &*channel.settings)))
        .chain(plan.sinks.iter().flat_map(|sink| of(Role::Sink, &sink.name, &*sink.settings)))
        .collect()
}
