//! Delivers to another flumen agent, with many batches in flight.

use crate::hop::{Control, Greeting, Message, Sealed, Told, next_marks, next_report};
use crate::input::{self, Input, Output};
use crate::sender::{self};
use crate::{HEAVY_BYTES, invalid, work};
use flumen_core::batch::Codec;
use flumen_core::component::{Checkpoint, Context, Delivery};
use flumen_core::env::{self, Task};
use flumen_core::limits::{MAX_RPC_REPLY_BYTES, MIB};
use flumen_core::marks::Asking;
use flumen_core::stats::{Neighbour, Peer, Stats, Wait};
use flumen_core::watch::Watch;
use flumen_core::{Address, Error, ErrorKind, Result};
use futures_util::{StreamExt, stream};
use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

/// The batches that are packed at once, ahead of the socket.
const PACKERS: usize = 4;
/// Without a codec, packing is only a checksum, which costs less than a change of threads.
const HEAVY_UNCOMPRESSED_BYTES: usize = MIB;

pub struct Hop {
    queue: mpsc::UnboundedSender<Delivery>,
    flight: Watch<Flight>,
    /// The fates of the batches written since the last checkpoint.
    written: Vec<oneshot::Receiver<Result<()>>>,
    stats: Stats,
    address: String,
    _connection: Task,
}

/// What the sink and the two directions of its connection share. Batches are numbered as they are written.
#[derive(Default)]
struct Flight {
    unacknowledged: BTreeMap<u64, (oneshot::Sender<Result<()>>, Wait)>,
    written: u64,
    /// No byte has been sent of this batch or a later one.
    sent: u64,
    credit: u64,
    /// Once the source has asked for marks.
    asking: Option<Asking>,
    /// Why the connection ended.
    end: Option<Error>,
}

impl Hop {
    pub fn start(
        mut input: Input,
        output: Output,
        greeting: Greeting,
        codec: Codec,
        context: Context,
        to: &Address,
    ) -> Self {
        let (doing, stats, address) = (sender::sending(to), context.stats.clone(), to.to_string());
        let receiver = stats.neighbour(address.clone());
        input.patience = greeting.patience;
        let ((queue, queued), flight) = (mpsc::unbounded_channel(), Watch::new(Flight::default()));
        let mut ending =
            Ending { flight: flight.clone(), declined_from: u64::MAX, cause: "the connection was dropped".into() };
        let connection = env::spawn(async move {
            let flight = ending.flight.clone();
            // After a failed write the last acknowledgements may still be readable, so only reading ends it.
            let sending = async {
                let _ = send(output, queued, &flight, greeting, codec, &context).await;
                std::future::pending().await
            };
            let heard = tokio::select! {
                biased;
                heard = listen(input, &flight, &receiver, &context) => heard,
                never = sending => never,
            };
            let (declined_from, why) = heard.unwrap_or_else(|error| (u64::MAX, error.to_string()));
            ending.set(declined_from, format!("{doing}: {why}"));
        });
        Self { queue, flight, written: Vec::new(), stats, address, _connection: connection }
    }

    /// Only queues. The agent bounds the bytes that are written and not yet confirmed.
    pub fn write(&mut self, deliveries: Vec<Delivery>) -> Result<()> {
        let flight = &mut *self.flight.lock();
        if let Some(end) = &flight.end {
            return Err(Error::new(ErrorKind::Declined, end));
        }
        for delivery in deliveries {
            let (fate, written) = oneshot::channel();
            let wait = self.stats.waiting(Peer::NextAgent, "a confirmation", &self.address);
            flight.unacknowledged.insert(flight.written, (fate, wait));
            flight.written += 1;
            self.written.push(written);
            // If sending has failed, the end of the connection declines the batch.
            let _ = self.queue.send(delivery);
        }
        Ok(())
    }

    pub fn checkpoint(&mut self) -> Checkpoint {
        let written = std::mem::take(&mut self.written);
        Box::pin(async move {
            let (mut failure, mut all_declined) = (None, true);
            for fate in written {
                let fate = fate.await.unwrap_or_else(|_| Err(Error::retry("the connection was dropped")));
                all_declined &= fate.as_ref().is_err_and(|error| error.kind == ErrorKind::Declined);
                failure = failure.or(fate.err());
            }
            failure.map_or(Ok(Vec::new()), |error| Err(if all_declined { error } else { Error::retry(error) }))
        })
    }

