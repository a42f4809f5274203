//! `flumen keygen`

use crate::output::Format;
use flumen_core::{Doing, Result};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  flumen keygen /etc/flume/keys")]
pub struct Args {
    /// The key file. Its earlier keys stay, and running agents take up the new one by themselves
    file: PathBuf,
    #[command(flatten)]
    format: Format,
}

pub fn run(Args { file, format }: Args) -> Result<ExitCode> {
    let name = flumen_crypto::add_key(&file).doing(|| format!("cannot add a key to {}", file.display()))?;
    let added = serde_json::json!({ "key": name, "file": file.to_string_lossy() });
    format.print(&added, |out| writeln!(out, "key {name} is now active in {}", file.display()))?;
    Ok(ExitCode::SUCCESS)
}
