//! Where the channel's keys come from: Flume's `encryption.*` keys, or a key file.

use super::segment::Segment;
use super::{FileChannel, Log};
use flumen_core::env::Disk;
use flumen_core::limits::read_named_file;
use flumen_core::settings::{Section, Value};
use flumen_core::{Doing, Error, Result};
use flumen_crypto::{Algorithm, Key, KeyRing, Keys, RingCipher, check_key_file};
use flumen_keystore::Store;
use std::path::Path;
use std::sync::Arc;
use zeroize::Zeroizing;

const PROVIDER: &str = "encryption.keyProvider";
const KEY_FILE: &str = "encryption.keyFile";
const STORE_FILE: &str = "encryption.keyProvider.keyStoreFile";
const FLUMES_PACKAGE: &str = "org.apache.flume.channel.file.encryption.";
const PASSWORD_SUFFIX: &str = ".passwordFile";
/// AES-128's. Flume would not run with a shorter key either.
const LEAST_KEY_BYTES: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct JceksFile;

impl Value for JceksFile {
    const EXPECTS: &'static str = "JCEKSFILE";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        let is_class = text.strip_prefix(FLUMES_PACKAGE) == Some("JCEFileKeyProvider$Builder");
        (is_class || text.eq_ignore_ascii_case(Self::EXPECTS)).then_some(Self).ok_or_else(String::new)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct CipherProvider(Algorithm);

impl Value for CipherProvider {
    const EXPECTS: &'static str = "AESCTRNOPADDING, AES-GCM or SM4-GCM";

    // Flume's cipher has no authentication and repeats its key stream, so only its name is kept.
    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        let is_class = text.strip_prefix(FLUMES_PACKAGE) == Some("AESCTRNoPaddingProvider");
        let is_flumes = is_class || text.eq_ignore_ascii_case("AESCTRNOPADDING");
        if is_flumes { Ok(Self(Algorithm::Aes)) } else { Algorithm::parse(text, section).map(Self) }
    }
}

/// Unlike Flume's own switches, a misspelt one is an error: it must not turn encryption off.
#[derive(Clone, Copy, Debug)]
pub struct Enabled(pub bool);

impl Value for Enabled {
    const EXPECTS: &'static str = bool::EXPECTS;

    fn parse(text: &str, section: &Section) -> Result<Self, String> {
        bool::parse(text, section).map(Self)
    }
}

impl FileChannel {
    pub(crate) fn check_encryption(&self, section: &mut Section) {
        let set = section.keys_matching("encryption.*");
        let of_store = set.iter().find(|key| key.starts_with(PROVIDER) || *key == "encryption.activeKey");
        match (&self.key_file, self.key_provider) {
            (Some(_), _) if let Some(key) = of_store => {
                section.error(key, format_args!("cannot be set together with {KEY_FILE}"), "remove one of them");
            }
            (Some(path), _) => check_key_file(section, KEY_FILE, path),
            (None, Some(_)) => self.check_store(section),
            (None, None) if !set.is_empty() && self.is_encrypting.0 => {
                let fix = format!("set it to JCEKSFILE, or set {KEY_FILE}");
                section.error(PROVIDER, format_args!("is required with {}", set[0]), fix);
            }
            (None, None) => {}
        }
    }

    fn check_store(&self, section: &mut Section) {
        let required = ["encryption.activeKey", STORE_FILE, "encryption.keyProvider.keyStorePasswordFile"];
        for key in required.into_iter().filter(|key| !section.is_set(key)).collect::<Vec<_>>() {
            section.error(key, format_args!("is required with {PROVIDER}"), "");
        }
        for other in self.key_passwords.0.keys().filter(|rest| !rest.ends_with(PASSWORD_SUFFIX)) {
            section.warn(&format!("{PROVIDER}.keys.{other}"), "is ignored", "a key's only setting is passwordFile");
        }
        match self.keys_of_store() {
            Ok(_) => {}
            // A configuration is often checked on a machine that rightly has no keys.
            Err(error) if self.key_store.as_ref().is_some_and(|path| !path.exists()) => {
                section.warn(STORE_FILE, error, "");
            }
            Err(error) => section.error(STORE_FILE, error, ""),
        }
    }

    /// Blocks.
    pub(super) fn read_keys(&self, disk: Arc<dyn Disk>, log_target: &str) -> Result<Option<Arc<RingCipher>>> {
        let keys = match &self.key_file {
            Some(path) => Some(Keys::from_file(disk, path, log_target)?),
            None => self.keys_of_store()?,
        };
        Ok(keys.map(|keys| Arc::new(RingCipher { keys, algorithm: self.cipher_provider.0 })))
    }

    /// With its path.
    fn store(&self) -> Result<Option<(Store, &Path)>> {
        let (Some(path), Some(password)) = (&self.key_store, &self.key_store_password) else { return Ok(None) };
        let store = Store::read(path, Some(&read_password(password)?)).map_err(|error| unusable(path, error))?;
        Ok(Some((store, path)))
    }

