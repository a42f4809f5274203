//! The events that exist only in a memory channel when a stop runs out of time. Their senders were told that they
//! had arrived, so they are stored as a sink's postponed events, which it writes first after the next start.

use super::Drainer;
use crate::channel::OpenChannel;
use crate::dead_letters::{self, NEXT_START, Store};
use flumen_core::batch::EventHeaders;
use flumen_core::component::{Context, Loan, SetAside};
use flumen_core::counts::Outcome;
use flumen_core::limits::MIB;
use flumen_core::{Batch, Result};
use futures_util::FutureExt;

const REASON: &str = "the agent stopped before they could be delivered";
const BYTES_AT_ONCE: usize = 4 * MIB;

impl Drainer {
    /// Its task has ended. What is safe elsewhere stays lent, since the channel is about to close.
    pub async fn store_leftovers(&self, open: &OpenChannel, context: Context) -> Result<()> {
        self.lease.revoke().await;
        let planned = &self.post.planned;
        let lender = open.channel.lender(&planned.name, planned.settings.doubt_timeout());
        // It is not loaded, and so begins a file of its own, which no prepared checkpoint can cut.
        let folder = dead_letters::folder(&open.home, &planned.name);
        let mut store = Store::new(&context, lender.clone(), folder, u64::MAX, open.seal.clone());
        while let Some(mut loans) = tokio::task::unconstrained(lender.take(true, BYTES_AT_ONCE)).now_or_never() {
            loans.retain(|loan| open.channel.is_at_risk(loan.ticket));
            if loans.is_empty() {
                continue;
            }
            let tickets = loans.iter().map(|loan| loan.ticket).collect();
            store.keep(context.env.blocking(move |_| postponed(&loans)).await?).await?;
            let outcome = Outcome { is_forwarded: false, counts: std::mem::take(&mut store.counts) };
            lender.finish(tickets, store.checkpoint().await?, None, outcome).await;
        }
        Ok(())
    }
}

/// Joins the batches that are counted alike, since the replay of each may cost a round trip and a sync.
fn postponed(loans: &[Loan]) -> Result<SetAside> {
    let mut batches: Vec<_> = loans.iter().map(|loan| loan.delivery.events.unpack()).collect::<Result<_>>()?;
    // Stable, so each source's events keep their order.
    batches.sort_by(|one, other| one.tag().cmp(&other.tag()));
    let mut aside = SetAside::default();
    joinable(&batches).into_iter().for_each(|alike| aside.postpone(NEXT_START, joined(alike), REASON));
    Ok(aside)
}

/// Stretches with one tag that stay small when joined. A letter past the limit on batches could not be read back.
fn joinable(mut batches: &[Batch]) -> Vec<&[Batch]> {
    let mut stretches = Vec::new();
    while let Some(first) = batches.first() {
        let mut bytes = 0;
        let fits = |batch: &&Batch| {
            bytes += bytes_when_joined(batch);
            batch.tag() == first.tag() && bytes <= BYTES_AT_ONCE
        };
        let (stretch, rest) = batches.split_at(batches.iter().take_while(fits).count().max(1));
        stretches.push(stretch);
        batches = rest;
    }
    stretches
}

/// Roughly. The headers that all its events share are then repeated for each run.
fn bytes_when_joined(batch: &Batch) -> usize {
    let of_first: usize = batch.headers(0).map(|(name, value)| name.len() + value.len()).sum();
    batch.held_bytes() + batch.header_runs().count() * of_first
}

fn joined(batches: &[Batch]) -> Batch {
    if let [only] = batches {
        return only.clone();
    }
    let mut headers = EventHeaders::default();
    for batch in batches {
        for run in batch.header_runs() {
            headers.push(batch.headers(run.start));
            run.skip(1).for_each(|_| headers.repeat());
        }
    }
    let all = Batch::from_bodies(batches.iter().flat_map(Batch::bodies));
    all.with_event_headers(headers).with_tag(batches[0].tag().cloned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_events_keep_their_headers() {
        let first = Batch::from_bodies(["a", "b"]).with_header("host", "web").with_number_header("n", vec![1, 2]);
        let all = joined(&[first, Batch::from_bodies(["c"])]);
        let events = (0..all.len()).map(|at| (all.body(at), all.header(at, "host"), all.header(at, "n")));
        let expected = [(&b"a"[..], Some("web"), Some("1")), (b"b", Some("web"), Some("2")), (b"c", None, None)];
        assert_eq!(Vec::from_iter(events), expected);
    }

    #[test]
    fn a_batch_that_joining_would_swell_past_the_limit_stays_as_it_is() {
        let numbered = Batch::from_bodies(vec!["e"; 20_000]).with_number_header("n", (0..20_000).collect());
        let (small, wide) = (Batch::from_bodies(["s"]), numbered.with_header("site", &"x".repeat(8000)));
        let batches = [small.clone(), small.clone(), wide, small];
        let letters = joinable(&batches).into_iter().map(joined);
        let sizes = letters.map(|batch| (batch.len(), batch.held_bytes() < MIB));
        assert_eq!(Vec::from_iter(sizes), [(2, true), (20_000, true), (1, true)]);
    }
}
