//! What an agent answers on its monitoring port.

use std::io::{self, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

/// The JSON of `/metrics`: components such as `CHANNEL.c1`, each with its counters as strings.
#[derive(Clone, Debug)]
pub struct Metrics(pub Value);

impl Metrics {
    /// A counter that must be there.
    #[track_caller]
    pub fn get(&self, component: &str, name: &str) -> u64 {
        self.find(component, name).unwrap_or_else(|| panic!("no counter {component} {name} in {}", self.0))
    }

    pub fn find(&self, component: &str, name: &str) -> Option<u64> {
        self.0[component][name].as_str()?.parse().ok()
    }
}

/// The status and the body with which a loopback port answers.
pub fn http_get(port: u16, path: &str) -> io::Result<(u16, String)> {
    let mut stream = TcpStream::connect(("127.0.0.1", port))?;
    stream.set_read_timeout(Some(Duration::from_secs(10)))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: 127.0.0.1\r\nConnection: close\r\n\r\n").as_bytes())?;
    let response = io::read_to_string(stream)?;
    let (head, body) = response.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    let status = head.split(' ').nth(1).and_then(|it| it.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
    Ok((status, body.into()))
}
