//! The spooldir source on a real disk.

mod beside_flume;
mod processes;

use crate::lines::Flows;
use flumen_testkit::files_under;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// Gives each source the folder of its name.
fn flows(root: &Path, sources: &[(&str, &str)]) -> Flows {
    let source = |&(name, keys): &(_, &str)| {
        fs::create_dir_all(root.join(name)).unwrap();
        (name, format!("type = spooldir; spoolDir = {}/.//{name}/; pollDelay = 50; {keys}", root.display()))
    };
    Flows::new(&Vec::from_iter(sources.iter().map(source)))
}

/// The file was last changed so many seconds after 1970.
fn put(path: PathBuf, second: u64, contents: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, contents).unwrap();
    File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
}

/// Without journals, locks and trackers.
fn names_under(root: &Path) -> Vec<String> {
    let paths =
        files_under(root).into_iter().filter(|it| !it.file_name().unwrap().to_string_lossy().starts_with(".flume"));
    paths.map(|path| path.strip_prefix(root).unwrap().display().to_string()).collect()
}
