//! Runs one source or sink, in place of the agent.

use super::peer::{PAUSE, Peers, Turns};
use super::{Event, batches, events, launch, simulate};
use async_trait::async_trait;
use flumen_core::component::{
    Catalog, Context, DeadLetters, Delivery, Intake, NoNotes, Offer, Receipt, SetAside, Stop, Type,
};
use flumen_core::id::{BatchId, Stamp};
use flumen_core::settings::Section;
use flumen_core::stats::Role;
use flumen_core::{Batch, Result};
use parking_lot::Mutex;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::time::timeout;

/// Longer than any time-out of a component.
const FOR_EVER: Duration = Duration::from_secs(3600);

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(flumen_components::catalog);

/// One `key = value` a line.
pub fn section(keys: &str) -> Section {
    let pairs = keys.lines().filter_map(|line| line.split_once('=')).map(|(key, value)| (key.trim(), value.trim()));
    Section { launch: launch(), ..Section::of(pairs.filter(|(_, value)| !value.is_empty())) }
}

/// The first line is the type, and the others are its keys.
pub fn settings<S: ?Sized>(types: &[Type<S>], text: &str) -> Option<Arc<S>> {
    let (alias, keys) = text.split_once('\n').unwrap_or((text, ""));
    (types.iter().find(|it| it.spec.alias == alias)?.read)(&mut section(keys))
}

/// Returns the events that it has offered by then. It must stop when it is told to.
pub async fn run_source(text: &str, context: Context, time: Duration) -> Vec<Event> {
    let settings = settings(&CATALOG.sources, text).expect("the source's keys are right");
    let Ok(source) = settings.start(context).await else { return Vec::new() };
    let (taker, stop) = (Taker::default(), Stop::new());
    let running = tokio::spawn(source.run(Arc::new(taker.clone()), stop.clone()));
    tokio::time::sleep(time).await;
    stop.cancel();
    assert!(timeout(FOR_EVER, running).await.is_ok(), "the source does not stop");
    std::mem::take(&mut *taker.0.lock())
}

/// What a source makes of one connection, and what it answers.
pub fn send_to_source(text: &str, turns: Turns) -> (Vec<Event>, Turns) {
    simulate(Role::Source, async |mut context| {
        let time = PAUSE * (turns.len() as u32 + 2);
        let peers = Peers::around(&mut context, [turns]);
        (run_source(text, context, time).await, peers.heard())
    })
}

/// Whether a sink takes these replies to mean that the sample batches are delivered, and what it sends. It must
/// come to an end either way.
pub fn reply_to_sink(text: &str, connections: Vec<Turns>) -> (bool, Turns) {
    simulate(Role::Sink, async |mut context| {
        let peers = Peers::around(&mut context, connections);
        let outcome = timeout(FOR_EVER, deliver(text, context)).await.expect("the sink waits for ever");
        (outcome.is_ok(), peers.heard())
    })
}

async fn deliver(text: &str, context: Context) -> Result<()> {
    let settings = settings(&CATALOG.sinks, text).expect("the sink's keys are right");
    let (mut sink, mut aside) = (settings.start(context, Arc::new(NoNotes)).await?, SetAside::default());
    sink.open().await?;
    for (number, batch) in (0..).zip(batches()) {
        let stamp = Stamp { id: BatchId { number, ..BatchId::default() }, floor: 0 };
        sink.write(vec![Delivery { stamp, events: batch.into() }], &mut aside).await?;
        sink.finish_writes(&mut aside).await?;
        sink.checkpoint(false).await?.await?;
    }
    Ok(())
}

/// Takes whatever it is offered.
#[derive(Clone, Default)]
struct Taker(Arc<Mutex<Vec<Event>>>);

#[async_trait]
impl Intake for Taker {
    async fn offer(&self, offer: Offer) -> Receipt {
        self.0.lock().extend(offer.events.unpack().iter().flat_map(events));
        Receipt::confirmed()
    }

    fn keep_alive(&self) -> Duration {
        PAUSE
    }

    fn dead_letters(&self) -> Option<Arc<dyn DeadLetters>> {
        Some(Arc::new(self.clone()))
    }
}

#[async_trait]
impl DeadLetters for Taker {
    async fn keep(&self, _: Batch, _: &str) -> Result<()> {
        Ok(())
    }
}
