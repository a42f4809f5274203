//! The source on a simulated host, in virtual time. Java Flume and the real disk are in the tests of `flumen`.

mod crashes;
mod files;
mod formats;
mod rig;
