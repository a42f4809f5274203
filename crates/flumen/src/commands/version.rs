//! `flumen version`

use crate::output::Format;
use flumen_core::Result;
use std::process::ExitCode;

const OWN: &str = env!("CARGO_PKG_VERSION");
const OF_FLUME: &str = "1.11.0";

pub fn run(format: Format) -> Result<ExitCode> {
    let versions = serde_json::json!({ "flumen": OWN, "flume": OF_FLUME });
    format.print(&versions, |out| writeln!(out, "flumen {OWN}\nCompatible with Flume {OF_FLUME}"))?;
    Ok(ExitCode::SUCCESS)
}
