//! GCM under a key that serves one batch.

use crate::Key;
use aes_gcm::aead::consts::U12;
use aes_gcm::{AeadInOut, AesGcm, KeyInit};
use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use flumen_core::settings::{Section, Value};

pub const SALT_BYTES: usize = 12;
pub const COUNTER_BYTES: usize = 4;
pub const TAG_BYTES: usize = 16;

pub type Salt = [u8; SALT_BYTES];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Aes = 1,
    Sm4 = 2,
}

impl Algorithm {
    pub(crate) const ALL: [Self; 2] = [Self::Aes, Self::Sm4];

    /// Begins each value, and goes into the derivation of its key.
    pub(crate) fn marker(self) -> &'static [u8] {
        match self {
            Self::Aes => b"aes1",
            Self::Sm4 => b"sm4v1",
        }
    }
}

impl Value for Algorithm {
    const EXPECTS: &'static str = "AES-GCM or SM4-GCM";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        match text.to_ascii_uppercase().as_str() {
            "AES-GCM" => Ok(Self::Aes),
            "SM4-GCM" => Ok(Self::Sm4),
            _ => Err(String::new()),
        }
    }
}

/// A salt, and where to begin counting. Two batches share a nonce only if both agree, which is 128 bits of chance.
/// It comes from the kernel each time, since a generator in the process would be cloned with a running machine.
pub fn fresh_start() -> (Salt, u32) {
    let mut random = [0; SALT_BYTES + COUNTER_BYTES];
    getrandom::fill(&mut random).expect("the system has random numbers");
    let [salt @ .., a, b, c, d] = random;
    (salt, u32::from_be_bytes([a, b, c, d]))
}

pub enum Gcm {
    Aes(LessSafeKey),
    Sm4(Box<AesGcm<sm4::Sm4, U12>>),
}

impl Gcm {
    /// `purpose` keeps what was sealed as one thing from being opened as another.
    pub fn derive(key: &Key, algorithm: Algorithm, purpose: &[u8], salt: &Salt) -> Self {
        Self::new(algorithm, key.derive(&[algorithm.marker(), purpose, salt]).as_ref())
    }

    fn new(algorithm: Algorithm, key: &[u8]) -> Self {
        match algorithm {
            Algorithm::Aes => Self::Aes(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("32 bytes"))),
            Algorithm::Sm4 => Self::Sm4(Box::new(AesGcm::new_from_slice(&key[..16]).expect("16 bytes"))),
        }
    }

    /// Encrypts `buffer[start..]`, and appends the tag.
    #[inline]
    pub fn seal(&self, counter: u32, context: &[u8], buffer: &mut Vec<u8>, start: usize) {
        const FITS: &str = "a batch is far below GCM's limit";
        let (nonce, text) = (nonce(counter), &mut buffer[start..]);
        let tag: [u8; TAG_BYTES] = match self {
            Self::Aes(key) => {
                let tag = key.seal_in_place_separate_tag(Nonce::assume_unique_for_key(nonce), Aad::from(context), text);
                tag.expect(FITS).as_ref().try_into().expect("a whole tag")
            }
            Self::Sm4(key) => key.encrypt_inout_detached(&nonce.into(), context, text.into()).expect(FITS).into(),
        };
        buffer.extend_from_slice(&tag);
    }

    /// Decrypts in place what [`Self::seal`] made. `None` if it was changed.
    #[inline]
    pub fn open<'a>(&self, counter: u32, context: &[u8], sealed: &'a mut [u8]) -> Option<&'a [u8]> {
        let (nonce, (text, tag)) = (nonce(counter), sealed.split_last_chunk_mut::<TAG_BYTES>()?);
        match self {
            Self::Aes(key) => {
                let nonce = Nonce::assume_unique_for_key(nonce);
                key.open_in_place_separate_tag(nonce, Aad::from(context), tag, text).ok()?;
            }
            Self::Sm4(key) => key.decrypt_inout_detached(&nonce.into(), context, text.into(), &(*tag).into()).ok()?,
        }
        Some(text)
    }
}

fn nonce(counter: u32) -> [u8; 12] {
    let mut nonce = [0; 12];
    nonce[8..].copy_from_slice(&counter.to_be_bytes());
    nonce
}
