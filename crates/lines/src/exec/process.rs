//! A command and all its children, which never outlive the agent.

use flumen_core::Error;
use flumen_core::limits::MIB;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;
use tokio::net::unix::pipe::Receiver;
use tokio::time::{sleep, timeout};

/// Waits for its input to close, which it does however the agent ends, and then ends its process group.
/// Linux's own signal at a parent's death would reach the command, but not the rest of a pipeline.
const GUARD: &str = "trap '' TERM HUP; read -r nothing; kill -s TERM 0; sleep 2; kill -s KILL 0";

pub struct Process {
    /// Its input stays open, as under Flume: `ssh` and `nc` would take the end of it for a sign to leave.
    command: Mutex<Child>,
    group: Group,
}

/// By its leader, the guard. Until that is reaped, no other group can get its id.
struct Group(Child);

impl Process {
    /// Blocks.
    pub fn start(words: &[&str], variables: &BTreeMap<String, String>, keeps_errors: bool) -> io::Result<Self> {
        let mut guard = Command::new("/bin/sh");
        guard.args(["-c", GUARD, "flumen-guard"]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let without_guard = |error| io::Error::other(Error::from(error).doing("cannot start /bin/sh to watch over it"));
        let group = Group(guard.process_group(0).spawn().map_err(without_guard)?);

        let mut command = Command::new(words[0]);
        command.args(&words[1..]).envs(variables).process_group(group.0.id().cast_signed());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(if keeps_errors { Stdio::piped() } else { Stdio::null() });
        Ok(Self { command: command.spawn()?.into(), group })
    }

    /// Its output, and its errors if they are kept.
    pub fn pipes(&mut self) -> io::Result<(Receiver, Option<Receiver>)> {
        let command = self.command.get_mut();
        let output = OwnedFd::from(command.stdout.take().expect("the output is taken once"));
        // The usual 64 KiB make for small batches, but work.
        let _ = rustix::pipe::fcntl_setpipe_size(&output, MIB);
        let errors = command.stderr.take().map(|errors| Receiver::from_owned_fd(errors.into()));
        Ok((Receiver::from_owned_fd(output)?, errors.transpose()?))
    }

    /// Whether the command itself does, whatever its children do.
    pub async fn ends_within(&self, limit: Duration) -> bool {
        let ended = async {
            while matches!(self.command.lock().try_wait(), Ok(None)) {
                sleep(Duration::from_millis(5)).await;
            }
        };
        timeout(limit, ended).await.is_ok()
    }

    pub async fn terminate(&self, patience: Duration) {
        self.signal(Signal::TERM);
        self.ends_within(patience).await;
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        self.group.signal(signal);
        // It may have made a group of its own, as `timeout` does. Its id is sure only until it is reaped.
        let mut command = self.command.lock();
        if matches!(command.try_wait(), Ok(None)) {
            let _ = kill_process_group(Pid::from_child(&command), signal);
        }
    }

    /// Blocks until it has ended.
    pub fn status(self) -> io::Result<ExitStatus> {
        self.command.lock().wait()
    }
}

impl Group {
    fn signal(&self, signal: Signal) {
        // It fails only for processes that have changed their user.
        let _ = kill_process_group(Pid::from_child(&self.0), signal);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        let _ = self.0.wait();
    }
}
