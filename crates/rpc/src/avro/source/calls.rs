//! Serves a Java agent or an SDK client.

use crate::avro::handshake::{Match, Request, Response};
use crate::avro::pack::{self, Storer};
use crate::avro::protocol::{FLUME_1, Protocol};
use crate::avro::{self, PING, events};
use crate::input::{Frame, Input, Output};
use crate::server::{Offered, Server};
use crate::{APPEND, APPEND_BATCH, Answer, work};
use flumen_core::limits::{MAX_BATCH_BYTES, MAX_OPEN_CALLS};
use flumen_formats::avro::binary::Reader;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::sync::mpsc;

struct Reply {
    serial: u32,
    /// Empty after the first reply.
    handshake: Vec<u8>,
    outcome: Outcome,
}

enum Outcome {
    NoCall,
    Refused(String),
    Offered(Offered),
}

/// Reads the next request. A sender may be idle between two of them for any time.
pub async fn read(input: &mut Input) -> io::Result<(u32, Frame)> {
    input.peek().await?;
    pack::read(input, MAX_BATCH_BYTES).await
}

pub async fn serve(
    server: &Server,
    input: &mut Input,
    output: &mut Output,
    first: (u32, Frame),
    peer: SocketAddr,
) -> io::Result<()> {
    let (replies, due) = mpsc::channel(MAX_OPEN_CALLS);
    let replying = reply(server, output, due, input.is_zlib().then(Storer::default));
    let reading = async move {
        let (mut caller, mut next) = (Caller { server, peer, protocol: None }, Some(first));
        while let Some((serial, request)) = next {
            let reply = caller.call(serial, request).await?;
            // This fails only along with `replying`, which has the cause.
            let _ = replies.send(reply).await;
            next = server.until_stop(read(input)).await?;
        }
        Ok(())
    };
    // The calls before a bad one still get their replies.
    tokio::try_join!(biased; async { Ok(reading.await) }, replying)?.0
}

struct Caller<'a> {
    server: &'a Server,
    peer: SocketAddr,
    /// Known once the handshake is done. No protocol is remembered across connections, so none can be forged.
    protocol: Option<Arc<Protocol>>,
}

impl Caller<'_> {
    async fn call(&mut self, serial: u32, request: Frame) -> io::Result<Reply> {
        let (mut reader, mut handshake) = (Reader::new(&request.bytes, 0), Vec::new());
        if self.protocol.is_none() {
            self.shake_hands(Request::read(&mut reader)?).await.put(&mut handshake);
        }
        let outcome = match self.protocol.clone() {
            Some(protocol) => {
                let (name, start) = (avro::read_call(&mut reader)?, reader.position());
                self.run(&protocol, &name, request, start).await?
            }
            None => Outcome::NoCall,
        };
        if let Outcome::Refused(why) = &outcome {
            self.server.refused(self.peer, why);
        }
        Ok(Reply { serial, handshake, outcome })
    }

    async fn shake_hands(&mut self, request: Request<'_>) -> Response<'static> {
        let known = (request.client_hash == FLUME_1.hash).then(Protocol::flume);
        let protocol = match request.client_text.filter(|text| !text.is_empty()).map(<[u8]>::to_vec) {
            Some(text) => Some(work(&self.server.context.env, true, move || Protocol::resolve(&text)).await),
            None => known,
        };
        let dialect = protocol.as_ref().map_or(&FLUME_1, |protocol| protocol.dialect);
        let matched = match protocol {
            None => Match::None,
            Some(_) if request.server_hash == dialect.hash => Match::Both,
            Some(_) => Match::Client,
        };
        self.protocol = protocol.map(Arc::new);
        let told = Some(dialect).filter(|_| matched != Match::Both);
        let (server_text, server_hash) = told.map(|dialect| (dialect.text.as_bytes(), dialect.hash)).unzip();
        Response { matched, server_text, server_hash, hop: None }
    }

    async fn run(&self, protocol: &Protocol, name: &str, request: Frame, start: usize) -> io::Result<Outcome> {
        let layout = match name {
            PING => return Ok(Outcome::NoCall),
            APPEND => protocol.append.clone(),
            APPEND_BATCH => protocol.append_batch.clone(),
            _ => Err(format!("No such remote message: {name}")),
        };
        let layout = match layout {
            Ok(layout) => layout,
            Err(why) => return Ok(Outcome::Refused(why)),
        };
        let decode = move |bytes| events::decode(bytes, start, &layout);
        self.server.offer(name == APPEND_BATCH, request, decode).await.map(Outcome::Offered)
    }
}

async fn reply(
    server: &Server,
    output: &mut Output,
    mut due: mpsc::Receiver<Reply>,
    mut zlib: Option<Storer>,
) -> io::Result<()> {
    while let Some(Reply { serial, handshake, outcome }) = due.recv().await {
        let answer = match outcome {
            Outcome::NoCall => None,
            Outcome::Refused(why) => Some(Answer::Error(why)),
            Outcome::Offered(offered) => Some(if server.is_safe(offered).await { Answer::Ok } else { Answer::Failed }),
        };
        let mut bytes = pack::write(serial, |out| {
            out.extend(handshake);
            answer.inspect(|answer| answer.put(out));
        });
        if let Some(zlib) = &mut zlib {
            bytes = zlib.wrap(&bytes);
        }
        server.send(output, &bytes).await?;
    }
    Ok(())
}
