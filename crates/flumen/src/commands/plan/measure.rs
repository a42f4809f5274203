//! What `flumen plan` takes from a running agent.

use super::sizing::{ChannelType, Writer};
use crate::control::{Client, MOST_EVENTS_PER_SECOND, Spot};
use crate::output::Progress;
use flumen_core::{Doing, Error, Result};
use flumen_status::{Flow, Hour, Role, Snapshot};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};

/// A channel this full has had its sinks working flat out.
const BACKED_UP: f32 = 0.5;
const TIME_TO_SAMPLE: Duration = Duration::from_secs(5);
const ENOUGH_EVENTS: usize = 200;

pub struct Measured {
    snapshot: Snapshot,
    pub flow: Flow,
    pub rates: Rates,
}

/// Events a second, over the last hour or since the start.
#[derive(Debug, Default, PartialEq)]
pub struct Rates {
    pub seconds_seen: f64,
    pub mean: f64,
    pub peak: f64,
    pub peak_seconds: f64,
    pub sink: Option<f64>,
}

impl Measured {
    pub async fn take(agent: &Client, channel: Option<&str>) -> Result<Self> {
        let (snapshot, hour): (Snapshot, Hour) = (agent.get("/status").await?, agent.get("/status/hour").await?);
        let meant: Vec<_> = snapshot.flows.iter().filter(|it| channel.is_none_or(|name| it.channel == name)).collect();
        let [flow] = meant[..] else {
            let names: Vec<_> = snapshot.flows.iter().map(|flow| &*flow.channel).collect();
            return Err(Error::retry(format_args!("name one of {} with --channel", names.join(", "))));
        };
        Ok(Self { rates: Rates::of(&hour, flow), flow: flow.clone(), snapshot })
    }

    pub fn agent(&self) -> &str {
        &self.snapshot.agent
    }

    pub fn channel_type(&self) -> ChannelType {
        match self.snapshot.component(Role::Channel, &self.flow.channel).map(|it| &*it.type_name) {
            Some("file") => ChannelType::File,
            Some(name) if name.to_lowercase().contains("kafka") => ChannelType::Kafka,
            _ => ChannelType::Memory,
        }
    }

    /// The mean body of a sample.
    pub async fn event_bytes(&self, agent: &Client) -> Result<f64> {
        let component = match (&self.flow.sources[..], self.flow.sinks.first()) {
            ([], Some(sink)) => format!("sink.{sink}"),
            _ => format!("channel.{}", self.flow.channel),
        };
        let samples = agent.tap(&Spot { component, ..Spot::default() }, MOST_EVENTS_PER_SECOND).await;
        let mut samples = samples.doing(|| "give --event-size, since events cannot be sampled")?;
        let mut progress = Progress::start();
        let (end, mut sizes) = (Instant::now() + TIME_TO_SAMPLE, Vec::new());
        progress.show(|| "sampling events for their size".into());
        while sizes.len() < ENOUGH_EVENTS
            && let Ok(Ok(Some(events))) = timeout_at(end, samples.next()).await
        {
            sizes.extend(events.iter().map(|event| event.bytes as f64));
            progress.show(|| format!("sampling events for their size: {} of {ENOUGH_EVENTS}", sizes.len()));
        }
        match sizes.len() {
            0 => Err(Error::retry("no event came whose size could be taken; give --event-size")),
            count => Ok((sizes.iter().sum::<f64>() / count as f64).round().max(1.0)),
        }
    }

    /// The channel's sinks that write files. Each is taken to get an equal share.
    pub async fn writers(&self, agent: &Client) -> Result<Vec<Writer>> {
        let mut all = agent.rolling().await?;
        let writer = |sink: &String| {
            let open = self.snapshot.component(Role::Sink, sink)?.open_files.len().max(1) * self.flow.sinks.len();
            Some(Writer {
                sink: sink.clone(),
                rolling: all.remove(sink)?,
                open_files: open as f64,
                sinks: self.flow.sinks.len() as f64,
                compression: 1.0,
            })
        };
        Ok(self.flow.sinks.iter().filter_map(writer).collect())
    }
}

impl Rates {
    fn of(hour: &Hour, flow: &Flow) -> Self {
        let series = |role, name: &String| hour.series.iter().find(|it| it.role == role && it.name == *name);
        let mut steps: Vec<_> = hour.at_ms.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
        steps.sort_unstable();
        let (Some(channel), Some(&step)) = (series(Role::Channel, &flow.channel), steps.get(steps.len() / 2)) else {
            return Self::default();
        };
        let (step, rates) = (step as f64 / 1e3, Vec::from_iter(channel.rate.iter().copied().map(f64::from)));
        let mean = rates.iter().sum::<f64>() / rates.len().max(1) as f64;
        let peak = rates.iter().copied().fold(mean, f64::max);
        // The peak is made to last until it has brought as much above the mean as the worst stretch did.
        let excess = rates.iter().scan(0.0, |excess: &mut f64, rate| {
            *excess = (*excess + (rate - mean) * step).max(0.0);
            Some(*excess)
        });
        let peak_seconds = if peak > mean { (excess.fold(0.0, f64::max) / (peak - mean)).round() } else { 0.0 };
        let sinks: Vec<_> = flow.sinks.iter().filter_map(|sink| series(Role::Sink, sink)).collect();
        let delivered = |at: usize| sinks.iter().filter_map(|sink| sink.rate.get(at)).sum::<f32>().into();
        let best = (0..rates.len()).map(delivered).fold(0.0, f64::max);
        let sink = (best > 0.0 && channel.fill.iter().any(|&fill| fill >= BACKED_UP)).then_some(best);
        Self { seconds_seen: step * rates.len() as f64, mean, peak, peak_seconds, sink }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use flumen_status::Series;

    #[test]
    fn the_sinks_limit_is_known_only_once_the_channel_has_backed_up() {
        let rates = |fill| {
            let series = |role, name: &str, rate: [f32; 6]| Series {
                role,
                name: name.into(),
                rate: rate.into(),
                fill: vec![fill; 6],
            };
            let series = vec![
                series(Role::Channel, "c1", [100.0, 100.0, 400.0, 400.0, 100.0, 100.0]),
                series(Role::Sink, "k1", [50.0, 50.0, 125.0, 125.0, 125.0, 125.0]),
                series(Role::Sink, "k2", [50.0, 50.0, 125.0, 125.0, 125.0, 125.0]),
            ];
            let flow = Flow { channel: "c1".into(), sources: Vec::new(), sinks: vec!["k1".into(), "k2".into()] };
            Rates::of(&Hour { at_ms: vec![0, 5000, 10_000, 900_000, 905_000, 910_000], series }, &flow)
        };
        assert_eq!(
            rates(0.9),
            Rates { seconds_seen: 30.0, mean: 200.0, peak: 400.0, peak_seconds: 10.0, sink: Some(250.0) }
        );
        assert_eq!(rates(0.1).sink, None);
    }
}
