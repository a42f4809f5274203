//! Puts a copy of a file's start in the file's place, where HDFS cannot close or truncate it.
//!
//! The file stays as it is until one rename replaces it, so an interrupted copy is simply made again.

use crate::cluster::Cluster;
use crate::datanode::read_block;
use crate::messages::{Empty, GetBlockLocations, LocatedBlock, LocationsReply, Rename};
use flumen_core::limits::MIB;
use flumen_core::store::FileStore;
use flumen_core::{Error, Result};

const BYTES_AT_ONCE: u64 = 4 * MIB as u64;

/// Hadoop's jobs pass over names that begin with a dot.
pub fn draft_of(path: &str) -> String {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    format!("{folder}/.{name}.copy.tmp")
}

pub async fn replace_by_start(cluster: &Cluster, path: &str, length: u64) -> Result<()> {
    let (draft, doing) = (draft_of(path), format!("copying {path}"));
    let blocks = blocks_of(cluster, path, length, &doing).await?;
    let mut copy = cluster.create(&draft).await?.ok_or_else(|| Error::retry(format_args!("{draft} is in the way")))?;
    let mut left = length;
    for (number, block) in blocks.iter().enumerate() {
        // The NameNode does not know how long the last block of an open file is.
        let end = if number + 1 == blocks.len() { left } else { left.min(block.block.length) };
        for start in (0..end).step_by(BYTES_AT_ONCE as usize) {
            let bytes = read_block(&cluster.nodes, block, start..end.min(start + BYTES_AT_ONCE)).await?;
            copy.write(vec![bytes.into()]).await?;
        }
        left -= end;
    }
    copy.close().await?;
    if left > 0 {
        return Err(Error::retry("it has no blocks to copy"));
    }
    let request = Rename { from: draft, to: path.into(), overwrite: true };
    let Empty {} = cluster.names.call("rename2", &request, &doing).await?;
    Ok(())
}

async fn blocks_of(cluster: &Cluster, path: &str, length: u64, doing: &str) -> Result<Vec<LocatedBlock>> {
    let request = GetBlockLocations { path: path.into(), offset: 0, length };
    let reply: LocationsReply = cluster.names.call("getBlockLocations", &request, doing).await?;
    Ok(reply.locations.unwrap_or_default().blocks)
}
