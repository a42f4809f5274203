//! A small file that holds one value and is replaced whole: a checksum, and the value in postcard. Its extension is
//! the version of its format.

use crate::env::Disk;
use crate::{Doing, Error, Result, checksum};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io;
use std::path::Path;

pub const VERSION: &str = "v1";

/// It creates the folder. Like [`read`], it fails if a newer flumen keeps the value.
pub fn write(disk: &dyn Disk, path: &Path, value: &impl Serialize) -> Result<()> {
    refuse_newer(disk, path)?;
    let payload = postcard::to_stdvec(value).expect("writing to memory");
    disk.create_folders(path.parent().expect("a file lies in a folder"))
        .and_then(|()| disk.replace(path, &[&checksum(&[&payload]).to_le_bytes()[..], &payload].concat()))
        .doing(|| format!("cannot write {}", path.display()))
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(disk: &dyn Disk, path: &Path) -> Result<Option<T>> {
    let name = path.display();
    check_version(path)?;
    let bytes = match disk.read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return refuse_newer(disk, path).map(|()| None),
        other => other.doing(|| format!("cannot read {name}"))?,
    };
    let whole = bytes.split_first_chunk().filter(|(sum, payload)| u32::from_le_bytes(**sum) == checksum(&[payload]));
    let value = whole.and_then(|(_, payload)| postcard::from_bytes(payload).ok());
    value.map(Some).ok_or_else(|| Error::retry(format_args!("{name} is damaged")))
}

/// Fails if the file is missing because it has another version, which its extension then names.
pub fn refuse_newer(disk: &dyn Disk, path: &Path) -> Result<()> {
    let Some(folder) = path.parent().filter(|_| disk.metadata(path).is_err()) else { return Ok(()) };
    let siblings = disk.list(folder).unwrap_or_default().into_iter().map(|entry| folder.join(entry.name));
    siblings.filter(|other| other.file_stem() == path.file_stem()).try_for_each(|other| check_version(&other))
}

/// Fails if the extension names another version than ours.
pub fn check_version(path: &Path) -> Result<()> {
    let extension = path.extension().unwrap_or_default().to_string_lossy();
    if extension != VERSION && extension.strip_prefix('v').is_some_and(|number| number.parse::<u32>().is_ok()) {
        let name = path.display();
        return Err(Error::retry(format_args!("{name} has format {extension}, and this flumen reads {VERSION}")));
    }
    Ok(())
}
