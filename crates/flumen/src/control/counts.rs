//! One hour's counts, for `flumen audit`. Like the status, they need no token.

use super::Client;
use crate::monitoring::Query;
use flumen_agent::View;
use flumen_agent::counts::{Heard, Sheet, read_heard, read_sheet, read_told, sheet};
use flumen_core::counts::Hour;
use flumen_core::env::Disk;
use flumen_core::{Env, Error, Result};
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

pub const PATH: &str = "/counts";

#[derive(Serialize, Deserialize)]
pub struct Counted {
    pub own: Sheet,
    /// By the agents that send to it.
    pub told: Vec<Sheet>,
    pub heard: Vec<Heard>,
}

pub(super) fn hour(query: &Query) -> Result<Hour> {
    query.need("hour")?.parse().map(Hour).map_err(|_| Error::retry("hour must be a number of hours since 1970"))
}

pub(super) async fn serve(view: &View, state_dir: &Path, hour: Hour) -> Result<Counted> {
    let (env, folder) = (Env::real(), state_dir.to_owned());
    let (told, heard) = env.blocking(move |disk| of_senders(disk, &folder, hour)).await?;
    Ok(Counted { own: sheet(&env, view, state_dir, hour).await?, told, heard })
}

fn of_senders(disk: &dyn Disk, state_dir: &Path, hour: Hour) -> Result<(Vec<Sheet>, Vec<Heard>)> {
    Ok((read_told(disk, state_dir, hour)?, read_heard(disk, state_dir)?))
}

impl Counted {
    pub async fn of_running(client: &Client, hour: Hour) -> Result<Self> {
        client.get(&format!("{PATH}?hour={}", hour.0)).await
    }

    pub async fn of_stopped(state_dir: PathBuf, hour: Hour) -> Result<Self> {
        let read = move |disk: &dyn Disk| {
            let (told, heard) = of_senders(disk, &state_dir, hour)?;
            Ok(Self { own: read_sheet(disk, &state_dir, hour)?, told, heard })
        };
        Env::real().blocking(read).await
    }
}
