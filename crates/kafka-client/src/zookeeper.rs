//! Reads two things from ZooKeeper: the brokers of a cluster that still uses it, and the offsets of Kafka 0.8's consumers.

use crate::consumer::Partition;
use crate::settings::{Address, Servers};
use bytes::{Buf, BufMut, Bytes};
use flumen_core::env::Stream;
use flumen_core::limits::MIB;
use flumen_core::settings::{Section, Value};
use flumen_core::{Doing, Env, Error, Result};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// For each call.
const PATIENCE: Duration = Duration::from_secs(15);
/// The server ends the session by itself, this long after the connection.
const SESSION_MS: i32 = 6000;
const GET_DATA: i32 = 4;
const GET_CHILDREN: i32 = 8;
const NO_NODE: i32 = -101;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZooKeeper {
    pub(crate) servers: Vec<Address>,
    /// Empty, or begins with a slash.
    root: String,
}

impl Value for ZooKeeper {
    const EXPECTS: &'static str = "host:port pairs parted by commas, and perhaps a path";

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let (hosts, root) = text.split_at(text.find('/').unwrap_or(text.len()));
        let with_port = |host: &str| if host.contains(':') { host.into() } else { format!("{}:2181", host.trim()) };
        let hosts: Vec<_> = hosts.split(',').filter(|host| !host.trim().is_empty()).map(with_port).collect();
        Ok(Self { servers: Servers::parse(&hosts.join(","), section)?.0, root: root.trim_end_matches('/').into() })
    }
}

impl ZooKeeper {
    /// Where the brokers have this listener. Never empty.
    pub(crate) async fn brokers(&self, env: &Env, listener: &str) -> Result<Vec<Address>> {
        let (mut session, mut addresses) = (self.connect(env).await?, Vec::new());
        for id in session.children("/brokers/ids").await? {
            let entry = session.data(&format!("/brokers/ids/{id}")).await?.unwrap_or_default();
            let entry: serde_json::Value = serde_json::from_slice(&entry).unwrap_or_default();
            let endpoints = entry["endpoints"].as_array().into_iter().flatten().filter_map(|entry| entry.as_str());
            let wanted = endpoints.filter_map(|endpoint| endpoint.strip_prefix(listener)?.strip_prefix("://"));
            addresses.extend(wanted.filter_map(Address::parse));
        }
        if addresses.is_empty() {
            return Err(Error::retry(format_args!("ZooKeeper lists no broker with the listener {listener}")));
        }
        Ok(addresses)
    }

    /// For those of the partitions that have one.
    pub async fn offsets(
        &self,
        env: &Env,
        group: &str,
        partitions: Vec<Partition>,
    ) -> Result<BTreeMap<Partition, i64>> {
        let (mut session, mut offsets) = (self.connect(env).await?, BTreeMap::new());
        for partition in partitions {
            let text =
                session.data(&format!("/consumers/{group}/offsets/{}/{}", partition.topic, partition.number)).await?;
            let offset = text.and_then(|text| str::from_utf8(&text).ok()?.trim().parse().ok());
            offsets.extend(offset.filter(|&offset| offset >= 0).map(|offset| (partition, offset)));
        }
        Ok(offsets)
    }

    async fn connect(&self, env: &Env) -> Result<Session<'_>> {
        let mut failure = None;
        for address in &self.servers {
            let connected = in_time(async {
                let mut session =
                    Session { stream: env.net.connect(&address.host, address.port).await?, root: &self.root };
                // The protocol's version and the last change seen, the time-out, then no session and its password.
                let hello = [&[0; 12][..], &SESSION_MS.to_be_bytes(), &[0; 8], &16i32.to_be_bytes(), &[0; 16]];
                session.exchange(&hello.concat()).await.map(|_| session)
            });
            match connected.await.doing(|| format!("cannot connect to ZooKeeper at {address}")) {
                Ok(session) => return Ok(session),
                Err(error) => failure = Some(error),
            }
        }
        Err(failure.expect("there is at least one server"))
    }
}

struct Session<'a> {
    stream: Box<dyn Stream>,
    root: &'a str,
}

impl Session<'_> {
    async fn children(&mut self, path: &str) -> Result<Vec<String>> {
        let Some(mut reply) = self.call(GET_CHILDREN, path).await? else { return Ok(Vec::new()) };
        let names = (0..reply.try_get_i32().unwrap_or(0)).map_while(|_| field(&mut reply));
        Ok(names.map(|name| crate::printable(&String::from_utf8_lossy(&name))).collect())
    }

    async fn data(&mut self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.call(GET_DATA, path).await?.and_then(|mut reply| field(&mut reply)))
    }

    /// `None` if there is no such node.
    async fn call(&mut self, operation: i32, path: &str) -> Result<Option<Bytes>> {
        let (path, mut request) = (format!("{}{path}", self.root), Vec::new());
        [1, operation, path.len() as i32].into_iter().for_each(|number| request.put_i32(number));
        request.put_slice(path.as_bytes());
        request.put_u8(0); // No watch.
        let failed = || format!("cannot read {path} in ZooKeeper");
        let mut reply = in_time(self.exchange(&request)).await.doing(failed)?;
        // The call's number and the last change come first.
        reply.advance(12);
        match reply.get_i32() {
            0 => Ok(Some(reply)),
            NO_NODE => Ok(None),
            code => Err(Error::retry(format_args!("it answered with error {code}"))).doing(failed),
        }
    }

    /// Every reply has at least 16 bytes.
    async fn exchange(&mut self, request: &[u8]) -> Result<Bytes> {
        self.stream.write_all(&[&(request.len() as u32).to_be_bytes(), request].concat()).await?;
        let length = self.stream.read_u32().await? as usize;
        if !(16..=4 * MIB).contains(&length) {
            return Err(Error::retry("it does not speak ZooKeeper's protocol"));
        }
        let mut reply = vec![0; length];
        self.stream.read_exact(&mut reply).await?;
        Ok(reply.into())
    }
}

fn field(reply: &mut Bytes) -> Option<Bytes> {
    let length = usize::try_from(reply.try_get_i32().ok()?).ok()?;
    (length <= reply.len()).then(|| reply.split_to(length))
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, work).await.unwrap_or_else(|_| Err(Error::retry("it does not answer")))
}
