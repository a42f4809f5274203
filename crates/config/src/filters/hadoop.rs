//! Reads secrets from the stores that `hadoop credential create` writes.

use super::Filter;
use crate::properties::trim;
use flumen_core::component::Launch;
use flumen_core::limits::read_named_file;
use flumen_core::settings::{Check, Commas, Section, Value};
use flumen_core::{Doing, Error, Result, settings};
use flumen_keystore::Store;
use std::path::PathBuf;

const PASSWORD_VARIABLE: &str = "HADOOP_CREDSTORE_PASSWORD";
const DEFAULT_PASSWORD: &str = "none";

settings! {
    /// Gives the entry of that name in a Hadoop credential store.
    pub struct CredentialStore as "hadoop" | "org.apache.flume.configfilter.HadoopCredentialStoreConfigFilter" {
        /// The stores, as `jceks://file/PATH` or `localjceks://file/PATH`. The first that has the key gives it.
        stores: Commas<LocalStore> = "credential.provider.path",
        /// A file in the `-c` folder, or in a folder of the class path, that holds the stores' password.
        /// `HADOOP_CREDSTORE_PASSWORD` comes before it. Without either, the password is `none`.
        password_file: Option<String> = "credstore.java-keystore-provider.password-file",
    }
}

#[derive(Clone, Debug)]
struct LocalStore(PathBuf);

impl Value for LocalStore {
    const EXPECTS: &'static str = "a store";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let path = ["jceks://file", "localjceks://file"].iter().find_map(|prefix| text.strip_prefix(prefix));
        let path = path.filter(|path| path.starts_with('/'));
        let path = path.ok_or("flumen reads only jceks://file/PATH and localjceks://file/PATH; copy the store here")?;
        Ok(Self(percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned().into()))
    }
}

impl Check for CredentialStore {}

impl CredentialStore {
    fn password(&self, launch: &Launch) -> Result<String> {
        match (launch.variables.get(PASSWORD_VARIABLE), &self.password_file) {
            (Some(password), _) => Ok(password.clone()),
            (None, None) => Ok(DEFAULT_PASSWORD.into()),
            (None, Some(name)) => {
                let path = launch.resource(name)?;
                let text = read_named_file(&path)
                    .and_then(|bytes| std::io::read_to_string(&*bytes))
                    .doing(|| format!("cannot read {}", path.display()))?;
                Ok(trim(text.trim_start_matches('\u{feff}')).into())
            }
        }
    }
}

impl Filter for CredentialStore {
    fn value(&self, key: &str, launch: &Launch) -> Result<Option<String>> {
        let (password, mut missing) = (self.password(launch)?, Ok(None));
        for LocalStore(path) in &self.stores.0 {
            let fault = |error| Error::retry(format_args!("cannot use {}: {error}", path.display()));
            match Store::read(path, Some(&password)).and_then(|store| store.secret_key(key, None)) {
                Ok(secret) => return Ok(Some(String::from_utf8_lossy(&secret).into_owned())),
                Err(flumen_keystore::Error::Lacks(_)) => {}
                // To Hadoop, a store that does not exist is empty.
                Err(error) if !path.exists() => missing = Err(fault(error)),
                Err(error) => return Err(fault(error)),
            }
        }
        missing
    }
}
