//! Writes rows to HBase over its own RPC.
//!
//! From the bottom: `login` opens a socket, `connection` matches replies to calls, `regions` finds where a row lives,
//! `lane` sends rows to one server, and `table` repeats what a server could not take. `rows` is the format of the data.

mod cluster;
mod connection;
mod failure;
mod lane;
mod login;
mod messages;
mod regions;
mod rows;
mod servers;
mod table;

pub use cluster::{Cluster, Overrides};
pub use regions::TableName;
pub use rows::Rows;
pub use table::{Refused, Table, Writing};
