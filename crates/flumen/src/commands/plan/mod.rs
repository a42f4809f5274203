//! `flumen plan`

mod measure;
mod report;
mod sizing;

use crate::control::{AgentAddress, Rolling};
use crate::output::Format;
use crate::quantity::{self, Rate};
use crate::runtime;
use flumen_core::{Error, Result};
use measure::{Measured, Rates};
use report::Report;
use sizing::{ChannelType, Load, Writer};
use std::num::NonZeroU32;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "\
Rates are events a second, or bytes with a unit.
Without --rate and --peak, what is not given is taken from a running agent.

Examples:
  flumen plan --peak 15MB/s --peak-for 30s --sink-rate 8MB/s --event-size 1KB
  flumen plan --rate 50000 --event-size 400 --sink-rate 30MB/s --outage 4h --roll-interval 30 --open-files 20
  flumen plan --outage 8h")]
pub struct Args {
    /// The usual rate into the whole tier
    #[arg(long, value_parser = quantity::rate)]
    rate: Option<Rate>,
    /// Its highest rate
    #[arg(long, value_name = "RATE", value_parser = quantity::rate, requires = "peak_for")]
    peak: Option<Rate>,
    /// How long a peak lasts
    #[arg(long, value_name = "TIME", value_parser = quantity::seconds)]
    peak_for: Option<f64>,
    /// The most that the sinks of one agent deliver
    #[arg(long, alias = "sink", value_name = "RATE", value_parser = quantity::rate)]
    sink_rate: Option<Rate>,
    /// Of an average event
    #[arg(long, value_name = "SIZE", value_parser = quantity::bytes)]
    event_size: Option<f64>,
    /// How long the sinks may deliver nothing before senders have to wait
    #[arg(long, value_name = "TIME", value_parser = quantity::seconds, default_value = "0")]
    outage: f64,
    /// How soon after an outage its backlog must be gone [default: as long as the outage]
    #[arg(long, value_name = "TIME", value_parser = quantity::seconds)]
    catch_up: Option<f64>,
    /// The aggregators that share the load [default: as many as are needed, or the running one]
    #[arg(long, alias = "aggregators", value_name = "COUNT")]
    agents: Option<NonZeroU32>,
    /// Percent to add to the capacity
    #[arg(long, value_name = "PERCENT", default_value_t = 0)]
    headroom: u16,
    /// The channel to plan for [default: the running agent's only one, or c1]
    #[arg(long)]
    channel: Option<String>,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    files: FileArgs,
    #[command(flatten)]
    agent: AgentAddress,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Files")]
struct FileArgs {
    /// The sink's rollInterval [default: the running agent's, or 30]
    #[arg(long, value_name = "TIME", value_parser = quantity::seconds)]
    roll_interval: Option<f64>,
    /// Its rollSize [default: the running agent's, or 0]
    #[arg(long, value_name = "SIZE", value_parser = quantity::bytes)]
    roll_size: Option<f64>,
    /// Its rollCount [default: the running agent's, or 0]
    #[arg(long, value_name = "EVENTS", value_parser = quantity::number)]
    roll_count: Option<f64>,
    /// The files that one agent writes at a time: its sinks, times their folders [default: as now, or 1]
    #[arg(long, value_name = "COUNT")]
    open_files: Option<NonZeroU32>,
    /// By how many times the sink's codec shrinks events
    #[arg(long, value_name = "RATIO", value_parser = quantity::number, default_value = "1")]
    compression: f64,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let is_typed = (args.rate.is_some() || args.peak.is_some()) && !args.agent.is_given();
    let report = if is_typed { args.typed() } else { runtime::block_on(args.measured()) }?;
    args.format.print(&report, |out| report.write(out))?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn typed(&self) -> Result<Report> {
        let event_bytes = self.event_size.ok_or_else(|| Error::retry("give --event-size, such as 1KB"))?;
        if self.rate.is_none() && (self.outage > 0.0 || self.sink_rate.is_none()) {
            let wanted = if self.outage > 0.0 { "--rate, the usual one, to plan for an outage" } else { "--sink-rate" };
            return Err(Error::retry(format_args!("give {wanted}")));
        }
        let rolling = Rolling { prefix: "hdfs.".into(), seconds: 30.0, bytes: Some(0.0), events: Some(0.0) };
        let writer = Writer { sink: "k1".into(), rolling, open_files: 1.0, sinks: 1.0, compression: 1.0 };
        let (load, channel) = (self.load(event_bytes, &Rates::default())?, self.channel.as_deref().unwrap_or("c1"));
        Ok(Report::new(("a1", channel), load, ChannelType::Memory, &[self.files.amend(writer)?]))
    }

