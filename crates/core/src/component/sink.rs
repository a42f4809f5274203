use super::{Context, Describe};
use crate::batch::Codec;
use crate::id::Stamp;
use crate::limits::SINK_WINDOW_BYTES;
use crate::{Batch, Env, Events, Result};
use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

#[async_trait]
pub trait SinkSettings: Describe + std::any::Any {
    fn promise(&self) -> SinkPromise {
        SinkPromise::AtLeastOnce
    }

    /// How long batches in doubt wait for this sink before another sink of the channel may take them.
    fn doubt_timeout(&self) -> Duration {
        Duration::ZERO
    }

    /// Contacts no server. An error here stops the agent.
    async fn start(&self, context: Context, notebook: Arc<dyn Notebook>) -> Result<Box<dyn Sink>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkPromise {
    /// What it wrote after its last checkpoint is taken back.
    ExactlyOnce,
    /// Exactly once if the far end is a flumen agent, and at least once otherwise.
    AsItsReceiver,
    AtLeastOnce,
    Discards,
}

/// A sink writes, then makes it safe. The agent takes, retries, rewinds and counts. One whose events are safe when
/// `write` returns needs no other method.
///
/// The agent calls `open`, then `write` and `checkpoint` many times, and at the end `close`. After any error or panic
/// it waits for the checkpoints under way, calls `abandon`, pauses, and begins again with `open` and the batches that
/// no checkpoint covered. It cancels no call but `attention`, except when the process is about to exit.
#[async_trait]
pub trait Sink: Send {
    /// Connects, or begins to recover the files in its notes.
    async fn open(&mut self) -> Result<()> {
        Ok(())
    }

    /// Asked after each `open`.
    fn pace(&self) -> Pace {
        Pace::EachWrite
    }

    /// How long what was written may wait for a [`Pace::Timed`] checkpoint while no sender does. Asked after each write.
    /// `Duration::MAX` leaves it to `attention`.
    fn checkpoint_period(&self) -> Duration {
        Duration::from_secs(1)
    }

    /// The memory that batches may hold until a checkpoint covers them. A sink whose writes and checkpoints cost
    /// much whatever their size asks for more, and so gets fewer of them. Under a tight budget, the agent lowers
    /// the usual figure.
    fn window_bytes(&self) -> usize {
        SINK_WINDOW_BYTES
    }

    /// Hands over batches in order, up to about a sixteenth of the window at a time. They need not be safe yet.
    async fn write(&mut self, deliveries: Vec<Delivery>, aside: &mut SetAside) -> Result<()>;

    /// Called before each checkpoint. A sink whose requests outlast `write` waits for them here, and says what they
    /// refused.
    async fn finish_writes(&mut self, _aside: &mut SetAside) -> Result<()> {
        Ok(())
    }

    /// Begins to make safe all that was written. The agent goes on writing while it waits for the result.
    /// With `last`, nothing more will be written, and files should be closed.
    async fn checkpoint(&mut self, _last: bool) -> Result<Checkpoint> {
        Ok(Box::pin(async { Ok(Vec::new()) }))
    }

    /// Whether events since the last checkpoint are in files that are safe only once they are closed. The agent then
    /// leaves them in the channel for as long as that can hold them. Asked after each write.
    fn is_holding(&self) -> bool {
        false
    }

    /// Closes such files early, so that the next checkpoint covers all that was written.
    fn stop_holding(&mut self) {}

    /// How many of the latest events the checkpoint that has just begun leaves out, since their file stays open.
    fn left_out(&self) -> usize {
        0
    }

    fn publisher(&self) -> Option<Arc<dyn Publisher>> {
        None
    }

    /// The oldest checkpoint under way is in the ledger, so the files that it closed may get their names.
    fn committed(&mut self) {}

    /// Resolves when the sink wants a checkpoint although nothing was written, as when a file is due to roll, or
    /// fails when an idle connection breaks. Must be safe to cancel.
    async fn attention(&mut self) -> Result<()> {
        std::future::pending().await
    }

    /// Drops connections and files, and takes back whatever no committed checkpoint covers.
    fn abandon(&mut self) {}

