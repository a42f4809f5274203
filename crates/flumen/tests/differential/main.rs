//! The same configuration and input go through Java Flume and flumen. Each difference is a fault of Flume that is fixed.

mod lines;
mod plugins;
mod spooldir;
mod web;
