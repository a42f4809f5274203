//! Where the last tier writes.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use flumen_testkit::{Hdfs, Kafka, files_under, read_folder};

use crate::app_log::FORMAT;

pub enum Output<'a> {
    Folder(PathBuf),
    /// The folder of examples/aggregator.conf.
    Hdfs(&'a Hdfs),
    /// A topic, with a record for each line.
    Kafka(&'a Kafka, &'a str),
}

const HDFS_FOLDER: &str = "/data/logs/app";

impl Output<'_> {
    /// The bytes that a reader would get now, from open files too.
    pub fn bytes(&self) -> u64 {
        match self {
            Output::Folder(dir) => bytes_under(dir),
            Output::Kafka(kafka, topic) => {
                kafka.end_offsets(topic).iter().sum::<i64>() as u64 * FORMAT.line_bytes() as u64
            }
            // A listing lags for open files. The read fails if a file is renamed under it; the caller asks again.
            Output::Hdfs(hdfs) => {
                let mut command = hdfs.command("dfs");
                command.args(["-text", &format!("{HDFS_FOLDER}/*/*")]).stdout(Stdio::piped()).stderr(Stdio::null());
                let mut cat = command.spawn().expect("run Hadoop's client");
                let bytes = io::copy(&mut cat.stdout.take().expect("a pipe"), &mut io::sink());
                cat.wait().and(bytes).expect("read from Hadoop's client")
            }
        }
    }

    /// Writes out every file, oldest first, and returns their paths.
    pub fn read(&self, out: &mut impl Write) -> Vec<String> {
        match self {
            Output::Folder(dir) => read_folder(dir, out).iter().map(|path| path.display().to_string()).collect(),
            Output::Hdfs(hdfs) => {
                hdfs.read_folder_as_text(HDFS_FOLDER, out).into_iter().map(|file| file.path).collect()
            }
            Output::Kafka(kafka, topic) => {
                kafka.read_lines(topic, out);
                Vec::new()
            }
        }
    }
}

pub(crate) fn bytes_under(dir: &Path) -> u64 {
    files_under(dir).iter().filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum()
}
