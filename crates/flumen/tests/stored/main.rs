//! The files that each version of flumen left behind at a crash, which this one must open. docs/formats.md says how
//! to add a version's.

mod dated;
mod encrypted;
mod letters;
mod newer;
mod positions;
mod reloaded;
mod scene;
mod tiers;

use scene::Scene;
