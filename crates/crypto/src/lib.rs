//! The key file, encrypted values and batches, and the `encrypt` interceptor. docs/encryption.md has the formats.
//!
//! No key of a key file encrypts anything itself. Each batch draws a salt from the system, derives a key of its own
//! from it, and counts its nonces. So nothing has to be remembered across restarts or agreed between agents.

mod decrypt;
mod encrypt;
mod gcm;
mod key;
mod key_file;
mod keys;
mod sealed;
mod value;

pub use decrypt::Decrypter;
pub use encrypt::Encrypt;
pub use gcm::Algorithm;
pub use key::{Key, KeyId, KeyRing};
pub use key_file::{add_key, check_key_file};
pub use keys::Keys;
pub use sealed::RingCipher;
