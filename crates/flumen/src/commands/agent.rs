//! `flumen agent`

use super::deadletter;
use crate::configuration::{AgentArgs, Configured, Earlier, Edits, Origin, log_problem};
use crate::runtime::{self, StopSignals};
use crate::{control, monitoring, systemd};
use flumen_agent::{Agent, Options};
use flumen_config::Diagnostic;
use flumen_core::env::spawn;
use flumen_core::{Env, Error, Result};
use flumen_status::Monitor;
use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;
use tokio::sync::SetOnce;

/// How long closing files may take after the drain, before the process gives up on them.
const CLOSING_TIME: Duration = Duration::from_secs(30);
/// From then until the process is gone.
const EXITING_TIME: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flumen agent -n a1 -f flume.conf --state-dir /var/lib/flumen/a1
  flumen agent -c conf -n a1 -f base.conf -f site.conf -Dflume.monitoring.type=http")]
pub struct Args {
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    run: RunArgs,
}

// `check` takes these too, so that it can be given an agent's whole command line.
#[derive(clap::Args)]
pub struct RunArgs {
    /// How long a stopping agent goes on delivering what its memory channels hold
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    drain_timeout: u32,

    /// Flume ignores them, so start scripts have slips such as `-Dflume.root.logger=INFO, console`
    #[arg(hide = true)]
    strays: Vec<OsString>,
}

impl RunArgs {
    /// The words are not shown, since one may be a password that a blank has parted from its `-D`.
    pub fn problem(&self) -> Option<Diagnostic> {
        let message = "the command line has words that belong to no option, and they are ignored, as in Flume";
        (!self.strays.is_empty()).then(|| Diagnostic::warning(0, "", message, "look for a stray blank or a long dash"))
    }
}

pub fn run(args: Args) -> Result<ExitCode> {
    args.run.problem().inspect(|problem| log_problem(problem, &problem.to_string()));
    let (configured, origin) = args.agent.load_to_run()?;
    configured.run.warn_of_forsaken(&configured.state_dir);
    deadletter::warn_of_strays(&configured);
    runtime::block_on(run_until_signal(&args, configured, origin)).map(|()| ExitCode::SUCCESS)
}

async fn run_until_signal(args: &Args, configured: Configured, origin: Origin) -> Result<()> {
    let (mut signals, edits) = (StopSignals::catch()?, Edits::watch(origin)?);
    let (drain_timeout, stop) = (Duration::from_secs(args.run.drain_timeout.into()), SetOnce::new());
    let limit = drain_timeout + CLOSING_TIME;
    let overdue = async {
        let signal = signals.next().await;
        log::info!("stopping on {signal}");
        systemd::stopping(limit + EXITING_TIME);
        stop.set(()).expect("only the first signal is awaited");
        tokio::time::sleep(limit).await;
    };
    tokio::select! {
        result = serve(configured, edits, &stop, drain_timeout) => result,
        () = overdue => Err(Error::retry(format_args!(
            "the agent has not stopped within {} s, and ends as in a crash", limit.as_secs()
        ))),
        never = systemd::feed_watchdog() => match never {},
        never = crate::allocator::release_spare_pages() => match never {},
    }
}

async fn serve(
    mut configured: Configured,
    mut edits: Edits,
    stop: &SetOnce<()>,
    drain_timeout: Duration,
) -> Result<()> {
    let (mut earlier, earlier_plans) = Earlier::read(&configured);
    let (env, Configured { plan, run, state_dir, launch }) = (Env::real(), &configured);
    // The port is taken first, so that no event moves if it is in use.
    let port = monitoring::listen(launch, &env).await?.map(|it| control::Port::new(it, launch)).transpose()?;
    let webhook = monitoring::Webhook::read(&mut monitoring::section(launch));
    run.note_before_start(state_dir);
    let options = Options { env: env.clone(), state_dir: state_dir.clone(), launch: launch.clone() };
    let mut agent = systemd::extending(Agent::start_after(&earlier_plans, plan, options)).await?;
    let monitor = Monitor::start(env.clone(), state_dir, agent.live()).await;
    let _webhook = webhook.map(|webhook| spawn(webhook.run(monitor.clone())));
    let routes = monitoring::Routes::new(monitor.clone());
    let server = control::Server::start(&agent, state_dir, run.places.clone(), port, routes);
    edits.back_up().await;
    log::info!("agent {} started, with its state in {}", plan.agent, state_dir.display());
    systemd::ready(&status(&configured, true));

    loop {
        earlier.forget_emptied(&agent).await;
        tokio::select! {
            biased;
            _ = stop.wait() => break,
            () = server.drain.asked() => break,
            () = agent.untidy() => agent.tidy().await,
            Some(edit) = edits.next() => {
                systemd::reloading();
                let is_taken = systemd::extending(edits.apply(edit, &mut agent, &mut earlier)).await;
                configured = after_reload(configured, &agent).await;
                systemd::ready(&status(&configured, is_taken));
            }
        }
    }
    drop(edits);
    let goes_on = || !stop.initialized();
    // systemd hears of a drain only at its end, or it would cut a long one short.
    if goes_on() && server.drain.run(&mut agent, goes_on).await {
        systemd::stopping(CLOSING_TIME + EXITING_TIME);
        server.drain.end(agent).await;
    } else {
        agent.stop(drain_timeout).await;
    }
    monitor.stop().await;
    log::info!("agent {} stopped", configured.plan.agent);
    Ok(())
}

async fn after_reload(mut configured: Configured, agent: &Agent) -> Configured {
    configured.plan = agent.live().now().plan.clone();
    configured.run.configuration = configured.plan.hash.clone();
    let tell = move || {
        configured.run.note(&configured.state_dir);
        deadletter::warn_of_strays(&configured);
        configured
    };
    Env::real().blocking(|_| tell()).await
}

fn status(Configured { plan, .. }: &Configured, is_latest: bool) -> String {
    let refusal = if is_latest { "" } else { "; the last reload was refused" };
    format!("agent {} runs configuration {}{refusal}", plan.agent, plan.hash)
}
