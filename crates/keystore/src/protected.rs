//! The ways in which a password protects one key.

use crate::{Error, Fields, Result, Secret, serialized};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use flumen_core::limits::MAX_KEY_STORE_ITERATIONS;
use md5::Md5;
use pkcs8::der::{Decode, Encode};
use pkcs8::pkcs5::pbes2::Kdf;
use pkcs8::{EncryptedPrivateKeyInfoRef, ObjectIdentifier, PrivateKeyInfoRef};
use pkcs12::kdf::{Pkcs12KeyType, derive_key_utf8};
use pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use sha1::{Digest, Sha1};

const JKS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.42.2.17.1.1");
const JCEKS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.42.2.19.1");
const SHA1_3DES: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.12.1.3");
const PBES2: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.5.13");
const DAMAGED: Error = Error::Damaged("an encrypted key");
const UNKNOWN_CIPHER: Error =
    Error::Unsupported("the key's cipher; convert the key with `openssl pkcs8 -topk8 -v2 aes256`");

pub enum Protected {
    No(Secret),
    /// An `EncryptedPrivateKeyInfo`.
    Pkcs8(Vec<u8>),
    /// A secret key of JCEKS.
    SealedObject {
        parameters: Vec<u8>,
        encrypted: Vec<u8>,
    },
}

impl Protected {
    /// `None` if the password is wrong.
    pub fn unlock(&self, password: &str) -> Result<Option<Secret>> {
        match self {
            Self::No(key) => Ok(Some(key.clone())),
            // Padding alone lets one wrong password in 256 through.
            Self::Pkcs8(der) => Ok(private_key(der, password)?.filter(|key| PrivateKeyInfoRef::from_der(key).is_ok())),
            Self::SealedObject { parameters, encrypted } => {
                let key_in = |object: Secret| serialized::byte_arrays(&mut Fields(&object)).map(|[key]| key.to_vec());
                Ok(md5_3des(parameters, encrypted, password)?.and_then(key_in).map(Secret::new))
            }
        }
    }
}

fn private_key(der: &[u8], password: &str) -> Result<Option<Secret>> {
    let info = EncryptedPrivateKeyInfo::from_der(der).map_err(|_| DAMAGED)?;
    let parameters = info.encryption_algorithm.parameters.to_der().map_err(|_| DAMAGED)?;
    let encrypted = info.encrypted_data.as_bytes();
    match info.encryption_algorithm.oid {
        JKS => sha1_stream(encrypted, password).ok_or(DAMAGED).map(Some),
        JCEKS => md5_3des(&parameters, encrypted, password),
        SHA1_3DES => sha1_3des(&parameters, encrypted, password),
        PBES2 => {
            let info = EncryptedPrivateKeyInfoRef::from_der(der).map_err(|_| UNKNOWN_CIPHER)?;
            info.encryption_algorithm.pbes2().filter(|parameters| is_affordable(&parameters.kdf)).ok_or(DAMAGED)?;
            Ok(info.decrypt(password).ok().map(|key| key.to_bytes()))
        }
        _ => Err(UNKNOWN_CIPHER),
    }
}

/// The library would take any time and memory that the key asks for.
fn is_affordable(derivation: &Kdf) -> bool {
    /// This allows scrypt a little more than the 32 MiB that OpenSSL does.
    const ITERATIONS_PER_BLOCK: u64 = 16;
    let scrypt = derivation.scrypt().map(|it| {
        it.cost_parameter
            .saturating_mul(ITERATIONS_PER_BLOCK * u64::from(it.block_size) * u64::from(it.parallelization))
    });
    let iterations = scrypt.or(derivation.pbkdf2().map(|it| it.iteration_count.into()));
    iterations.is_some_and(|count| (1..=MAX_KEY_STORE_ITERATIONS as u64).contains(&count))
}

pub fn utf16(password: &str) -> Secret {
    Secret::new(password.encode_utf16().flat_map(u16::to_be_bytes).collect())
}

/// JKS: a salt, the key XORed with a chain of digests, and a digest. `None` if it is too short for that.
fn sha1_stream(encrypted: &[u8], password: &str) -> Option<Secret> {
    let (salt, rest) = encrypted.split_first_chunk::<20>()?;
    let (mut key, mut pad, password) = (Secret::new(rest.split_last_chunk::<20>()?.0.to_vec()), *salt, utf16(password));
    for chunk in key.chunks_mut(pad.len()) {
        pad = Sha1::new().chain_update(&password).chain_update(pad).finalize().into();
        chunk.iter_mut().zip(pad).for_each(|(byte, pad)| *byte ^= pad);
    }
    Some(key)
}

/// Java's PBEWithMD5AndTripleDES: each half of the salt gives half of the key and initial vector.
fn md5_3des(parameters: &[u8], encrypted: &[u8], password: &str) -> Result<Option<Secret>> {
    let (mut salt, iterations) = salt_and_iterations(parameters)
        .and_then(|(salt, iterations)| Ok((<[u8; 8]>::try_from(salt).map_err(|_| DAMAGED)?, iterations)))?;
    if salt[..4] == salt[4..] {
        salt[..4].reverse();
    }
    let round = |input: &[u8]| Md5::new().chain_update(input).chain_update(password).finalize();
    let half = |salt| (1..iterations).fold(round(salt), |digest, _| round(&digest));
    let derived = Secret::new(salt.chunks(4).flat_map(half).collect());
    Ok(triple_des(&derived[..24], &derived[24..], encrypted))
}

/// PBE-SHA1-3DES, the one cipher for PEM keys that every Java reads.
fn sha1_3des(parameters: &[u8], encrypted: &[u8], password: &str) -> Result<Option<Secret>> {
    let (salt, iterations) = salt_and_iterations(parameters)?;
    let derive = |what, len| derive_key_utf8::<Sha1>(password, &salt, what, iterations, len).ok().map(Secret::new);
    let derived = derive(Pkcs12KeyType::EncryptionKey, 24).zip(derive(Pkcs12KeyType::Iv, 8));
    Ok(derived.and_then(|(key, vector)| triple_des(&key, &vector, encrypted)))
}

fn salt_and_iterations(parameters: &[u8]) -> Result<(Vec<u8>, i32)> {
    let parameters = Pkcs12PbeParams::from_der(parameters).ok();
    let sane = parameters
        .filter(|parameters| (1..=MAX_KEY_STORE_ITERATIONS).contains(&parameters.iterations))
        .ok_or(DAMAGED)?;
    Ok((sane.salt.as_bytes().to_vec(), sane.iterations))
}

fn triple_des(key: &[u8], vector: &[u8], encrypted: &[u8]) -> Option<Secret> {
    let cipher = cbc::Decryptor::<des::TdesEde3>::new_from_slices(key, vector).ok()?;
    cipher.decrypt_padded_vec::<Pkcs7>(encrypted).ok().map(Secret::new)
}
