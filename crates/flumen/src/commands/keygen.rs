//! `flumen keygen`

use flumen_core::{Doing, Result};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    /// The key file. Its earlier keys stay, and running agents take up the new one by themselves
    file: PathBuf,
}

pub fn run(Args { file }: Args) -> Result<ExitCode> {
    let name = flumen_crypto::add_key(&file).doing(|| format!("cannot add a key to {}", file.display()))?;
    writeln!(io::stdout(), "key {name} is now active in {}", file.display())?;
    Ok(ExitCode::SUCCESS)
}
