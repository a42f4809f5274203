//! What the ledger remembers of batches from just before their commit until they are finished.

use super::Refused;
use flumen_core::component::{NoteChange, Notebook};
use flumen_core::id::BatchId;
use flumen_core::{Env, Error, Result};
use flumen_kafka_client::Producer;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;

const PREFIX: &str = "kafka/";
/// A note begins with 0 or 1, by whether it is in doubt. Higher values are for later formats.
const NEWEST_FORMAT: u8 = 1;
/// A batch may never be lent again, as when another sink took it. The ledger forgets ids after the same time.
const KEEP_MS: i64 = 30 * 86_400_000;

/// Names a transaction. Those of one session are committed in order, and none follows one that failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    /// Random, so that no mark of another agent or of a lost ledger can confirm a note.
    session: u64,
    pub number: u64,
}

impl Mark {
    pub fn first(env: &Env) -> Self {
        Self { session: env.machine.random(), number: 0 }
    }

    fn parse(text: &str) -> Option<Self> {
        let (session, number) = text.strip_prefix("flumen ")?.split_once(' ')?;
        Some(Self { session: u64::from_str_radix(session, 16).ok()?, number: number.parse().ok()? })
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "flumen {:x} {}", self.session, self.number)
    }
}

/// The note of one batch.
#[derive(Serialize, Deserialize)]
pub struct Written {
    /// Its transaction, and the topic under which that files its mark. `None` once it is known to be committed.
    pub doubt: Option<(String, Mark)>,
    pub at_ms: i64,
    /// Dead letters are stored only when the batch is finished, so they must be found again without writing it.
    pub refused: Refused,
}

impl Written {
    pub fn under(&self, key: String) -> NoteChange {
        (key, Some(postcard::to_stdvec(self).expect("a note is plain data")))
    }

    /// `None` for damage. To drop a newer flumen's note likewise would repeat its batch.
    fn decode(bytes: &[u8]) -> Result<Option<Self>> {
        match bytes.first() {
            Some(&format) if format > NEWEST_FORMAT => Err(Error::retry(format_args!(
                "the ledger's note of a transaction has format {format}, and this flumen reads {NEWEST_FORMAT}"
            ))),
            _ => Ok(postcard::from_bytes(bytes).ok()),
        }
    }
}

pub fn key(id: BatchId, events: usize) -> String {
    format!("{PREFIX}{}/{}/{events}", hex::encode(id.run.0), id.number)
}

/// Settles every note, and returns the batches that were committed. The changes reach the disk with the next notes,
/// and so before any commit replaces a mark.
pub async fn recover(
    notebook: &dyn Notebook,
    producer: &mut Producer,
    now_ms: i64,
) -> Result<BTreeMap<String, Refused>> {
    let (mut marks, mut delivered, mut changes) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
    for (key, note) in notebook.notes().into_iter().filter(|(key, _)| key.starts_with(PREFIX)) {
        let note = Written::decode(&note.value)?;
        let Some(mut note) = note.filter(|note| now_ms.saturating_sub(note.at_ms) < KEEP_MS) else {
            changes.push((key, None));
            continue;
        };
        if let Some((topic, mark)) = note.doubt.take() {
            let last = match marks.entry(topic) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    let text = producer.last_mark(new.key()).await?;
                    *new.insert(text.as_deref().and_then(Mark::parse))
                }
            };
            if !last.is_some_and(|last| last.session == mark.session && last.number >= mark.number) {
                changes.push((key, None));
                continue;
            }
            changes.push(note.under(key.clone()));
        }
        delivered.insert(key, note.refused);
    }
    if !changes.is_empty() {
        notebook.change(changes);
    }
    Ok(delivered)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notes_and_marks_of_version_0_1_0_are_read() {
        let note = Written::decode(b"\x01\x04logs\xab\x01\x07\xd0\x0f\x01\x03big\x02\x00\x05").unwrap().unwrap();
        assert_eq!(note.doubt, Some(("logs".into(), Mark::parse("flumen ab 7").unwrap())));
        assert_eq!((note.at_ms, note.refused), (1000, vec![("big".into(), vec![0, 5])]));
        let committed = Written::decode(b"\x00\xd0\x0f\x00").unwrap().unwrap();
        assert_eq!((committed.doubt, committed.at_ms), (None, 1000));
        assert_eq!(key(BatchId { number: 3, ..BatchId::default() }, 20), format!("kafka/{}/3/20", "0".repeat(32)));
    }

    #[test]
    fn a_newer_note_is_not_taken_for_damage() {
        assert!(Written::decode(b"\x01\x04lo").unwrap().is_none());
        let error = Written::decode(b"\x09\xd0\x0f\x00").err().unwrap().to_string();
        assert!(error.ends_with("has format 9, and this flumen reads 1"), "{error}");
    }
}
