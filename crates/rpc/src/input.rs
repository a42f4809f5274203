//! The reading half of a connection, plain or zlib. Memory is taken only as bytes really come.

use crate::avro::zlib::Inflater;
use crate::invalid;
use bytes::{Buf, BufMut};
use flumen_core::budget::{Allowance, LONGEST_STALL, Share};
use flumen_core::env::Stream;
use flumen_core::limits::{KIB, MIB};
use flumen_core::retry::{silent, within};
use std::io;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf};
use tokio::time::{Instant, timeout};

const SOCKET_BUFFER_BYTES: usize = 8 * KIB;
/// How much of a frame is budgeted before it has come, and for how long. A slower sender then goes on in small steps.
const STEP_BYTES: usize = MIB;
const LEASE: Duration = Duration::from_millis(250);
const SMALL_STEP_BYTES: usize = 32 * KIB;

pub type Output = WriteHalf<Box<dyn Stream>>;
type Socket = BufReader<ReadHalf<Box<dyn Stream>>>;

pub struct Input {
    socket: Socket,
    zlib: Option<Inflater>,
    allowance: Allowance,
    /// How long the peer may be silent when it owes bytes.
    pub patience: Duration,
}

/// A request or message, whole or in part, with its share of the allowance.
#[derive(Default)]
pub struct Frame {
    pub bytes: Vec<u8>,
    pub share: Share,
    /// The time spent waiting for the peer.
    waited: Duration,
    is_slow: bool,
}

pub fn split(stream: Box<dyn Stream>, allowance: Allowance, patience: Duration) -> (Input, Output) {
    let (reader, writer) = tokio::io::split(stream);
    (Input { socket: BufReader::with_capacity(SOCKET_BUFFER_BYTES, reader), zlib: None, allowance, patience }, writer)
}

/// TLS holds back what it could not write at once, until it is flushed.
pub async fn send(output: &mut Output, mut bytes: impl Buf) -> io::Result<()> {
    output.write_all_buf(&mut bytes).await?;
    output.flush().await
}

impl Input {
    /// Waits, however long, for at least one byte. Safe to cancel.
    pub async fn peek(&mut self) -> io::Result<&[u8]> {
        let bytes = match &mut self.zlib {
            Some(zlib) => zlib.peek(&mut self.socket).await,
            None => self.socket.fill_buf().await,
        };
        match bytes {
            Ok([]) => Err(closed()),
            // How TLS tells of a peer that closed without its goodbye.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(closed()),
            other => other,
        }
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
            self.allowance.cover(&mut frame.share, step_end).await?;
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
            if self.allowance.is_hogged(&frame.share, silence, frame.waited) {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "it sends too slowly while others wait"));
            }
            if self.zlib.as_ref().map_or(!self.socket.buffer().is_empty(), Inflater::has_bytes) {
                return Ok(());
            }
            if silence >= self.patience {
                return Err(silent(self.patience));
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
                zlib.consume(count);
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
        self.zlib = Some(Inflater::default());
    }

    /// Reads the end of the zlib stream, if there is one. What follows is plain.
    pub async fn end_zlib(&mut self) -> io::Result<()> {
        let Some(mut zlib) = self.zlib.take() else { return Ok(()) };
        match within(self.patience, zlib.peek(&mut self.socket)).await? {
            [] => Ok(()),
            _ => Err(invalid("its zlib stream goes on after the handshake")),
        }
    }

    /// Drops whatever comes, until the peer closes.
    pub async fn discard(&mut self) -> io::Result<()> {
        tokio::io::copy_buf(&mut self.socket, &mut tokio::io::sink()).await.map(drop)
    }
}

pub fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection")
}
