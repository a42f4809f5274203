//! The class path that `flume-ng` would make, and a search of it that needs no JVM.

use flumen_core::component::Launch;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Folders of classes, jars, and folders of jars, which end in `*`.
pub struct ClassPath(pub Vec<PathBuf>);

impl ClassPath {
    pub fn of(launch: &Launch) -> Self {
        let flume = launch.flume_home.iter().map(|home| home.join("lib/*"));
        let plugins = ["lib", "libext"].into_iter().flat_map(|name| plugin_folders(launch, name));
        let entries = launch.conf_dir.iter().cloned().chain(flume).chain(launch.class_path.iter().cloned());
        Self(entries.chain(plugins.map(|folder| folder.join("*"))).collect())
    }

    /// With the jars of Hadoop, HBase and Hive, where they are installed. Many an installation has had its own Guava
    /// removed in favour of Hadoop's. It runs their `classpath` commands, so it is not for `check`.
    pub fn whole(launch: &Launch) -> Self {
        let variable = |name: &str| launch.variables.get(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let homes =
            [("hadoop", variable("HADOOP_HOME").or(variable("HADOOP_PREFIX"))), ("hbase", variable("HBASE_HOME"))];
        let mut entries = Self::of(launch).0;
        for (name, home) in homes {
            let in_home = home.map(|home| home.join("bin").join(name)).filter(|program| program.is_file());
            let Some(program) = in_home.or_else(|| on_path(launch, name)) else { continue };
            match Command::new(&program).arg("classpath").stdin(Stdio::null()).output() {
                Ok(output) if output.status.success() => {
                    let listed = std::env::split_paths(OsStr::from_bytes(output.stdout.trim_ascii()));
                    entries.extend(listed.filter(|entry| !entry.as_os_str().is_empty()));
                }
                _ => log::warn!("`{} classpath` has failed, so Java interceptors lack its jars", program.display()),
            }
        }
        entries.extend(variable("HIVE_HOME").map(|home| home.join("lib/*")));
        Self(entries)
    }

    /// `class` is a binary name, such as `a.B$C`.
    pub fn has(&self, class: &str) -> bool {
        let file = class.replace('.', "/") + ".class";
        self.expanded().any(|entry| entry.join(&file).is_file() || jar_has(&entry, &file) == Some(true))
    }

    /// With the jars that each `*` stands for.
    pub fn expanded(&self) -> impl Iterator<Item = PathBuf> {
        let is_jar = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "jar" || ending == "JAR");
        self.0.iter().flat_map(move |entry| match entry.ends_with("*") {
            true => listed(&entry.with_file_name(".")).into_iter().filter(is_jar).collect(),
            false => vec![entry.clone()],
        })
    }
}

/// The folders of this name in all plug-ins.
pub fn plugin_folders(launch: &Launch, name: &str) -> Vec<PathBuf> {
    let plugins = launch.plugin_dirs.iter().flat_map(|dir| listed(dir));
    plugins.map(|plugin| plugin.join(name)).filter(|folder| folder.is_dir()).collect()
}

pub fn on_path(launch: &Launch, program: &str) -> Option<PathBuf> {
    let folders = std::env::split_paths(launch.variables.get("PATH")?);
    folders.map(|folder| folder.join(program)).find(|path| path.is_file())
}

pub fn joined(paths: &[PathBuf]) -> OsString {
    paths.iter().map(|path| path.as_os_str()).collect::<Vec<_>>().join(":".as_ref())
}

/// Sorted, and empty if the folder cannot be read.
fn listed(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// `None` for what is no readable jar, which a JVM passes over too.
fn jar_has(jar: &Path, file: &str) -> Option<bool> {
    let opened = jar.is_file().then(|| File::open(jar))?.ok()?;
    let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
    let archive = rawzip::ZipArchive::from_file(opened, &mut buffer).ok()?;
    let mut entries = archive.entries(&mut buffer);
    while let Some(entry) = entries.next_entry().ok()? {
        if entry.file_path().as_ref() == file.as_bytes() {
            return Some(true);
        }
    }
    Some(false)
}
