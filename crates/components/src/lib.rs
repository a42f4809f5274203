//! The list of every component, and those too small for a crate.

use flumen_core::component::Catalog;

/// Every type that a configuration may name.
pub fn catalog() -> Catalog {
    Catalog { sources: vec![], channels: vec![], sinks: vec![] }
}
