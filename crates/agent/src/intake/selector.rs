//! Shares a batch out among a source's channels.

use flumen_core::Batch;
use flumen_core::plan::{PlannedSource, Route, Selector};
use std::ops::Range;

/// Stretches of a batch, in order, each with its channels.
pub struct Routed<'a>(pub Vec<(Range<usize>, &'a Route)>);

pub struct Router {
    selector: Selector,
    /// One route to all channels, or for load balancing one to each.
    fixed: Vec<Route>,
}

impl Router {
    pub fn new(PlannedSource { selector, required, optional, .. }: &PlannedSource) -> Self {
        let fixed = match selector {
            Selector::LoadBalancing { .. } => {
                required.iter().map(|&channel| Route { required: vec![channel], optional: Vec::new() }).collect()
            }
            _ => vec![Route { required: required.clone(), optional: optional.clone() }],
        };
        Self { selector: selector.clone(), fixed }
    }

    pub(super) fn is_replicating(&self) -> bool {
        self.selector == Selector::Replicating
    }

    pub(super) fn selector(&self) -> &Selector {
        &self.selector
    }

    /// `turn` says which channel gets the first share when the load is balanced.
    pub fn route(&self, batch: &Batch, turn: u64) -> Routed<'_> {
        let Selector::Multiplexing { header, routes, default } = &self.selector else {
            let count = self.fixed.len();
            let end_of = |share: usize| share * (batch.len() / count) + share.min(batch.len() % count);
            let routes = self.fixed.iter().cycle().skip((turn % count as u64) as usize);
            let shares = (0..count).map(|share| end_of(share)..end_of(share + 1));
            return Routed(shares.filter(|share| !share.is_empty()).zip(routes).collect());
        };
        let mut stretches: Vec<(Range<usize>, &Route)> = Vec::new();
        for run in batch.header_runs_of(&[header]) {
            let route = batch.header(run.start, header).and_then(|value| routes.get(value)).unwrap_or(default);
            match stretches.last_mut() {
                Some((events, last)) if std::ptr::eq(*last, route) => events.end = run.end,
                _ => stretches.push((run, route)),
            }
        }
        Routed(stretches)
    }
}

impl Routed<'_> {
    /// The events whose route is wanted. A large share keeps the batch's buffer, and a small one gets its own.
    pub(super) fn share(&self, batch: &Batch, is_wanted: impl Fn(&Route) -> bool) -> Batch {
        let wanted = self.0.iter().filter(|(_, route)| is_wanted(route));
        match wanted.clone().count() {
            0 => Batch::default(),
            all if all == self.0.len() => batch.clone(),
            _ => batch.part(wanted.flat_map(|(events, _)| events.clone())).compacted(),
        }
    }
}
