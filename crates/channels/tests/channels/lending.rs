//! What both channels do alike.

use super::*;
use flumen_core::ErrorKind;

const BOTH: [Kind; 2] = [Kind::Memory, Kind::File];

fn tickets(loans: &[Loan]) -> Vec<flumen_core::component::Ticket> {
    loans.iter().map(|loan| loan.ticket).collect()
}

#[tokio::test]
async fn a_repeat_is_dropped_while_it_is_held_and_after_a_restart() {
    for kind in BOTH {
        let site = Site::new(kind);
        let open = site.open().await;
        let receipts = [0, 0, 1].map(|number| open.channel.put(offer(number)));
        assert_eq!(open.drain().await, [0, 1]);
        for receipt in receipts {
            receipt.await.unwrap();
        }
        open.kill().await;

        let open = site.open().await;
        let _receipts = [1, 2].map(|number| open.channel.put(offer(number)));
        assert_eq!(open.drain().await, [2], "{kind:?}");
        assert_eq!(open.metric("RepeatedEventsDropped"), 2);
    }
}

#[tokio::test]
async fn memory_confirms_a_replayable_batch_when_a_sink_has_it_and_any_other_on_arrival() {
    let site = Site::new(Kind::Memory);
    let open = site.open().await;
    let mut replayable = open.channel.put(offer(0));
    open.channel.put(Offer { stamp: None, ..offer(1) }).await.unwrap();
    assert_eq!(open.channel.backlog().at_risk, 2);
    let loans = take(&open.sinks[0], 2).await;
    assert!(timeout(A_WHILE, &mut replayable).await.is_err());
    finish(&open.sinks[0], &loans).await;
    replayable.await.unwrap();
}

#[tokio::test]
async fn below_capacity_a_batch_is_taken_whole_and_lent_events_make_room() {
    for kind in BOTH {
        let site = Site::new(kind).with("capacity", 1);
        let open = site.open().await;
        drop(open.channel.room(1).await);
        let _receipt = open.channel.put(offer(0));
        assert!(timeout(A_WHILE, open.channel.room(1)).await.is_err(), "{kind:?}");
        let _loans = take(&open.sinks[0], 1).await;
        timeout(PATIENCE, open.channel.room(1)).await.unwrap();
    }
}

#[tokio::test]
async fn a_reader_gives_way_only_far_ahead_of_the_sinks_and_never_for_good() {
    let site = Site::new(Kind::Memory).with("capacity", 1000);
    let open = site.open().await;
    let large =
        |number| Offer { events: Batch::from_spans(vec![0; 10 << 20], vec![(0..1).into()]).into(), ..offer(number) };
    let waits = async |bytes| timeout(Duration::ZERO, open.channel.give_way(bytes)).await.is_err();
    let _receipt = open.channel.put(large(0));
    assert!(!waits(1 << 30).await);
    let _receipt = open.channel.put(large(1));
    assert!(waits(1 << 30).await && !waits(1000).await);
    timeout(PATIENCE, open.channel.give_way(1 << 20)).await.unwrap();
    let _loans = take(&open.sinks[0], 1).await;
    assert!(!waits(1 << 30).await);
}

#[tokio::test]
async fn memory_is_bounded_in_bytes_whatever_the_capacity() {
    let site = Site::new(Kind::Memory).with("capacity", 10_000_000).with("byteCapacity", 1_000_000);
    let open = site.open().await;
    let large = Offer { events: Batch::from_bodies([vec![b'x'; 100_000]]).into(), stamp: None, awaited: false };
    while open.channel.has_room() {
        open.channel.put(large.clone()).await.unwrap();
    }
    assert!((5..=10).contains(&open.channel.backlog().events));
}

#[tokio::test]
async fn returned_batches_keep_their_order_and_the_floor_waits_for_the_oldest() {
    let site = Site::new(Kind::File);
    let open = site.open().await;
    open.put(0..4).await;
    let loans = take(&open.sinks[0], 3).await;
    finish(&open.sinks[0], &[loans[0].clone(), loans[2].clone()]).await;
    open.sinks[0].give_back(&tickets(&loans[1..2]), false);
    let again = take(&open.sinks[0], 2).await;
    assert_eq!(numbers(&again), [1, 3]);
    assert_eq!(again[0].delivery.stamp.id, loans[1].delivery.stamp.id);
    assert_eq!(again[1].delivery.stamp.floor, 1);
}

