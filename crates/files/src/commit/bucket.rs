//! One expansion of the path, and the series of files written for it.

use super::files::{File, Files};
use super::roll::{Fill, Rolling};
use crate::path::{Selection, Share};
use flumen_core::Error;
use flumen_formats::Encoder;
use tokio::time::Instant;

#[derive(Default)]
pub struct Bucket {
    /// `None` between a full file and the next event.
    pub file: Option<File>,
    fill: Fill,
    counter: Option<u64>,
    opened: Option<Instant>,
    /// When a timer ends the bucket.
    pub deadline: Option<Instant>,
    /// That of its time folder, if that gets a marker.
    pub folder_end_ms: Option<i64>,
    /// The greater, the more recently it was written.
    pub last_used: u64,
}

/// Why a share was not written to its end.
pub enum Stopped {
    /// No event came to harm, and the share holds those that are left.
    Cleanly(Error),
    /// A file is in doubt, so everything since the last checkpoint must be written again.
    InDoubt(Error),
}

impl Bucket {
    /// Takes the events out of the share as it writes them, with one write to each file.
    pub async fn write(&mut self, share: &mut Share, files: &Files, rolling: &Rolling) -> Result<(), Stopped> {
        share.events.fetch_ahead();
        while !share.events.is_empty() {
            let file = match &mut self.file {
                Some(file) => file,
                None => {
                    // The buckets of one stem's schemas cannot each count on by themselves.
                    self.counter.take_if(|_| share.schema.is_some());
                    let file = files.create(share, &mut self.counter).await;
                    self.folder_end_ms = share.time_folder.as_ref().map(|folder| folder.end_ms);
                    let file = file.map_err(Stopped::Cleanly)?;
                    (self.fill, self.opened) = (Fill::default(), Some(Instant::now()));
                    self.file.insert(file)
                }
            };
            add_what_fits(&mut share.events, &mut self.fill, rolling, file.encoder(), files.env.now_ms());
            file.count(self.fill.events);
            files.advance(file).await.map_err(Stopped::InDoubt)?;
            let now_ms = files.env.now_ms();
            self.deadline = self.opened.and_then(|opened| rolling.deadline(opened, share.period.as_ref(), now_ms));
            if rolling.is_full(self.fill) {
                self.close(files);
            }
        }
        Ok(())
    }

    /// Returns whether a file was open.
    pub fn close(&mut self, files: &Files) -> bool {
        self.file.take().map(|file| files.close(file)).is_some()
    }

    /// Whether its open file is safe only once it is closed.
    pub fn is_holding(&self) -> bool {
        self.file.as_ref().is_some_and(File::is_whole_or_nothing)
    }

    /// In its open file.
    pub fn events(&self) -> usize {
        self.fill.events as usize
    }

    pub fn ever_had_a_file(&self) -> bool {
        self.opened.is_some()
    }
}

fn add_what_fits(events: &mut Selection, fill: &mut Fill, rolling: &Rolling, to: &mut Encoder, now_ms: i64) {
    while !events.is_empty() && !rolling.is_full(*fill) {
        events.take_first(|batch, run| {
            let admitted = rolling.admit(fill, batch, run);
            to.add(batch, admitted.clone(), now_ms);
            admitted.end
        });
    }
}
