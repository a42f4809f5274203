//! Delivery by calls of `appendBatch`, one at a time, since a Java source may run open calls out of order.

use super::{CommonKeys, timeout_of};
use crate::Answer;
use crate::input::Input;
use async_trait::async_trait;
use flumen_core::Address;
use flumen_core::Batch;
use flumen_core::component::{Context, Delivery, Progress, SetAside};
use flumen_core::id::BatchId;
use flumen_core::retry::{Backoff, within};
use flumen_core::stats::{self, Wait};
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::time::Duration;
use tokio::time::Instant;

#[async_trait]
pub trait Peer: Send {
    /// Sends events whose bodies have so many bytes. `None`, with nothing sent, if they do not fit in one call.
    /// The connection is of no more use if this is cancelled.
    async fn append(&mut self, call: Vec<Slice>, bytes: usize) -> io::Result<Option<Answer>>;

    fn input(&mut self) -> &mut Input;
}

/// Some neighbouring events of a batch.
#[derive(Clone)]
pub struct Slice {
    id: BatchId,
    batch: Batch,
    pub events: Range<usize>,
    /// Whether all events of the batch are known to have the same headers.
    is_uniform: bool,
}

/// Writes each event's headers and body. Headers that a batch shares are encoded once.
pub fn put_events(
    out: &mut Vec<u8>,
    slices: &[Slice],
    put_headers: impl Fn(&mut Vec<u8>, &Batch, usize) -> Range<usize>,
    put_body: impl Fn(&mut Vec<u8>, &[u8]),
) {
    for Slice { batch, events, is_uniform, .. } in slices {
        let mut headers = None;
        for event in events.clone() {
            match headers.clone().filter(|_| *is_uniform) {
                Some(encoded) => out.extend_from_within(encoded),
                None => headers = Some(put_headers(out, batch, event)),
            }
            put_body(out, batch.body(event));
        }
    }
}

/// Sends what `progress` does not cover, in calls that may span several batches.
pub async fn write(
    peer: &mut dyn Peer,
    deliveries: &[Delivery],
    aside: &mut SetAside,
    keys: &CommonKeys,
    progress: &mut Progress,
    Context { env, stats, .. }: &Context,
    address: &Address,
) -> io::Result<()> {
    let address = address.to_string();
    let waiting = |step| stats.waiting(stats::Peer::NextAgent, step, &address);
    let (mut batches, mut unsent) = (Vec::new(), VecDeque::new());
    for delivery in deliveries {
        let (id, batch) = (delivery.stamp.id, delivery.unpack(env, aside).await);
        let (events, is_uniform) = (progress.start_of(id)..batch.len(), batch.header_runs().nth(1).is_none());
        unsent.extend((!events.is_empty()).then(|| Slice { id, batch: batch.clone(), events, is_uniform }));
        batches.push(batch);
    }
    let batch_size = usize::try_from(keys.batch_size.0.get()).unwrap_or(usize::MAX);
    let mut most = batch_size;
    while !unsent.is_empty() {
        let call = first_events(&unsent, most);
        let count: usize = call.iter().map(|slice| slice.events.len()).sum();
        if !append(peer, &call, timeout_of(keys.request_timeout), waiting).await? {
            if count > 1 {
                most = count / 2;
                continue;
            }
            progress.refuse(call[0].id, call[0].events.start, "is too large for one call".into());
        }
        for Slice { id, events, .. } in call {
            progress.advance(id, events.end);
            unsent[0].events.start = events.end;
            unsent.pop_front_if(|slice| Range::is_empty(&slice.events));
        }
        most = batch_size.min(most.saturating_mul(2));
    }
    progress.finish(deliveries, &batches, aside);
    Ok(())
}

fn first_events(unsent: &VecDeque<Slice>, mut room: usize) -> Vec<Slice> {
    let take = |slice: &Slice| {
        let (start, count) = (slice.events.start, room.min(slice.events.len()));
        room -= count;
        (count > 0).then(|| Slice { events: start..start + count, ..slice.clone() })
    };
    unsent.iter().map_while(take).collect()
}

/// Repeats a call that FAILED, until the time-out says to let the agent try another sink. Returns whether it fits.
async fn append(
    peer: &mut dyn Peer,
    call: &[Slice],
    timeout: Duration,
    waiting: impl Fn(&'static str) -> Wait,
) -> io::Result<bool> {
    let (began, mut backoff, mut for_room) = (Instant::now(), Backoff::default(), None);
    let bytes = call.iter().map(|slice| slice.batch.body_bytes(slice.events.clone())).sum();
    loop {
        let for_answer = waiting("an answer");
        let answer = within(timeout, peer.append(call.to_vec(), bytes)).await?;
        drop(for_answer);
        match answer {
            None => return Ok(false),
            Some(Answer::Ok) => return Ok(true),
            Some(Answer::Error(text)) => return Err(io::Error::other(format!("it answered with an error: {text}"))),
            Some(Answer::Failed) if began.elapsed() < timeout => {
                for_room.get_or_insert_with(|| waiting("room"));
                backoff.wait().await;
            }
            Some(Answer::Failed) => {
                let causes = "its channel is full, or batch-size is above its transactionCapacity";
                return Err(io::Error::other(format!("it answers FAILED: {causes}")));
            }
        }
    }
}
