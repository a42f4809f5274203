//! `flumen check --connect`

use crate::output::{self, Format, Progress, progress};
use crate::{launch, runtime};
use flumen_config::Printable;
use flumen_core::component::{Describe, Trial};
use flumen_core::env::spawn;
use flumen_core::plan::Plan;
use flumen_core::stats::Role;
use flumen_core::{Error, Result};
use serde::Serialize;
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

#[derive(Serialize)]
pub struct Tried {
    /// The prefix of its keys.
    component: String,
    what: String,
    pub error: Option<String>,
}

/// Runs the trials, if they were asked for. As text, each outcome is printed when it is known.
pub fn run(args: &Args, plans: &[Plan], format: Format) -> Result<Vec<Tried>> {
    if !args.connect {
        return Ok(Vec::new());
    }
    let seconds = args.connect_timeout;
    let say = |line: String| match format.json {
        true => Ok(()),
        false => progress::aside(|| output::print(|out| writeln!(out, "{}", Printable(&line)))),
    };
    runtime::block_on(async {
        let start = |(component, Trial { what, outcome })| {
            (component, what, spawn(tokio::time::timeout(Duration::from_secs(seconds.into()), outcome)))
        };
        let under_way: Vec<_> = plans.iter().flat_map(trials).map(start).collect();
        let (mut progress, mut tried) = (Progress::on_terminal_if(true), Vec::new());
        for (component, what, outcome) in under_way {
            progress.show(|| format!("trying {component}: {what}"));
            let late = |_| Err(Error::retry(format_args!("no answer in {seconds} s")));
            let outcome = outcome.await.map_err(Error::retry).and_then(|in_time| in_time.unwrap_or_else(late));
            say(match &outcome {
                Ok(()) => format!("ok      {component}: {what}"),
                Err(error) => format!("FAILED  {component}: {what}: {error}"),
            })?;
            tried.push(Tried { component, what, error: outcome.err().map(|error| error.to_string()) });
        }
        say(format!("{} tried, {} failed", tried.len(), tried.iter().filter(|it| it.error.is_some()).count()))?;
        Ok(tried)
    })
}

/// Each with the prefix of its component's keys.
fn trials(plan: &Plan) -> Vec<(String, Trial)> {
    let of = |role: Role, name: &str, settings: &dyn Describe| -> Vec<_> {
        let label = format!("{}.{}s.{name}", plan.agent, role.word());
        settings.trials(&launch::context(role, name)).into_iter().map(|trial| (label.clone(), trial)).collect()
    };
    (plan.sources.iter().flat_map(|source| of(Role::Source, &source.name, &*source.settings)))
        .chain(plan.channels.iter().flat_map(|channel| of(Role::Channel, &channel.name, &*channel.settings)))
        .chain(plan.sinks.iter().flat_map(|sink| of(Role::Sink, &sink.name, &*sink.settings)))
        .collect()
}
