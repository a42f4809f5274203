//! A tap, at both ends.

use super::client::{Client, Lines};
use super::component;
use crate::monitoring::Query;
use crate::monitoring::server::line_of;
use flumen_agent::View;
use flumen_agent::control::{Controls, Point, Sample};
use flumen_config::without_secrets;
use flumen_core::limits::{KIB, MIB};
use flumen_core::plan::PlannedSource;
use flumen_core::stats::Role;
use flumen_core::{Batch, Env, Error, Result};
use futures_util::Stream;
use hyper::Method;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub(super) const PATH: &str = "/control/tap";
pub const MOST_EVENTS_PER_SECOND: u16 = 1000;
const LONGEST_TEXT: usize = 64 * KIB;
const MOST_HEADERS: usize = 100;
/// Once a sample has this much, its other events are left out.
const SAMPLE_BYTES: usize = MIB;

#[derive(clap::Args, Default)]
pub struct Spot {
    /// A source, channel or sink, as k1 or sink.k1
    pub component: String,
    /// In a source: what reaches this interceptor
    #[arg(long, value_name = "INTERCEPTOR", conflicts_with = "after")]
    pub before: Option<String>,
    /// In a source: what this interceptor makes [default: the last]
    #[arg(long, value_name = "INTERCEPTOR")]
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub at_ms: i64,
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// Of the whole body.
    pub bytes: usize,
}

impl Shown {
    pub fn is_cut(&self) -> bool {
        self.bytes > LONGEST_TEXT
    }
}

impl Client {
    /// At least one list comes each second, though it may be empty.
    pub async fn tap(&self, spot: &Spot, events_per_second: u16) -> Result<Lines<Vec<Shown>>> {
        let (Spot { component, before, after }, rate) = (spot, events_per_second.to_string());
        let pairs = [
            (component::KEY, Some(&**component)),
            ("before", before.as_deref()),
            ("after", after.as_deref()),
            ("rate", Some(&rate)),
        ];
        self.follow(Method::GET, &Query::append(PATH, &pairs)).await
    }
}

pub(super) fn serve(query: &Query, controls: &Controls, view: &View) -> Result<impl Stream<Item = String> + use<>> {
    let (control, plan) = (component::find(query, controls)?, &view.plan);
    let (role, name, label) = (control.stats.role(), control.stats.name(), control.stats.label());
    let rate = query.need("rate")?.parse().ok().filter(|rate| (1..=MOST_EVENTS_PER_SECOND).contains(rate));
    let rate = rate.ok_or_else(|| Error::retry(format_args!("the rate must be 1 to {MOST_EVENTS_PER_SECOND}")))?;
    let source = plan.sources.iter().find(|it| role == Role::Source && it.name == name);
    let point = match (query.get("before"), query.get("after"), source) {
        (None, None, _) => Point::Whole,
        (.., None) => return Err(Error::retry(format_args!("{label} has no interceptors"))),
        (Some(name), _, Some(source)) => check(source, name, 0).map(|()| Point::Before(name.into()))?,
        (_, Some(name), Some(source)) => check(source, name, 1).map(|()| Point::After(name.into()))?,
    };
    let channel = plan.channels.iter().position(|it| role == Role::Channel && it.name == name);
    if channel.is_some_and(|at| !plan.sources.iter().any(|source| source.feeds(at))) {
        return Err(Error::retry(format_args!("no source here puts events into {label}; tap its sink")));
    }
    let tap = control.tap(point, rate.into());
    log::info!("an operator taps {label}");
    Ok(futures_util::stream::unfold((tap, Env::real()), async |(mut tap, env)| {
        let (sample, at_ms) = (tap.next().await?, env.now_ms());
        Some((env.blocking(move |_| line_of(&show(&sample, at_ms))).await, (tap, env)))
    }))
}

/// This only explains. The interceptors themselves keep their input from a tap, also after a reload.
fn check(source: &PlannedSource, interceptor: &str, passed: usize) -> Result<()> {
    let PlannedSource { name, interceptors, .. } = source;
    let Some(at) = interceptors.iter().position(|it| it.name == interceptor) else {
        let names: Vec<_> = interceptors.iter().map(|it| &*it.name).collect();
        let known = if names.is_empty() { "none".into() } else { names.join(", ") };
        return Err(Error::retry(format_args!("source {name} has no interceptor {interceptor}; it has {known}")));
    };
    match interceptors[at + passed..].iter().rfind(|it| it.settings.hides_input()) {
        None => Ok(()),
        Some(hider) => Err(Error::retry(format_args!(
            "events are in clear there; tap --after {0}, or set interceptors.{0}.allowTap = true on source {name}",
            hider.name
        ))),
    }
}

/// A damaged batch shows nothing. Its sink reports it.
fn show(sample: &Sample, at_ms: i64) -> Vec<Shown> {
    let (batch, mut bytes) = (sample.pick().unwrap_or_default(), 0);
    let has_room = |it: &Shown| {
        let had_room = bytes < SAMPLE_BYTES;
        bytes += it.body.len() + it.headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
        had_room
    };
    (0..batch.len()).map(|event| shown(&batch, event, at_ms)).take_while(has_room).collect()
}

fn shown(batch: &Batch, event: usize, at_ms: i64) -> Shown {
    let text = |bytes: &[u8]| without_secrets(&String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST_TEXT)])).into();
    let headers = batch.headers(event).take(MOST_HEADERS);
    let headers = headers.map(|(name, value)| (text(name.as_bytes()), text(value.as_bytes()))).collect();
    Shown { at_ms, headers, body: text(batch.body(event)), bytes: batch.body(event).len() }
}
