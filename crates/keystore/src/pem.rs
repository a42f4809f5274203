//! PEM, from a file or from a property's value, where blanks stand in for the line breaks.

use crate::protected::Protected;
use crate::{Error, PrivateEntry, Result, Secret, Store};
use base64::prelude::{BASE64_STANDARD, Engine};
use zeroize::Zeroizing;

const OLD_ENCRYPTION: Error =
    Error::Unsupported("a key in OpenSSL's old encrypted form; convert it with `openssl pkcs8 -topk8`");

pub fn parse(bytes: &[u8]) -> Result<Store> {
    let text = Zeroizing::new(String::from_utf8_lossy(bytes).into_owned());
    let (mut certificates, mut keys) = (Vec::new(), Vec::new());
    let (_, blocks) = text.split_once("-----BEGIN ").ok_or(Error::UnknownFormat)?;
    for block in blocks.split("-----BEGIN ") {
        let parts = block.split_once("-----").and_then(|(label, rest)| Some((label, rest.split_once("-----END ")?.0)));
        let (label, body) = parts.ok_or(Error::Damaged("the end of a PEM block"))?;
        match label {
            "CERTIFICATE" | "X509 CERTIFICATE" => certificates.push(decode(body)?.into()),
            "ENCRYPTED PRIVATE KEY" => keys.push(Protected::Pkcs8(decode(body)?)),
            _ if body.contains("Proc-Type:") => return Err(OLD_ENCRYPTION),
            "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY" => {
                keys.push(Protected::No(Secret::new(decode(body)?)))
            }
            _ => {}
        }
    }
    if keys.len() > 1 {
        return Err(Error::Unsupported("PEM with more than one private key"));
    }
    let entry = |key| PrivateEntry { alias: String::new(), key, chain: certificates.clone() };
    Ok(Store { private_keys: keys.into_iter().map(entry).collect(), trusted: certificates, ..Store::default() })
}

fn decode(body: &str) -> Result<Vec<u8>> {
    let joined = Zeroizing::new(body.split_whitespace().collect::<String>());
    BASE64_STANDARD.decode(&joined).map_err(|_| Error::Damaged("the base64 of a PEM block"))
}
