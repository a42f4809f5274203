//! Reads JKS, JCEKS, PKCS12 and PEM stores into certificates, private keys and secret keys.
//!
//! The format is told from the contents, since newer Java writes PKCS12 under `.jks` names. No error and no `Debug`
//! output holds a key or a password.

mod jks;
mod p12;
mod pem;
mod protected;
mod serialized;

use flumen_core::limits::MAX_KEY_STORE_BYTES;
use protected::Protected;
use rustls_pki_types::{CertificateDer, PrivateKeyDer};
use std::fmt;
use std::io::Read;
use std::path::Path;
use zeroize::Zeroizing;

pub type Secret = Zeroizing<Vec<u8>>;

/// A key store or a trust store. Keys with a password of their own stay encrypted until they are asked for.
#[derive(Default)]
pub struct Store {
    password: Option<Zeroizing<String>>,
    trusted: Vec<CertificateDer<'static>>,
    private_keys: Vec<PrivateEntry>,
    secret_keys: Vec<(String, Protected)>,
}

struct PrivateEntry {
    alias: String,
    key: Protected,
    chain: Vec<CertificateDer<'static>>,
}

/// A private key and its certificates, its own first.
#[derive(Debug)]
pub struct Identity {
    pub alias: String,
    pub key: PrivateKeyDer<'static>,
    pub chain: Vec<CertificateDer<'static>>,
}

impl Store {
    /// Errors do not name the file: the caller knows which setting gave it.
    pub fn read(path: &Path, password: Option<&str>) -> Result<Self> {
        Self::parse(&contents(path)?, password)
    }

    /// Reads PEM files as one store.
    pub fn read_joined(paths: &[&Path], password: Option<&str>) -> Result<Self> {
        let parts: Vec<_> = paths.iter().map(|path| contents(path)).collect::<Result<_>>()?;
        Self::parse(&Secret::new(Vec::from_iter(parts.iter().map(|part| part.as_slice())).join(&b'\n')), password)
    }

    /// As in Java, a JKS or JCEKS store opens without its password, and is then not checked for changes.
    pub fn parse(bytes: &[u8], password: Option<&str>) -> Result<Self> {
        let store = match bytes {
            _ if bytes.len() > MAX_KEY_STORE_BYTES => Err(Error::Unsupported("a store of more than 16 MiB")),
            [0xfe, 0xed, 0xfe, 0xed, ..] | [0xce, 0xce, 0xce, 0xce, ..] => jks::parse(bytes, password),
            [0x30, 0x80..=0x84, ..] => p12::parse(bytes, password),
            _ => pem::parse(bytes),
        }?;
        Ok(Self { password: password.map(|password| Zeroizing::new(password.into())), ..store })
    }

    /// What Java trusts when this is its trust store: each certificate entry, and each key's own certificate.
    pub fn trusted_certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let of_keys = self.private_keys.iter().filter_map(|entry| entry.chain.first());
        let of_keys = of_keys.filter(|certificate| !self.trusted.contains(certificate));
        let all: Vec<_> = self.trusted.iter().chain(of_keys).cloned().collect();
        if all.is_empty() { Err(Error::Lacks("certificate".into())) } else { Ok(all) }
    }

    /// Each private key that has a certificate, and at least one. Without `key_password`, the store's is used.
    pub fn identities(&self, key_password: Option<&str>) -> Result<Vec<Identity>> {
        let identity = |PrivateEntry { alias, key, chain }: &PrivateEntry| {
            let der = self.unlock(alias, key, key_password)?;
            let key = PrivateKeyDer::try_from(&der[..]).map_err(|_| Error::Damaged("a private key"))?;
            Ok(Identity { alias: alias.clone(), key: key.clone_key(), chain: chain.clone() })
        };
        let whole = self.private_keys.iter().filter(|entry| !entry.chain.is_empty());
        let all: Vec<_> = whole.map(identity).collect::<Result<_>>()?;
        if all.is_empty() { Err(Error::Lacks("private key with a certificate".into())) } else { Ok(all) }
    }

    pub fn secret_aliases(&self) -> impl Iterator<Item = &str> {
        self.secret_keys.iter().map(|(alias, _)| alias.as_str())
    }

    /// The alias may be in any case, as in Java. Without `key_password`, the store's is used.
    pub fn secret_key(&self, alias: &str, key_password: Option<&str>) -> Result<Secret> {
        let found = self.secret_keys.iter().find(|entry| entry.0.to_lowercase() == alias.to_lowercase());
        let (_, key) = found.ok_or_else(|| Error::Lacks(format!("secret key {alias:?}")))?;
        self.unlock(alias, key, key_password)
    }

    fn unlock(&self, alias: &str, key: &Protected, key_password: Option<&str>) -> Result<Secret> {
        let password = key_password.or(self.password.as_ref().map(|password| password.as_str()));
        key.unlock(password.unwrap_or_default())?.ok_or_else(|| match password {
            Some(_) => Error::WrongKeyPassword(alias.into()),
            None => Error::NeedsPassword,
        })
    }
}

fn contents(path: &Path) -> Result<Secret> {
    let mut bytes = Secret::default();
    let file = std::fs::File::open(path);
    file.and_then(|file| file.take(MAX_KEY_STORE_BYTES as u64 + 1).read_to_end(&mut bytes)).map_err(Error::Io)?;
    Ok(bytes)
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").finish_non_exhaustive()
    }
}

pub type Result<T> = std::result::Result<T, Error>;

/// Reads well after "cannot use FILE: ".
#[derive(Debug)]
pub enum Error {
    Io(std::io::Error),
    UnknownFormat,
    /// The part that cannot be read.
    Damaged(&'static str),
    Unsupported(&'static str),
    NeedsPassword,
    WrongPassword,
    /// The key's alias, which is empty in PEM.
    WrongKeyPassword(String),
    Lacks(String),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::UnknownFormat => f.write_str("it is not a JKS, JCEKS, PKCS12 or PEM store"),
            Self::Damaged(part) => write!(f, "it is damaged or cut short: {part} cannot be read"),
            Self::Unsupported(what) => write!(f, "flumen cannot read {what}"),
            Self::NeedsPassword => f.write_str("it needs a password"),
            Self::WrongPassword => f.write_str("the store's password is wrong, or the file was changed"),
            Self::WrongKeyPassword(alias) if alias.is_empty() => f.write_str("the key's password is wrong"),
            Self::WrongKeyPassword(alias) => write!(f, "the password of key {alias:?} is wrong"),
            Self::Lacks(what) => write!(f, "it holds no {what}"),
        }
    }
}

impl std::error::Error for Error {}

/// Big-endian fields, as Java's `DataOutputStream` writes them.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    fn number(&mut self, len: usize) -> Option<usize> {
        Some(self.bytes(len)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Bytes that follow their length, which takes `len` bytes.
    fn counted(&mut self, len: usize) -> Option<&'a [u8]> {
        let count = self.number(len)?;
        self.bytes(count)
    }
}
