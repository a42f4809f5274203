//! TCP connections.

use async_trait::async_trait;
use std::io;
use std::net::SocketAddr;
use tokio::io::{AsyncRead, AsyncWrite};

#[async_trait]
pub trait Net: Send + Sync {
    /// Resolves the name afresh, and tries each of its addresses. The caller sets the deadline.
    async fn connect(&self, host: &str, port: u16) -> io::Result<Box<dyn Stream>>;
    async fn listen(&self, host: &str, port: u16) -> io::Result<Box<dyn Listener>>;
}

#[async_trait]
pub trait Listener: Send {
    /// Safe to cancel.
    async fn accept(&mut self) -> io::Result<(Box<dyn Stream>, SocketAddr)>;
    fn address(&self) -> io::Result<SocketAddr>;
}

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}
