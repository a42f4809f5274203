//! `flumen audit`, on the state folders of stopped agents.

use std::path::Path;
use std::process::Command;

use flumen_testkit::{Agent, outcome_given};
use serde_json::Value;

use crate::Outcome;

/// There must be no gap, and the agents must have counted the lines that were read back.
pub fn require_whole<'a>(outcome: &mut Outcome, flumen: &Path, agents: impl Iterator<Item = &'a Agent>, lines: u64) {
    let folders: Vec<_> = agents.map(|agent| format!("--state-dir={}", agent.state_dir().display())).collect();
    let mut delivered = 0;
    for day in ["yesterday", "today"] {
        let mut command = Command::new(flumen);
        let (code, json, errors) = outcome_given(command.args(["audit", "--json", "--day", day]).args(&folders), b"");
        let audit: Value = serde_json::from_str(&json).unwrap_or_default();
        outcome.require(code == 0, format!("the audit of {day} has gaps: {} {errors}", audit["gaps"]));
        let counts = audit["counts"].as_array().into_iter().flatten();
        delivered += counts.filter_map(|count| count["delivered"].as_u64()).sum::<u64>();
    }
    outcome.require(delivered == lines, format!("{lines} lines were read back"));
    outcome.note(format!("the audit counts {delivered} delivered"));
}
