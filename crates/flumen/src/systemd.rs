//! Tells systemd what the agent is doing. Without `NOTIFY_SOCKET` nothing here runs.

use flumen_config::Printable;
use flumen_core::limits::KIB;
use sd_notify::NotifyState::{self, ExtendTimeoutUsec, Ready, Reloading, Status, Stopping, Watchdog};
use std::convert::Infallible;
use std::ffi::OsStr;
use std::future::pending;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::OnceLock;
use std::time::Duration;
use tokio::time::sleep;

const SOCKET: &str = "NOTIFY_SOCKET";
/// For a systemd whose queue is full, as at a boot.
const PATIENCE: Duration = Duration::from_secs(5);
const LOOK_PERIOD: Duration = Duration::from_secs(1);
/// From the last sign of progress.
const EXTENSION: Duration = Duration::from_secs(60);
/// Between two looks. Log lines and the looks themselves come to less.
const LEAST_PROGRESS_BYTES: u64 = 32 * KIB as u64;

struct Systemd {
    address: io::Result<SocketAddr>,
    watchdog: Option<Duration>,
}

static SYSTEMD: OnceLock<Systemd> = OnceLock::new();

/// Takes systemd's variables out of the environment, where the agent's children would find them. That is why the
/// library, which looks there each time, does not do the sending. Must run before any thread starts.
#[expect(unsafe_code, reason = "removes environment variables")]
pub fn take_variables() {
    let Some(socket) = std::env::var_os(SOCKET) else { return };
    // SAFETY: the process has one thread.
    let watchdog = unsafe {
        std::env::remove_var(SOCKET);
        sd_notify::watchdog_enabled_and_unset_env()
    };
    SYSTEMD.get_or_init(|| Systemd { address: address(&socket), watchdog: watchdog.filter(|it| !it.is_zero()) });
}

fn address(socket: &OsStr) -> io::Result<SocketAddr> {
    match socket.as_encoded_bytes() {
        [b'@', name @ ..] => SocketAddr::from_abstract_name(name),
        _ => SocketAddr::from_pathname(socket),
    }
}

pub fn ready(status: &str) {
    notify(status, &[Ready]);
}

pub fn reloading() {
    notify("reloading", &Vec::from_iter([Reloading].into_iter().chain(NotifyState::monotonic_usec_now())));
}

/// From now on systemd counts towards SIGKILL, which must not come before the agent's own `limit`.
pub fn stopping(limit: Duration) {
    notify("stopping", &[Stopping, extension(limit)]);
}

pub fn status(status: &str) {
    notify(status, &[]);
}

fn notify(status: &str, states: &[NotifyState]) {
    if let Some(systemd) = SYSTEMD.get() {
        systemd.send(&[states, &[Status(&Printable(status).to_string())]].concat());
    }
}

fn extension(time: Duration) -> NotifyState<'static> {
    ExtendTimeoutUsec(time.as_micros().try_into().unwrap_or(u32::MAX))
}

/// For the main thread to await. It needs a worker for each round, and no flow, disk or server.
pub async fn feed_watchdog() -> Infallible {
    let Some(systemd @ Systemd { watchdog: Some(limit), .. }) = SYSTEMD.get() else { return pending().await };
    loop {
        if tokio::spawn(sleep(*limit / 3)).await.is_ok() {
            systemd.send(&[Watchdog]);
        }
    }
}

/// Keeps a start or a reload from timing out while it reads or writes files, as a recovery does.
pub async fn extending<T>(work: impl Future<Output = T>) -> T {
    let extend = async {
        match SYSTEMD.get() {
            Some(systemd) => systemd.extend_while_growing(file_bytes).await,
            None => pending().await,
        }
    };
    tokio::select! {
        done = work => done,
        never = extend => match never {},
    }
}

/// What the process has read and written so far.
fn file_bytes() -> u64 {
    let counts = std::fs::read_to_string("/proc/self/io").unwrap_or_default();
    counts.lines().filter_map(|line| line.split_once("char: ")?.1.parse::<u64>().ok()).sum()
}

impl Systemd {
    async fn extend_while_growing(&self, mut bytes: impl FnMut() -> u64) -> Infallible {
        let mut before = bytes();
        loop {
            sleep(LOOK_PERIOD).await;
            let now = bytes();
            if now >= std::mem::replace(&mut before, now) + LEAST_PROGRESS_BYTES {
                self.send(&[extension(EXTENSION)]);
            }
        }
    }

    fn send(&self, states: &[NotifyState]) {
        let message: String = states.iter().map(|state| format!("{state}\n")).collect();
        let send = || {
            let socket = UnixDatagram::unbound()?;
            socket.set_write_timeout(Some(PATIENCE))?;
            socket.send_to_addr(message.as_bytes(), self.address.as_ref().map_err(io::Error::kind)?)
        };
        if let Err(error) = send() {
            log::warn!("cannot notify systemd through ${SOCKET}: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn time_is_extended_only_after_progress() {
        let name = format!("@flumen-test-{}", fastrand::u64(..));
        let socket = UnixDatagram::bind_addr(&address(name.as_ref()).unwrap()).unwrap();
        socket.set_nonblocking(true).unwrap();
        let systemd = Systemd { address: address(name.as_ref()), watchdog: None };
        let mut totals = [0, 1 << 20, (1 << 20) + 200, 2 << 20, 2 << 20].into_iter();
        let extending = systemd.extend_while_growing(|| totals.next().unwrap());
        tokio::time::timeout(LOOK_PERIOD.mul_f64(4.5), extending).await.unwrap_err();

        let mut buffer = [0; 100];
        let heard = std::iter::from_fn(|| socket.recv(&mut buffer).ok().map(|length| buffer[..length].to_vec()));
        assert_eq!(Vec::from_iter(heard), [b"EXTEND_TIMEOUT_USEC=60000000\n"; 2]);
    }

    #[test]
    fn writing_a_file_is_progress() {
        let before = file_bytes();
        io::Write::write_all(&mut tempfile::tempfile().unwrap(), &[0; LEAST_PROGRESS_BYTES as usize]).unwrap();
        assert!(file_bytes() >= before + LEAST_PROGRESS_BYTES);
    }
}