    async fn measured(&self) -> Result<Report> {
        let found = self.agent.find().await;
        let agent = found.map_err(|error| Error::retry(format_args!("{error}; or type the load in with --rate")))?;
        let measured = Measured::take(&agent, self.channel.as_deref()).await?;
        if measured.rates.peak == 0.0 && self.rate.is_none() {
            return Err(Error::retry(format_args!(
                "{agent} has measured no events yet; wait a little, or give --rate"
            )));
        }
        let event_bytes = match self.event_size {
            Some(given) => given,
            None => measured.event_bytes(&agent).await?,
        };
        let writers = measured.writers(&agent).await.inspect_err(|error| log::warn!("no file sizes: {error}"));
        let writers: Vec<_> = writers.into_iter().flatten().map(|it| self.files.amend(it)).collect::<Result<_>>()?;
        let load = self.load(event_bytes, &measured.rates)?;
        let load = Load { agents: load.agents.or(Some(1)), ..load };
        let names = (measured.agent(), &*measured.flow.channel);
        let mut report = Report::new(names, load, measured.channel_type(), &writers);
        report.measured_seconds = Some(measured.rates.seconds_seen);
        Ok(report)
    }

    fn load(&self, event_bytes: f64, measured: &Rates) -> Result<Load> {
        let events = |rate: Rate| rate.in_events(event_bytes);
        let rate = self.rate.map_or(measured.mean, events);
        let load = Load {
            event_bytes,
            rate,
            peak: self.peak.map_or(measured.peak.max(rate), events),
            peak_seconds: self.peak_for.unwrap_or(measured.peak_seconds),
            outage_seconds: self.outage,
            catch_up_seconds: self.catch_up.unwrap_or(self.outage),
            sink_rate: self.sink_rate.map(events).or(measured.sink),
            agents: self.agents.map(|it| it.get().into()),
            headroom_percent: self.headroom.into(),
        };
        let faults = [
            (event_bytes < 1.0, "--event-size must be at least 1 byte"),
            (load.peak == 0.0, "the rate must be above 0"),
            (load.peak < load.rate, "--peak must not be below the usual rate"),
            (load.sink_rate == Some(0.0), "--sink-rate must be above 0"),
            (self.catch_up == Some(0.0), "--catch-up must be above 0"),
        ];
        faults.iter().find(|(is_so, _)| *is_so).map_or(Ok(load), |(_, fault)| Err(Error::retry(fault)))
    }
}

impl FileArgs {
    fn amend(&self, Writer { sink, rolling, open_files, sinks, .. }: Writer) -> Result<Writer> {
        if self.compression == 0.0 {
            return Err(Error::retry("--compression must be above 0; 1 is none"));
        }
        let rolling = Rolling {
            seconds: self.roll_interval.unwrap_or(rolling.seconds),
            bytes: rolling.bytes.map(|its| self.roll_size.unwrap_or(its)),
            events: rolling.events.map(|its| self.roll_count.unwrap_or(its)),
            ..rolling
        };
        let open_files = self.open_files.map_or(open_files, |it| it.get().into());
        Ok(Writer { sink, rolling, open_files, sinks, compression: self.compression })
    }
}
