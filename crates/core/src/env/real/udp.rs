#![expect(unsafe_code, reason = "no safe library has recvmmsg and SO_MEMINFO")]

use crate::env::{DatagramSocket, Datagrams};
use crate::limits::{KIB, MIB};
use async_trait::async_trait;
use socket2::{Domain, SockRef, Socket, Type};
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, AsRawFd};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// What is asked of the kernel, which grants no more than `net.core.rmem_max`.
const BUFFER_BYTES: usize = 8 * MIB;
const SLOTS: usize = 64;
/// Holds any datagram. Not a power of two, or all slots would compete for the same lines of the cache.
const SLOT_BYTES: usize = 64 * KIB + 320;

type RawAddress = [u8; size_of::<libc::sockaddr_in6>()];

pub struct RealUdp {
    socket: UdpSocket,
    /// Only the pages that datagrams reach are ever resident.
    slots: Vec<u8>,
}

impl RealUdp {
    pub fn bind(address: SocketAddr) -> io::Result<Self> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM.nonblocking(), None)?;
        socket.set_recv_buffer_size(BUFFER_BYTES)?;
        socket.bind(&address.into())?;
        Ok(Self { socket: socket.into(), slots: vec![0; SLOTS * SLOT_BYTES] })
    }
}

#[async_trait]
impl DatagramSocket for RealUdp {
    async fn receive(&mut self, into: &mut Datagrams) -> io::Result<bool> {
        loop {
            match receive_many(&self.socket, &mut self.slots, into) {
                Ok(taken) => return Ok(taken == SLOTS),
                // Watched only while we wait. Otherwise each datagram would wake a thread, even while the source rests.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    // SAFETY: the borrow keeps the descriptor open.
                    let watched = unsafe { AsyncFd::register_with_interest(self.socket.as_fd(), Interest::READABLE) }?;
                    drop(watched.readable().await?);
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn address(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    fn buffer_bytes(&self) -> io::Result<usize> {
        SockRef::from(&self.socket).recv_buffer_size()
    }

    fn dropped(&self) -> io::Result<u32> {
        let mut figures = [0u32; libc::SK_MEMINFO_DROPS as usize + 1];
        let (socket, mut len) = (self.socket.as_raw_fd(), size_of_val(&figures) as libc::socklen_t);
        // SAFETY: the kernel writes at most `len` bytes.
        let code = unsafe {
            libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_MEMINFO, figures.as_mut_ptr().cast(), &mut len)
        };
        if code == 0 { Ok(figures[libc::SK_MEMINFO_DROPS as usize]) } else { Err(io::Error::last_os_error()) }
    }
}

fn receive_many(socket: &UdpSocket, slots: &mut [u8], into: &mut Datagrams) -> io::Result<usize> {
    let mut senders = [RawAddress::default(); SLOTS];
    let mut vectors = [libc::iovec { iov_base: std::ptr::null_mut(), iov_len: SLOT_BYTES }; SLOTS];
    // SAFETY: these are C structures, for which all zeros is valid.
    let mut messages: [libc::mmsghdr; SLOTS] = unsafe { std::mem::zeroed() };
    let places = slots.chunks_exact_mut(SLOT_BYTES).zip(&mut vectors).zip(&mut senders);
    for (message, ((slot, vector), sender)) in messages.iter_mut().zip(places) {
        vector.iov_base = slot.as_mut_ptr().cast();
        (message.msg_hdr.msg_iov, message.msg_hdr.msg_iovlen) = (vector, 1);
        (message.msg_hdr.msg_name, message.msg_hdr.msg_namelen) = (sender.as_mut_ptr().cast(), sender.len() as _);
    }
    // SAFETY: each message points to a slot and an address of the lengths that it gives, and all outlive the call.
    let count =
        unsafe { libc::recvmmsg(socket.as_raw_fd(), messages.as_mut_ptr(), SLOTS as _, 0, std::ptr::null_mut()) };
    let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
    for ((message, slot), sender) in messages[..count].iter().zip(slots.chunks_exact(SLOT_BYTES)).zip(senders) {
        into.push(&slot[..message.msg_len as usize], address(sender));
    }
    Ok(count)
}

/// Reads a `sockaddr_in` or a `sockaddr_in6`.
fn address(raw: RawAddress) -> SocketAddr {
    let [family_0, family_1, port_0, port_1, a, b, c, d, six @ .., _, _, _, _] = raw;
    let is_four = i32::from(u16::from_ne_bytes([family_0, family_1])) == libc::AF_INET;
    let ip = if is_four { IpAddr::from([a, b, c, d]) } else { IpAddr::from(six).to_canonical() };
    SocketAddr::new(ip, u16::from_be_bytes([port_0, port_1]))
}
