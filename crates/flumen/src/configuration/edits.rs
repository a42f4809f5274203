//! Flume takes up an edited file by itself, so its users would not think of a restart unless they are told.

use std::path::PathBuf;
use std::time::Duration;

const PERIOD: Duration = Duration::from_secs(2);

pub fn warn_of(files: Vec<PathBuf>) {
    let modified = |file: &PathBuf| file.metadata().ok().filter(|found| found.is_file())?.modified().ok();
    let mut times: Vec<_> = files.iter().map(modified).collect();
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(PERIOD);
            for (file, time) in files.iter().zip(&mut times) {
                if std::mem::replace(time, modified(file)) != *time {
                    log::warn!("{} has changed; restart the agent to apply it", file.display());
                }
            }
        }
    });
}
