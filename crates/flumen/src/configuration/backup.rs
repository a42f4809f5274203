//! The copy of a configuration that `-b` keeps, under the name that Flume gives it.

use super::options::Options;
use super::place::Place;
use flumen_config::Configuration;
use flumen_core::{Error, Result};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

fn path(Options { backup_dir, agent, .. }: &Options) -> Option<PathBuf> {
    Some(backup_dir.as_ref()?.join(format!(".{}.properties", agent.as_ref()?.replace('/', "_"))))
}

/// `cause` is why it is needed, and is returned if there is none.
pub fn read(options: &Options, cause: Error) -> Result<Configuration> {
    let Some(backup) = path(options).filter(|path| path.exists()).map(Place::File) else { return Err(cause) };
    log::warn!("{cause}; using the backup {backup}");
    let mut configuration = Configuration::default();
    configuration.add(&backup.to_string(), &backup.read(None)?);
    Ok(configuration)
}

pub fn save(options: &Options, configuration: &Configuration) {
    let Some((folder, path)) = options.backup_dir.as_ref().zip(path(options)) else { return };
    if let Err(error) = replace(folder, &path, &configuration.to_properties()) {
        log::warn!("cannot write the backup {}: {error}", path.display());
    }
}

/// Only its owner can read a temporary file, which suits one that may hold passwords.
fn replace(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
