//! `flumen load`

mod events;
mod logs;
mod output;
mod pace;
mod port;
mod report;
mod tally;
mod watch;

use crate::output::{Format, Progress};
use crate::quantity;
use crate::runtime::{self, StopSignals};
use events::{Run, SIZES, Ticket};
use flumen_core::component::{Stop, until};
use flumen_core::{Env, Error, Result};
use flumen_status::words;
use output::Output;
use pace::{Sent, Target};
use report::Report;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::task::spawn_blocking;
use watch::Watch;

/// With an avro source, whatever `--wait` says.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(5);
const EXAMPLES: &str = "Examples:
  flumen load --log-dir /data/app/logs --rate 5MB/s --for 10m --output hdfs://nn/logs
  flumen load --avro host:4141 --rate 2k --peak 15k --peak-for 30s --peak-every 2m --for 10m --url http://host:41414
  hdfs dfs -text '/logs/*' | flumen load --check 6b3759ef41c07a-200-50000 --output -

The exit code is 1 if events were lost or something failed, and 3 if the rate was not held or the channels did not drain.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("job").required(true))]
pub struct Args {
    /// Count the events here: a folder, an hdfs:// or s3a:// path, or - for standard input. May be repeated
    #[arg(long, value_name = "PLACE")]
    output: Vec<String>,
    /// Send nothing, and count the events of the earlier run that printed this ticket
    #[arg(long, value_name = "TICKET", group = "job", requires = "output")]
    check: Option<Ticket>,
    /// How long to wait for the channels to drain and the events to arrive [default: 2m, or with --check 0]
    #[arg(long, value_name = "TIME", value_parser = quantity::seconds)]
    wait: Option<f64>,
    /// The length of each body
    #[arg(long, value_name = "SIZE", default_value = "200", value_parser = event_size, conflicts_with = "check")]
    event_size: usize,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    pace: pace::Args,
    #[command(flatten)]
    logs: logs::Args,
    #[command(flatten)]
    port: port::Args,
    #[command(flatten)]
    agents: watch::Args,
}

fn event_size(text: &str) -> Result<usize, String> {
    Some(quantity::bytes(text)? as usize).filter(|it| SIZES.contains(it)).ok_or("it must be from 80 to 1MiB".into())
}

pub fn run(args: Args) -> Result<ExitCode> {
    let report = runtime::block_on(args.report())?;
    args.format.print(&report, |out| report.write(out))?;
    Ok(report.exit_code())
}

impl Args {
    async fn report(&self) -> Result<Report> {
        let output = Output::open(&self.output).await?;
        let wait = Duration::from_secs_f64(self.wait.unwrap_or(if self.check.is_some() { 0.0 } else { 120.0 }));
        let (ticket, sent, mut chain) = match self.check {
            Some(ticket) => (ticket, None, None),
            None => self.send(wait).await.map(|(ticket, sent, watch)| (ticket, Some(sent), Some(watch)))?,
        };
        let deadline = Instant::now() + wait;
        let confirm_seconds = sent.as_ref().map_or(0.0, |sent: &Sent| sent.confirm_seconds);
        if let Some(watch) = &mut chain {
            log::info!("the load has ended; its ticket is {ticket}");
            drain(watch, if self.logs.log_dir.is_some() { ticket.events } else { 0 }, wait).await?;
            watch.drain_seconds += confirm_seconds;
        }
        let mut report = Report { ticket: ticket.to_string(), sent, chain, output: None, error: None };
        if let Some(output) = output {
            let (is_drained, stop) = (report.chain.as_ref().is_some_and(|it| it.drained == Some(true)), Stop::new());
            let stopped = stop.clone();
            let reading = spawn_blocking(move || output.read(ticket, is_drained, deadline, &stopped));
            match interruptible(reading, &stop).await?.map_err(Error::retry)? {
                Ok(found) => report.output = Some(found),
                Err(error) => report.error = Some(error.to_string()),
            }
        }
        Ok(report)
    }

    async fn send(&self, wait: Duration) -> Result<(Ticket, Sent, Watch)> {
        let (pace, mut watch) = (self.pace.pace(self.event_size)?, self.agents.begin().await?);
        let (run, stop, taken) = (Run::new(Env::real().now_ms(), self.event_size), Stop::new(), Arc::default());
        let target: Box<dyn Target> = match &self.logs.log_dir {
            Some(folder) => Box::new(self.logs.create(folder, run)?),
            None => Box::new(
                self.port.connect(self.event_size, pace.top_rate(), wait.max(SHORTEST_PATIENCE), stop.clone()).await?,
            ),
        };
        log::info!("sending events that are marked \"{}\"; Ctrl-C ends the load early", run.mark());
        let shared = (Arc::clone(&taken), stop.clone());
        let sending = spawn_blocking(move || pace.send(run, target, &shared.0, &shared.1));
        let sent = tokio::select! {
            sent = interruptible(sending, &stop) => sent?.map_err(Error::retry)?,
            never = follow(&mut watch, &taken, self.event_size) => match never {},
        };
        Ok((Ticket { run, events: sent.events }, sent, watch))
    }
}

async fn follow(watch: &mut Watch, taken: &AtomicU64, event_bytes: usize) -> std::convert::Infallible {
    let (start, mut progress, mut before) = (Instant::now(), Progress::start(), (0.0, 0));
    loop {
        tokio::time::sleep(watch::PERIOD).await;
        watch.ask().await;
        progress.show(|| {
            let (seconds, sent) = (start.elapsed().as_secs_f64(), taken.load(Relaxed));
            let rate = quantity::rate_in_words(
                sent.saturating_sub(before.1) as f64 / (seconds - before.0),
                event_bytes as f64,
            );
            before = (seconds, sent);
            format!("{seconds:.0} s: sent {} at {rate}{}", words::events(sent), backlog(watch))
        });
    }
}

async fn drain(watch: &mut Watch, events_in_files: u64, wait: Duration) -> Result<()> {
    let (mut progress, stop) = (Progress::start(), Stop::new());
    let draining = watch.drain(events_in_files, |watch| progress.show(|| format!("draining{}", backlog(watch))));
    interruptible(until(&stop, tokio::time::timeout(wait, draining)), &stop).await.map(drop)
}

fn backlog(watch: &Watch) -> String {
    let unread = watch.agents.iter().map(|agent| agent.unread_bytes).fold(0, u64::saturating_add);
    let unread = if unread > 0 { format!(", {} of files unread", words::bytes(unread)) } else { String::new() };
    let held = words::count(watch.held_events() as f64);
    if watch.agents.is_empty() { String::new() } else { format!(", {held} in channels{unread}") }
}

/// Ctrl-C or SIGTERM asks this step to end. A second one does not wait for it.
async fn interruptible<T>(work: impl Future<Output = T>, stop: &Stop) -> Result<T> {
    let interrupts = async {
        let mut signals = StopSignals::catch()?;
        signals.next().await;
        stop.cancel();
        signals.next().await;
        Err(Error::retry("interrupted"))
    };
    tokio::select! {
        done = work => Ok(done),
        error = interrupts => error,
    }
}
