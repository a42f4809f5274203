//! What `check --connect` tries.

use crate::{Env, Error, Result};
use futures_util::future::BoxFuture;
use rustix::fs::{Access, access};
use std::path::PathBuf;

/// One try of a login, a folder, a topic or a next hop. It delivers nothing and leaves nothing behind. It takes no
/// port and no lock, since the agent that it will replace may be running. The caller sets the deadline.
pub struct Trial {
    /// In a few words: "write to /logs". Never a secret.
    pub what: String,
    pub outcome: BoxFuture<'static, Result<()>>,
}

impl Trial {
    pub fn new(what: impl ToString, outcome: impl Future<Output = Result<()>> + Send + 'static) -> Self {
        Self { what: what.to_string(), outcome: Box::pin(outcome) }
    }

    /// Whether a local folder exists and can be listed.
    pub fn read_folder(env: &Env, folder: PathBuf) -> Self {
        let (env, what) = (env.clone(), format!("read {}", folder.display()));
        Self::new(what, async move { Ok(env.blocking(move |disk| disk.list(&folder).map(drop)).await?) })
    }

    /// Whether files may be created in a local folder, or the folder may be created.
    pub fn write_folder(env: &Env, folder: PathBuf) -> Self {
        let (env, what) = (env.clone(), format!("write to {}", folder.display()));
        let look = move || {
            let nearest = folder.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(&folder);
            if !nearest.is_dir() {
                return Err(Error::retry(format_args!("{} is not a folder", nearest.display())));
            }
            let refused = |error| Error::retry(error).doing(nearest.display());
            access(nearest, Access::WRITE_OK | Access::EXEC_OK).map_err(refused)
        };
        Self::new(what, async move { env.blocking(move |_| look()).await })
    }
}
