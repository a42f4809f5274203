//! Bytes sealed as a whole: a record of the file channel, or a dead letter.

use crate::gcm::{Algorithm, Gcm, TAG_BYTES, fresh_start};
use crate::{Key, KeyId, Keys};
use flumen_core::cipher::Cipher;
use flumen_core::{Error, ErrorKind, Result};
use std::ops::Range;

const PURPOSE: &[u8] = b"b";

impl Key {
    /// Encrypts the parts, as if they were joined. `context` is not stored, but must be the same to open them.
    pub fn seal(&self, algorithm: Algorithm, context: &[u8], plain: &[&[u8]]) -> Vec<u8> {
        let (KeyId { fingerprint, name }, (salt, counter)) = (self.id(), fresh_start());
        let (kind, fingerprint) = ([algorithm as u8, name.len() as u8], fingerprint.to_be_bytes());
        let mut sealed = [&kind[..], name.as_bytes(), &fingerprint, &salt, &counter.to_be_bytes()].concat();
        let (start, context) = (sealed.len(), [&sealed, context].concat());
        sealed.reserve_exact(plain.iter().map(|part| part.len()).sum::<usize>() + TAG_BYTES);
        plain.iter().for_each(|part| sealed.extend_from_slice(part));
        Gcm::derive(self, algorithm, PURPOSE, &salt).seal(counter, &context, &mut sealed, start);
        sealed
    }

    /// Fails for bytes that a newer flumen has sealed, which must not be taken for damage.
    pub fn check_version(sealed: &[u8]) -> Result<()> {
        let newest = Algorithm::ALL.len();
        match sealed.first().filter(|&&version| usize::from(version) > newest) {
            Some(it) => {
                Err(Error::retry(format_args!("its seal has format {it}, and this flumen reads 1 to {newest}")))
            }
            None => Ok(()),
        }
    }

    /// Decrypts in place, and returns where the plain bytes lie. `None` if they were changed.
    pub fn open(&self, context: &[u8], sealed: &mut [u8]) -> Option<Range<usize>> {
        let (algorithm, _, rest) = read_head(sealed)?;
        let (salt, rest) = rest.split_first_chunk()?;
        let (counter, rest) = rest.split_first_chunk()?;
        let (gcm, counter) = (Gcm::derive(self, algorithm, PURPOSE, salt), u32::from_be_bytes(*counter));
        let start = sealed.len() - rest.len();
        let (head, text) = sealed.split_at_mut(start);
        gcm.open(counter, &[head, context].concat(), text).map(|plain| start..start + plain.len())
    }
}

fn read_head(sealed: &[u8]) -> Option<(Algorithm, KeyId, &[u8])> {
    let (&[algorithm, name_len], rest) = sealed.split_first_chunk()?;
    let algorithm = Algorithm::ALL.into_iter().find(|&known| known as u8 == algorithm)?;
    let (name, rest) = rest.split_at_checked(name_len.into())?;
    let (fingerprint, rest) = rest.split_first_chunk()?;
    Some((algorithm, KeyId::new(u64::from_be_bytes(*fingerprint), name), rest))
}

/// Seals with the active key, and opens with any.
pub struct RingCipher {
    pub keys: Keys,
    pub algorithm: Algorithm,
}

impl Cipher for RingCipher {
    fn seal(&self, plain: &[&[u8]]) -> Vec<u8> {
        self.keys.current().active().seal(self.algorithm, &[], plain)
    }

    fn open(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        Key::check_version(sealed)?;
        let changed = || Error::new(ErrorKind::Rejected, "it was changed after it was encrypted");
        let (_, id, _) = read_head(sealed).ok_or_else(changed)?;
        let mut bytes = sealed.to_vec();
        let plain = self.keys.current().find(&id)?.open(&[], &mut bytes).ok_or_else(changed)?;
        bytes.truncate(plain.end);
        bytes.drain(..plain.start);
        Ok(bytes)
    }
}
