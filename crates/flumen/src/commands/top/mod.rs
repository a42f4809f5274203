//! `flumen top`

mod screen;
mod table;

use crate::control::{AgentAddress, Client};
use crate::output::Format;
use crate::runtime;
use flumen_core::Result;
use flumen_core::env::spawn;
use flumen_status::Snapshot;
use screen::{Input, Screen};
use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::Duration;
use table::{Line, Tone};
use tokio::sync::watch;
use tokio::time::sleep;

/// As often as an agent makes a snapshot.
const PERIOD: Duration = Duration::from_secs(1);
const STATUS: &str = "/status";

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  flumen top\n  flumen top --url http://aggregator-1:41414 --count 60 --json")]
pub struct Args {
    /// Print this many reports, a second apart [default: live in a terminal, otherwise 1]
    #[arg(long, value_name = "REPORTS")]
    count: Option<NonZeroUsize>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    agent: AgentAddress,
}

pub fn run(args: Args) -> Result<ExitCode> {
    runtime::block_on(async {
        let agent = args.agent.find().await?;
        let can_draw = io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        match args.count {
            None if can_draw && !args.format.json => watch_live(agent).await,
            count => print(&agent, count.map_or(1, NonZeroUsize::get), args.format).await,
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

async fn print(agent: &Client, count: usize, format: Format) -> Result<()> {
    for left in (0..count).rev() {
        let snapshot: Snapshot = agent.get(STATUS).await?;
        format.print(&snapshot, |out| {
            table::lines(&snapshot).iter().try_for_each(|line| writeln!(out, "{}", line.text))?;
            out.write_all(if left > 0 { b"\n" } else { b"" })
        })?;
        if left > 0 {
            sleep(PERIOD).await;
        }
    }
    Ok(())
}

/// It outlasts a restart of the agent, and keys work while the agent hangs.
async fn watch_live(agent: Client) -> Result<()> {
    let mut latest: Snapshot = agent.get(STATUS).await?;
    let (report, mut reports) = watch::channel(table::lines(&latest));
    let _asking = spawn(async move {
        loop {
            sleep(PERIOD).await;
            let error = agent.get(STATUS).await.map(|snapshot| latest = snapshot).err();
            let error = error.map(|error| Line::new(Tone::Bad, &format!("These figures are old: {error}")));
            report.send_replace(error.into_iter().chain(table::lines(&latest)).collect());
        }
    });
    let mut screen = Screen::open()?;
    loop {
        screen.draw(&reports.borrow_and_update().clone())?;
        tokio::select! {
            input = screen.input() => if input == Input::Quit { return Ok(()) },
            _ = reports.changed() => {}
        }
    }
}
