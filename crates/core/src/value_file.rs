//! A small file that holds one value and is replaced whole: a checksum, and the value in postcard. Its extension is
//! the version of its format.

use crate::env::Disk;
use crate::{Doing, Error, Result, checksum};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io;
use std::path::Path;

pub const VERSION: &str = "v1";

/// It creates the folder.
pub fn write(disk: &dyn Disk, path: &Path, value: &impl Serialize) -> Result<()> {
    let payload = postcard::to_stdvec(value).expect("writing to memory");
    disk.create_folders(path.parent().expect("a file lies in a folder"))
        .and_then(|()| disk.replace(path, &[&checksum(&[&payload]).to_le_bytes()[..], &payload].concat()))
        .doing(|| format!("cannot write {}", path.display()))
}

/// `None` if there is no such file.
pub fn read<T: DeserializeOwned>(disk: &dyn Disk, path: &Path) -> Result<Option<T>> {
    let name = path.display();
    if let Some(version) = path.extension().filter(|version| *version != VERSION) {
        let version = version.display();
        return Err(Error::retry(format_args!("{name} has format {version}, and this flumen reads {VERSION}")));
    }
    let bytes = match disk.read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        other => other.doing(|| format!("cannot read {name}"))?,
    };
    let whole = bytes.split_first_chunk().filter(|(sum, payload)| u32::from_le_bytes(**sum) == checksum(&[payload]));
    let value = whole.and_then(|(_, payload)| postcard::from_bytes(payload).ok());
    value.map(Some).ok_or_else(|| Error::retry(format_args!("{name} is damaged")))
}
