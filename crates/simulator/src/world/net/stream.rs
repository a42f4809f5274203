//! One connection: two bounded pipes, whose packets take time to arrive.

use super::NetFault;
use crate::world::World;
use crate::world::host::{Crash, Process};
use flumen_core::env::Stream;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Instant, Sleep};

pub struct Connection {
    world: World,
    /// The host and process at each end.
    owners: [(String, Arc<Process>); 2],
    /// Each end writes to the pipe of its own index.
    pipes: Mutex<[Pipe; 2]>,
}

struct Pipe {
    /// Each with the time at which it arrives.
    packets: VecDeque<(Instant, Packet)>,
    /// How many more bytes the buffers take.
    room: usize,
    latency: Duration,
    /// Nothing that is sent from now on arrives sooner.
    not_before: Instant,
    /// Nothing that is sent from now on arrives at all.
    silent: bool,
    /// The writer has closed its socket.
    closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
    /// The writer of the other pipe, while that is full.
    awaits_reset: Option<Waker>,
}

#[derive(PartialEq)]
enum Packet {
    Data(Vec<u8>),
    End,
    Reset,
}

impl Connection {
    pub fn new(world: &World, owners: [(&str, &Arc<Process>); 2]) -> Arc<Self> {
        let mut rng = world.rng();
        let pipes = [(); 2].map(|()| Pipe {
            packets: VecDeque::new(),
            room: [1 << 10, 16 << 10, 256 << 10][rng.usize(..3)],
            latency: Duration::from_millis([0, 1, 3, 20][rng.usize(..4)]),
            not_before: Instant::now(),
            silent: false,
            closed: false,
            reader: None,
            writer: None,
            awaits_reset: None,
        });
        let owners = owners.map(|(host, process)| (host.into(), process.clone()));
        Arc::new(Self { world: world.clone(), owners, pipes: Mutex::new(pipes) })
    }

    pub fn ends(self: &Arc<Self>) -> [Box<dyn Stream>; 2] {
        [0, 1].map(|end| {
            let timers = [(); 2].map(|()| Box::pin(tokio::time::sleep(Duration::ZERO)));
            Box::new(SimStream { connection: self.clone(), end, timers }) as _
        })
    }

    pub fn hang_up(&self, process: &Arc<Process>, crash: Crash) {
        for end in (0..2).filter(|&end| Arc::ptr_eq(&self.owners[end].1, process)) {
            let pipe = &mut self.pipes.lock()[end];
            pipe.lose_some_in_flight(&self.world);
            pipe.silent |= crash == Crash::PowerCut;
            pipe.send(Packet::Reset);
        }
    }

    /// Sends the bytes, with a fault before, within or after them.
    fn strike(&self, pipes: &mut [Pipe; 2], end: usize, bytes: &[u8], fault: NetFault) {
        let mut rng = self.world.fork_rng();
        let passes = [0, rng.usize(..=bytes.len()), bytes.len()][rng.usize(..3)];
        let (from, to) = (&self.owners[end].0, &self.owners[1 - end].0);
        log::info!(target: "simulator", "{from} to {to}: {fault:?} after {passes} of {} bytes", bytes.len());
        pipes[end].send(Packet::Data(bytes[..passes].into()));
        let spared = rng.usize(..4);
        for (index, pipe) in pipes.iter_mut().enumerate() {
            match fault {
                NetFault::Cut => pipe.send(Packet::Reset),
                _ if index == spared => {}
                NetFault::Delay(delay) => pipe.not_before = pipe.not_before.max(Instant::now() + delay),
                NetFault::Silence => pipe.silent = true,
            }
        }
        pipes[end].send(Packet::Data(bytes[passes..].into()));
    }
}

impl Pipe {
    fn send(&mut self, packet: Packet) {
        match &packet {
            Packet::Data(bytes) if bytes.is_empty() => return,
            Packet::Data(bytes) => self.room -= bytes.len(),
            Packet::End | Packet::Reset => {}
        }
        if !self.silent && self.reset_at().is_none() {
            self.not_before = self.not_before.max(Instant::now() + self.latency);
            self.packets.push_back((self.not_before, packet));
            self.reader.take().into_iter().chain(self.awaits_reset.take()).for_each(Waker::wake);
        }
    }

