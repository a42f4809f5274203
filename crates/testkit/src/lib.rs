//! Real processes for tests: flumen, Java Flume, HDFS and Kafka on loopback, a faulty network, and numbered lines.
//!
//! Everything here panics when it fails, as an assertion does: a missing server fails the test. Every process is killed
//! when its handle is dropped, and shows the end of its log if the test is panicking.
//!
//! ```ignore
//! let dir = tempfile::tempdir()?;
//! let mut lines = Lines::new(Format::Access, 0);
//! lines.append_to(dir.path().join("app.log"), 10_000);
//!
//! let hdfs = Hdfs::options().datanodes(3).start();
//! let mut agent = Agent::flumen(env!("CARGO_BIN_EXE_flumen"), &config).hadoop_conf(hdfs.conf_dir()).start();
//! agent.wait_for_metric("SINK.k1", "EventDrainSuccessCount", 10_000);
//! agent.kill();
//! agent.restart();
//! assert!(agent.terminate().success());
//!
//! let mut checker = Checker::new(Format::Access);
//! hdfs.read_folder("/logs", &mut checker);
//! checker.report([&lines]).assert_exact();
//! ```
//!
//! | To | Use |
//! |---|---|
//! | run flumen or Java Flume | [`Agent`], [`Config`] |
//! | run HDFS, break it, and read it with Hadoop's client | [`Hdfs`] |
//! | run a Kafka broker, and use it with Kafka's client | [`Kafka`] |
//! | run HBase, change its tables, and read them with its client | [`HBase`] |
//! | run ZooKeeper, and change its nodes | [`ZooKeeper`] |
//! | run Pulsar, and read it with Pulsar's client | [`Pulsar`] |
//! | run MinIO, and read it with Amazon's client | [`S3`] |
//! | run any other program in Flume's or Hadoop's jars | [`server`] |
//! | ask what Java's regexes, date formats and interceptors do | [`ask_java`] |
//! | feed the gateway job, and decrypt its output | [`Gateway`] |
//! | open the status page in Chromium | [`Browser`] |
//! | put a sink through the faults that all must survive | [`DeliverySuite`], [`Destination`] |
//! | delay, cut, drop or balance connections | [`Proxy`] |
//! | write input and check output | [`Lines`], [`Checker`], [`files_under`] |
//! | run a command | [`Agent::command`], [`outcome`], [`output_of`] |
//! | check what `flumen why` says | [`why`] |
//! | get a port, wait for a condition | [`free_port`], [`wait_until`] |

mod agent;
mod browser;
mod checker;
mod command;
mod config;
mod connect;
mod delivery;
mod destinations;
mod files;
mod gateway;
mod hbase;
mod hdfs;
mod hdfs_shell;
mod java_client;
mod kafka;
mod lines;
mod marked;
mod monitoring;
mod oracle;
mod ports;
mod process;
mod proxy;
mod pulsar;
mod s3;
mod supervisor;
mod wait;
pub mod why;
mod zookeeper;

pub use agent::{Agent, AgentOptions};
pub use browser::Browser;
pub use checker::{Checker, Report};
pub use command::{outcome, outcome_given, output_of};
pub use config::Config;
pub use connect::Trials;
pub use delivery::DeliverySuite;
pub use destinations::*;
pub use files::{files_under, read_folder, read_with_java};
pub use gateway::Gateway;
pub use hbase::HBase;
pub use hdfs::{Hdfs, HdfsFile, HdfsOptions};
pub use hdfs_shell::HdfsShell;
pub use kafka::{Kafka, KafkaOptions, KafkaRecord};
pub use lines::{Format, Lines};
pub use marked::Marked;
pub use monitoring::{Metrics, http_get};
pub use oracle::ask_java;
pub use ports::{free_port, free_ports};
pub use process::{Usage, server};
pub use proxy::{Direction, Proxy};
pub use pulsar::{Pulsar, PulsarMessage};
pub use s3::{S3, S3Object};
pub use wait::{PATIENCE, holds_within, wait_for, wait_until};
pub use zookeeper::ZooKeeper;

pub use rustix::process::Signal;
