//! Which components keep dead letters, and where.

use crate::configuration::Configured;
use flumen_agent::{component_state_dir, dead_letters};
use flumen_core::env::Disk;
use flumen_core::stats::Role;
use flumen_core::{Env, Result};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Each component that may have dead letters, and their folder.
pub fn owners<'a>(
    disk: &dyn Disk,
    Configured { plan, state_dir, .. }: &'a Configured,
) -> Vec<(Role, &'a str, PathBuf)> {
    let own_dir = |role, name| component_state_dir(state_dir, role, name);
    let rejected = |role, name| (role, name, dead_letters::own_folder(&own_dir(role, name)));
    let mut owners: Vec<_> = plan.sources.iter().map(|it| rejected(Role::Source, it.name.as_str())).collect();
    owners.extend(plan.channels.iter().map(|it| rejected(Role::Channel, &it.name)));
    for sink in &plan.sinks {
        let channel = &plan.channels[sink.channel];
        let home = channel.settings.home(disk, &own_dir(Role::Channel, &channel.name));
        owners.push((Role::Sink, &sink.name, dead_letters::folder(&home, &sink.name)));
    }
    owners
}

/// Letters that no component would ever list or replay, since theirs was renamed, removed or given another channel.
pub fn warn_of_strays(configured: &Configured) {
    let (disk, Configured { plan, state_dir, .. }) = (&*Env::real().disk, configured);
    let homes =
        plan.channels.iter().map(|it| it.settings.home(disk, &component_state_dir(state_dir, Role::Channel, &it.name)));
    let in_state = disk.list(state_dir).unwrap_or_default().into_iter().map(|entry| state_dir.join(entry.name));
    let mut folders: BTreeSet<_> =
        homes.chain(in_state).flat_map(|home| dead_letters::folders_in(disk, &home)).collect();
    owners(disk, configured).iter().for_each(|(.., folder)| _ = folders.remove(folder));
    dead_letters::warn_of_strays(disk, folders);
}

/// A line for each component that has some.
pub fn leftovers(configured: &Configured) -> Result<Vec<String>> {
    let (disk, mut lines) = (&*Env::real().disk, Vec::new());
    for (role, name, folder) in owners(disk, configured) {
        if dead_letters::has_letters(disk, &folder)? {
            lines.push(format!("{} {name} has set events aside; see `flumen deadletter list`", role.word()));
        }
    }
    Ok(lines)
}