    fn secret_in(&self, (store, path): &(Store, &Path), alias: &str) -> Result<Zeroizing<Vec<u8>>> {
        let is_its = |rest: &String| rest.eq_ignore_ascii_case(&format!("{alias}{PASSWORD_SUFFIX}"));
        let file = self.key_passwords.0.iter().find(|(rest, _)| is_its(rest));
        let password = file.map(|(_, path)| read_password(path)).transpose()?;
        match store.secret_key(alias, password.as_ref().map(|password| password.as_str())) {
            Ok(secret) if secret.len() >= LEAST_KEY_BYTES => Ok(secret),
            Ok(_) => Err(unusable(path, format_args!("key {alias:?} has fewer than 128 bits"))),
            Err(error) => Err(unusable(path, error)),
        }
    }

    /// For a log that Flume encrypted. Blocks.
    pub(super) fn stored_secret(&self, alias: &str) -> Result<Zeroizing<Vec<u8>>> {
        let store = self.store()?.ok_or_else(|| Error::retry(format_args!("{STORE_FILE} is not set")))?;
        self.secret_in(&store, alias)
    }

    fn keys_of_store(&self) -> Result<Option<Keys>> {
        let Some(active) = &self.active_key else { return Ok(None) };
        let Some(store) = self.store()? else { return Ok(None) };
        let key = |alias: &str| Ok(Key::new(&alias.to_lowercase(), &self.secret_in(&store, alias)?));
        // As in Flume, a key that the store's password opens need not be listed.
        let listed = self.key_aliases.iter().flat_map(|aliases| &aliases.0);
        let is_listed = |alias: &str| listed.clone().any(|listed| listed.eq_ignore_ascii_case(alias));
        let others = store.0.secret_aliases().filter(|alias| !alias.eq_ignore_ascii_case(active));
        let others =
            others.filter_map(|alias| Some(key(alias)).filter(|key: &Result<_>| key.is_ok() || is_listed(alias)));
        Ok(Some(Keys::fixed(key(active)?, others.collect::<Result<_>>()?)))
    }
}

fn unusable(store: &Path, error: impl std::fmt::Display) -> Error {
    Error::retry(format_args!("cannot use {}: {error}", store.display()))
}

fn read_password(path: &Path) -> Result<Zeroizing<String>> {
    let bytes = Zeroizing::new(read_named_file(path).doing(|| format!("cannot read {}", path.display()))?);
    Ok(Zeroizing::new(encoding_rs::UTF_8.decode(&bytes).0.trim_matches(|character| character <= ' ').into()))
}

impl Log {
    /// Blocks.
    pub fn keys(&self) -> Option<Arc<KeyRing>> {
        self.cipher.as_ref().map(|cipher| cipher.keys.current())
    }

    pub fn is_encrypting(&self) -> bool {
        self.cipher.is_some() && self.settings.is_encrypting.0
    }

    /// What a new segment is encrypted with. Blocks.
    pub fn active_key(&self) -> Option<(Key, Algorithm)> {
        let cipher = self.cipher.as_ref().filter(|_| self.is_encrypting())?;
        Some((cipher.keys.current().active().clone(), cipher.algorithm))
    }

    /// Refuses a backlog that could not be read to its end.
    pub async fn check_keys(self: &Arc<Self>) -> Result<()> {
        let needed: Vec<Segment> = {
            let (log, ledger) = (self.state.lock(), self.queue.ledger.state());
            let sealed = log.segments.with_records(log.end.records).filter(|(segment, _)| segment.key.is_some());
            let unfinished = sealed.filter(|(_, records)| ledger.finished.next_missing(records.start) < records.end);
            unfinished.map(|(segment, _)| segment.clone()).collect()
        };
        if needed.is_empty() {
            return Ok(());
        }
        let log = self.clone();
        let ring = self.queue.env.blocking(move |_| log.keys()).await;
        needed.iter().try_for_each(|segment| segment.key_in(ring.as_deref()).map(drop))
    }
}

impl Segment {
    /// The key that opens its records, if they are encrypted.
    pub fn key_in(&self, ring: Option<&KeyRing>) -> Result<Option<Key>> {
        let Some(id) = &self.key else { return Ok(None) };
        let unconfigured = || Error::retry(format_args!("it needs key {}, and the channel has no keys", id.name));
        ring.ok_or_else(unconfigured).and_then(|ring| ring.find(id)).map(|key| Some(key.clone())).map_err(|error| {
            Error::retry(format_args!(
                "{} has encrypted events to deliver, but {error}. They are unharmed: give the channel that key \
                 again, with encryption.enabled = false if new events need no encryption",
                self.path.display()
            ))
        })
    }
}
