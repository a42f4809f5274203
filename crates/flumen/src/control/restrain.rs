//! Pausing, throttling and resuming, at both ends.

use super::{Client, component};
use crate::monitoring::Query;
use crate::quantity::{self, Rate};
use flumen_agent::View;
use flumen_agent::control::Controls;
use flumen_core::component::Claim;
use flumen_core::stats::{Restraint, Role};
use flumen_core::{Error, Result};
use flumen_status::words;
use hyper::Method;
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

pub(super) const PAUSE: &str = "/control/pause";
pub(super) const THROTTLE: &str = "/control/throttle";
pub(super) const RESUME: &str = "/control/resume";

#[derive(Serialize, Deserialize)]
pub struct Change {
    role: Role,
    name: String,
    before: Option<Restraint>,
    pub now: Option<Restraint>,
}

impl Client {
    pub async fn restrain(&self, component: &str, restraint: Option<Restraint>, force: bool) -> Result<Change> {
        let (path, rate) = match restraint {
            None => (RESUME, None),
            Some(Restraint::Paused) => (PAUSE, None),
            Some(Restraint::EventsPerSecond(events)) => (THROTTLE, Some(events.to_string())),
            Some(Restraint::BytesPerSecond(bytes)) => (THROTTLE, Some(format!("{bytes}B"))),
        };
        let pairs = [(component::KEY, Some(component)), ("rate", rate.as_deref()), ("force", force.then_some("true"))];
        self.call(Method::POST, &Query::append(path, &pairs)).await
    }
}

pub fn throttle(text: &str) -> Result<Restraint, String> {
    match quantity::rate(text)? {
        Rate::Events(events @ 1.0..) => Ok(Restraint::EventsPerSecond(events.round() as u64)),
        Rate::Bytes(bytes @ 1.0..) => Ok(Restraint::BytesPerSecond(bytes.round() as u64)),
        _ => Err("a rate is at least 1 a second; `flumen pause` stops a flow, and `flumen resume` frees it".into()),
    }
}

pub(super) fn serve(path: &str, query: &Query, controls: &Controls, view: &View) -> Result<Change> {
    let now = match path {
        PAUSE => Some(Restraint::Paused),
        THROTTLE => Some(throttle(query.need("rate")?).map_err(Error::retry)?),
        _ => None,
    };
    let control = component::find(query, controls)?;
    let (role, name, label) = (control.stats.role(), control.stats.name(), control.stats.label());
    if role == Role::Channel {
        return Err(Error::retry(format_args!("{label} has no flow of its own; name one of its sources or sinks")));
    }
    let source = view.plan.sources.iter().find(|it| role == Role::Source && it.name == name);
    let is_udp = source.is_some_and(|it| it.settings.claims().iter().any(|it| matches!(it, Claim::UdpPort { .. })));
    if is_udp && now.is_some() && query.get("force") != Some("true") {
        return Err(Error::retry(format_args!(
            "UDP senders cannot be made to wait, so {label} would lose events; name its sink instead, or add --force"
        )));
    }
    let change = Change { role, name: name.into(), before: controls.restrain(&control, now)?, now };
    if change.before != now {
        log::info!("on an operator's command, {change}");
    }
    Ok(change)
}

pub fn in_words(restraint: Option<Restraint>) -> String {
    match restraint {
        None => "running freely".into(),
        Some(Restraint::Paused) => "paused".into(),
        Some(Restraint::EventsPerSecond(events)) => format!("throttled to {} events/s", words::count(events as f64)),
        Some(Restraint::BytesPerSecond(bytes)) => format!("throttled to {}/s", words::bytes(bytes)),
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} is {}", self.role.word(), self.name, in_words(self.now))?;
        match self.before {
            before if before == self.now => f.write_str(", as it was"),
            None => Ok(()),
            before => write!(f, " (it was {})", in_words(before)),
        }
    }
}
