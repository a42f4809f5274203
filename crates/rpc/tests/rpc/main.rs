//! The source and the sink on a network in memory, with a paused clock, against each other and against scripted peers.
//! The scripted peers have encoders of their own. The tests against Java Flume are in the flumen crate.

mod budget;
mod hop;
mod java_sink;
mod java_source;
mod settings;
mod thrift;
mod wire;
mod world;
