//! The last configuration that an agent ran, for a start at which its own cannot be had.

use super::place::Place;
use flumen_config::Configuration;
use flumen_core::{Doing, Error, Result};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// In the state folder, without `-b`.
pub const DEFAULT_NAME: &str = "last-good.properties";

/// In the folder of `-b`, under the name that Flume gives it.
pub fn path(folder: &Path, agent: &str) -> PathBuf {
    folder.join(format!(".{}.properties", agent.replace('/', "_")))
}

/// `cause` is why it is needed, and is returned if there is none.
pub fn read(path: Option<&PathBuf>, cause: Error) -> Result<Configuration> {
    let Some(backup) = path.filter(|path| path.exists()).cloned().map(Place::File) else { return Err(cause) };
    log::warn!("{cause}; using the backup {backup}");
    let mut configuration = Configuration::default();
    configuration.add(&backup.to_string(), &backup.read(None)?);
    Ok(configuration)
}

pub fn save(path: &Path, text: &str) -> Result<()> {
    replace(path.parent().expect("it is in a folder"), path, text).doing(|| format!("cannot write {}", path.display()))
}

/// Only its owner can read a temporary file, which suits one that may hold passwords.
fn replace(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    std::fs::File::open(folder)?.sync_all()
}
