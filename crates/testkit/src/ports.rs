//! Loopback ports that stay ours while nothing listens on them.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::ops::Range;
use std::sync::Mutex;

use socket2::{Domain, Socket, Type};

/// Below Linux's ephemeral range, so that no outgoing connection takes a port while its server restarts.
const PORTS: Range<u16> = 21_000..32_000;
/// Processes divide the ports in blocks, each guarded by a lock file.
const BLOCK: u16 = 50;

struct Claimed {
    unused: Range<u16>,
    locks: Vec<File>,
}

static CLAIMED: Mutex<Claimed> = Mutex::new(Claimed { unused: 0..0, locks: Vec::new() });

/// A port that no other test, in this process or another, is given until this process ends.
pub fn free_port() -> u16 {
    free_ports(1)
}

/// The first of `count` consecutive free ports.
pub fn free_ports(count: u16) -> u16 {
    assert!(count <= BLOCK, "at most {BLOCK} consecutive ports can be had");
    let mut claimed = CLAIMED.lock().unwrap();
    loop {
        if claimed.unused.len() < count.into() {
            let (first, lock) = claim_block();
            claimed.unused = first..first + BLOCK;
            claimed.locks.push(lock);
        }
        let first = claimed.unused.start;
        claimed.unused.start += count;
        if (first..first + count).all(is_free) {
            return first;
        }
    }
}

/// Binds without listening: a child that another thread forks just now holds the socket for a moment, and only a
/// listening one would keep the port's real user out.
fn is_free(port: u16) -> bool {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).expect("create a socket");
    socket.set_reuse_address(true).expect("set SO_REUSEADDR");
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], port)).into()).is_ok()
}

fn claim_block() -> (u16, File) {
    let dir = std::env::temp_dir().join(format!("flumen-test-ports-{}", rustix::process::getuid().as_raw()));
    fs::create_dir_all(&dir).expect("create the folder of port locks");
    let mut blocks: Vec<u16> = PORTS.step_by(BLOCK.into()).collect();
    fastrand::shuffle(&mut blocks);
    let claim = |first: u16| {
        let lock = File::create(dir.join(first.to_string())).expect("create a port lock");
        lock.try_lock().ok().map(|()| (first, lock))
    };
    blocks.into_iter().find_map(claim).expect("every block of test ports is taken")
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;

    #[test]
    fn ports_are_distinct_and_can_be_bound() {
        let listeners: Vec<_> = (0..3 * BLOCK).map(|_| TcpListener::bind(("127.0.0.1", free_port()))).collect();
        assert!(listeners.iter().all(Result::is_ok));
    }
}
