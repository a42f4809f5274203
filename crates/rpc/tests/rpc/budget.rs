//! The memory that the connections of a source share.

use crate::wire::*;
use crate::world::*;
use flumen_core::env::{self, Task};
use flumen_core::limits::{KIB, MIB};
use std::sync::Arc;
use tokio::io::AsyncWriteExt;
use tokio::time::Instant;

/// Sends the bytes on each of `count` connections, which then stay open.
async fn senders(world: &World, count: usize, is_hop: bool, bytes: &[u8]) -> Vec<Task> {
    let (mut tasks, bytes) = (Vec::new(), Arc::<[u8]>::from(bytes));
    for _ in 0..count {
        let mut socket = if is_hop { hop_client(world).await } else { java_client(world).await };
        let bytes = bytes.clone();
        tasks.push(env::spawn(async move {
            let _ = socket.write_all(&bytes).await;
            std::future::pending().await
        }));
    }
    tasks
}

fn batch_of(bytes: usize) -> Vec<u8> {
    batch_message(0, one(vec![b'x'; bytes]))
}

#[tokio::test(start_paused = true)]
async fn a_replay_from_many_senders_stays_within_the_budget_and_small_batches_pass_it() {
    let world = World::new();
    let mut source = world.source().await;
    source.channel.has_room.send_replace(false);
    let _replaying = senders(&world, 500, true, &batch_of(511 * KIB)).await;
    pass(60.0).await;
    assert_eq!(*source.channel.arrivals.borrow(), 64);

    let _quiet = (senders(&world, 1, true, &batch_of(10)).await, senders(&world, 1, true, &batch_of(100 * KIB)).await);
    pass(1.0).await;
    assert_eq!(*source.channel.arrivals.borrow(), 65);
    source.channel.has_room.send_replace(true);
    let mut small_places = Vec::new();
    for place in 0..502 {
        if source.confirm().await.body(0).len() <= 100 * KIB {
            small_places.push(place);
        }
    }
    assert!(matches!(small_places[..], [..=64, ..=130]), "{small_places:?}");
}

#[tokio::test(start_paused = true)]
async fn frames_that_together_or_alone_exceed_the_budget_all_pass() {
    let world = World::new();
    let mut source = world.source().await;
    let request = append(vec![b'x'; 3 * MIB]);
    let in_small_frames = pack(1, &request.chunks(8 * KIB).collect::<Vec<_>>());
    let _senders =
        (senders(&world, 20, false, &in_small_frames).await, senders(&world, 2, true, &batch_of(40 * MIB)).await);
    let mut bytes = 0;
    for _ in 0..22 {
        bytes += source.confirm().await.body(0).len();
    }
    assert_eq!(bytes, 140 * MIB);
}

#[tokio::test(start_paused = true)]
async fn senders_that_stall_within_a_frame_do_not_hold_up_the_others() {
    // The first ones have announced much and sent little. The others have really filled the budget.
    for (sent, longest_wait) in [(100, 1), (999 * KIB, 6)] {
        let world = World::new();
        let mut source = world.source().await;
        let _stalled = senders(&world, 40, true, &batch_of(1000 * KIB)[..sent]).await;
        pass(0.01).await;
        let (_healthy, began) = (senders(&world, 1, true, &batch_of(MIB)).await, Instant::now());
        assert_eq!(source.confirm().await.body(0).len(), MIB);
        assert!(began.elapsed().as_secs() < longest_wait, "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_sender_that_is_in_nobodys_way_may_take_its_time() {
    let world = World::new();
    let mut source = world.source().await;
    let mut socket = hop_client(&world).await;
    for piece in batch_of(MIB).chunks(50 * KIB) {
        pass(10.0).await;
        socket.write_all(piece).await.unwrap();
    }
    assert_eq!(source.confirm().await.body(0), vec![b'x'; MIB]);
}
