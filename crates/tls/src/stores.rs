//! Key stores and trust stores, as settings name them.

use crate::Fault;
use flumen_core::settings::Secret;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::CertificateDer;
use rustls::sign::CertifiedKey;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Store {
    /// The setting that a fault is reported for.
    pub key: &'static str,
    pub origin: Origin,
    pub password: Option<Secret>,
    /// Otherwise the store's.
    pub key_password: Option<Secret>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    File(PathBuf),
    /// PEM files of a key and of its certificates.
    Pair([PathBuf; 2]),
    Pem(Secret),
}

impl Store {
    pub fn file(key: &'static str, path: PathBuf, password: Option<Secret>) -> Self {
        Self { key, origin: Origin::File(path), password, key_password: None }
    }

    pub(crate) fn files(&self) -> &[PathBuf] {
        match &self.origin {
            Origin::File(path) => std::slice::from_ref(path),
            Origin::Pair(paths) => paths,
            Origin::Pem(_) => &[],
        }
    }

    pub(crate) fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, Fault> {
        self.read()?.trusted_certificates().map_err(|error| self.fault(error))
    }

    /// At least one.
    pub(crate) fn identities(&self) -> Result<Vec<Arc<CertifiedKey>>, Fault> {
        let identities = self.read()?.identities(self.key_password.as_ref().map(Secret::text));
        let certify = |identity: flumen_keystore::Identity| {
            // Not `CertifiedKey::from_der`, which refuses a certificate of version 1.
            let signer = any_supported_type(&identity.key).map_err(|error| self.fault(error))?;
            let certified = CertifiedKey::new(identity.chain, signer);
            match certified.keys_match() {
                Err(rustls::Error::InconsistentKeys(rustls::InconsistentKeys::KeyMismatch)) => {
                    Err(self.fault("the key does not belong to the certificate"))
                }
                _ => Ok(Arc::new(certified)),
            }
        };
        identities.map_err(|error| self.fault(error))?.into_iter().map(certify).collect()
    }

    fn read(&self) -> Result<flumen_keystore::Store, Fault> {
        let password = self.password.as_ref().map(Secret::text);
        let store = match &self.origin {
            Origin::File(path) => flumen_keystore::Store::read(path, password),
            Origin::Pair(paths) => flumen_keystore::Store::read_joined(&paths.each_ref().map(Path::new), password),
            Origin::Pem(text) => flumen_keystore::Store::parse(text.text().as_bytes(), password),
        };
        store.map_err(|error| self.fault(error))
    }

    pub(crate) fn fault(&self, error: impl Display) -> Fault {
        let names: Vec<_> = self.files().iter().map(|path| path.display().to_string()).collect();
        let what = if names.is_empty() { "it".into() } else { names.join(" with ") };
        (self.key, format!("cannot use {what}: {error}"))
    }
}
