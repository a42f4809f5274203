//! One JVM process, and the exchange of a request for its replies.

use crate::wire::{Outcome, Reply, Request};
use command_fds::CommandFdExt;
use flumen_core::{Doing, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::retry_on_intr;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, PipeReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

const LONGEST_LOG_LINE: u64 = 4096;
/// A little more than the JVM allows itself for closing.
const CLOSING_TIME: Duration = Duration::from_secs(6);
/// For the last words of one that has ended. A process that it started may keep its output open.
const LAST_WORDS_TIME: Duration = Duration::from_millis(500);

/// Killed when it is dropped.
pub struct Jvm {
    child: Child,
    pub socket: Arc<UnixStream>,
    replies: BufReader<UnixStream>,
    /// In memory, and mapped by the JVM. It never shrinks.
    bodies: File,
    bodies_room: usize,
    /// Hangs up once all that it printed is in the log.
    logged: mpsc::Receiver<()>,
}

/// The contents of a request's replies, up to the list that failed.
pub type Answer = (Vec<Vec<u8>>, Option<Failure>);

/// A call that went wrong.
#[derive(Debug)]
pub struct Failure {
    /// What the interceptor did, with nothing of an event.
    pub what: String,
    /// The event that it looked at last, by its place in the list.
    pub touched: Option<usize>,
    /// The JVM must be replaced.
    pub is_fatal: bool,
}

impl Jvm {
    /// What it prints is logged for `label`.
    pub fn start(mut command: Command, label: &str) -> Result<Self> {
        let ((socket, theirs), (printed, output)) = (UnixStream::pair()?, io::pipe()?);
        let bodies = memfd_create("flumen-bodies", MemfdFlags::CLOEXEC).map_err(io::Error::from);
        let bodies = File::from(bodies.doing(|| "cannot make memory to share with a JVM")?);
        let (shared, replies) = (OwnedFd::from(bodies.try_clone()?), BufReader::new(socket.try_clone()?));
        command.arg(format!("/proc/self/fd/{}", shared.as_raw_fd())).preserved_fds(vec![shared]);
        // In a group of its own, since Ctrl-C must not end it while the agent still drains.
        command.stdin(OwnedFd::from(theirs)).stdout(output.try_clone()?).stderr(output).process_group(0);
        let child = command.spawn().doing(|| format!("cannot run {}", command.get_program().display()))?;
        log::info!(target: label, "started a JVM for its interceptors, process {}", child.id());
        let ((logging, logged), label) = (mpsc::channel(), label.to_string());
        let jvm = Self { child, socket: socket.into(), replies, bodies, bodies_room: 0, logged };
        std::thread::Builder::new().name("java-output".into()).spawn(move || {
            log_lines(printed, &label);
            drop(logging);
        })?;
        Ok(jvm)
    }

    /// `limit` holds for each list. The error is none of the JVM's doing.
    pub fn ask(&mut self, request: &Request, limit: Duration) -> Result<Answer> {
        self.share(&request.bodies).doing(|| "cannot share events with the JVM")?;
        let (mut done, mut touched) = (Vec::with_capacity(request.replies), None);
        let (what, is_fatal) = match self.exchange(request, limit, &mut done, &mut touched) {
            Ok(None) => return Ok((done, None)),
            Ok(Some(reply)) => (String::from_utf8_lossy(&reply.contents).into(), reply.outcome == Outcome::Broken),
            Err(error) => (self.explain(&error, limit), true),
        };
        Ok((done, Some(Failure { what, touched, is_fatal })))
    }

    fn share(&mut self, bodies: &[u8]) -> io::Result<()> {
        if bodies.len() > self.bodies_room {
            // In large steps, since the JVM maps it anew after each.
            self.bodies.set_len(bodies.len().next_power_of_two() as u64)?;
            self.bodies_room = bodies.len().next_power_of_two();
        }
        self.bodies.write_all_at(bodies, 0)
    }

    /// Returns the reply of the list that failed.
    fn exchange(
        &mut self,
        request: &Request,
        limit: Duration,
        done: &mut Vec<Vec<u8>>,
        touched: &mut Option<usize>,
    ) -> io::Result<Option<Reply>> {
        let (mut socket, mut start, mut held) = (&*self.socket, Instant::now(), 0);
        socket.set_write_timeout(Some(limit))?;
        socket.set_read_timeout(Some(limit))?;
        socket.write_all(&request.message)?;
        let patience = limit.try_into().map_err(io::Error::other)?;
        // A thread that waited in `read` would wake for each piece of the request that the JVM takes.
        let wait = || retry_on_intr(|| poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(&patience)));
        while done.len() < request.replies {
            if self.replies.buffer().is_empty() && wait()? == 0 {
                return Err(ErrorKind::TimedOut.into());
            }
            let reply = Reply::read(&mut self.replies, held)?;
            *touched = reply.touched;
            match reply.outcome {
                Outcome::Busy if start.elapsed() >= limit => return Err(ErrorKind::TimedOut.into()),
                Outcome::Busy => {}
                Outcome::Done => {
                    (start, *touched, held) = (Instant::now(), None, held + reply.contents.len());
                    done.push(reply.contents);
                }
                Outcome::Failed | Outcome::Broken => return Ok(Some(reply)),
            }
        }
        Ok(None)
    }

    fn explain(&mut self, error: &io::Error, limit: Duration) -> String {
        match error.kind() {
            ErrorKind::TimedOut | ErrorKind::WouldBlock => format!("did not return within {} s", limit.as_secs()),
            ErrorKind::InvalidData => error.to_string(),
            _ => match self.wait(LAST_WORDS_TIME) {
                Some(status) => format!("lost its JVM ({status})"),
                None => "lost its JVM".into(),
            },
        }
    }

    /// Lets it close its interceptors.
    pub fn close(mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        self.wait(CLOSING_TIME);
    }

    fn wait(&mut self, limit: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.child.try_wait() {
                Ok(None) if start.elapsed() < limit => std::thread::sleep(Duration::from_millis(5)),
                ended => return ended.ok()?,
            }
        }
    }
}

impl Drop for Jvm {
    fn drop(&mut self) {
        let _ = self.child.kill();
        self.wait(CLOSING_TIME);
        let _ = self.logged.recv_timeout(LAST_WORDS_TIME);
    }
}

fn log_lines(printed: PipeReader, label: &str) {
    let (mut printed, mut line) = (BufReader::new(printed), Vec::new());
    while let Ok(1..) = printed.by_ref().take(LONGEST_LOG_LINE).read_until(b'\n', &mut line) {
        // Stack traces are indented with tabs, which the log would escape.
        match String::from_utf8_lossy(&line).trim_end().replace('\t', "  ") {
            text if text.is_empty() => {}
            text => log::info!(target: label, "java: {text}"),
        }
        line.clear();
    }
}
