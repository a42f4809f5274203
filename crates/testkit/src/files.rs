//! Output folders on the local disk.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

/// Every file below `dir`, in the order of their paths with numbers compared by value. A missing folder has none.
pub fn files_under(dir: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files_under(path) } else { vec![path] }).collect();
    // A state folder also has the agent's socket.
    files.retain(|path| path.is_file());
    files.sort_by_cached_key(|path| natural_order(&path.to_string_lossy()));
    files
}

/// Writes every file below `dir` to `out`, in the order of [`files_under`], flushing after each. Returns that list.
pub fn read_folder(dir: impl AsRef<Path>, out: &mut impl Write) -> Vec<PathBuf> {
    let files = files_under(dir);
    for path in &files {
        let copied = File::open(path).and_then(|file| io::copy(&mut BufReader::with_capacity(1 << 20, file), out));
        copied.and_then(|_| out.flush()).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()));
    }
    files
}

/// Reads the files below `uri` with Hadoop's and Avro's readers, as ReadFiles.java says. Returns a new folder in `dir`,
/// with `text` and `details`.
pub fn read_with_java(uri: &str, dir: &Path) -> PathBuf {
    let (program, read) = (concat!(env!("CARGO_MANIFEST_DIR"), "/src/ReadFiles.java"), dir.join("read"));
    crate::output_of(crate::server().args(["java", "flume", program, uri]).arg(&read));
    read
}

/// A sort key that puts `log-9` before `log-10`.
pub(crate) fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.map(|run| (run.len(), run.to_vec())).collect()
}
