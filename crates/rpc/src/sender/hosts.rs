//! Which of a sink's hosts to try next.

use flumen_core::Address;
use flumen_core::env::Machine;
use std::time::Duration;
use tokio::time::Instant;

const FIRST_REST: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Choice {
    First,
    /// Stays with a host until it fails.
    Failover,
    /// Another host for each write. One that fails is passed over, for a time that doubles up to `longest_rest`.
    Balance {
        is_random: bool,
        longest_rest: Duration,
    },
}

pub struct Hosts {
    pub addresses: Vec<Address>,
    choice: Choice,
    next: usize,
    /// By host, since it last worked: until when it rests, and for how long.
    rests: Vec<Option<(Instant, Duration)>>,
}

impl Hosts {
    pub fn new(addresses: Vec<Address>, choice: Choice) -> Self {
        Self { rests: vec![None; addresses.len()], addresses, choice, next: 0 }
    }

    pub fn balances(&self) -> bool {
        matches!(self.choice, Choice::Balance { .. })
    }

    /// Every host, in the order to try them. Those that rest come last.
    pub fn candidates(&self, machine: &dyn Machine) -> Vec<usize> {
        let (count, now) = (self.addresses.len(), Instant::now());
        let is_random = matches!(self.choice, Choice::Balance { is_random: true, .. });
        let first = if is_random { machine.random() as usize % count } else { self.next };
        let mut hosts: Vec<_> = (first..first + count).map(|host| host % count).collect();
        hosts.sort_by_key(|&host| self.rests[host].is_some_and(|(until, _)| now < until));
        hosts
    }

    pub fn chosen(&mut self, host: usize) {
        self.rests[host] = None;
        self.next = host + usize::from(self.balances());
    }

    pub fn failed(&mut self, host: usize) {
        self.next = host + 1;
        if let Choice::Balance { longest_rest, .. } = self.choice {
            let rest = self.rests[host].map_or(FIRST_REST, |(_, last)| 2 * last).min(longest_rest);
            self.rests[host] = Some((Instant::now() + rest, rest));
        }
    }

    /// A sink that failed over goes back to its first host when it connects anew.
    pub fn rewind(&mut self) {
        if !self.balances() {
            self.next = 0;
        }
    }
}