    /// Waits until every batch is acknowledged.
    pub async fn settled(&self) -> Result<()> {
        self.end_once(|flight| flight.unacknowledged.is_empty()).await.map_or(Ok(()), Err)
    }

    /// Waits for the connection to end. Safe to cancel.
    pub async fn ended(&self) -> Error {
        self.end_once(|flight| flight.end.is_some()).await.expect("it has ended")
    }

    async fn end_once(&self, condition: impl FnMut(&Flight) -> bool) -> Option<Error> {
        self.flight.wait_for(condition).await;
        self.flight.lock().end.clone()
    }
}

/// Gives each batch that is left its fate, however the connection's task ends.
struct Ending {
    flight: Watch<Flight>,
    declined_from: u64,
    cause: String,
}

impl Ending {
    fn set(&mut self, declined_from: u64, cause: String) {
        (self.declined_from, self.cause) = (declined_from, cause);
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        self.flight.update(|flight| {
            for (number, (fate, _)) in std::mem::take(&mut flight.unacknowledged) {
                let is_declined = number >= flight.sent.min(self.declined_from);
                let kind = if is_declined { ErrorKind::Declined } else { ErrorKind::Retry };
                let _ = fate.send(Err(Error::new(kind, &self.cause)));
            }
            flight.end = Some(Error::retry(&self.cause));
        });
    }
}

/// Packs and sends the batches in order, with the sink's reports, and heartbeats whenever it has to wait.
async fn send(
    mut output: Output,
    mut queued: mpsc::UnboundedReceiver<Delivery>,
    flight: &Watch<Flight>,
    greeting: Greeting,
    codec: Codec,
    Context { env, stats, .. }: &Context,
) -> io::Result<()> {
    let heavy_bytes = if codec == Codec::None { HEAVY_UNCOMPRESSED_BYTES } else { HEAVY_BYTES };
    let seal = |Delivery { stamp, events }| {
        work(env, events.held_bytes() > heavy_bytes, move || Sealed::new(stamp, events.pack(codec)))
    };
    let mut sealed = pin!(stream::poll_fn(|context| queued.poll_recv(context)).map(seal).buffered(PACKERS));
    let (mut told, mut told_sheet, mut told_marks) = (0, 0, Told::default());
    loop {
        let next = async {
            flight.wait_for(|flight| flight.sent < flight.credit).await;
            sealed.next().await
        };
        let marks = async {
            flight.wait_for(|flight| flight.asking.is_some()).await;
            next_marks(stats, &mut told_marks).await
        };
        let control = tokio::select! {
            biased;
            marks = marks => marks,
            report = next_report(stats, &mut told) => report,
            sheet = stats.next_sheet(&mut told_sheet) => Control::Sheet(sheet),
            next = timeout(greeting.heartbeat(), next) => match next {
                Ok(Some(batch)) => {
                    flight.lock().sent += 1;
                    input::send(&mut output, batch.as_buf()).await?;
                    continue;
                }
                Ok(None) => return Ok(()),
                Err(_) => Control::Heartbeat,
            },
        };
        let mut bytes = Vec::new();
        control.put(&mut bytes);
        input::send(&mut output, &bytes[..]).await?;
    }
}

/// Reads the source's answers up to its goodbye, and returns what that says.
async fn listen(
    mut input: Input,
    flight: &Watch<Flight>,
    receiver: &Neighbour,
    Context { env, stats, .. }: &Context,
) -> io::Result<(u64, String)> {
    loop {
        match Message::read(&mut input, MAX_RPC_REPLY_BYTES, env).await? {
            Message::Control(Control::Ack(number)) => {
                if number >= flight.lock().sent {
                    return Err(invalid("it acknowledged a batch that was not sent"));
                }
                if let Some((fate, _)) = flight.update(|flight| flight.unacknowledged.remove(&number)) {
                    let _ = fate.send(Ok(()));
                }
            }
            Message::Control(Control::Credit(below)) => flight.update(|flight| flight.credit = below),
            Message::Control(Control::Report(report)) => receiver.reported(report),
            Message::Control(Control::Goodbye { declined_from, reason }) => return Ok((declined_from, reason)),
            Message::Control(Control::Ask) => flight.update(|flight| flight.asking = Some(Asking::new(stats))),
            Message::Control(Control::Heartbeat | Control::Marks(_) | Control::Sheet(_))
            | Message::Batch(..)
            | Message::Unknown => {}
        }
    }
}
