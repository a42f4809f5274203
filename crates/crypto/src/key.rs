//! Keys in memory.

use aws_lc_rs::hmac;
use flumen_core::{Error, Result};
use std::sync::Arc;

pub const MAX_NAME_BYTES: usize = 32;

/// A secret from which others are derived. Clones share it.
#[derive(Clone)]
pub struct Key(Arc<(KeyId, hmac::Key)>);

/// Says which key is needed, and nothing about its secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyId {
    /// Tells a different secret under the same name from damaged data.
    pub fingerprint: u64,
    /// Letters, digits, `-` and `_`, so that it may stand in a file's name or a column.
    pub name: String,
}

impl KeyId {
    /// Of the name, characters that are not allowed become `_`.
    pub fn new(fingerprint: u64, name: &[u8]) -> Self {
        let name = name.iter().take(MAX_NAME_BYTES).map(|&byte| if is_word(byte) { byte.into() } else { '_' });
        Self { fingerprint, name: name.collect() }
    }
}

/// What names and URL-safe base64 are made of.
pub fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'-') | (byte == b'_')
}

impl Key {
    pub fn new(name: &str, secret: &[u8]) -> Self {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, secret);
        let digest = hmac::sign(&secret, b"id");
        let fingerprint = u64::from_be_bytes(*digest.as_ref().first_chunk().expect("32 bytes"));
        Self(Arc::new((KeyId::new(fingerprint, name.as_bytes()), secret)))
    }

    pub fn id(&self) -> &KeyId {
        &self.0.0
    }

    pub(crate) fn derive(&self, parts: &[&[u8]]) -> hmac::Tag {
        let mut context = hmac::Context::with_key(&self.0.1);
        parts.iter().for_each(|part| context.update(part));
        context.sign()
    }
}

/// The keys of one moment.
pub struct KeyRing {
    pub(crate) all: Vec<Key>,
    pub(crate) active: Key,
    /// Stays the same when the active key changes, so that tokens go on joining.
    pub(crate) tokens: Key,
}

impl KeyRing {
    pub fn active(&self) -> &Key {
        &self.active
    }

    pub(crate) fn named(&self, name: &[u8]) -> Option<&Key> {
        self.all.iter().find(|key| key.id().name.as_bytes() == name)
    }

    pub fn find(&self, KeyId { fingerprint, name }: &KeyId) -> Result<&Key> {
        self.all.iter().find(|key| key.id().fingerprint == *fingerprint).ok_or_else(|| {
            Error::retry(match self.named(name.as_bytes()) {
                Some(_) => format!("it needs key {name}, and the key that now has this name is another"),
                None => format!("it needs key {name}, which is not among the configured keys"),
            })
        })
    }
}
