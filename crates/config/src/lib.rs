//! Turns a Flume properties file into a checked plan.
//!
//! The steps, in order: `properties` reads keys and values, `substitute` fills in `${...}`, `layout` sorts the keys by
//! component, and `wiring` reads each component and connects them. No step stops at a problem, so that one run shows
//! them all.

mod claims;
mod diagnostic;
mod flows;
mod groups;
mod interceptors;
mod layout;
mod loops;
mod properties;
mod reference;
mod selectors;
mod substitute;
mod suggest;
mod types;
mod wiring;

pub use diagnostic::{Diagnostic, Printable};
pub use flows::{Flow, flows, route_text, steps};
pub use reference::reference;
pub use suggest::did_you_mean;

use flumen_core::component::{Catalog, Launch};
use flumen_core::plan::Plan;
use std::sync::Arc;

/// Checks one agent of a configuration. Starts nothing and contacts nothing.
pub fn load(text: &[u8], agent: &str, catalog: &Catalog, launch: &Arc<Launch>) -> Loaded {
    let mut diagnostics = Vec::new();
    let mut entries = properties::parse(text, &mut diagnostics);
    substitute::expand_all(&mut entries, launch, &mut diagnostics);

    // What is wrong with another agent does no harm to this one.
    let agents = layout::agents(&entries);
    diagnostics.retain(|found| {
        let owner = found.key.split_once('.').map_or(agent, |(owner, _)| owner);
        owner == agent || !agents.contains(owner)
    });

    let layout = layout::arrange(&entries, agent, launch, &mut diagnostics);
    let plan = layout.map(|layout| wiring::connect(layout, catalog, &mut diagnostics));
    diagnostics.sort();
    diagnostics.dedup();
    Loaded { plan: plan.flatten().filter(|_| !diagnostics.iter().any(Diagnostic::is_error)), diagnostics }
}

pub struct Loaded {
    /// `None` if any diagnostic is an error.
    pub plan: Option<Plan>,
    /// In the order of their lines.
    pub diagnostics: Vec<Diagnostic>,
}

/// The names of the agents in a configuration, sorted.
pub fn agents(text: &[u8]) -> Vec<String> {
    layout::agents(&properties::parse(text, &mut Vec::new())).into_iter().map(String::from).collect()
}
