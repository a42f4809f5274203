//! The handshake that goes in front of a connection's first call and first reply.

use flumen_formats::avro::binary::{Reader, malformed, put_bytes, put_count, put_optional};
use std::io;

pub type Hash = [u8; 16];

/// The entry of `meta` by which two flumen agents know each other. Java peers ignore it.
const HOP_KEY: &[u8] = b"flumen.hop";

pub struct Request<'a> {
    pub client_hash: Hash,
    pub client_text: Option<&'a [u8]>,
    pub server_hash: Hash,
    pub hop: Option<&'a [u8]>,
}

pub struct Response<'a> {
    pub matched: Match,
    pub server_text: Option<&'a [u8]>,
    pub server_hash: Option<Hash>,
    pub hop: Option<&'a [u8]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    Both = 0,
    /// The client guessed the server's protocol wrong, and is told it.
    Client = 1,
    /// The server needs the client's protocol text. The call did not run.
    None = 2,
}

impl<'a> Request<'a> {
    pub fn read(reader: &mut Reader<'a>) -> io::Result<Self> {
        Ok(Self {
            client_hash: read_hash(reader)?,
            client_text: reader.optional(Reader::bytes)?,
            server_hash: read_hash(reader)?,
            hop: read_meta(reader)?,
        })
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        out.extend(self.client_hash);
        put_optional(out, self.client_text, put_bytes);
        out.extend(self.server_hash);
        put_meta(out, self.hop);
    }
}

impl<'a> Response<'a> {
    pub fn read(reader: &mut Reader<'a>) -> io::Result<Self> {
        let matched = reader.long()?;
        let matched = [Match::Both, Match::Client, Match::None].into_iter().find(|&one| one as i64 == matched);
        Ok(Self {
            matched: matched.ok_or_else(malformed)?,
            server_text: reader.optional(Reader::bytes)?,
            server_hash: reader.optional(read_hash)?,
            hop: read_meta(reader)?,
        })
    }

    pub fn put(&self, out: &mut Vec<u8>) {
        put_count(out, self.matched as usize);
        put_optional(out, self.server_text, put_bytes);
        put_optional(out, self.server_hash, Vec::extend);
        put_meta(out, self.hop);
    }
}

fn read_hash(reader: &mut Reader) -> io::Result<Hash> {
    reader.fixed(size_of::<Hash>())?.try_into().map_err(|_| malformed())
}

fn read_meta<'a>(reader: &mut Reader<'a>) -> io::Result<Option<&'a [u8]>> {
    let mut hop = None;
    let read_entry = |reader: &mut Reader<'a>| {
        if let (HOP_KEY, value) = (reader.bytes()?, reader.bytes()?) {
            hop = Some(value);
        }
        Ok(())
    };
    reader.optional(|reader| reader.items(read_entry))?;
    Ok(hop)
}

fn put_meta(out: &mut Vec<u8>, hop: Option<&[u8]>) {
    put_optional(out, hop, |out, hop| {
        put_count(out, 1);
        put_bytes(out, HOP_KEY);
        put_bytes(out, hop);
        put_count(out, 0);
    });
}
