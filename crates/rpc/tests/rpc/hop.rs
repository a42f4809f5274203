//! The hop between two flumen agents.

use crate::wire::*;
use crate::world::*;
use flumen_core::component::{Pace, SetAside, Sink};
use flumen_core::env::Listener;
use flumen_core::{Batch, ErrorKind, Events};
use futures_util::FutureExt;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout};

const DEFLATE: (&str, &str) = ("compression-type", "deflate");

/// A sink that is open to a scripted flumen source, which has given this much credit.
async fn scripted_source(credit: u64) -> (Box<dyn Sink>, Socket) {
    let world = World::new();
    let (mut port, mut sink) = (world.port(), world.sink(&[]).await);
    let server = async {
        let (mut socket, _) = port.accept().await.unwrap();
        read_pack(&mut socket).await.unwrap();
        let welcome = [pack(1, &[&hex(&format!("00 00 00 {HOP_META}"))]), message(CREDIT, &credit.to_le_bytes())];
        socket.write_all(&welcome.concat()).await.unwrap();
        socket
    };
    let (opened, socket) = tokio::join!(sink.open(), server);
    opened.unwrap();
    (sink, socket)
}

#[tokio::test(start_paused = true)]
async fn batches_arrive_packed_and_in_order_with_any_codec_however_the_bytes_are_cut() {
    let batch = |number: u64| {
        let lines = format!("line of batch {number}\n").repeat([4000, 1, 0, 50][number as usize % 4]);
        Batch::from_lines(lines.into()).with_shared_headers([("file", "a.log")].into_iter().collect())
    };
    for (keys, codec) in [(&[][..], 0), (&[DEFLATE], 1), (&[DEFLATE, ("compression-level", "6")], 2)] {
        for buffer_bytes in [1, 7, 1 << 20].into_iter().filter(|&bytes| bytes > 1 || codec > 0) {
            let world = World::with_buffers(buffer_bytes);
            let mut source = world.source().await;
            let mut sink = world.open_sink(keys).await;
            assert_eq!(sink.pace(), Pace::Hop);
            let mut checkpoints = Vec::new();
            for number in 0..8 {
                checkpoints.push(send(&mut sink, number, batch(number)).await);
            }
            for (number, checkpoint) in (0..).zip(checkpoints) {
                let (offer, receipts) = source.next().await;
                assert!(matches!(&offer.events, Events::Packed(packed) if packed.parts()[0][1] == codec));
                assert_eq!((offer.stamp, offer.awaited), (Some(delivery(number, one("")).stamp), true));
                assert_eq!(describe(&offer.events.unpack().unwrap()), describe(&batch(number)));
                receipts.confirm();
                assert_eq!(fate(checkpoint).await, Ok(()));
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_is_confirmed_by_its_own_receipt_in_any_order() {
    let world = World::new();
    let mut source = world.source().await;
    let mut sink = world.open_sink(&[]).await;
    let (mut first, second) = (send(&mut sink, 0, one("a")).await, send(&mut sink, 1, one("b")).await);
    let (_, receipts) = source.next().await;
    source.confirm().await;
    assert_eq!(fate(second).await, Ok(()));
    assert!((&mut first).now_or_never().is_none());
    receipts.confirm();
    assert_eq!(fate(first).await, Ok(()));
}

#[tokio::test(start_paused = true)]
async fn neither_idleness_nor_a_full_channel_times_out() {
    let world = World::new();
    let mut source = world.source().await;
    let mut sink = world.open_sink(&[("request-timeout", "1000")]).await;
    assert!(timeout(Duration::from_secs(100), sink.attention()).await.is_err());
    source.channel.has_room.send_replace(false);
    let big = || one(vec![b'x'; 500_000]);
    let checkpoints = [send(&mut sink, 0, big()).await, send(&mut sink, 1, big()).await];
    assert!(timeout(Duration::from_secs(100), sink.attention()).await.is_err());
    source.channel.has_room.send_replace(true);
    for checkpoint in checkpoints {
        source.confirm().await;
        assert_eq!(fate(checkpoint).await, Ok(()));
    }
}

#[tokio::test(start_paused = true)]
async fn credit_bounds_the_unconfirmed_batches_and_is_renewed() {
    let world = World::new();
    let mut source = world.source().await;
    let mut sink = world.open_sink(&[]).await;
    let mut checkpoints = Vec::new();
    for number in 0..3000 {
        checkpoints.push(send(&mut sink, number, one(number.to_string())).await);
    }
    pass(100.0).await;
    assert_eq!(source.offers.len(), 1024);
    for (number, checkpoint) in checkpoints.into_iter().enumerate() {
        assert_eq!(source.confirm().await.body(0), number.to_string().as_bytes());
        assert_eq!(fate(checkpoint).await, Ok(()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stopping_source_settles_what_it_put_and_declines_the_rest() {
    for (is_confirmed, first_fate) in [(true, Ok(())), (false, Err(ErrorKind::Retry))] {
        let world = World::new();
        let mut source = world.source().await;
        let mut sink = world.open_sink(&[DEFLATE]).await;
        let put = send(&mut sink, 0, one("put")).await;
        let (_, receipts) = source.next().await;
        source.channel.has_room.send_replace(false);
        let (waiting, unread) = (send(&mut sink, 1, one("waiting")).await, send(&mut sink, 2, one("unread")).await);
        pass(1.0).await;
        source.stop.cancel();
        source.channel.has_room.send_replace(true);
        pass(100.0).await;
        assert!(!source.task.is_finished());
        if is_confirmed {
            receipts.confirm()
        } else {
            drop(receipts)
        }

        assert_eq!(fate(put).await, first_fate);
        assert_eq!([fate(waiting).await, fate(unread).await], [Err(ErrorKind::Declined); 2]);
        assert_eq!(sink.attention().await.unwrap_err().to_string(), "cannot send to there:1: it is stopping");
        let late = sink.write(vec![delivery(3, one("late"))], &mut SetAside::default()).await;
        assert_eq!(late.unwrap_err().kind, ErrorKind::Declined);
        source.task.await.unwrap().unwrap();
        assert!(source.offers.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn when_a_source_vanishes_only_what_was_sent_and_not_acknowledged_is_in_doubt() {
    for (is_cut, noticed_after) in [(true, 0), (false, 20)] {
        let (mut sink, mut socket) = scripted_source(2).await;
        let mut checkpoints = Vec::new();
        for number in 0..3 {
            checkpoints.push(fate(send(&mut sink, number, one("a")).await));
        }
        for number in 0..2 {
            assert_eq!(read_message(&mut socket).await.unwrap().1, batch_message(number, one("a"))[9..]);
        }
        socket
            .write_all(&[message(200, b"from the future"), message(ACK, &1u64.to_le_bytes())].concat())
            .await
            .unwrap();
        let (_kept, began) = ((!is_cut).then_some(socket), Instant::now());
        let fates = futures_util::future::join_all(checkpoints).await;
        assert_eq!(fates, [Err(ErrorKind::Retry), Ok(()), Err(ErrorKind::Declined)]);
        assert_eq!(began.elapsed().as_secs(), noticed_after);
    }
}

#[tokio::test(start_paused = true)]
async fn an_acknowledgement_that_is_damaged_or_early_confirms_nothing() {
    let mut damaged = message(ACK, &1u64.to_le_bytes());
    damaged[9] = 0;
    for ack in [damaged, message(ACK, &1u64.to_le_bytes())] {
        let (mut sink, mut socket) = scripted_source(1).await;
        let (sent, unsent) = (send(&mut sink, 0, one("a")).await, send(&mut sink, 1, one("b")).await);
        read_message(&mut socket).await.unwrap();
        socket.write_all(&ack).await.unwrap();
        assert_eq!([fate(sent).await, fate(unsent).await], [Err(ErrorKind::Retry), Err(ErrorKind::Declined)]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_source_skips_unknown_messages_and_says_goodbye_to_bad_ones() {
    let mut damaged = batch_message(1, one("b"));
    *damaged.last_mut().unwrap() ^= 1;
    let bad_messages = [
        (damaged, "damaged"),
        (message(BATCH, &[0; 10]), "cut short"),
        (message(BATCH, &[9; 60]), "format 9"),
        (hex("ffffff7f 01 00000000"), "above the limit"),
    ];
    for (bad, reason) in bad_messages {
        let world = World::new();
        let mut source = world.source().await;
        let mut socket = hop_client(&world).await;
        let messages = [message(200, b"from the future"), batch_message(0, one("a")), bad, batch_message(2, one("c"))];
        socket.write_all(&messages.concat()).await.unwrap();
        assert_eq!(source.confirm().await.body(0), b"a");
        assert_eq!(read_message(&mut socket).await, Some((ACK, vec![0; 8])));
        let (kind, body) = read_message(&mut socket).await.unwrap();
        assert!(kind == GOODBYE && body[..8] == [0; 8] && String::from_utf8_lossy(&body).contains(reason), "{reason}");
        assert_eq!(read_message(&mut socket).await, None);
        assert!(source.offers.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn the_source_drops_a_sink_that_is_silent_or_ignores_its_credit() {
    let world = World::new();
    let source = world.source().await;
    let (mut silent, began) = (hop_client(&world).await, Instant::now());
    assert_eq!(read_message(&mut silent).await, None);
    assert_eq!(began.elapsed().as_secs(), 20);

    let mut greedy = hop_client(&world).await;
    greedy.write_all(&batch_message(0, one("a")).repeat(1100)).await.unwrap();
    pass(1.0).await;
    assert_eq!(source.offers.len(), 1024);
}

#[tokio::test(start_paused = true)]
async fn a_reset_waits_for_what_is_in_flight() {
    let world = World::new();
    let mut old = world.source().await;
    let mut sink = world.open_sink(&[("reset-connection-interval", "2")]).await;
    let first = send(&mut sink, 0, one("a")).await;
    let mut new = world.source().await;
    pass(3.0).await;
    let late_confirmation = async {
        pass(100.0).await;
        assert_eq!(new.stats.get(flumen_core::stats::OPEN_CONNECTIONS), 0);
        old.confirm().await;
    };
    let (second, ()) = tokio::join!(send(&mut sink, 1, one("b")), late_confirmation);
    assert_eq!(new.confirm().await.body(0), b"b");
    assert_eq!([fate(first).await, fate(second).await], [Ok(()); 2]);
    assert!(old.offers.is_empty());
}

#[tokio::test(start_paused = true)]
async fn each_connect_has_the_host_name_resolved_afresh() {
    let world = World::new();
    // A name that the machine could resolve, so that an address kept by the sink would show.
    let mut sink = world.sink(&[("hostname", "localhost"), ("reset-connection-interval", "2")]).await;
    assert!(sink.open().await.is_err());
    let _old = world.source().await;
    sink.open().await.unwrap();
    let mut moved = world.source().await;
    pass(3.0).await;
    let _checkpoint = send(&mut sink, 0, one("a")).await;
    assert_eq!(moved.confirm().await.body(0), b"a");
    assert_eq!(*world.dialed.lock(), ["localhost"; 3]);
}