#[tokio::test]
async fn a_batch_in_doubt_waits_for_its_sink_even_through_a_restart() {
    for kind in BOTH {
        let site = Site::new(kind);
        let open = site.try_open(&[PATIENCE; 2]).await.unwrap();
        let _receipts = [0, 1].map(|number| open.channel.put(offer(number)));
        let loans = take(&open.sinks[1], 2).await;
        open.sinks[1].claim(&tickets(&loans)).await;
        open.sinks[1].give_back(&tickets(&loans[..1]), false);
        open.sinks[1].give_back(&tickets(&loans[1..]), true);
        assert_eq!(numbers(&take(&open.sinks[0], 1).await), [1], "a declined batch is free at once");
        open.kill().await;

        let open = site.try_open(&[PATIENCE; 2]).await.unwrap();
        let _receipts = [0, 1].map(|number| open.channel.put(offer(number)));
        assert_eq!(numbers(&take(&open.sinks[0], 1).await), [1], "{kind:?}");
        assert!(timeout(A_WHILE, open.sinks[0].take(true, 1)).await.is_err());
        assert_eq!(numbers(&open.sinks[1].take(false, 1).await), [0]);
    }
}

#[tokio::test]
async fn after_its_time_a_batch_in_doubt_goes_elsewhere_and_is_counted() {
    let site = Site::new(Kind::Memory);
    let open = site.try_open(&[PATIENCE, A_WHILE]).await.unwrap();
    let _receipt = open.channel.put(offer(0));
    let loans = take(&open.sinks[1], 1).await;
    open.sinks[1].claim(&tickets(&loans)).await;
    open.sinks[1].give_back(&tickets(&loans), false);
    assert_eq!(numbers(&take(&open.sinks[0], 1).await), [0]);
    assert_eq!((open.metric("InDoubtBatchesRerouted"), open.metric("InDoubtEventsRerouted")), (1, 2));
}

#[tokio::test]
async fn waiting_sinks_take_turns() {
    let site = Site::new(Kind::Memory);
    let open = site.try_open(&[PATIENCE; 2]).await.unwrap();
    let mut takers = Vec::new();
    for number in 0..4 {
        tokio::select! {
            biased;
            _ = open.sinks[0].take(true, 1) => takers.push(0),
            _ = open.sinks[1].take(true, 1) => takers.push(1),
            _ = async { open.channel.put(offer(number)).await } => unreachable!("nothing is finished"),
        }
    }
    assert_eq!(takers, [0, 1, 0, 1]);
}

#[tokio::test]
async fn a_closed_channel_fails_its_receipts_and_declines_offers() {
    let site = Site::new(Kind::Memory).with("capacity", 1);
    let open = site.open().await;
    let held = open.channel.put(offer(0));
    open.channel.close().await;
    assert_eq!(held.await.unwrap_err().kind, ErrorKind::Retry);
    drop(open.channel.room(1).await);
    assert_eq!(open.channel.put(offer(1)).await.unwrap_err().kind, ErrorKind::Declined);
}

#[tokio::test]
async fn small_batches_gather_between_loans_unless_a_sender_waits_or_room_is_short() {
    for (capacity, awaited, gathers) in [(10_000, false, true), (10_000, true, false), (100, false, false)] {
        let site = Site::new(Kind::Memory).with("capacity", capacity);
        let open = site.open().await;
        tokio::time::pause();
        let put = |number| open.channel.put(Offer { awaited, ..offer(number) });
        let _first = put(0);
        let take = || open.sinks[0].take(true, 1 << 20);
        let at_once = timeout(Duration::ZERO, take()).await.expect("a quiet sink does not rest");
        assert_eq!(numbers(&at_once), [0]);
        let _second = put(1);
        let (loans, _third) = tokio::join!(biased; take(), async { [put(2)] });
        assert_eq!(numbers(&loans), if gathers { &[1, 2][..] } else { &[1] }, "{capacity} {awaited}");
        tokio::time::resume();
    }
}
