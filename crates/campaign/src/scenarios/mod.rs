//! One file for each kind of trouble.

mod backlog;
mod balance;
mod crowd;
mod fairness;
mod full_disk;
mod kafka;
pub mod kills;
mod network;
mod switching;

use crate::{Outcome, Setup};

pub type Scenario = fn(&Setup) -> Outcome;

pub const ALL: &[(&str, Scenario)] = &[
    ("kills-memory", kills::memory_channels),
    ("kills-file", kills::file_channels),
    ("kills-mixed", kills::mixed_channels),
    ("kills-hdfs", kills::onto_hdfs),
    ("kafka-channel", kafka::from_taildir),
    ("kafka-hdfs", kafka::onto_hdfs),
    ("network-memory", network::memory_channel),
    ("network-file", network::file_channel),
    ("balance-turns", balance::in_turn),
    ("balance-away", balance::one_stays_away),
    ("crowd", crowd::run),
    ("fairness", fairness::run),
    ("backlog", backlog::run),
    ("full-channel", full_disk::under_the_channel),
    ("full-output", full_disk::under_the_output),
    ("switch-collectors", switching::collectors_first),
    ("switch-aggregator", switching::aggregator_first),
];

fn megabytes(bytes: u64) -> u64 {
    bytes / 1_000_000
}