    fn reset_at(&self) -> Option<Instant> {
        self.packets.back().filter(|(_, packet)| *packet == Packet::Reset).map(|(arrival, _)| *arrival)
    }

    /// What has not arrived may never have left its sender's buffer.
    fn lose_some_in_flight(&mut self, world: &World) {
        if self.reset_at().is_none() {
            let arrived = self.packets.partition_point(|(arrival, _)| *arrival <= Instant::now());
            self.packets.truncate(world.rng().usize(arrived..=self.packets.len()));
        }
    }
}

struct SimStream {
    connection: Arc<Connection>,
    end: usize,
    /// For the reader, and for the writer.
    timers: [Pin<Box<Sleep>>; 2],
}

impl SimStream {
    fn is_dead(&self) -> bool {
        self.connection.owners[self.end].1.is_dead()
    }
}

fn poll_until(timer: &mut Pin<Box<Sleep>>, moment: Instant, context: &mut Context<'_>) -> Poll<()> {
    if moment <= Instant::now() {
        return Poll::Ready(());
    }
    timer.as_mut().reset(moment);
    timer.as_mut().poll(context)
}

impl AsyncRead for SimStream {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if self.is_dead() {
            return Poll::Pending;
        }
        let Self { connection, end, timers } = self.get_mut();
        let pipe = &mut connection.pipes.lock()[1 - *end];
        pipe.reader = Some(context.waker().clone());
        let Some((arrival, packet)) = pipe.packets.front_mut() else { return Poll::Pending };
        ready!(poll_until(&mut timers[0], *arrival, context));
        let bytes = match packet {
            Packet::Data(bytes) => bytes,
            Packet::End => return Poll::Ready(Ok(())),
            Packet::Reset => return Poll::Ready(Err(ErrorKind::ConnectionReset.into())),
        };
        let mut rng = connection.world.rng();
        let len = if rng.u8(..4) == 0 { rng.usize(1..=bytes.len()) } else { bytes.len() }.min(buffer.remaining());
        buffer.put_slice(bytes.drain(..len).as_slice());
        pipe.room += len;
        if bytes.is_empty() {
            pipe.packets.pop_front();
        }
        pipe.writer.take().into_iter().for_each(Waker::wake);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for SimStream {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.is_dead() {
            return Poll::Pending;
        }
        let Self { connection, end, timers } = self.get_mut();
        let (end, mut pipes) = (*end, connection.pipes.lock());
        if pipes[1 - end].closed && !pipes[end].silent {
            pipes[1 - end].send(Packet::Reset);
        }
        if pipes[1 - end].reset_at().is_some_and(|arrival| poll_until(&mut timers[1], arrival, context).is_ready()) {
            return Poll::Ready(Err(ErrorKind::BrokenPipe.into()));
        }
        if pipes[end].room == 0 {
            pipes[end].writer = Some(context.waker().clone());
            pipes[1 - end].awaits_reset = Some(context.waker().clone());
            return Poll::Pending;
        }
        let bytes = &bytes[..bytes.len().min(pipes[end].room)];
        connection.world.record(("send", end, bytes));
        match connection.world.due_net_fault() {
            Some(fault) => connection.strike(&mut pipes, end, bytes, fault),
            None => pipes[end].send(Packet::Data(bytes.into())),
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.is_dead() {
            self.connection.pipes.lock()[self.end].send(Packet::End);
        }
        Poll::Ready(Ok(()))
    }
}

impl Drop for SimStream {
    fn drop(&mut self) {
        if self.is_dead() {
            return;
        }
        let mut pipes = self.connection.pipes.lock();
        let unread =
            matches!(pipes[1 - self.end].packets.front(), Some((at, Packet::Data(_))) if *at <= Instant::now());
        let pipe = &mut pipes[self.end];
        pipe.closed = true;
        // Closing a socket with unread bytes resets the connection, and drops what was not sent yet.
        if unread {
            pipe.lose_some_in_flight(&self.connection.world);
        }
        pipe.send(if unread { Packet::Reset } else { Packet::End });
    }
}
