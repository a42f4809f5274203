//! One connection, with one call at a time.

use crate::Credentials;
use bytes::{Buf, BufMut, Bytes};
use flumen_core::env::Stream;
use flumen_core::error::printable;
use flumen_core::limits::MAX_ZOOKEEPER_REPLY_BYTES;
use flumen_core::retry::within;
use flumen_core::{Address, Doing, Env, Error, Result};
use flumen_kerberos::SaslClient;
use std::pin::Pin;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

/// For each call.
const PATIENCE: Duration = Duration::from_secs(15);
/// The server ends a session by itself, after this much silence.
const SESSION_MS: i32 = 30_000;

const EXISTS: i32 = 3;
const GET_DATA: i32 = 4;
const GET_CHILDREN: i32 = 8;
const PING: i32 = 11;
const SASL: i32 = 102;

// In the place of a call's number.
const NOTICE_NUMBER: i32 = -1;
const PING_NUMBER: i32 = -2;

const NO_NODE: i32 = -101;
const NO_PERMISSION: i32 = -102;
const LOGIN_FAILED: i32 = -115;
const LOGIN_REQUIRED: i32 = -124;

/// Calls are rare, and each caller of one that is not boxed would get a copy of its code.
type Boxed<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// After an error or a cancelled call, drop it and connect again.
pub struct Session {
    env: Env,
    address: Address,
    root: String,
    /// Until they are used.
    credentials: Option<Credentials>,
    stream: BufReader<Box<dyn Stream>>,
    ping_period: Duration,
    has_notice: bool,
}

impl Session {
    pub(crate) fn open<'a>(
        env: &'a Env,
        address: &'a Address,
        root: &'a str,
        with: Option<&'a Credentials>,
    ) -> Boxed<'a, Self> {
        Box::pin(async move {
            let open = async {
                let mut stream = BufReader::new(env.net.connect(&address.host, address.port).await?);
                // The protocol's version and the last change seen, the time-out, then no session and its password.
                let hello = [&[0; 12][..], &SESSION_MS.to_be_bytes(), &[0; 8], &sized(&[0; 16])].concat();
                stream.write_all(&sized(&hello)).await?;
                let granted_ms = receive(&mut stream).await?.slice(4..).get_u32();
                Ok::<_, Error>((stream, Duration::from_millis((granted_ms / 3).max(100).into())))
            };
            let (stream, ping_period) =
                within(PATIENCE, open).await.doing(|| format!("cannot connect to ZooKeeper at {address}"))?;
            let (env, address, root, credentials) = (env.clone(), address.clone(), root.into(), with.cloned());
            Ok(Self { env, address, root, credentials, stream, ping_period, has_notice: false })
        })
    }

    pub async fn children(&mut self, path: &str) -> Result<Vec<String>> {
        let Some(mut reply) = self.read(GET_CHILDREN, path, false).await? else { return Ok(Vec::new()) };
        let names = (0..reply.try_get_i32().unwrap_or(0)).map_while(|_| field(&mut reply));
        Ok(names.map(printable).collect())
    }

    /// `None` if there is no such node.
    pub async fn data(&mut self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.read(GET_DATA, path, false).await?.map(|mut reply| field(&mut reply).unwrap_or_default()))
    }

    /// As [`Self::data`], and the next [`Self::changed`] ends when the node is created, set or deleted.
    pub async fn watch(&mut self, path: &str) -> Result<Option<Bytes>> {
        self.read(EXISTS, path, true).await?;
        self.data(path).await
    }

    /// Keeps the session alive until a watched node changes. Fails when the server is lost.
    pub async fn changed(&mut self) -> Result<()> {
        while !std::mem::take(&mut self.has_notice) {
            // Whatever arrives, or nothing: the ping reads past it to its own reply.
            let _ = timeout(self.ping_period, self.stream.fill_buf()).await;
            self.call(PING, &[]).await.doing(|| format!("lost ZooKeeper at {}", self.address))?;
        }
        Ok(())
    }

    fn read(&mut self, operation: i32, path: &str, watch: bool) -> Boxed<'_, Option<Bytes>> {
        let path = format!("{}{path}", self.root);
        let request = [sized(path.as_bytes()), vec![watch.into()]].concat();
        let failed = format!("cannot read {path} in ZooKeeper at {}", self.address);
        Box::pin(async move {
            loop {
                match self.call(operation, &request).await.doing(|| &failed)? {
                    (0, reply) => return Ok(Some(reply)),
                    (NO_NODE, _) => return Ok(None),
                    (NO_PERMISSION | LOGIN_REQUIRED, _) if let Some(credentials) = self.credentials.take() => {
                        // The server has hung up.
                        *self = Self::open(&self.env, &self.address, &self.root, None).await?;
                        let logged_in = self.log_in(credentials).await;
                        logged_in.doing(|| format!("cannot log in to ZooKeeper at {}", self.address))?;
                    }
                    (code, _) => return Err(refusal(code).doing(failed)),
                }
            }
        })
    }

    async fn log_in(&mut self, Credentials { login, service }: Credentials) -> Result<()> {
        let host = self.address.host.clone();
        let (mut client, first) = self.env.blocking(move |_| SaslClient::begin(&login, &service, &host)).await?;
        let second = client.check_proof(&self.sasl(&first).await?)?;
        let last = client.finish(&self.sasl(&second).await?)?;
        self.sasl(&last).await.map(drop)
    }

    async fn sasl(&mut self, token: &[u8]) -> Result<Bytes> {
        match self.call(SASL, &sized(token)).await? {
            (0, mut reply) => Ok(field(&mut reply).unwrap_or_default()),
            (code, _) => Err(refusal(code)),
        }
    }

    /// Returns the reply's error code and body.
    fn call(&mut self, operation: i32, body: &[u8]) -> Boxed<'_, (i32, Bytes)> {
        let number = if operation == PING { PING_NUMBER } else { 1 };
        let request = sized(&[&number.to_be_bytes(), &operation.to_be_bytes(), body].concat());
        Box::pin(within(PATIENCE, async move {
            self.stream.write_all(&request).await?;
            loop {
                let mut reply = receive(&mut self.stream).await?;
                let (number, _last_change, code) = (reply.get_i32(), reply.get_i64(), reply.get_i32());
                if number != NOTICE_NUMBER {
                    return Ok((code, reply));
                }
                self.has_notice = true;
            }
        }))
    }
}

/// Every reply has at least 16 bytes.
async fn receive(stream: &mut BufReader<Box<dyn Stream>>) -> Result<Bytes> {
    if stream.fill_buf().await?.is_empty() {
        return Err(Error::retry("it closed the connection"));
    }
    let length = stream.read_u32().await? as usize;
    if !(16..=MAX_ZOOKEEPER_REPLY_BYTES).contains(&length) {
        return Err(Error::retry("it does not speak ZooKeeper's protocol"));
    }
    let mut reply = vec![0; length];
    stream.read_exact(&mut reply).await?;
    Ok(reply.into())
}

fn refusal(code: i32) -> Error {
    match code {
        NO_PERMISSION => Error::retry("the node's ACL forbids it"),
        LOGIN_REQUIRED | LOGIN_FAILED => Error::retry("it demands a Kerberos login, and has accepted none"),
        _ => Error::retry(format_args!("it answered with error {code}")),
    }
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    let mut sized = Vec::new();
    sized.put_u32(bytes.len() as u32);
    sized.put_slice(bytes);
    sized
}

fn field(reply: &mut Bytes) -> Option<Bytes> {
    let length = usize::try_from(reply.try_get_i32().ok()?).ok()?;
    (length <= reply.len()).then(|| reply.split_to(length))
}
