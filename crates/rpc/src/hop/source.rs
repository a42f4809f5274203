//! Serves the avro sink of another flumen agent.

use crate::avro::handshake::{Match, Request, Response};
use crate::avro::pack::{self, Deflater};
use crate::hop::{Control, Greeting, MAX_BODY_BYTES, Message, next_report};
use crate::input::{Input, Output};
use crate::server::Server;
use crate::{avro, invalid};
use flumen_core::component::{Offer, Receipt, Stop, until};
use flumen_core::limits::MAX_OPEN_BATCHES;
use flumen_core::stats::{APPEND_BATCH_ACCEPTED, APPEND_BATCH_RECEIVED, CHANNEL_WRITE_FAIL, Neighbour};
use flumen_core::{ErrorKind, Events};
use flumen_formats::avro::binary::Reader;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

/// Credit is renewed in steps, not with each acknowledgement.
const CREDIT_STEP: u64 = MAX_OPEN_BATCHES / 8;

/// The greeting in a connection's first request, if that is a flumen agent's ping.
pub fn greeting(request: &[u8]) -> Option<Greeting> {
    let mut reader = Reader::new(request, 0);
    let greeting = Greeting::read(Request::read(&mut reader).ok()?.hop?)?;
    (avro::read_call(&mut reader).ok()? == avro::PING).then_some(greeting)
}

pub async fn serve(
    server: &Server,
    input: &mut Input,
    output: &mut Output,
    serial: u32,
    greeting: Greeting,
    peer: SocketAddr,
) -> io::Result<()> {
    let sender = server.context.stats.neighbour(peer.ip().to_canonical().to_string());
    let welcome = welcome(serial, greeting, input.is_zlib());
    input.patience = greeting.patience;

    let (receipts, due) = mpsc::unbounded_channel();
    let credit = AtomicU64::new(MAX_OPEN_BATCHES);
    // Also fires when a receipt fails, since only the goodbye can tell the sink of that.
    let ending = server.stop.child_token();
    let taking = async {
        match until(&ending, take(server, input, receipts, &credit, &sender)).await {
            None => Ok(None),
            // A sink that is still there hears what became of its batches.
            Some(Err(error)) if error.kind() == io::ErrorKind::InvalidData => Ok(Some(error)),
            Some(Err(error)) => Err(error),
        }
    };
    let acknowledging = async {
        server.send(output, &welcome).await?;
        acknowledge(server, output, due, &credit, greeting, &ending).await
    };
    let (fault, declined_from) = tokio::try_join!(biased; taking, acknowledging)?;

    let mut goodbye = Vec::new();
    let reason = fault.as_ref().map_or("it is stopping".into(), io::Error::to_string);
    Control::Goodbye { declined_from, reason }.put(&mut goodbye);
    server.send(output, &goodbye).await?;
    fault.map_or(Ok(()), Err)
}

/// The reply to the ping, which ends our zlib stream if there is one, and the first credit.
fn welcome(serial: u32, greeting: Greeting, is_zlib: bool) -> Vec<u8> {
    let hop = greeting.to_bytes();
    let response = Response { matched: Match::Both, server_text: None, server_hash: None, hop: Some(&hop) };
    let mut bytes = pack::write(serial, |out| response.put(out));
    if is_zlib {
        let mut zlib = Deflater::new(0);
        bytes = [zlib.wrap(&bytes), zlib.finish()].concat();
    }
    Control::Credit(MAX_OPEN_BATCHES).put(&mut bytes);
    bytes
}

/// Offers the batches in order, and hands on their receipts. Wherever it is cancelled, no receipt is lost.
async fn take(
    server: &Server,
    input: &mut Input,
    receipts: mpsc::UnboundedSender<(u64, Receipt)>,
    credit: &AtomicU64,
    sender: &Neighbour,
) -> io::Result<std::convert::Infallible> {
    input.end_zlib().await?;
    let (mut number, mut presence) = (0, None);
    loop {
        let (stamp, packed, mut until_put) = match Message::read(input, MAX_BODY_BYTES, &server.context.env).await? {
            Message::Batch(stamp, packed, share) => (stamp, packed, share),
            Message::Control(Control::Report(report)) => {
                sender.reported(report);
                continue;
            }
            Message::Control(Control::Marks(told)) => {
                server.roster.hear(&mut presence, told);
                continue;
            }
            Message::Control(Control::Sheet(sheet)) => {
                server.context.stats.hear_sheet(sheet);
                continue;
            }
            _ => continue,
        };
        until_put.end_reading();
        if number >= credit.load(Ordering::Relaxed) {
            return Err(invalid("a batch came without credit"));
        }
        let offer = Offer { events: Events::Packed(packed), stamp: Some(stamp), awaited: true };
        server.context.env.budget.admit_request(offer.events.plain_bytes())?;
        server.context.stats.add(APPEND_BATCH_RECEIVED, 1);
        sender.sent(offer.events.len());
        // This fails only along with `acknowledge`, which has the cause.
        let _ = receipts.send((number, server.intake.offer(offer).await));
        number += 1;
    }
}

/// Answers until every receipt has resolved and no more can come. Returns the number above the last batch in doubt.
async fn acknowledge(
    server: &Server,
    output: &mut Output,
    mut due: mpsc::UnboundedReceiver<(u64, Receipt)>,
    credit: &AtomicU64,
    greeting: Greeting,
    ending: &Stop,
) -> io::Result<u64> {
    let (mut open, mut is_taking) = (FuturesUnordered::new(), true);
    let (mut earned, mut declined_from) = (MAX_OPEN_BATCHES, 0);
    let (mut out, mut last_sent, mut told, mut has_asked) = (Vec::new(), Instant::now(), 0, false);
    while is_taking || !open.is_empty() {
        let mut resolved = None;
        tokio::select! {
            biased;
            report = next_report(&server.context.stats, &mut told) => report.put(&mut out),
            () = server.context.stats.marks().wait_for(|marks| marks.is_asked()), if !has_asked => {
                has_asked = true;
                Control::Ask.put(&mut out);
            }
            Some(first) = open.next() => resolved = Some(first),
            next = due.recv(), if is_taking => match next {
                Some((number, receipt)) => open.push(receipt.map(move |result| (number, result))),
                None => is_taking = false,
            },
            () = sleep_until(last_sent + greeting.heartbeat()) => Control::Heartbeat.put(&mut out),
        }
        // One checkpoint confirms many batches, and one write answers them all.
        while let Some((number, result)) = resolved {
            server.context.stats.add(if result.is_ok() { APPEND_BATCH_ACCEPTED } else { CHANNEL_WRITE_FAIL }, 1);
            match result {
                Ok(()) => {
                    Control::Ack(number).put(&mut out);
                    earned += 1;
                }
                Err(error) => {
                    ending.cancel();
                    if error.kind != ErrorKind::Declined {
                        declined_from = declined_from.max(number + 1);
                    }
                }
            }
            resolved = open.next().now_or_never().flatten();
        }
        if earned >= credit.load(Ordering::Relaxed) + CREDIT_STEP {
            credit.store(earned, Ordering::Relaxed);
            Control::Credit(earned).put(&mut out);
        }
        if !out.is_empty() {
            server.send(output, &std::mem::take(&mut out)).await?;
            last_sent = Instant::now();
        }
    }
    Ok(declined_from)
}
