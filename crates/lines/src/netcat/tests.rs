use super::*;
use crate::stream::{End, Framing};
use crate::testing::{bodies, context, cut_anyhow};
use flumen_core::component::{Offer, Receipt, Receipts};
use flumen_core::settings::{Section, Settings};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

fn settings(keys: &[(&str, &str)]) -> Netcat {
    Netcat::read_checked(&mut Section::of([("bind", "127.0.0.1"), ("port", "0")].iter().chain(keys).copied())).unwrap()
}

fn lines(keys: &[(&str, &str)]) -> Lines {
    Lines::new(&settings(keys), context().stats, [127, 0, 0, 1].into())
}

#[test]
fn the_limit_counts_characters_and_only_the_long_line_is_skipped() {
    let text = format!("abc\nabcd\n\u{4e2d}\u{4e2d}\u{4e2d}\n\u{1f600}\u{1f600}\n{}\n\nz", "x".repeat(50));
    let read = |end| bodies(&cut_anyhow(|| lines(&[("max-line-length", "4")]), text.as_bytes(), end));
    let expected = ["abc", "\u{4e2d}\u{4e2d}\u{4e2d}", "", "z"].map(str::as_bytes);
    assert_eq!(read(End::Closed), expected);
    assert_eq!(read(End::Broken), expected[..3]);
}

#[test]
fn other_character_sets_become_utf_8() {
    let read = |encoding, text: &[u8]| bodies(&cut_anyhow(|| lines(&[("encoding", encoding)]), text, End::Closed));
    assert_eq!(read("GBK", b"\xd6\xd0\n\xff\nz"), ["\u{4e2d}", "\u{fffd}", "z"].map(str::as_bytes));
    assert_eq!(read("UTF-16", b"\xff\xfe\x0a\x4e\n\0"), ["\u{4e0a}".as_bytes()]);
    assert_eq!(read("utf-8", b"\xff\n"), [b"\xff"]);
}

#[test]
fn an_endless_line_holds_no_memory_and_gets_one_reply() {
    let (mut lines, mut text, mut replies) = (lines(&[]), Vec::new(), Vec::new());
    for _ in 0..100 {
        text.extend([0x80; 100_000]);
        replies.extend(lines.cut(&mut text, None).replies);
        assert!(text.capacity() < 10_000);
    }
    assert_eq!(replies, [(Reply::TooLong, 1)]);
}

/// Hands each offer to the test, to be confirmed by it.
struct Desk(mpsc::Sender<(usize, Receipts)>);

#[async_trait]
impl Intake for Desk {
    async fn offer(&self, offer: Offer) -> Receipt {
        let mut receipts = Receipts::default();
        let receipt = receipts.issue();
        self.0.send((offer.events.len(), receipts)).await.unwrap();
        receipt
    }

    fn keep_alive(&self) -> Duration {
        Duration::ZERO
    }
}

fn connect() -> (DuplexStream, mpsc::Receiver<(usize, Receipts)>) {
    let ((near, far), (desk, offers)) = (tokio::io::duplex(1024), mpsc::channel(1));
    let server = Server::new(settings(&[]), Pump::new(&context(), Arc::new(Desk(desk))), Stop::new());
    tokio::spawn(Arc::new(server).serve(Connection {
        stream: Box::new(far),
        peer: ([127, 0, 0, 1], 1).into(),
        port: 1,
    }));
    (near, offers)
}

#[tokio::test(start_paused = true)]
async fn lines_are_read_ahead_but_answered_only_once_they_are_confirmed() {
    let (mut sender, mut offers) = connect();
    let mut open = Vec::new();
    for text in ["a\nb\n", "c\n"] {
        sender.write_all(text.as_bytes()).await.unwrap();
        open.push(offers.recv().await.unwrap().1);
    }
    assert!(timeout(Duration::from_secs(60), sender.read_u8()).await.is_err());
    open.remove(0).confirm();
    drop(open);
    sender.shutdown().await.unwrap();
    offers.recv().await.unwrap().1.confirm();
    let mut replies = String::new();
    sender.read_to_string(&mut replies).await.unwrap();
    assert_eq!(replies, "OK\nOK\nFAILED: the agent is stopping\n");
}

#[tokio::test(start_paused = true)]
async fn a_sender_may_leave_its_replies_unread_until_it_has_sent_everything() {
    let (mut sender, mut offers) = connect();
    tokio::spawn(async move {
        while let Some((_, receipts)) = offers.recv().await {
            receipts.confirm();
        }
    });
    sender.write_all("line\n".repeat(100_000).as_bytes()).await.unwrap();
    sender.shutdown().await.unwrap();
    sleep(Duration::from_secs(600)).await;
    let mut replies = String::new();
    sender.read_to_string(&mut replies).await.unwrap();
    assert!(replies == "OK\n".repeat(100_000));
}
