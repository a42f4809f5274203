//! A plan in words, with the properties to paste.

use super::sizing::{ChannelType, Files, Load, Sizing, Writer};
use crate::{output, quantity};
use flumen_config::Printable;
use flumen_status::words::{bytes, count, span};
use serde::Serialize;
use std::io::{self, Write};

#[derive(Serialize)]
pub struct Report {
    /// For how long a running agent was watched.
    pub measured_seconds: Option<f64>,
    load: Load,
    #[serde(flatten)]
    sizing: Sizing,
    files: Vec<Files>,
    warnings: Vec<String>,
    properties: Vec<String>,
}

impl Report {
    pub fn new((agent, channel): (&str, &str), load: Load, present: ChannelType, writers: &[Writer]) -> Self {
        let sizing = load.sizing(present);
        let files: Vec<_> = writers.iter().filter_map(|writer| writer.files(&load, sizing.agents)).collect();
        let mut properties = Vec::new();
        // Flume refuses a capacity below the default `transactionCapacity`.
        let keys = match sizing.channel_type {
            ChannelType::Memory => Some(("memory", 100)),
            ChannelType::File => Some(("file", 10_000)),
            ChannelType::Kafka => None,
        };
        if let Some((name, least)) = keys.filter(|_| sizing.capacity > 0) {
            properties.push(format!("{agent}.channels.{channel}.type = {name}"));
            properties.push(format!("{agent}.channels.{channel}.capacity = {}", sizing.capacity.max(least)));
        }
        for Files { sink, better_keys, .. } in &files {
            properties.extend(better_keys.iter().map(|(key, value)| format!("{agent}.sinks.{sink}.{key} = {value}")));
        }
        let mut warnings = Vec::new();
        if let Some(needed) = sizing.agents_needed.filter(|&needed| needed > sizing.agents) {
            warnings.push(match sizing.catch_up_seconds {
                None => {
                    format!("the sinks do not outrun the usual rate, so no capacity is enough; run {needed} agents")
                }
                Some(_) => format!("catching up within {} takes {needed} agents", span(load.catch_up_seconds)),
            });
        }
        warnings.extend(files.iter().filter(|files| files.are_small).map(small_files));
        Self { measured_seconds: None, load, sizing, files, warnings, properties }
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self { load, sizing, .. } = self;
        let mut line = |label: &str, text: String| output::labelled(out, label, &text);
        let rate = |events| quantity::rate_in_words(events, load.event_bytes);
        let seen = self.measured_seconds.map(|it| format!(", measured over {}", span(it))).unwrap_or_default();
        let usual = if load.rate > 0.0 { format!("{} in ", rate(load.rate)) } else { String::new() };
        line("Load", format!("{usual}events of {}{seen}", bytes(load.event_bytes as u64)))?;
        if load.peak_seconds > 0.0 {
            line("Peak", format!("{} for {}", rate(load.peak), span(load.peak_seconds)))?;
        }
        if load.outage_seconds > 0.0 {
            line("Outage", span(load.outage_seconds))?;
        }
        let unknown = "their limit is unknown (--sink-rate), so it is taken to be the usual rate";
        line("Sinks", load.sink_rate.map_or(unknown.into(), |it| format!("{} in each agent", rate(it))))?;
        if let (Some(needed), Some(for_peak)) = (sizing.agents_needed, sizing.agents_for_peak) {
            let peak =
                if for_peak > needed { format!("; {for_peak} would take the peak with no backlog") } else { "".into() };
            line(
                "Agents",
                format!("{needed} needed, or {} to do without any one of them{peak}", needed.saturating_add(1)),
            )?;
        }

        let each = if sizing.agents > 1 { format!(" in each of {} agents", sizing.agents) } else { String::new() };
        let needs = format!("{} events ({}){each}", count(sizing.capacity as f64), bytes(sizing.backlog_bytes));
        let cleared =
            sizing.catch_up_seconds.filter(|_| load.rate > 0.0).map(|it| format!(", cleared in {}", span(it)));
        match sizing.capacity {
            0 => line("Capacity", "no backlog arises; give a --peak or an --outage that makes one".into())?,
            _ => line("Capacity", needs + &cleared.unwrap_or_default())?,
        }
        match sizing.channel_type {
            _ if sizing.capacity == 0 => {}
            ChannelType::Kafka => line("Topic", "its retention must keep that backlog until it is cleared".into())?,
            ChannelType::File => {
                line("Disk", format!("{} for the file channel, with its reserve", bytes(sizing.disk_bytes)))?
            }
            ChannelType::Memory => {
                let (memory, disk) = (bytes(sizing.memory_bytes), bytes(sizing.disk_bytes));
                line(
                    "Memory",
                    format!("{memory}, of which a channel may take a quarter; or a file channel, and {disk} of disk"),
                )?
            }
        }
        for Files { sink, bytes: size, seconds, closed_by, per_day, .. } in &self.files {
            let (size, life, per_day) = (bytes(*size), span(*seconds), count(*per_day as f64));
            line("Files", format!("{size} from sink {sink}, closed by {closed_by} after {life}: {per_day} a day"))?;
        }
        self.warnings.iter().try_for_each(|warning| line("Warning", warning.clone()))?;
        out.write_all(if self.properties.is_empty() { b"" } else { b"\n" })?;
        self.properties.iter().try_for_each(|property| writeln!(out, "{}", Printable(property)))
    }
}

fn small_files(files: &Files) -> String {
    let cure = match files.better_bytes {
        Some(size) => format!("the keys below make them {}", bytes(size)),
        None => "write to fewer folders, or from fewer agents".into(),
    };
    format!("sink {} writes small files, which burden a NameNode and slow queries; {cure}", files.sink)
}
