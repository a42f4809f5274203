//! Reads a zlib stream, and carries TLS inside one.

use crate::avro::pack::Storer;
use crate::input::closed;
use crate::invalid;
use bytes::{Buf, Bytes};
use flate2::{Decompress, FlushDecompress, Status};
use flumen_core::env::Stream;
use flumen_core::limits::KIB;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader, ReadBuf};

/// Inflating this much takes some tens of microseconds, so it need not leave the async worker.
const STEP_BYTES: usize = 16 * KIB;

pub struct Inflater {
    state: Decompress,
    plain: Vec<u8>,
    read: usize,
    /// The last step filled `plain`, so the next may give bytes without new input.
    may_have_more: bool,
    ended: bool,
}

impl Default for Inflater {
    fn default() -> Self {
        let plain = Vec::with_capacity(STEP_BYTES);
        Self { state: Decompress::new(true), plain, read: 0, may_have_more: false, ended: false }
    }
}

impl Inflater {
    pub fn has_bytes(&self) -> bool {
        self.read < self.plain.len()
    }

    pub fn consume(&mut self, count: usize) {
        self.read += count;
    }

    /// Empty at the proper end of the stream. Safe to cancel.
    pub async fn peek(&mut self, socket: &mut BufReader<impl AsyncRead + Unpin>) -> io::Result<&[u8]> {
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

/// Flume 1.10 and later put zlib outside TLS. Ciphertext does not shrink, so it is written in stored blocks.
pub struct Tunnel {
    socket: BufReader<Box<dyn Stream>>,
    inflater: Inflater,
    storer: Storer,
    unsent: Bytes,
}

impl Tunnel {
    pub fn through(stream: Box<dyn Stream>) -> Box<dyn Stream> {
        let socket = BufReader::with_capacity(2 * STEP_BYTES, stream);
        Box::new(Self { socket, inflater: Inflater::default(), storer: Storer::default(), unsent: Bytes::new() })
    }

    fn poll_send(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(context, &self.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                count => self.unsent.advance(count),
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Tunnel {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { socket, inflater, .. } = self.get_mut();
        let bytes = ready!(pin!(inflater.peek(socket)).poll(context))?;
        let count = bytes.len().min(into.remaining());
        into.put_slice(&bytes[..count]);
        inflater.consume(count);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Tunnel {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_send(context))?;
        self.unsent = self.storer.wrap(bytes).into();
        // TLS does not flush an alert, so what can go now must go now.
        let _ = self.poll_send(context)?;
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(context))?;
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
