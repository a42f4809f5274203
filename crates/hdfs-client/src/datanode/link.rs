//! The two directions of a connection to a DataNode, each under the protection that was agreed.

use aws_lc_rs::cipher::{AES_128, AES_192, AES_256, EncryptionContext, StreamingEncryptingKey, UnboundCipherKey};
use bytes::{Buf, Bytes};
use hadoop_native::security::DigestSaslSession;
use hadoop_native::security::sasl::SaslSession;
use parking_lot::Mutex;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};

/// With its padding and signature, a message must fit DIGEST-MD5's default buffer of 64 KiB.
const WRAPPED_AT_ONCE: usize = 63 << 10;
/// A node wraps whatever it writes at once, which may be a whole packet.
const LONGEST_WRAPPED: usize = 17 << 20;
const AES_BLOCK: usize = 16;

pub enum Layer {
    Plain,
    Aes(Cipher),
    /// Messages that follow their length, and are signed with HMAC-MD5 and perhaps encrypted with 3DES.
    Wrapped(Arc<Mutex<DigestSaslSession>>),
}

pub fn split(socket: TcpStream, incoming: Layer, outgoing: Layer) -> (Incoming, Outgoing) {
    let (reader, writer) = socket.into_split();
    (
        Incoming { socket: reader, layer: incoming, received: Vec::new(), opened: Bytes::new() },
        Outgoing { socket: writer, layer: outgoing },
    )
}

pub struct Outgoing {
    socket: OwnedWriteHalf,
    layer: Layer,
}

impl Outgoing {
    pub async fn send(&mut self, head: &[u8], data: &[Bytes]) -> io::Result<()> {
        let parts = || [head].into_iter().chain(data.iter().map(|piece| &piece[..])).filter(|part| !part.is_empty());
        let sealed = match &mut self.layer {
            Layer::Plain => {
                let mut slices: Vec<_> = parts().map(IoSlice::new).collect();
                let mut slices = &mut slices[..];
                while !slices.is_empty() {
                    let written = self.socket.write_vectored(slices).await?;
                    IoSlice::advance_slices(&mut slices, written);
                }
                return Ok(());
            }
            Layer::Aes(cipher) => cipher.apply(&parts().collect::<Vec<_>>())?,
            Layer::Wrapped(session) => {
                let (session, plain) = (session.clone(), parts().collect::<Vec<_>>().concat());
                tokio::task::spawn_blocking(move || wrap(&session, &plain)).await??
            }
        };
        self.socket.write_all(&sealed).await
    }
}

fn wrap(session: &Mutex<DigestSaslSession>, plain: &[u8]) -> io::Result<Vec<u8>> {
    let mut wrapped = Vec::new();
    for part in plain.chunks(WRAPPED_AT_ONCE) {
        let message = session.lock().encode(part).map_err(io::Error::other)?;
        wrapped.extend((message.len() as u32).to_be_bytes());
        wrapped.extend(message);
    }
    Ok(wrapped)
}

pub struct Incoming {
    socket: OwnedReadHalf,
    layer: Layer,
    /// As it came, and not yet opened.
    received: Vec<u8>,
    opened: Bytes,
}

impl Incoming {
    /// Opens what can be opened of `received`. `None` if more must come first.
    fn open(&mut self) -> io::Result<Option<Vec<u8>>> {
        let (used, opened) = match (&mut self.layer, self.received.split_first_chunk()) {
            (Layer::Aes(cipher), _) if !self.received.is_empty() => {
                (self.received.len(), cipher.apply(&[&self.received])?)
            }
            (Layer::Wrapped(session), Some((length, rest))) => {
                let length = u32::from_be_bytes(*length) as usize;
                if length > LONGEST_WRAPPED {
                    return Err(io::Error::other("its message is too long to be one"));
                }
                let Some(message) = rest.get(..length) else { return Ok(None) };
                (4 + length, session.lock().decode(message).map_err(io::Error::other)?)
            }
            _ => return Ok(None),
        };
        self.received.drain(..used);
        Ok(Some(opened))
    }
}

impl AsyncRead for Incoming {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, out: &mut ReadBuf) -> Poll<io::Result<()>> {
        if let Layer::Plain = self.layer {
            return Pin::new(&mut self.socket).poll_read(context, out);
        }
        while self.opened.is_empty() {
            if let Some(opened) = self.open()? {
                self.opened = opened.into();
                continue;
            }
            let mut space = [0; 4096];
            let mut more = ReadBuf::new(&mut space);
            ready!(Pin::new(&mut self.socket).poll_read(context, &mut more))?;
            if more.filled().is_empty() {
                break;
            }
            self.received.extend(more.filled());
        }
        let length = self.opened.len().min(out.remaining());
        out.put_slice(&self.opened[..length]);
        self.opened.advance(length);
        Poll::Ready(Ok(()))
    }
}

/// AES in counter mode, in which decrypting is encrypting. The mutex is never locked, and only makes it `Sync`.
pub struct Cipher(Box<Mutex<StreamingEncryptingKey>>);

impl Cipher {
    pub fn new(key: &[u8], iv: &[u8]) -> io::Result<Self> {
        let algorithm = match key.len() {
            16 => &AES_128,
            24 => &AES_192,
            _ => &AES_256,
        };
        let start = || {
            let iv = EncryptionContext::Iv128(<[u8; AES_BLOCK]>::try_from(iv).ok()?.into());
            StreamingEncryptingKey::less_safe_ctr(UnboundCipherKey::new(algorithm, key).ok()?, iv).ok()
        };
        start()
            .map(Mutex::new)
            .map(Box::new)
            .map(Self)
            .ok_or_else(|| io::Error::other("it sent a key that is not one for AES"))
    }

    fn apply(&mut self, parts: &[&[u8]]) -> io::Result<Vec<u8>> {
        // The library wants room for a block more than it writes.
        let mut out = vec![0; parts.iter().map(|part| part.len()).sum::<usize>() + AES_BLOCK];
        let mut length = 0;
        for part in parts {
            length += self
                .0
                .get_mut()
                .update(part, &mut out[length..])
                .map_err(|_| io::Error::other("AES failed"))?
                .written()
                .len();
        }
        out.truncate(length);
        Ok(out)
    }
}
