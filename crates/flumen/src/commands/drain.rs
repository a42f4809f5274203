//! `flumen drain`

use super::{channel, deadletter};
use crate::configuration::{AgentArgs, Configured, Earlier};
use crate::control::{Client, DrainReport};
use crate::output::{self, Format, Progress};
use crate::runtime::{self, StopSignals};
use crate::state::{self, Run};
use flumen_agent::{Agent, Options, WorkLeft};
use flumen_config::Printable;
use flumen_core::plan::Plan;
use flumen_core::{Env, Error, Result};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const LOOK_PERIOD: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
#[command(after_help = "Example:\n  flumen drain -n a1 -f flume.conf --state-dir /var/lib/flumen/a1 --timeout 300")]
pub struct Args {
    #[command(flatten)]
    shared: SharedArgs,
    /// Empty the file channels although the agent's state folder is gone, as when their disk is on another host
    #[arg(long)]
    state_lost: bool,
}

// `channel export` has these too.
#[derive(clap::Args)]
pub struct SharedArgs {
    #[command(flatten)]
    pub agent: AgentArgs,
    /// Give up once nothing has been delivered for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
    #[command(flatten)]
    format: Format,
}

pub fn run(Args { shared: args, state_lost }: Args) -> Result<ExitCode> {
    let configured = args.agent.load()?;
    let Configured { run, state_dir, .. } = &configured;
    let has_run = check_folders(&configured, state_lost)?;
    let left = runtime::block_on(async {
        if let Some(agent) = Client::if_running(state_dir).await? {
            return follow(agent, state_dir, args.patience()).await;
        }
        log::info!("no agent is running in {}; delivering what it has left", state_dir.display());
        if !has_run {
            run.note_before_start(state_dir);
        }
        deliver(&configured, &Earlier::read(&configured).1, args.patience()).await
    })?;
    args.conclude(&configured, left, "is drained and stopped")
}

/// With other folders than its own, an agent would look stopped and empty. Returns whether it has run in this state
/// folder.
fn check_folders(Configured { plan, run, state_dir, .. }: &Configured, state_lost: bool) -> Result<bool> {
    let (disk, folder) = (&*Env::real().disk, state_dir.display());
    let channels = channel::file_channels(plan, None).unwrap_or_default();
    let has_channel = channels.iter().any(|it| it.1.has_folders(disk));
    let is_only_flumes = !channels.iter().any(|it| it.1.has_ledger(disk));
    let doubt = match Run::last_in(state_dir)? {
        None if has_channel && (is_only_flumes || state_lost) => return Ok(false),
        None if has_channel => format!("no agent has run in {folder} (add --state-lost if its own folder is gone)"),
        None => format!("no agent has run in {folder}"),
        Some(last) if !last.is_same_agent(run) => {
            format!("{folder} belongs to agent {} of {}", last.agent, last.places.join(" "))
        }
        // The default folders differ from user to user.
        Some(last) => match channels.iter().find(|it| !it.1.has_folders(disk)) {
            Some((missing, _)) if last.configuration == run.configuration && !state::is_in_use(state_dir) => {
                format!("the folders of channel {} are not there", missing.name)
            }
            _ => return Ok(true),
        },
    };
    Err(Error::retry(format_args!("{doubt}; give the agent's own -n, -f and --state-dir, and run this as its user")))
}

impl SharedArgs {
    pub fn patience(&self) -> Patience {
        let limit = Duration::from_secs(self.timeout.into());
        Patience { limit, measure: 0, changed: Instant::now(), progress: Progress::start() }
    }

    /// Prints what is left, with any dead letters, which nothing else would ever deliver.
    pub fn conclude(&self, configured: &Configured, mut left: Vec<String>, success: &str) -> Result<ExitCode> {
        left.extend(deadletter::leftovers(configured)?);
        let (agent, is_done) = (&configured.plan.agent, left.is_empty());
        self.format.print(
            &serde_json::json!({ "agent": agent, "done": is_done, "left": left }),
            |out| match is_done {
                true => writeln!(out, "agent {} {}", Printable(agent), Printable(success)),
                false => left.iter().try_for_each(|line| writeln!(out, "left: {}", Printable(line))),
            },
        )?;
        Ok(output::exit_code(is_done))
    }
}

/// Runs a stopped agent without its sources until it is empty. Returns what is left.
pub async fn deliver(
    Configured { plan, state_dir, launch, .. }: &Configured,
    earlier: &[Plan],
    mut patience: Patience,
) -> Result<Vec<String>> {
    state::refuse_root_in(state_dir)?;
    let mut signals = StopSignals::catch()?;
    patience.progress.show(|| "opening the channels".into());
    let options = Options { env: Env::real(), state_dir: state_dir.clone(), launch: launch.clone() };
    let mut agent = Agent::start_without_sources(earlier, plan, options).await?;
    agent.begin_drain();
    let mut left = agent.work_left();
    while !left.lines.is_empty() && patience.lasts(&left) {
        tokio::select! {
            _ = signals.next() => break,
            () = sleep(LOOK_PERIOD) => agent.move_sinks_on().await,
        }
        left = agent.work_left();
    }
    Ok([left.lines, agent.end_drain().await].concat())
}

/// Has a running agent drain, and waits for it. Returns what is left.
async fn follow(agent: Client, state_dir: &Path, mut patience: Patience) -> Result<Vec<String>> {
    let (mut reports, mut latest) = (agent.drain().await?, WorkLeft::default());
    log::info!("asked {agent} to drain");
    let last_line = loop {
        match reports.next().await? {
            None => break "the agent was stopped before it had drained",
            Some(DrainReport { left, is_final: true }) => {
                drop(reports);
                // What is run next may need the agent's ports and locks.
                while Client::if_running(state_dir).await?.is_some() {
                    sleep(LOOK_PERIOD).await;
                }
                return Ok(left.lines);
            }
            Some(DrainReport { left, .. }) => latest = left,
        }
        if !patience.lasts(&latest) {
            break "the agent goes on draining with its intake stopped, and exits when it is empty";
        }
    };
    Ok([latest.lines, vec![last_line.into()]].concat())
}

pub struct Patience {
    limit: Duration,
    measure: u64,
    changed: Instant,
    progress: Progress,
}

impl Patience {
    /// Also shows the work.
    fn lasts(&mut self, left: &WorkLeft) -> bool {
        if std::mem::replace(&mut self.measure, left.measure) != left.measure {
            self.changed = Instant::now();
        }
        self.progress.show(|| left.lines.join("; "));
        self.changed.elapsed() < self.limit
    }
}
