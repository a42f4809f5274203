//! The application whose log is tailed. It syncs each write before the agent can see it, so every line must arrive.

use super::check::{Destination, Line, Written};
use crate::Host;
use fastrand::Rng;
use flumen_core::env::{Disk, File, Open};
use std::cell::{Cell, RefCell};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

pub const LOGS: &str = "/logs";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rotation {
    /// To a name that the source's pattern matches too.
    RenameWithinPattern,
    Rename,
    CopyTruncate,
}

/// The writer of one log.
pub struct Application<'a> {
    disk: Arc<dyn Disk>,
    name: &'static str,
    path: PathBuf,
    rotation: Rotation,
    rng: Rng,
    written: &'a RefCell<Written>,
    destinations: &'a [Destination],
    file: Arc<dyn File>,
    /// The numbers of the lines in the file.
    lines: Vec<usize>,
    /// The end of a half-written line.
    held_back: Vec<u8>,
    rotated: Vec<(PathBuf, Vec<usize>)>,
    rotations: u32,
}

impl<'a> Application<'a> {
    pub fn new(
        host: &Host,
        (name, rotation): (&'static str, Rotation),
        rng: Rng,
        written: &'a RefCell<Written>,
        destinations: &'a [Destination],
    ) -> io::Result<Self> {
        let (disk, path) = (host.disk(), Path::new(LOGS).join(name).with_extension("log"));
        disk.create_folders(Path::new(LOGS))?;
        let (file, (lines, held_back, rotated)) = (create(&*disk, &path)?, Default::default());
        Ok(Self {
            disk,
            name,
            path,
            rotation,
            rng,
            written,
            destinations,
            file,
            lines,
            held_back,
            rotated,
            rotations: 0,
        })
    }

    /// Writes and rotates until it is told to stop, and then ends its last line.
    pub async fn run(mut self, stop: &Cell<bool>) -> io::Result<()> {
        let longest_pause = [150, 600, 1500][self.rng.usize(..3)];
        while !stop.get() {
            self.write_lines()?;
            sleep(Duration::from_millis(self.rng.u64(1..longest_pause))).await;
            if self.rng.u64(..4000) < longest_pause {
                self.rotate().await?;
            }
        }
        self.append(&[])
    }

    fn write_lines(&mut self) -> io::Result<()> {
        let mut bytes = Vec::new();
        for _ in 0..if self.rng.u8(..20) == 0 { self.rng.u8(..60) } else { self.rng.u8(..5) } + 1 {
            let all = &mut self.written.borrow_mut().0;
            let longest = if self.rng.u8(..50) == 0 { 3000 } else { 100 };
            let filling = self.rng.alphabetic().to_string().repeat(self.rng.usize(..longest));
            let text = format!("{} {filling}\n", all.len()).into_bytes();
            bytes.extend_from_slice(&text);
            self.lines.push(all.len());
            all.push(Line { text, file: self.lines[0], log: self.name });
        }
        let held_back = if self.rng.u8(..5) == 0 { bytes.split_off(self.rng.usize(..bytes.len())) } else { Vec::new() };
        self.append(&bytes)?;
        self.held_back = held_back;
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_at(self.file.metadata()?.len, &[&std::mem::take(&mut self.held_back), bytes])?;
        self.file.sync()
    }

    async fn rotate(&mut self) -> io::Result<()> {
        self.delete_delivered()?;
        // What lies outside the pattern at the agent's first start is history, and not the agent's to read.
        if self.rotation != Rotation::RenameWithinPattern && self.rotations == 0 && !self.has_been_seen() {
            return Ok(());
        }
        self.rotations += 1;
        let target = self.path.with_added_extension(self.rotations.to_string());
        log::info!(target: "application", "{:?} of lines {:?} to {}", self.rotation, self.lines, target.display());
        if self.rotation == Rotation::CopyTruncate {
            self.append(&[])?;
            let copy = create(&*self.disk, &target)?;
            copy.write_at(0, &[&self.disk.read(&self.path)?])?;
            copy.sync()?;
            self.file.set_len(0)?;
            self.file.sync()?;
        } else {
            self.disk.rename(&self.path, &target)?;
            let next = create(&*self.disk, &self.path)?;
            // The writer takes a moment to hear of it.
            sleep(Duration::from_millis(self.rng.u64(..30))).await;
            self.append(&[])?;
            self.file = next;
        }
        self.rotated.push((target, std::mem::take(&mut self.lines)));
        Ok(())
    }

    fn has_been_seen(&self) -> bool {
        let written = self.written.borrow();
        self.destinations.iter().any(|destination| destination.counts(&written, false)[self.lines[0]] > 0)
    }

    /// Frees an inode for the next file.
    fn delete_delivered(&mut self) -> io::Result<()> {
        let Some((path, lines)) = self.rotated.first() else { return Ok(()) };
        let has_all = |destination: &Destination| {
            destination.renames && {
                let counts = destination.counts(&self.written.borrow(), true);
                lines.iter().all(|&number| counts[number] >= destination.copies)
            }
        };
        if self.destinations.iter().all(has_all) {
            log::info!(target: "application", "deleting {}", path.display());
            self.disk.remove(path)?;
            self.disk.sync_folder(Path::new(LOGS))?;
            self.rotated.remove(0);
        }
        Ok(())
    }
}

fn create(disk: &dyn Disk, path: &Path) -> io::Result<Arc<dyn File>> {
    let file = disk.open(path, Open::Create)?;
    disk.sync_folder(Path::new(LOGS)).map(|()| file)
}
