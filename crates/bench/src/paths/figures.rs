//! The results, as `--json` keeps them.

use serde::{Deserialize, Serialize};

use super::row::System;
use crate::cost::Cost;
use crate::input::Piece;

#[derive(Deserialize, Serialize)]
pub struct RowResult {
    pub group: String,
    pub name: String,
    pub entries: Vec<Entry>,
    pub findings: Vec<Finding>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Entry {
    pub system: System,
    /// That of the system, or of the limit.
    pub name: String,
    pub syncs: String,
    /// Or why there are none.
    pub figures: Result<Figures, String>,
}

/// A row without input has no events.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Figures {
    pub events: u64,
    pub bytes: u64,
    #[serde(flatten)]
    pub cost: Cost,
    /// The 99th percentile.
    pub delay_ms: Option<f64>,
    /// Of an idle agent's memory, what is not pages of its program and libraries.
    pub own_memory: Option<u64>,
    /// The CPU of a watched agent that is barely awake, against that of the same agent flat out.
    pub watching_percent: Option<f64>,
    pub stored_per_event: f64,
    pub check: String,
}

/// One target of a row.
#[derive(Deserialize, Serialize)]
pub struct Finding {
    pub text: String,
    pub is_met: bool,
}

impl Figures {
    pub fn of(piece: &Piece, cost: Cost) -> Figures {
        Figures { events: piece.lines, bytes: piece.text.len() as u64, cost, ..Figures::default() }
    }

    pub fn megabytes_per_second(&self) -> f64 {
        self.bytes as f64 / 1e6 / self.cost.seconds
    }

    pub fn cpu_per_gigabyte(&self) -> f64 {
        self.cost.cpu_seconds / (self.bytes as f64 / 1e9)
    }

    pub fn percent_of_core(&self) -> f64 {
        100.0 * self.cost.cpu_seconds / self.cost.seconds
    }

    pub fn megabytes_of_memory(&self) -> f64 {
        self.cost.memory as f64 / 1e6
    }
}

impl RowResult {
    pub fn of(&self, system: System) -> Option<&Figures> {
        self.entries.iter().find(|entry| entry.system == system)?.figures.as_ref().ok()
    }

    /// The other agent for which `figure` is the least, and that figure.
    pub fn best_peer(&self, figure: impl Fn(&Figures) -> f64) -> Option<(&str, f64)> {
        let peers = self.entries.iter().filter(|entry| !matches!(entry.system, System::Flumen | System::Limit));
        let measured = peers.filter_map(|entry| Some((entry.name.as_str(), figure(entry.figures.as_ref().ok()?))));
        measured.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// `None` if no target could be judged.
    pub fn is_met(&self) -> Option<bool> {
        (!self.findings.is_empty()).then(|| self.findings.iter().all(|finding| finding.is_met))
    }
}

/// With about three significant digits.
pub fn short(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 3.0) as usize;
    format!("{value:.decimals$}")
}
