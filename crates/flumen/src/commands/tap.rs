//! `flumen tap`

use crate::control::{AgentAddress, MOST_EVENTS_PER_SECOND, Shown, Spot};
use crate::output::{self, Format};
use crate::runtime;
use flumen_config::Printable;
use flumen_core::{Error, Result};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  flumen tap k1\n  flumen tap r1 --before i2 --count 5 --json")]
pub struct Args {
    #[command(flatten)]
    spot: Spot,
    /// The most events to show in a second
    #[arg(long, value_name = "EVENTS", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=i64::from(MOST_EVENTS_PER_SECOND)))]
    rate: u16,
    /// End after this many events [default: at Ctrl-C]
    #[arg(long, value_name = "EVENTS")]
    count: Option<NonZeroUsize>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    agent: AgentAddress,
}

pub fn run(args: Args) -> Result<ExitCode> {
    runtime::block_on(async {
        let agent = args.agent.find().await?;
        let (mut samples, mut out) = (agent.tap(&args.spot, args.rate).await?, output::stdout());
        log::info!("tapping {}, for up to {} events a second", args.spot.component, args.rate);
        let mut wanted = args.count.map_or(usize::MAX, NonZeroUsize::get);
        while wanted > 0 {
            let gone = || Error::retry(format_args!("{agent} has stopped, or no longer has {}", args.spot.component));
            for event in samples.next().await?.ok_or_else(gone)?.iter().take(wanted) {
                args.format.write(&mut out, event, |out| write_text(out, event))?;
                wanted -= 1;
            }
            out.flush()?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

fn write_text(out: &mut dyn Write, event: &Shown) -> io::Result<()> {
    let headers: Vec<_> = event.headers.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let rest = if event.is_cut() { format!("... ({} bytes in all)", event.bytes) } else { String::new() };
    let (time, headers) = (output::local_time(event.at_ms, "%H:%M:%S%.3f"), headers.join(", "));
    writeln!(out, "{time}  {{{}}}  {}{rest}", Printable(&headers), Printable(&event.body))
}