    /// Waits until no work is left in the background. Follows the last checkpoint, or `abandon`.
    async fn close(&mut self) {}
}

/// Shows the files of a checkpoint, where those can vanish until they are shown. The agent prepares such a checkpoint
/// in the ledger, has it published, and only then makes it. After an error or a crash it asks again before `open`.
#[async_trait]
pub trait Publisher: Send + Sync {
    fn has_work(&self, notes: &[NoteChange]) -> bool;
    /// Returns whether all of them are shown. If not, the events are written again.
    async fn publish(&self, notes: &[NoteChange]) -> Result<bool>;
}

/// When the agent asks for checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// They are dear: one at a time, each second, at half a window, or when a sender waits.
    Timed,
    /// After each write, with many under way.
    EachWrite,
    /// As `EachWrite`, but one batch to a write, and the far end drops a batch that it is offered twice.
    /// A batch that it certainly did not take fails with [`crate::ErrorKind::Declined`].
    Hop,
}

/// Resolves once everything before it is safe, to the changes that the ledger must record in the same step.
/// The agent spawns it at once.
pub type Checkpoint = BoxFuture<'static, Result<Vec<NoteChange>>>;

#[derive(Clone, Debug)]
pub struct Delivery {
    pub stamp: Stamp,
    pub events: Events,
}

impl Delivery {
    /// The events, readable. A batch that does not unpack is rejected whole, and comes back empty.
    pub async fn unpack(&self, env: &Env, aside: &mut SetAside) -> Batch {
        let events = self.events.clone();
        let batch = match events {
            Events::Packed(_) if events.plain_bytes() > 32 << 10 => env.blocking(move |_| events.unpack()).await,
            _ => events.unpack(),
        };
        batch.unwrap_or_else(|error| {
            let bytes = Batch::from_bodies([self.events.pack(Codec::None).parts().concat()]);
            aside.reject(bytes.with_tag(self.events.tag().cloned()), error);
            Batch::default()
        })
    }
}

/// Events that a write could not deliver. They are stored in the same step as the checkpoint.
#[derive(Debug, Default)]
pub struct SetAside {
    /// Each with its reason, and the folder that it waits for unless it is a dead letter.
    pub batches: Vec<(Batch, String, Option<String>)>,
    /// The folders that postponed events wait for.
    pub waiting_folders: BTreeSet<String>,
    /// Another sink could deliver what this one cannot.
    pub has_sibling: bool,
}

impl SetAside {
    /// These events can never be delivered: they become dead letters.
    pub fn reject(&mut self, events: Batch, reason: impl ToString) {
        self.batches.push((events, reason.to_string(), None));
    }

    /// These events' folder fails while others work. The agent writes them again later, in order.
    pub fn postpone(&mut self, folder: &str, events: Batch, reason: impl ToString) {
        self.waiting_folders.insert(folder.into());
        self.batches.push((events, reason.to_string(), Some(folder.into())));
    }

    /// Whether earlier events wait for this folder, so that new ones must be postponed behind them.
    pub fn is_waiting(&self, folder: &str) -> bool {
        self.waiting_folders.contains(folder)
    }
}

/// What one sink keeps in its channel's ledger, such as the lengths of its files.
#[async_trait]
pub trait Notebook: Send + Sync {
    /// Leaves out those that a prepared checkpoint changes, since their files must be left alone.
    fn notes(&self) -> BTreeMap<String, Note>;
    /// What another sink of the channel has noted under this key.
    fn siblings_note(&self, _key: &str) -> Option<Note> {
        None
    }
    /// Changes notes outside a checkpoint. They are written soon, and in order with checkpoints.
    fn change(&self, changes: Vec<NoteChange>);
    /// Waits until every change so far survives a power cut.
    async fn sync(&self);
}

/// For a sink that runs without a channel, so that nothing outlives it.
pub struct NoNotes;

#[async_trait]
impl Notebook for NoNotes {
    fn notes(&self) -> BTreeMap<String, Note> {
        BTreeMap::new()
    }

    fn change(&self, _: Vec<NoteChange>) {}

    async fn sync(&self) {}
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    pub value: Vec<u8>,
    /// The ledger was damaged or put back to an older copy, so a later checkpoint may be missing, and its batches
    /// gone. Nothing may be cut or deleted on this note's word.
    pub may_be_old: bool,
}

/// A key, and its new value or `None` to remove it.
pub type NoteChange = (String, Option<Vec<u8>>);
