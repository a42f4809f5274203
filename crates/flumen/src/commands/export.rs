//! `flumen channel export`: a drain of one channel, with an avro sink in place of its own.

use super::{channel, drain};
use crate::configuration::Configured;
use crate::runtime;
use flumen_core::component::SinkSettings;
use flumen_core::plan::{Plan, PlannedSink};
use flumen_core::settings::Section;
use flumen_core::{Error, Result};
use std::process::ExitCode;
use std::sync::Arc;

/// The dot keeps it apart from every configured sink in the channel's ledger.
const SINK: &str = "channel.export";
const AVRO: &str = "avro";

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("zookeeper_base", |base| base.short(None)))]
#[command(after_help = "Example:\n  flumen channel export c1 -n a1 -f flume.conf -H spare.example.com -p 4141")]
pub struct Args {
    #[command(flatten)]
    drain: drain::SharedArgs,
    /// The host of an avro source, flumen's or Flume's
    #[arg(short = 'H', long)]
    host: String,
    /// Its port
    #[arg(short, long)]
    port: u16,
    /// Any key of the avro sink, as in --set compression-type=deflate
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The channel's name [default: the only file channel]
    channel: Option<String>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let configured = args.drain.agent.load()?;
    let [(planned, file_channel)] = channel::file_channels(&configured.plan, args.channel.as_ref())?[..] else {
        return Err(Error::retry("the agent has several file channels; name one"));
    };
    // It also refuses folders that are in use, or hold no channel.
    let report = channel::inspect_one(&planned.name, file_channel, false)?;
    if report.batches_in_doubt > 0 {
        log::warn!("{} batches may have reached the next tier already, and may repeat", report.batches_in_doubt);
    }
    let sink = PlannedSink {
        name: SINK.into(),
        type_name: AVRO,
        settings: args.sink()?,
        channel: 0,
        properties: Default::default(),
    };
    let agent = configured.plan.agent.clone();
    let plan = Plan { agent, channels: vec![planned.clone()], sinks: vec![sink], ..Plan::default() };
    let (success, configured) = (format!("has exported channel {}", planned.name), Configured { plan, ..configured });
    let mut left = runtime::block_on(drain::deliver(&configured, &[], args.drain.patience()))?;
    // Their events have left the channel, and readers do not see them yet.
    let unfinished = |(sink, file): &(_, _)| format!("sink {sink} has not finished {file}; `flumen drain` finishes it");
    left.extend(channel::unfinished_files(&report).map(unfinished));
    args.drain.conclude(&configured, left, &success)
}

impl Args {
    fn sink(&self) -> Result<Arc<dyn SinkSettings>> {
        let (port, set) = (self.port.to_string(), self.set.iter().map(|it| it.split_once('=').unwrap_or((it, ""))));
        let mut section = Section::of(set.chain([("hostname", &*self.host), ("port", &*port)]));
        let settings = super::sink_of(AVRO, &mut section, "--set ")?;
        match section.properties.iter().find(|(_, it)| !it.was_read) {
            Some((key, _)) => Err(Error::retry(format_args!("--set {key}: the avro sink has no such key"))),
            None => Ok(settings),
        }
    }
}
