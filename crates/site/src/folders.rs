//! Where the site files may be.

use flumen_core::component::Launch;
use std::path::PathBuf;

/// The folders that Flume's launcher would put on the class path, in order.
pub fn of_hadoop(launch: &Launch) -> Vec<PathBuf> {
    let installed = installation(launch, "hadoop");
    let shared = installed.is_some().then(|| "/etc/hadoop/conf".into());
    let homes = [path_in(launch, "HADOOP_HOME"), path_in(launch, "HADOOP_PREFIX"), installed].into_iter().flatten();
    (launch.conf_dir.clone().or_else(|| path_in(launch, "FLUME_CONF_DIR")).into_iter())
        .chain(path_in(launch, "HADOOP_CONF_DIR"))
        .chain(homes.flat_map(|home| [home.join("etc/hadoop"), home.join("conf")]))
        .chain(shared)
        .collect()
}

pub fn of_hbase(launch: &Launch) -> Vec<PathBuf> {
    let installed = installation(launch, "hbase");
    let shared = installed.is_some().then(|| "/etc/hbase/conf".into());
    let homes = [path_in(launch, "HBASE_HOME"), installed].into_iter().flatten();
    (launch.class_path.iter().cloned())
        .chain(path_in(launch, "HBASE_CONF_DIR"))
        .chain(homes.map(|home| home.join("conf")))
        .chain(shared)
        .collect()
}

fn path_in(launch: &Launch, variable: &str) -> Option<PathBuf> {
    launch.variables.get(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The folder above that of a command on the `PATH`.
fn installation(launch: &Launch, command: &str) -> Option<PathBuf> {
    let path = path_in(launch, "PATH")?;
    let command = std::env::split_paths(&path).find_map(|folder| folder.join(command).canonicalize().ok())?;
    Some(command.parent()?.parent()?.to_owned())
}
