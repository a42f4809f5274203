//! Calls to a name service: one NameNode, an active one and its standbys, or routers that are all active.

mod connect;
mod failure;
mod server;

pub use failure::{ENCRYPTION_ZONE, Failure, one_line};

use crate::Polling;
use crate::messages::{FileStatus, GetListing, ListingReply, OnPath, StatusReply};
use crate::settings::Settings;
use bytes::Bytes;
use flumen_core::stats::{Peer, Stats};
use prost::Message;
use server::{SLOW, Server};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use tokio::time::{Instant, timeout};

/// How long a call waits for a failover or a restart while every server turns it away.
const OUTAGE: Duration = Duration::from_secs(10);
/// How often a server that is out of service is tried: while others serve, and while none does.
const PROBE_IDLY: Duration = Duration::from_secs(30);
const PROBE_EAGERLY: Duration = Duration::from_millis(250);
/// How long we listen for the reply to a call that must not be overtaken.
const LATEST_REPLY: Duration = Duration::from_secs(3600);

pub struct NameService {
    servers: Vec<Arc<Server>>,
    turn: AtomicUsize,
    call_timeout: Duration,
    stats: Stats,
}

pub type Method = &'static str;

/// What to do when a server is slow to answer.
#[derive(Clone, Copy, PartialEq)]
enum IfSlow {
    AskAnother,
    Wait,
}

impl NameService {
    pub fn new(settings: &Arc<Settings>, stats: Stats) -> Self {
        let server = |address: &String| Arc::new(Server::new(address.clone(), settings.clone()));
        let servers = settings.addresses.iter().map(server).collect();
        Self { servers, turn: AtomicUsize::new(0), call_timeout: settings.call_timeout, stats }
    }

    /// Makes a call that does no harm if it is carried out twice, or late.
    pub async fn call<R>(&self, method: Method, request: &impl Message, doing: &str) -> Result<R, Failure>
    where
        R: Message + Default,
    {
        self.route(method, request, doing, IfSlow::AskAnother).await
    }

    /// Makes a call that is sent again only once its server has refused it or hung up. The caller sets the deadline.
    pub async fn call_in_order<R>(&self, method: Method, request: &impl Message, doing: &str) -> Result<R, Failure>
    where
        R: Message + Default,
    {
        self.route(method, request, doing, IfSlow::Wait).await
    }

    /// A folder's entries in the order of their names, or none if it is not there.
    pub async fn list(&self, folder: &str) -> Result<Vec<FileStatus>, Failure> {
        let mut entries = Vec::<FileStatus>::new();
        loop {
            let start_after = entries.last().map(|last| last.name.clone()).unwrap_or_default();
            let request = GetListing { path: folder.into(), start_after, needs_locations: false };
            let page = match self.call("getListing", &request, &format!("listing {folder}")).await {
                Ok(ListingReply { listing }) => listing.unwrap_or_default(),
                Err(failure) if failure.is_no_file() => Default::default(),
                Err(failure) => return Err(failure),
            };
            let is_last = page.remaining == 0 || page.entries.is_empty();
            entries.extend(page.entries);
            if is_last {
                return Ok(entries);
            }
        }
    }

