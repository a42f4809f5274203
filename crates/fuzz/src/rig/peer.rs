//! A network whose far ends say what they are told to, whatever they hear.

use async_trait::async_trait;
use flumen_core::component::Context;
use flumen_core::env::{Listener, Net, Stream};
use flumen_core::limits::MIB;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// Before each turn. It is longer than the simulated machine takes for a piece of work.
pub const PAUSE: Duration = Duration::from_millis(700);

pub type Turns = Vec<Vec<u8>>;

#[derive(Clone, Default)]
pub struct Peers {
    /// One for each connection to come.
    scripts: Arc<Mutex<VecDeque<Turns>>>,
    heard: Arc<Mutex<Turns>>,
}

impl Peers {
    /// Becomes the context's network.
    pub fn around(context: &mut Context, scripts: impl IntoIterator<Item = Turns>) -> Self {
        let peers = Self::default();
        peers.scripts.lock().extend(scripts);
        context.env.net = Arc::new(peers.clone());
        peers
    }

    /// What the component said between the turns.
    pub fn heard(&self) -> Turns {
        self.heard.lock().clone()
    }

    fn connection(&self) -> Option<Box<dyn Stream>> {
        let (turns, heard) = (self.scripts.lock().pop_front()?, self.heard.clone());
        let (near, mut far) = tokio::io::duplex(MIB);
        tokio::spawn(async move {
            for turn in turns.into_iter().chain([Vec::new()]) {
                let mut bytes = Vec::new();
                let _ = tokio::time::timeout(PAUSE, far.read_to_end(&mut bytes)).await;
                heard.lock().extend((!bytes.is_empty()).then_some(bytes));
                let _ = far.write_all(&turn).await;
            }
        });
        Some(Box::new(near))
    }
}

#[async_trait]
impl Net for Peers {
    async fn connect(&self, _: &str, _: u16) -> io::Result<Box<dyn Stream>> {
        self.connection().ok_or(io::ErrorKind::ConnectionRefused.into())
    }

    async fn listen(&self, _: &str, _: u16) -> io::Result<Box<dyn Listener>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Listener for Peers {
    async fn accept(&mut self) -> io::Result<(Box<dyn Stream>, SocketAddr)> {
        let Some(stream) = self.connection() else { return std::future::pending().await };
        Ok((stream, self.address()?))
    }

    fn address(&self) -> io::Result<SocketAddr> {
        Ok((Ipv4Addr::LOCALHOST, 1).into())
    }
}
