//! The README, docs/ and examples/: what they show must work.

mod commands;
mod links;
mod page;
mod snippets;
mod topologies;

use std::path::Path;
use std::process::Command;

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");
const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// flumen in a folder that is also its home, with none of the developer's settings.
fn flumen(folder: &Path) -> Command {
    let mut command = Command::new(FLUMEN);
    command.env_clear().env("HOME", folder).current_dir(folder);
    command
}

/// `tried` guards against a change of the pages' form that would leave nothing to try.
#[track_caller]
fn assert_none(problems: &[String], tried: usize) {
    assert!(problems.is_empty(), "\n{}", problems.join("\n"));
    assert!(tried > 10, "only {tried} were found");
}
