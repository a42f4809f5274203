//! The reading half of a connection, plain or zlib. Memory is taken only as bytes really come.

use crate::invalid;
use bytes::BufMut;
use flate2::{Decompress, FlushDecompress, Status};
use flumen_core::budget::{Budget, Share};
use flumen_core::env::Stream;
use flumen_core::limits::{KIB, MIB};
use std::io;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, ReadHalf, WriteHalf};
use tokio::time::{Instant, timeout};

const SOCKET_BUFFER_BYTES: usize = 8 * KIB;
/// Inflating this much takes some tens of microseconds, so it need not leave the async worker.
const INFLATE_STEP_BYTES: usize = 16 * KIB;
/// How much of a frame is budgeted before it has come, and for how long. A slower sender then goes on in small steps.
const STEP_BYTES: usize = MIB;
const LEASE: Duration = Duration::from_millis(250);
const SMALL_STEP_BYTES: usize = 32 * KIB;
/// While others wait for the budget, a sender may pause this long within a frame, and take this long over it.
const LONGEST_STALL: Duration = Duration::from_secs(5);
const LONGEST_FRAME: Duration = Duration::from_secs(60);

pub type Output = WriteHalf<Box<dyn Stream>>;
type Socket = BufReader<ReadHalf<Box<dyn Stream>>>;

pub struct Input {
    socket: Socket,
    zlib: Option<Inflater>,
    budget: Budget,
    /// How long the peer may be silent when it owes bytes.
    pub patience: Duration,
}

/// A request or message, whole or in part, with the budget that it holds.
#[derive(Default)]
pub struct Frame {
    pub bytes: Vec<u8>,
    pub share: Share,
    /// The time spent waiting for the peer.
    waited: Duration,
    is_slow: bool,
}

pub fn split(stream: Box<dyn Stream>, budget: Budget, patience: Duration) -> (Input, Output) {
    let (reader, writer) = tokio::io::split(stream);
    (Input { socket: BufReader::with_capacity(SOCKET_BUFFER_BYTES, reader), zlib: None, budget, patience }, writer)
}

impl Input {
    /// Waits, however long, for at least one byte. Safe to cancel.
    pub async fn peek(&mut self) -> io::Result<&[u8]> {
        let bytes = match &mut self.zlib {
            Some(zlib) => zlib.peek(&mut self.socket).await?,
            None => self.socket.fill_buf().await?,
        };
        if bytes.is_empty() { Err(closed()) } else { Ok(bytes) }
    }

    /// Reads a few bytes that go before or between the parts of a frame.
    pub async fn head<const N: usize>(&mut self, frame: &mut Frame) -> io::Result<[u8; N]> {
        let mut head = [0; N];
        let mut unfilled = &mut head[..];
        while !unfilled.is_empty() {
            self.wait(frame).await?;
            self.read_some(&mut unfilled).await?;
        }
        Ok(head)
    }

    /// Reads `count` more bytes into the frame. A frame that is read in one call gets a buffer of just its size.
    pub async fn extend(&mut self, frame: &mut Frame, count: usize) -> io::Result<()> {
        let end = frame.bytes.len() + count;
        let most_capacity = end.max(2 * frame.bytes.len());
        while frame.bytes.len() < end {
            self.wait(frame).await?;
            // An unusually long frame must bring some bytes before it is believed.
            let is_doubted = frame.is_slow || (frame.bytes.is_empty() && count > STEP_BYTES);
            let step_end = end.min(frame.bytes.len() + if is_doubted { SMALL_STEP_BYTES } else { STEP_BYTES });
            self.budget.cover(&mut frame.share, step_end).await;
            if frame.bytes.capacity() < step_end {
                let capacity = (2 * frame.bytes.capacity()).clamp(step_end, most_capacity);
                frame.bytes.reserve_exact(capacity - frame.bytes.len());
            }
            match timeout(LEASE, self.read_until_len(&mut frame.bytes, step_end)).await {
                Ok(result) => result?,
                Err(_) => {
                    frame.bytes.shrink_to(2 * frame.bytes.len());
                    frame.share.shrink_to(frame.bytes.len());
                    frame.waited += LEASE;
                    frame.is_slow = true;
                }
            }
        }
        Ok(())
    }