    /// The file or folder at `path`, if there is one.
    pub async fn status(&self, path: &str) -> Result<Option<FileStatus>, Failure> {
        match self.call("getFileInfo", &OnPath { path: path.into() }, &format!("looking at {path}")).await {
            Ok(StatusReply { status }) => Ok(status),
            Err(failure) if failure.is_no_file() => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Returns once some server is known to serve, or there is no choice.
    pub async fn find_server(&self) -> Result<(), Failure> {
        if self.servers.iter().all(|server| server.delay().is_none()) {
            self.server(Instant::now()).await?;
        }
        Ok(())
    }

    /// Why no server is answering, as far as we know.
    pub fn trouble(&self) -> Failure {
        let reason = |server: &Arc<Server>| match server.failure() {
            Some(failure) => failure.message().to_owned(),
            None => format!("{}: no answer yet", server.address),
        };
        Failure::unanswered(self.servers.iter().map(reason).collect::<Vec<_>>().join("; "))
    }

    async fn route<R>(&self, method: Method, request: &impl Message, doing: &str, if_slow: IfSlow) -> Result<R, Failure>
    where
        R: Message + Default,
    {
        let request = request.encode_length_delimited_to_vec();
        let began = Instant::now();
        let mut polling = Polling::new();
        let mut activity = None;
        loop {
            let server = self.server(began).await?;
            let (failure, patience) = match self.ask(server, method, &request, if_slow).await {
                Ok(reply) => return R::decode_length_delimited(reply).map_err(Failure::unanswered),
                Err(failure) if failure.is_out_of_service() && self.servers.len() > 1 => {
                    (self.trouble(), self.call_timeout)
                }
                Err(failure) if failure.is_out_of_service() || failure.is_passing() => (failure, OUTAGE),
                Err(failure) => return Err(failure),
            };
            if began.elapsed() >= patience.min(self.call_timeout) {
                return Err(failure);
            }
            // Each try publishes its own wait, and none shows how long they have gone on.
            activity.get_or_insert_with(|| self.stats.doing(doing));
            polling.pause().await;
        }
    }

    /// Waits for a server to ask, for a call that `began` then.
    async fn server(&self, began: Instant) -> Result<&Server, Failure> {
        let mut polling = Polling::new();
        let mut activity = None;
        loop {
            if let Some(server) = self.choose() {
                return Ok(server);
            }
            let all_refuse = self.servers.iter().all(|server| server.failure().is_some());
            if began.elapsed() >= if all_refuse { OUTAGE.min(self.call_timeout) } else { self.call_timeout } {
                return Err(self.trouble());
            }
            activity.get_or_insert_with(|| self.stats.doing("looking for an active NameNode"));
            polling.pause().await;
        }
    }

    /// Takes turns among the servers that serve and are the least slow.
    fn choose(&self) -> Option<&Arc<Server>> {
        if let [only] = &self.servers[..] {
            return Some(only);
        }
        let delays: Vec<_> = self.servers.iter().filter_map(|server| Some((server, server.delay()?))).collect();
        self.probe(if delays.is_empty() { PROBE_EAGERLY } else { PROBE_IDLY });
        let least = delays.iter().map(|&(_, delay)| delay).min()?;
        let best: Vec<_> = delays.into_iter().filter(|&(_, delay)| delay == least).collect();
        Some(best[self.turn.fetch_add(1, Ordering::Relaxed) % best.len()].0)
    }

    fn probe(&self, pause: Duration) {
        if self.servers.len() > 1 {
            self.servers.iter().for_each(|server| server.probe(pause));
        }
    }

    async fn ask(&self, server: &Server, method: Method, request: &[u8], if_slow: IfSlow) -> Result<Bytes, Failure> {
        let _wait = self.stats.waiting(Peer::NameNode, method, &server.address);
        let began = Instant::now();
        let mut reply = pin!(server.call(method, request));
        let mut overdue = false;
        loop {
            let answer = timeout(SLOW.min(self.call_timeout), &mut reply).await;
            let waited = began.elapsed();
            let became_slow = server.took(waited);
            let another_is_quick = self.servers.iter().any(|other| other.delay() == Some(Duration::ZERO));
            if became_slow && another_is_quick {
                log::warn!(target: self.stats.label(), "{} is slow to answer; using the others", server.address);
            }
            if let Ok(answer) = answer {
                return answer;
            }
            self.probe(SLOW);
            let timed_out = waited >= self.call_timeout;
            if if_slow == IfSlow::AskAnother && (timed_out || another_is_quick) || waited >= LATEST_REPLY {
                return Err(server.fell_silent(waited));
            }
            if timed_out && !std::mem::replace(&mut overdue, true) {
                server.fell_silent(waited);
            }
        }
    }
}
