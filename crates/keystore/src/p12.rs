//! PKCS12, in which one password covers the store and its keys, as `keytool` has it.

use crate::protected::Protected;
use crate::{Error, PrivateEntry, Result, Secret, Store};
use p12_keystore::error::Error as Failure;
use p12_keystore::{CertificateBag, Pkcs12Archive, PrivateKeyBag};
use rustls_pki_types::CertificateDer;

pub fn parse(bytes: &[u8], password: Option<&str>) -> Result<Store> {
    let archive = Pkcs12Archive::from_pkcs12(bytes, password.unwrap_or_default()).map_err(|error| match error {
        Failure::MacError(_) | Failure::UnpadError if password.is_none() => Error::NeedsPassword,
        Failure::MacError(_) | Failure::UnpadError => Error::WrongPassword,
        Failure::UnsupportedEncryptionScheme | Failure::UnsupportedMacAlgorithm | Failure::Pkcs5Error(_) => {
            Error::Unsupported("this PKCS12 store's ciphers, or its keys have a password other than the store's")
        }
        _ => Error::Damaged("its PKCS12 structure"),
    })?;
    let Pkcs12Archive { keys, certs, secrets } = &archive;
    let unprotected = |key: &[u8]| Protected::No(Secret::new(key.to_vec()));
    let private = |bag: &PrivateKeyBag| PrivateEntry {
        alias: bag.friendly_name.clone().unwrap_or_default(),
        key: unprotected(bag.key.as_der()),
        chain: chain_of(bag, certs).into_iter().map(der).collect(),
    };
    Ok(Store {
        // OpenSSL marks no certificate as trusted, but a store without keys can mean nothing else.
        trusted: certs.iter().filter(|bag| bag.trusted || keys.is_empty()).map(der).collect(),
        private_keys: keys.iter().map(private).collect(),
        secret_keys: (secrets.iter())
            .map(|bag| (bag.friendly_name.clone().unwrap_or_default(), unprotected(bag.key.key())))
            .collect(),
        password: None,
    })
}

fn chain_of<'a>(key: &PrivateKeyBag, all: &'a [CertificateBag]) -> Vec<&'a CertificateBag> {
    let id = key.local_key_id.as_ref().map(|id| &id.0);
    let mut chain = Vec::from_iter(all.iter().find(|bag| bag.local_key_id.as_ref() == id));
    while let Some(last) = chain.last()
        && !chain.iter().any(|bag| bag.cert.subject() == last.cert.issuer())
        && let Some(issuer) = all.iter().find(|bag| bag.cert.subject() == last.cert.issuer())
    {
        chain.push(issuer);
    }
    chain
}

fn der(bag: &CertificateBag) -> CertificateDer<'static> {
    bag.cert.as_der().to_vec().into()
}
