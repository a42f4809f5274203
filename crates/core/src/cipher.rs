//! Authenticated encryption, as far as the agent needs it to keep events off the disk in clear.

use crate::Result;

pub trait Cipher: Send + Sync {
    /// Encrypts the parts, as if they were joined. The result names its key.
    fn seal(&self, plain: &[&[u8]]) -> Vec<u8>;

    /// Fails if the key is unknown or the bytes were changed.
    fn open(&self, sealed: &[u8]) -> Result<Vec<u8>>;
}
