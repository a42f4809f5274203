//! The feed of a connection or a pipe: it reads blocks, and has them cut into events.

use crate::pump::{BLOCK_BYTES, Block, Feed, Pace, Pump};
use flumen_core::component::{Stop, until};
use flumen_core::limits::{KIB, MIB};
use futures_util::FutureExt;
use std::io;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, timeout};

/// What is read without a turn. An idle or waiting connection holds this, and its unfinished event.
const FIRST_BYTES: usize = 2 * KIB;
/// A sender takes what the kernel has for delivered, so a stopping source reads on: for more than the kernel holds,
/// unless it has to wait so long in all.
const AFTER_STOP: (usize, Duration) = (16 * MIB, Duration::from_millis(100));

pub trait Framing: Send + 'static {
    /// Takes the finished events off the start of the text, and at its end all that is left. What it leaves is bounded.
    fn cut(&mut self, text: &mut Vec<u8>, end: Option<End>) -> Block;

    /// Whether cutting so much must be kept off the async workers.
    fn is_heavy(&self, _bytes: usize) -> bool {
        false
    }

    /// Whether the sender may be waiting for a reply, so that there is nothing to gain by letting it get ahead.
    fn is_awaited(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The sender has said all that it meant to.
    Closed,
    /// By a reset, or because the agent stops.
    Broken,
}

/// Leaves the rest of the text in a buffer that is not much larger.
pub fn take_front(text: &mut Vec<u8>, len: usize) -> Vec<u8> {
    if len == 0 {
        text.shrink_to(2 * text.len() + FIRST_BYTES);
        return Vec::new();
    }
    let rest = text.split_off(len);
    std::mem::replace(text, rest)
}

pub struct Reader<'a, I, F> {
    input: I,
    /// `None` after the end.
    framing: Option<F>,
    text: Vec<u8>,
    pump: &'a Pump,
    stop: &'a Stop,
    after_stop: (usize, Duration),
    pace: Pace,
    /// What broke the input.
    pub result: io::Result<()>,
}

impl<'a, I: AsyncRead + Send + Unpin, F: Framing> Reader<'a, I, F> {
    pub fn new(input: I, framing: F, pump: &'a Pump, stop: &'a Stop) -> Self {
        let (framing, pace) = (Some(framing), Pace::default());
        Self { input, framing, text: Vec::new(), pump, stop, after_stop: AFTER_STOP, pace, result: Ok(()) }
    }

    async fn wait_for_bytes(&mut self) -> Option<End> {
        self.text.reserve(FIRST_BYTES);
        if let Some(read) = until(self.stop, self.input.read_buf(&mut self.text)).await {
            return self.end_of(read);
        }
        let ((bytes @ 1.., patience), began) = (self.after_stop, Instant::now()) else { return Some(End::Broken) };
        let read = timeout(patience, self.input.read_buf(&mut self.text)).await;
        self.after_stop = (bytes, patience.saturating_sub(began.elapsed()));
        read.map_or(Some(End::Broken), |read| self.end_of(read))
    }

    /// Reads what is there now, until the text is about so long.
    fn read_on(&mut self, len: usize) -> Option<End> {
        while self.text.len() < len {
            if self.text.len() == self.text.capacity() {
                self.text.reserve(len - self.text.len());
            }
            let read = self.input.read_buf(&mut self.text).now_or_never()?;
            if let Some(end) = self.end_of(read) {
                return Some(end);
            }
        }
        None
    }

    fn end_of(&mut self, read: io::Result<usize>) -> Option<End> {
        match read {
            Ok(count) => (count == 0).then_some(End::Closed),
            // Few senders end TLS as they should.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Some(End::Closed),
            Err(error) => {
                self.result = Err(error);
                Some(End::Broken)
            }
        }
    }
}

impl<I: AsyncRead + Send + Unpin, F: Framing> Feed for Reader<'_, I, F> {
    async fn next(&mut self) -> Option<Block> {
        let (mut framing, before) = (self.framing.take()?, self.text.len());
        self.pace.rest().await;
        let end = self.wait_for_bytes().await;
        let turn = Some(self.pump.turn().await);
        let end = end.or_else(|| self.read_on(before + BLOCK_BYTES));
        let read = self.text.len() - before;
        if self.stop.is_cancelled() {
            self.after_stop.0 = self.after_stop.0.saturating_sub(read);
        }
        if !framing.is_awaited() {
            self.pace.took(read);
        }

        let (is_heavy, mut text) = (framing.is_heavy(self.text.len()), std::mem::take(&mut self.text));
        let (block, framing, text) =
            self.pump.work(is_heavy, move || (framing.cut(&mut text, end), framing, text)).await;
        (self.framing, self.text) = (end.is_none().then_some(framing), text);
        Some(Block { turn, ..block })
    }
}
