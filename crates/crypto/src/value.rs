//! Writes encrypted values and tokens as text: `<marker>.<key name>.<base64>`.

use crate::Key;
use crate::gcm::{Algorithm, COUNTER_BYTES, Gcm, fresh_start};
use aws_lc_rs::hmac;
use base64::Engine;

cfg_select! {
    any(target_arch = "x86_64", target_arch = "aarch64") => {
        use base64::engine::{Simd, general_purpose::NO_PAD};
        pub static BASE64: std::sync::LazyLock<Simd> = std::sync::LazyLock::new(|| Simd::url_safe(NO_PAD));
    }
    _ => {
        pub use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
    }
}

/// Follows the marker of a JSON value that was no string, and so loses its quotes when it is decrypted.
pub const UNQUOTED: &[u8] = b"j";
const TOKEN_MARKER: &[u8] = b"tok1";
const TOKEN_BYTES: usize = 16;

/// Encrypts the values of one batch, which are far too few for the counter to come round.
pub struct Sealer {
    gcm: Gcm,
    /// The same for each value, up to and with the salt, whose 12 bytes end on a whole digit of base64.
    prefix: Vec<u8>,
    counter: u32,
    scratch: Vec<u8>,
}

impl Sealer {
    pub fn new(key: &Key, algorithm: Algorithm, purpose: &[u8]) -> Self {
        let (salt, counter) = fresh_start();
        let mut prefix = [algorithm.marker(), purpose, b".", key.id().name.as_bytes(), b"."].concat();
        append_base64(&salt, &mut prefix);
        Self { gcm: Gcm::derive(key, algorithm, purpose, &salt), prefix, counter, scratch: Vec::new() }
    }

    #[inline]
    pub fn write(&mut self, value: &[u8], out: &mut Vec<u8>) {
        self.counter = self.counter.wrapping_add(1);
        self.scratch.clear();
        self.scratch.extend_from_slice(&self.counter.to_be_bytes());
        self.scratch.extend_from_slice(value);
        self.gcm.seal(self.counter, &[], &mut self.scratch, COUNTER_BYTES);
        out.extend_from_slice(&self.prefix);
        append_base64(&self.scratch, out);
    }
}

pub struct Tokenizer {
    key: hmac::Key,
    prefix: Vec<u8>,
}

impl Tokenizer {
    pub fn new(key: &Key) -> Self {
        let prefix = [TOKEN_MARKER, b".", key.id().name.as_bytes(), b"."].concat();
        Self { key: hmac::Key::new(hmac::HMAC_SHA256, key.derive(&[TOKEN_MARKER]).as_ref()), prefix }
    }

    pub fn write(&self, value: &[u8], out: &mut Vec<u8>) {
        out.extend_from_slice(&self.prefix);
        append_base64(&hmac::sign(&self.key, value).as_ref()[..TOKEN_BYTES], out);
    }
}

#[inline]
fn append_base64(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + (bytes.len() * 4).div_ceil(3), 0);
    BASE64.encode_slice(bytes, &mut out[start..]).expect("room for all of it");
}
