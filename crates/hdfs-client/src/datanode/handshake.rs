//! The SASL exchange with which a connection to a secure DataNode begins.

use super::link::{Cipher, Incoming, Layer, Outgoing, split};
use crate::messages::{CipherOption, EncryptionKey, LocatedBlock, Node, SaslMessage, Token, read};
use crate::namenode::one_line;
use crate::security::{PRIVACY, Security};
use base64::prelude::{BASE64_STANDARD, Engine};
use hadoop_native::security::DigestSaslSession;
use hadoop_native::security::sasl::SaslSession;
use parking_lot::Mutex;
use prost::Message;
use std::io;
use std::sync::Arc;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

const MAGIC: [u8; 4] = [0xde, 0xad, 0xbe, 0xef];
const AES_CTR: i32 = 2;

/// What a DataNode is shown.
pub struct Pass<'a> {
    user: String,
    password: String,
    levels: &'a [&'static str],
}

impl<'a> Pass<'a> {
    /// `None` if the node expects no exchange.
    pub fn new(security: &'a Security, key: Option<&EncryptionKey>, block: &LocatedBlock, node: &Node) -> Option<Self> {
        if let Some(EncryptionKey { id, pool, nonce, secret, .. }) = key {
            let user = format!("{} {pool} {}", *id as i32, BASE64_STANDARD.encode(nonce));
            return Some(Self { user, password: BASE64_STANDARD.encode(secret), levels: &[PRIVACY] });
        }
        let levels = security.transfer_protection(node.id.transfer_port).filter(|levels| !levels.is_empty())?;
        // A cluster to which we fell back has no tokens.
        let token = Token::decode(&block.token[..]).ok().filter(|token| !token.identifier.is_empty())?;
        Some(Self {
            user: BASE64_STANDARD.encode(token.identifier),
            password: BASE64_STANDARD.encode(token.password),
            levels,
        })
    }
}

pub async fn begin(mut socket: TcpStream, pass: Option<Pass<'_>>) -> io::Result<(Incoming, Outgoing)> {
    let Some(Pass { user, password, levels }) = pass else { return Ok(split(socket, Layer::Plain, Layer::Plain)) };
    let mut session = DigestSaslSession::new("hdfs".into(), "0".into(), user, password);
    socket.write_all(&MAGIC).await?;
    let challenge = exchange(&mut socket, Vec::new(), Vec::new()).await?;
    let challenge = with_one_level(&String::from_utf8_lossy(challenge.payload()), levels)?;
    let (response, _) = session.step(Some(challenge.as_bytes())).map_err(io::Error::other)?;

    // A node that is not set up for AES passes over the offer.
    let offer = session.supports_encryption().then(|| CipherOption { suite: AES_CTR, ..CipherOption::default() });
    let proof = exchange(&mut socket, response, offer.into_iter().collect()).await?;
    session.step(Some(proof.payload())).map_err(io::Error::other)?;
    Ok(match proof.ciphers.first().filter(|_| session.supports_encryption()) {
        Some(CipherOption { suite: AES_CTR, in_key, in_iv, out_key, out_iv }) => {
            let mut cipher = |key: &Option<Vec<u8>>, iv: &Option<Vec<u8>>| {
                let key = session.decode(key.as_deref().unwrap_or_default()).map_err(io::Error::other)?;
                Cipher::new(&key, iv.as_deref().unwrap_or_default()).map(Layer::Aes)
            };
            // "In" is into the node, and its key was wrapped first.
            let outgoing = cipher(in_key, in_iv)?;
            split(socket, cipher(out_key, out_iv)?, outgoing)
        }
        Some(_) => return Err(io::Error::other("it chose a cipher that was not offered")),
        None if session.has_security_layer() => {
            let session = Arc::new(Mutex::new(session));
            split(socket, Layer::Wrapped(session.clone()), Layer::Wrapped(session))
        }
        None => split(socket, Layer::Plain, Layer::Plain),
    })
}

async fn exchange(socket: &mut TcpStream, payload: Vec<u8>, ciphers: Vec<CipherOption>) -> io::Result<SaslMessage> {
    let message = SaslMessage { status: 0, payload: Some(payload), message: None, ciphers };
    socket.write_all(&message.encode_length_delimited_to_vec()).await?;
    let reply: SaslMessage = read(socket).await?;
    match reply.status {
        0 => Ok(reply),
        _ => Err(io::Error::other(format!("it refused the login: {}", one_line(reply.message())))),
    }
}

/// The library takes the strongest level in a challenge, however weak that is. So it is shown only our choice.
fn with_one_level(challenge: &str, levels: &[&str]) -> io::Result<String> {
    let parts = challenge.split_once("qop=\"").and_then(|(before, rest)| Some((before, rest.split_once('"')?)));
    // A challenge that names no level offers "auth".
    let (before, (offered, after)) = parts.unwrap_or((challenge, ("auth", "")));
    match levels.iter().find(|level| offered.split(',').any(|offer| offer.trim() == **level)) {
        Some(level) => Ok(format!("{},qop=\"{level}\"{after}", before.trim_end_matches(','))),
        None => Err(io::Error::other(format!(
            "it offers the protection {}, and dfs.data.transfer.protection here asks for {}",
            one_line(offered),
            levels.join(",")
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_first_level_on_offer_is_chosen_and_a_weaker_one_is_refused() {
        let challenge = r#"realm="0",qop="auth-conf,auth",charset=utf-8"#;
        let chosen = with_one_level(challenge, &["auth-int", "auth", PRIVACY]).unwrap();
        assert_eq!(chosen, r#"realm="0",qop="auth",charset=utf-8"#);
        assert!(with_one_level(r#"realm="0",qop="auth""#, &[PRIVACY]).is_err());
        assert!(with_one_level(r#"realm="0""#, &[PRIVACY]).is_err());
    }
}
