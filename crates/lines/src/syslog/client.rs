//! The headers that name a message's sender.

use flumen_core::Batch;
use flumen_core::batch::Edit;
use flumen_java::{host_address, host_name};
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

const MOST_REMEMBERED: usize = 10_000;
const REMEMBERED_MS: u64 = 5 * 60_000;

#[derive(Clone)]
pub struct ClientHeaders {
    pub address: Option<String>,
    pub name: Option<String>,
}

impl ClientHeaders {
    /// Whether [`Self::of`] asks the name service.
    pub fn blocks(&self) -> bool {
        self.name.is_some()
    }

    pub fn of(&self, sender: IpAddr) -> Vec<(String, String)> {
        let address = self.address.clone().map(|header| (header, host_address(sender)));
        address.into_iter().chain(self.name.clone().map(|header| (header, host_name(sender)))).collect()
    }
}

/// For datagrams, of which each may come from another sender.
pub struct Clients {
    pub headers: ClientHeaders,
    known: BTreeMap<IpAddr, Vec<(String, String)>>,
    since_ms: i64,
}

impl Clients {
    pub fn new(headers: ClientHeaders) -> Self {
        Self { headers, known: BTreeMap::new(), since_ms: 0 }
    }

    pub fn name(&mut self, events: Batch, senders: &[SocketAddr], now_ms: i64) -> Batch {
        if self.headers.address.is_none() && self.headers.name.is_none() {
            return events;
        } else if self.known.len() > MOST_REMEMBERED || now_ms.abs_diff(self.since_ms) > REMEMBERED_MS {
            (self.known, self.since_ms) = (BTreeMap::new(), now_ms);
        }
        let mut edit = Edit::new(&events);
        for run in senders.chunk_by(|one, other| one.ip() == other.ip()) {
            let headers = self.known.entry(run[0].ip()).or_insert_with_key(|&sender| self.headers.of(sender));
            for _ in run {
                edit.keep(edit.len());
                headers.iter().for_each(|(name, value)| edit.set_header(name, value));
            }
        }
        edit.finish()
    }
}
