//! The handshake with any agent, and delivery to a Java one.

use crate::avro::handshake::{Match, Request, Response};
use crate::avro::pack::{self, Deflater};
use crate::avro::protocol::{FLUME_1, Protocol};
use crate::avro::{self, PING, events};
use crate::hop::Greeting;
use crate::input::{self, Input, Output};
use crate::sender::{Peer, Slice};
use crate::{APPEND_BATCH, Answer, HEAVY_BYTES, hinting, invalid, stray_reply, work};
use async_trait::async_trait;
use flumen_core::Env;
use flumen_core::budget::Allowance;
use flumen_core::env::Stream;
use flumen_core::limits::MAX_RPC_REPLY_BYTES;
use flumen_formats::avro::binary::Reader;
use std::io;
use std::time::Duration;

pub struct Caller {
    input: Input,
    output: Output,
    zlib: Option<Deflater>,
    serial: u32,
    /// The place of `OK` among the server's statuses.
    ok: i64,
    env: Env,
}

impl Caller {
    pub fn new(stream: Box<dyn Stream>, zlib_level: Option<u32>, env: Env) -> Self {
        // Each call has a deadline as a whole.
        let (mut input, output) = input::split(stream, Allowance::default(), Duration::MAX);
        if zlib_level.is_some() {
            input.begin_zlib();
        }
        Self { input, output, zlib: zlib_level.map(Deflater::new), serial: 0, ok: 0, env }
    }

    /// Returns whether the peer is a flumen agent.
    pub async fn shake_hands(&mut self, greeting: Greeting) -> io::Result<bool> {
        let mut server_hash = FLUME_1.hash;
        for client_text in [None, Some(FLUME_1.text.as_bytes())] {
            let ping = self.exchange(false, move |out| {
                Request { client_hash: FLUME_1.hash, client_text, server_hash, hop: Some(&greeting.to_bytes()) }
                    .put(out);
                avro::put_call(out, PING);
            });
            let hint = "is it an avro source, with the same compression-type and ssl?";
            let reply = ping.await.map_err(|error| hinting(error, hint))?;
            let response = Response::read(&mut Reader::new(&reply, 0))?;
            if let Some(text) = response.server_text {
                self.ok = Protocol::resolve(text).ok.ok_or_else(|| invalid("its protocol is not Flume's"))?;
            }
            if response.matched != Match::None {
                return Ok(response.hop.and_then(Greeting::read).is_some());
            }
            server_hash = response.server_hash.unwrap_or(server_hash);
        }
        Err(invalid("it does not accept Flume's protocol"))
    }

    /// Ends the zlib stream in both directions, for the hop to go on in plain bytes.
    pub async fn leave(mut self) -> io::Result<(Input, Output)> {
        if let Some(zlib) = self.zlib {
            input::send(&mut self.output, &zlib.finish()[..]).await?;
        }
        self.input.end_zlib().await?;
        Ok((self.input, self.output))
    }

    /// Sends a request and returns its reply. The connection is of no more use if this is cancelled.
    async fn exchange(
        &mut self,
        is_heavy: bool,
        fill: impl FnOnce(&mut Vec<u8>) + Send + 'static,
    ) -> io::Result<Vec<u8>> {
        self.serial = self.serial.wrapping_add(1);
        let (serial, mut zlib) = (self.serial, self.zlib.take());
        let encode = move || {
            let request = pack::write(serial, fill);
            (zlib.as_mut().map(|zlib| zlib.wrap(&request)).unwrap_or(request), zlib)
        };
        let request;
        (request, self.zlib) = work(&self.env, is_heavy, encode).await;
        input::send(&mut self.output, &request[..]).await?;
        match pack::read(&mut self.input, MAX_RPC_REPLY_BYTES).await? {
            (answered, reply) if answered == serial => Ok(reply.bytes),
            _ => Err(stray_reply()),
        }
    }
}

#[async_trait]
impl Peer for Caller {
    async fn append(&mut self, call: Vec<Slice>, bytes: usize) -> io::Result<Option<Answer>> {
        let exchange = self.exchange(bytes > HEAVY_BYTES, move |out| {
            out.reserve(bytes + bytes / 2);
            avro::put_call(out, APPEND_BATCH);
            events::encode(out, &call);
        });
        let reply = exchange.await?;
        Answer::read(&mut Reader::new(&reply, 0), self.ok).map(Some)
    }

    fn input(&mut self) -> &mut Input {
        &mut self.input
    }
}
