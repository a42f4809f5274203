//! One NameNode or router: its connection, and how it has been answering.

use super::Failure;
use super::connect::connect;
use crate::messages::OnPath;
use crate::settings::Settings;
use bytes::Bytes;
use hadoop_native::rpc::RpcConnection;
use parking_lot::Mutex;
use prost::Message;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout};

/// A call that takes longer marks its server as slow.
pub const SLOW: Duration = Duration::from_secs(2);
const SLOW_FOR: Duration = Duration::from_secs(300);

pub struct Server {
    pub address: String,
    settings: Arc<Settings>,
    connection: Mutex<Option<Arc<RpcConnection<()>>>>,
    connecting: tokio::sync::Mutex<()>,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    serving: bool,
    failure: Option<Failure>,
    /// The longest recent call, and when that is forgotten.
    slow: Option<(Duration, Instant)>,
    probing: bool,
    probed: Option<Instant>,
}

impl Health {
    fn delay(&self) -> Duration {
        self.slow.filter(|&(_, until)| Instant::now() < until).map_or(Duration::ZERO, |(delay, _)| delay)
    }
}

impl Server {
    pub fn new(address: String, settings: Arc<Settings>) -> Self {
        Self {
            address,
            settings,
            connection: Mutex::default(),
            connecting: Default::default(),
            health: Mutex::default(),
        }
    }

    /// How slow it has lately been (zero: not at all), or `None` if it is not known to serve.
    pub fn delay(&self) -> Option<Duration> {
        let health = self.health.lock();
        health.serving.then(|| health.delay())
    }

    pub fn failure(&self) -> Option<Failure> {
        self.health.lock().failure.clone()
    }

    /// Notes how long a call has taken. Returns whether that makes the server slow, and it was not before.
    pub fn took(&self, time: Duration) -> bool {
        let mut health = self.health.lock();
        let before = health.delay();
        if time >= SLOW {
            health.slow = Some((time.max(before), Instant::now() + SLOW_FOR));
        }
        time >= SLOW && before.is_zero()
    }

    /// Takes it out of use until it answers again. Its connection may be dead without our knowing, so that goes too.
    pub fn fell_silent(&self, waited: Duration) -> Failure {
        self.connection.lock().take();
        self.failed(Failure::unanswered(format_args!("no answer in {:.0} s", waited.as_secs_f64())))
    }

    /// Finds out in the background whether it serves again, unless that was tried within `pause`.
    pub fn probe(self: &Arc<Self>, pause: Duration) {
        let mut health = self.health.lock();
        if health.serving || health.probing || health.probed.is_some_and(|at| at.elapsed() < pause) {
            return;
        }
        health.probing = true;
        let server = self.clone();
        tokio::spawn(async move {
            let request = OnPath { path: "/".into() }.encode_length_delimited_to_vec();
            let began = Instant::now();
            if timeout(server.settings.call_timeout, server.call("getFileInfo", &request)).await.is_err() {
                server.fell_silent(began.elapsed());
            }
            server.took(began.elapsed());
            let mut health = server.health.lock();
            (health.probing, health.probed) = (false, Some(Instant::now()));
        });
    }

    /// Waits for as long as the answer takes.
    pub async fn call(&self, method: &str, request: &[u8]) -> Result<Bytes, Failure> {
        let reply = match self.connection().await {
            Ok(connection) => connection.call(method, request).await.map_err(|error| error.into_error().into()),
            Err(failure) => Err(failure),
        };
        match reply {
            Err(failure) if failure.is_out_of_service() => Err(self.failed(failure)),
            answer => {
                let mut health = self.health.lock();
                (health.serving, health.failure) = (true, None);
                answer
            }
        }
    }

    fn failed(&self, failure: Failure) -> Failure {
        let failure = failure.naming(&self.address);
        let mut health = self.health.lock();
        (health.serving, health.failure) = (false, Some(failure.clone()));
        failure
    }

    async fn connection(&self) -> Result<Arc<RpcConnection<()>>, Failure> {
        let _turn = self.connecting.lock().await;
        if let Some(connection) = self.connection.lock().clone().filter(|connection| connection.is_alive()) {
            return Ok(connection);
        }
        let connection = Box::pin(connect(&self.address, &self.settings.security)).await?;
        Ok(self.connection.lock().insert(Arc::new(connection)).clone())
    }
}
