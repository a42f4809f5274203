//! The agents of a whole chain.

use super::{Client, address, socket};
use flumen_core::{Error, Result};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Those at these ports, and in or below these folders. With neither, all of this user's on the host.
pub async fn several(urls: &[String], folders: &[PathBuf]) -> Result<Vec<Client>> {
    let mut state_dirs = BTreeSet::new();
    if urls.is_empty() && folders.is_empty() {
        state_dirs.extend(socket::find(None).await?.0);
    }
    for folder in folders {
        let (found, _) = socket::find(Some(folder)).await?;
        if found.is_empty() {
            return Err(Error::retry(format_args!("no agent of yours is running in {}", folder.display())));
        }
        state_dirs.extend(found);
    }
    let remote = urls.iter().map(|url| Ok(Client::remote(address::server(url)?, None)));
    state_dirs.iter().map(|it| Ok(Client::local(it))).chain(remote).collect()
}
