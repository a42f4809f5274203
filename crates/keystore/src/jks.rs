//! Java's own stores. JCEKS is JKS with secret keys and another protection for private ones.

use crate::protected::{Protected, utf16};
use crate::{Error, Fields, PrivateEntry, Result, Store, serialized};
use rustls_pki_types::CertificateDer;
use sha1::{Digest, Sha1};

const DIGEST_BYTES: usize = 20;
/// What Java puts between the password and the contents.
const DIGEST_SALT: &str = "Mighty Aphrodite";

pub fn parse(bytes: &[u8], password: Option<&str>) -> Result<Store> {
    let mut fields = Fields(bytes);
    let store = entries(&mut fields).ok_or(Error::Damaged("an entry"))?;
    let contents = &bytes[..bytes.len() - fields.0.len()];
    let digest = fields.bytes(DIGEST_BYTES).ok_or(Error::Damaged("its checksum"))?;
    let expected =
        |password| Sha1::new().chain_update(utf16(password)).chain_update(DIGEST_SALT).chain_update(contents);
    match password {
        Some(password) if expected(password).finalize()[..] != *digest => Err(Error::WrongPassword),
        _ => Ok(store),
    }
}

fn entries(fields: &mut Fields) -> Option<Store> {
    let (mut store, _magic, version) = (Store::default(), fields.bytes(4)?, fields.number(4)?);
    let certificate = |fields: &mut Fields| {
        if version == 2 {
            let _type = fields.counted(2)?;
        }
        Some(CertificateDer::from(fields.counted(4)?.to_vec()))
    };
    for _ in 0..fields.number(4)? {
        let (kind, alias, _time) = (fields.number(4)?, fields.counted(2)?, fields.bytes(8)?);
        let alias = String::from_utf8_lossy(alias).into_owned();
        match kind {
            1 => {
                let key = Protected::Pkcs8(fields.counted(4)?.to_vec());
                let chain = (0..fields.number(4)?).map(|_| certificate(fields)).collect::<Option<_>>()?;
                store.private_keys.push(PrivateEntry { alias, key, chain });
            }
            2 => store.trusted.push(certificate(fields)?),
            3 => {
                let [parameters, encrypted] = serialized::byte_arrays(fields)?.map(<[u8]>::to_vec);
                store.secret_keys.push((alias, Protected::SealedObject { parameters, encrypted }));
            }
            _ => return None,
        }
    }
    Some(store)
}
