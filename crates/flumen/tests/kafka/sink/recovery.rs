//! A crash at each step of a transaction. A kill seldom hits these moments, so the sink is driven by hand.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use flumen_core::component::{Context, Delivery, Note, NoteChange, Notebook, SetAside, Sink};
use flumen_core::id::{BatchId, Stamp};
use flumen_core::settings::Section;
use flumen_core::stats::{Role, Stats};
use flumen_core::{Batch, Env, ErrorKind};
use flumen_testkit::{Kafka, wait_until};
use tokio::sync::Notify;

use super::values;

#[derive(Default)]
pub struct Ledger {
    notes: Mutex<BTreeMap<String, Note>>,
    /// The next sync stores the notes and never returns.
    hangs: AtomicBool,
    is_hanging: Notify,
}

#[async_trait]
impl Notebook for Ledger {
    fn notes(&self) -> BTreeMap<String, Note> {
        self.notes.lock().unwrap().clone()
    }

    fn change(&self, changes: Vec<NoteChange>) {
        let mut notes = self.notes.lock().unwrap();
        for (key, value) in changes {
            match value {
                Some(value) => notes.insert(key, Note { value, may_be_old: false }),
                None => notes.remove(&key),
            };
        }
    }

    async fn sync(&self) {
        if self.hangs.swap(false, Ordering::SeqCst) {
            self.is_hanging.notify_one();
            std::future::pending().await
        }
    }
}

/// A sink as it is after the agent has started again.
async fn open(topic: &str, ledger: &Arc<Ledger>) -> Box<dyn Sink> {
    let keys = [("kafka.producer.transactional.id", topic), ("kafka.producer.max.request.size", "500")];
    open_with(Env::real(), topic, &keys, ledger).await
}

pub async fn open_with(env: Env, topic: &str, keys: &[(&str, &str)], ledger: &Arc<Ledger>) -> Box<dyn Sink> {
    let servers = Kafka::shared().servers();
    let place = [("kafka.bootstrap.servers", &*servers), ("kafka.topic", topic)];
    let mut section = Section::of(place.iter().chain(keys).copied());
    let sinks = flumen_components::catalog().sinks;
    let kafka = sinks.iter().find(|sink| sink.spec.keys.iter().any(|key| key.name == "kafka.topic")).unwrap();
    let stats = Stats::new(Role::Sink, "k1");
    let context = Context { env, stats, state_dir: Default::default(), launch: Arc::default() };
    let mut sink = (kafka.read)(&mut section).unwrap().start(context, ledger.clone()).await.unwrap();
    sink.open().await.unwrap();
    sink
}

/// Writes a batch of two events: its number, and one that is too large.
async fn write(sink: &mut dyn Sink, number: u64) -> flumen_core::Result<()> {
    let stamp = Stamp { id: BatchId { number, ..BatchId::default() }, floor: 0 };
    let (batch, mut aside) = (Batch::from_bodies([number.to_string(), "x".repeat(500)]), SetAside::default());
    sink.write(vec![Delivery { stamp, events: batch.into() }], &mut aside).await?;
    assert!(matches!(&aside.batches[..], [(events, ..)] if events.bodies().map(<[u8]>::len).eq([500])));
    Ok(())
}

/// Returns what the ledger would record as it finishes the batch.
async fn commit(sink: &mut dyn Sink, number: u64) -> Vec<NoteChange> {
    write(sink, number).await.unwrap();
    sink.checkpoint(false).await.unwrap().await.unwrap()
}

fn assert_holds(topic: &str, expected: &[&str]) {
    wait_until("the last commit", || values(Kafka::shared(), topic).len() >= expected.len());
    assert_eq!(values(Kafka::shared(), topic), expected);
}

#[tokio::test]
async fn a_batch_is_written_again_only_if_its_transaction_was_not_committed() {
    let (topic, ledger) = ("stepwise", Arc::default());
    // Committed, and the ledger never heard.
    let mut sink = open(topic, &ledger).await;
    commit(&mut *sink, 1).await;
    // Noted, and not committed.
    write(&mut *sink, 2).await.unwrap();
    ledger.hangs.store(true, Ordering::SeqCst);
    tokio::select! {
        _ = sink.checkpoint(false).await.unwrap() => panic!("it committed before the ledger was synced"),
        () = ledger.is_hanging.notified() => assert_eq!(ledger.notes().len(), 2),
    }

    // The mark that confirms the first batch is replaced before that batch comes again. The third is only written.
    let mut sink = open(topic, &ledger).await;
    ledger.change(commit(&mut *sink, 2).await);
    write(&mut *sink, 3).await.unwrap();

    let mut sink = open(topic, &ledger).await;
    ledger.change(commit(&mut *sink, 1).await);
    ledger.change(commit(&mut *sink, 3).await);
    assert_holds(topic, &["1", "2", "3"]);
    assert_eq!(ledger.notes(), BTreeMap::new());
}

#[tokio::test]
async fn a_sink_whose_successor_has_started_can_commit_nothing() {
    let (topic, ledger) = ("fenced", Arc::default());
    let mut old = open(topic, &ledger).await;
    write(&mut *old, 1).await.unwrap();
    let mut new = open(topic, &ledger).await;
    let error = old.checkpoint(false).await.unwrap().await.unwrap_err();
    assert!(error.kind == ErrorKind::Declined && error.to_string().contains("another producer"), "{error}");
    assert!(write(&mut *old, 2).await.is_err());
    commit(&mut *new, 1).await;
    assert_holds(topic, &["1"]);
}

#[tokio::test]
async fn a_group_that_is_named_as_the_transactional_id_keeps_its_offset() {
    let (kafka, topic) = (Kafka::shared(), "namesake");
    kafka.create_topic(topic, 1);
    kafka.commit(topic, topic, 0, 7);
    commit(&mut *open(topic, &Arc::default()).await, 1).await;
    assert_holds(topic, &["1"]);
    wait_until("the mark", || kafka.committed("namesake.flumen", topic) == [0]);
    assert_eq!(kafka.committed(topic, topic), [7]);
}
