//! Turns a Flume properties file into a checked plan.
//!
//! The steps, in order: `properties` reads keys and values, `substitute` fills in `${...}`, `layout` sorts the keys by
//! component, `filters` fills in secrets, and `wiring` reads each component and connects them. No step stops at a
//! problem, so that one run shows them all.

mod diagnostic;
mod document;
mod filters;
mod flows;
mod layout;
mod properties;
mod reference;
mod secrets;
mod substitute;
mod suggest;
mod types;
mod wiring;

pub use diagnostic::{Diagnostic, Printable};
pub use document::{Commands, Configuration, Loaded};
pub use flows::{Flow, flows, route_text, steps};
pub use properties::pairs;
pub use reference::reference;
pub use secrets::without_secrets;
pub use suggest::did_you_mean;

use flumen_core::component::{Catalog, Launch};
use flumen_core::settings::Severity;
use std::sync::Arc;

/// Checks one agent of one file, and leaves out the notes. Starts nothing and contacts nothing.
pub fn load(text: &[u8], agent: &str, catalog: &Catalog, launch: &Arc<Launch>) -> Loaded {
    let mut configuration = Configuration::default();
    configuration.add("", text);
    let mut loaded = configuration.load(agent, catalog, launch, Commands::Skip);
    loaded.diagnostics.retain(|found| found.severity > Severity::Note);
    loaded
}
