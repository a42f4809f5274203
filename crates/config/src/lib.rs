//! Turns a Flume properties file into a checked plan.
