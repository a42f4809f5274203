//! The agents at the other end of a component's hops, and the reports that the two exchange.
//!
//! The hop only carries a report. `flumen-status` writes and reads it.

use super::Stats;
use crate::watch::Watch;
use bytes::Bytes;
use tokio::time::Instant;

#[derive(Clone, Debug)]
pub struct NeighbourFacts {
    /// Tells this connection from the component's others.
    pub connection: u64,
    pub address: String,
    /// Those that it has sent on this connection.
    pub events: u64,
    /// Its latest. Empty until the first.
    pub report: Bytes,
    pub heard: Instant,
}

impl Stats {
    /// What the component tells its neighbours, and how many times that has been set. Each is sent at most once.
    pub fn report(&self) -> &Watch<(u64, Bytes)> {
        &self.0.report
    }

    /// Lists an agent as connected until the result is dropped.
    #[must_use]
    pub fn neighbour(&self, address: String) -> Neighbour {
        let mut state = self.changing();
        let connection = state.next_number();
        let facts = NeighbourFacts { connection, address, events: 0, report: Bytes::new(), heard: Instant::now() };
        state.neighbours.insert(connection, facts);
        Neighbour { stats: self.clone(), connection }
    }

    pub fn neighbours(&self) -> Vec<NeighbourFacts> {
        self.0.state.lock().neighbours.values().cloned().collect()
    }
}

pub struct Neighbour {
    stats: Stats,
    connection: u64,
}

impl Neighbour {
    pub fn sent(&self, events: usize) {
        self.stats.changing().neighbours.entry(self.connection).and_modify(|facts| facts.events += events as u64);
    }

    pub fn reported(&self, report: Bytes) {
        let mut state = self.stats.0.state.lock();
        let facts = state.neighbours.get_mut(&self.connection).expect("it is listed until it is dropped");
        facts.heard = Instant::now();
        if facts.report != report {
            facts.report = report;
            self.stats.note_change(&mut state);
        }
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        self.stats.changing().neighbours.remove(&self.connection);
    }
}
