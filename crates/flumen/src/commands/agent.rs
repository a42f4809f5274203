//! `flumen agent`

use crate::configuration::{AgentArgs, Configured, Earlier, Edits, Origin, log_problem};
use crate::{control, launch, monitoring};
use flumen_agent::{Agent, Options};
use flumen_config::Diagnostic;
use flumen_core::{Doing, Env, Result};
use flumen_status::Monitor;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::SetOnce;

/// The workers only pass batches along, and waking each other costs more than that. So they get half of the cores, up
/// to this many. What is heavy runs on the blocking threads.
const MOST_WORKERS: usize = 4;
const MOST_BLOCKING_THREADS: usize = 64;
/// How long closing files may take after the drain, before the process gives up on them.
const CLOSING_TIME: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    agent: AgentArgs,
    #[command(flatten)]
    run: RunArgs,
}

/// `check` takes these too, so that it can be given an agent's whole command line.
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
    super::deadletter::warn_of_strays(&configured);
    block_on(run_until_signal(&args, configured, origin)).map(|()| ExitCode::SUCCESS)
}

/// Runs work that starts an agent.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    raise_descriptor_limit();
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(
            std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2)).min(MOST_WORKERS),
        )
        .max_blocking_threads(MOST_BLOCKING_THREADS)
        .thread_name("flumen")
        .enable_all()
        .build()
        .doing(|| "cannot start threads")?;
    runtime.spawn(crate::allocator::release_spare_pages());
    let result = runtime.block_on(work);
    // A thread that is stuck on a dead disk must not keep the process alive.
    runtime.shutdown_background();
    result
}

async fn run_until_signal(args: &Args, configured: Configured, origin: Origin) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let edits = Edits::watch(origin)?;

    let drain_timeout = Duration::from_secs(args.run.drain_timeout.into());
    let stop = SetOnce::new();
    let overdue = async {
        let name = tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        };
        log::info!("stopping on {name}");
        stop.set(()).expect("only the first signal is awaited");
        tokio::time::sleep(drain_timeout + CLOSING_TIME).await;
    };
    tokio::select! {
        result = serve(configured, edits, &stop, drain_timeout) => result,
        () = overdue => {
            log::warn!("gave up waiting for the agent to stop; the next start recovers what is unfinished");
            Ok(())
        }
    }
}

async fn serve(configured: Configured, mut edits: Edits, stop: &SetOnce<()>, drain_timeout: Duration) -> Result<()> {
    let (mut earlier, earlier_plans) = Earlier::read(&configured);
    let Configured { plan, state_dir, launch } = configured;
    let env = Env::real();
    // The port is taken first, so that no event moves if it is in use.
    let port = monitoring::listen(&launch, &env).await?.map(|it| control::Port::new(it, &launch)).transpose()?;
    let webhook = monitoring::Webhook::read(&mut monitoring::section(&launch));
    let options = Options { env: env.clone(), state_dir: state_dir.clone(), launch };
    let mut agent = Agent::start_after(&earlier_plans, &plan, options).await?;
    let monitor = Monitor::start(env.clone(), &state_dir, agent.live()).await;
    let routes = monitoring::Routes::new(monitor.clone());
    let _webhook = webhook.map(|webhook| flumen_core::env::spawn(webhook.run(env.clone(), monitor.clone())));
    let server = control::Server::start(&agent, &state_dir, edits.places(), port, routes);
    edits.back_up().await;
    log::info!("agent {} started, with its state in {}", plan.agent, state_dir.display());

    loop {
        earlier.forget_emptied(&agent).await;
        tokio::select! {
            biased;
            _ = stop.wait() => break,
            () = server.drain.asked() => break,
            () = agent.untidy() => agent.tidy().await,
            Some(edit) = edits.next() => {
                edits.apply(edit, &mut agent, &mut earlier).await;
                let now = Configured { plan: agent.live().now().plan.clone(), state_dir: state_dir.clone(), launch: launch::get() };
                Env::real().blocking(move |_| super::deadletter::warn_of_strays(&now)).await;
            }
        }
    }
    drop(edits);
    let goes_on = || !stop.initialized();
    match goes_on() && server.drain.run(&mut agent, goes_on).await {
        true => server.drain.end(agent).await,
        false => agent.stop(drain_timeout).await,
    }
    monitor.stop().await;
    log::info!("agent {} stopped", plan.agent);
    Ok(())
}

/// The usual soft limit of 1,024 is too few for an aggregator. A JVM raises it in the same way.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        log::warn!("cannot raise the limit on open files: {error}");
    }
}