    /// Waits for the frame's next byte, unless the peer is gone or in the way of others.
    async fn wait(&mut self, frame: &mut Frame) -> io::Result<()> {
        let mut silence = Duration::ZERO;
        loop {
            if (silence >= LONGEST_STALL || frame.waited >= LONGEST_FRAME) && self.budget.is_held_up_by(&frame.share) {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "it sends too slowly while others wait"));
            }
            if self.zlib.as_ref().map_or(!self.socket.buffer().is_empty(), Inflater::has_bytes) {
                return Ok(());
            }
            if silence >= self.patience {
                return Err(crate::silent(self.patience));
            }
            let left = self.patience - silence;
            let (began, pause) = (Instant::now(), if frame.bytes.is_empty() { left } else { left.min(LONGEST_STALL) });
            match timeout(pause, self.peek()).await {
                Ok(result) => drop(result?),
                Err(_) => silence += pause,
            }
            if !frame.bytes.is_empty() {
                frame.waited += began.elapsed();
            }
        }
    }

    /// Safe to cancel.
    async fn read_until_len(&mut self, bytes: &mut Vec<u8>, len: usize) -> io::Result<()> {
        while bytes.len() < len {
            let missing = len - bytes.len();
            self.read_some(&mut (&mut *bytes).limit(missing)).await?;
        }
        Ok(())
    }

    async fn read_some(&mut self, into: &mut (impl BufMut + Send)) -> io::Result<()> {
        let count = match &mut self.zlib {
            Some(zlib) => {
                let bytes = zlib.peek(&mut self.socket).await?;
                let count = bytes.len().min(into.remaining_mut());
                into.put_slice(&bytes[..count]);
                zlib.read += count;
                count
            }
            // A large read goes past the socket's buffer, straight into the frame.
            None => self.socket.read_buf(into).await?,
        };
        if count == 0 { Err(closed()) } else { Ok(()) }
    }

    pub fn is_zlib(&self) -> bool {
        self.zlib.is_some()
    }

    pub fn begin_zlib(&mut self) {
        let plain = Vec::with_capacity(INFLATE_STEP_BYTES);
        self.zlib = Some(Inflater { state: Decompress::new(true), plain, read: 0, may_have_more: false, ended: false });
    }

    /// Reads the end of the zlib stream, if there is one. What follows is plain.
    pub async fn end_zlib(&mut self) -> io::Result<()> {
        let Some(mut zlib) = self.zlib.take() else { return Ok(()) };
        match crate::within(self.patience, zlib.peek(&mut self.socket)).await? {
            [] => Ok(()),
            _ => Err(invalid("its zlib stream goes on after the handshake")),
        }
    }

    /// Drops whatever comes, until the peer closes.
    pub async fn discard(&mut self) -> io::Result<()> {
        tokio::io::copy_buf(&mut self.socket, &mut tokio::io::sink()).await.map(drop)
    }
}

struct Inflater {
    state: Decompress,
    plain: Vec<u8>,
    read: usize,
    /// The last step filled `plain`, so the next may give bytes without new input.
    may_have_more: bool,
    ended: bool,
}

impl Inflater {
    fn has_bytes(&self) -> bool {
        self.read < self.plain.len()
    }

    /// Empty at the proper end of the stream. Safe to cancel.
    async fn peek(&mut self, socket: &mut Socket) -> io::Result<&[u8]> {
        while !self.has_bytes() && !self.ended {
            // A few bytes may inflate to megabytes, and other tasks must get their turn meanwhile.
            tokio::task::coop::consume_budget().await;
            if !self.may_have_more && socket.fill_buf().await?.is_empty() {
                return Err(closed());
            }
            self.plain.clear();
            self.read = 0;
            let before = self.state.total_in();
            let status = self.state.decompress_vec(socket.buffer(), &mut self.plain, FlushDecompress::None);
            self.ended = status.map_err(|_| invalid("its zlib stream is damaged"))? == Status::StreamEnd;
            self.may_have_more = self.plain.len() == self.plain.capacity();
            socket.consume((self.state.total_in() - before) as usize);
        }
        Ok(&self.plain[self.read..])
    }
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection")
}
