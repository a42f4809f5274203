//! Key stores, key files, and what their keys have sealed.

use crate::Seeds;
use crate::rig::component::{CATALOG, settings};
use crate::rig::{folder, join, parts, simulate, sized};
use base64::prelude::{BASE64_STANDARD, Engine};
use flumen_core::Batch;
use flumen_core::cipher::Cipher;
use flumen_core::component::Rejects;
use flumen_core::stats::Role;
use flumen_crypto::{Algorithm, Decrypter, Keys, RingCipher};
use flumen_keystore::Store;
use std::path::Path;

const PLAIN: &[u8] = br#"{"name":"Ann","age":37}"#;

fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    [&[tag, contents.len() as u8], &contents[..]].concat()
}

fn named(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
}

/// Well-formed stores with each kind of protection. Their keys are noise, which is as far as a wrong password gets.
pub fn store_seeds() -> Seeds {
    let sequence = |parts: &[&[u8]]| der(0x30, parts);
    let scheme = |oid: &[u8], parameters: &[u8]| sequence(&[&der(6, &[oid]), parameters]);
    let (salt, two) = (der(4, &[b"saltSALT"]), der(2, &[&[2]]));
    let salted = sequence(&[&salt, &two]);
    let aes = scheme(b"\x60\x86\x48\x01\x65\x03\x04\x01\x2a", &der(4, &[&[7; 16]]));
    let pbes2 = |derivation: Vec<u8>| scheme(b"\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0d", &sequence(&[&derivation, &aes]));
    let schemes = [
        scheme(b"\x2b\x06\x01\x04\x01\x2a\x02\x11\x01\x01", b"\x05\0"),
        scheme(b"\x2b\x06\x01\x04\x01\x2a\x02\x13\x01", &salted),
        scheme(b"\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x01\x03", &salted),
        pbes2(scheme(b"\x2a\x86\x48\x86\xf7\x0d\x01\x05\x0c", &salted)),
        pbes2(scheme(b"\x2b\x06\x01\x04\x01\xda\x47\x04\x0b", &sequence(&[&salt, &two, &two, &two]))),
    ];

    let array = |bytes: &[u8]| [&b"\x75\x71\0\0\0\0"[..], &sized(bytes)].concat();
    let field = [&b"["[..], &named(b"field"), b"\x74", &named(b"[B")].concat();
    let class = [&b"\x72"[..], &named(b"Sealed"), &[0; 9], &[0, 2], &field, &field, b"\x78\x70"].concat();
    let sealed = [&b"\xac\xed\0\x05\x73"[..], &class, &array(&salted), &array(&[7; 16])].concat();
    let certificate = [named(b"X.509"), sized(b"certificate")].concat();
    let entry = |kind: u8, contents: &[u8]| [&[0, 0, 0, kind], &named(b"alias")[..], &[0; 8], contents].concat();
    let pem = |label: &str, der: &[u8]| {
        format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", BASE64_STANDARD.encode(der))
    };

    let stores = |scheme: Vec<u8>| {
        let key = sequence(&[&scheme, &der(4, &[&[7; 48]])]);
        let private = entry(1, &[&sized(&key)[..], &[0, 0, 0, 1], &certificate].concat());
        let head = b"\xce\xce\xce\xce\0\0\0\x02\0\0\0\x03";
        let jceks = [&head[..], &private, &entry(2, &certificate), &entry(3, &sealed), &[0; 20]].concat();
        [jceks, (pem("ENCRYPTED PRIVATE KEY", &key) + &pem("CERTIFICATE", b"certificate")).into()]
    };
    schemes.into_iter().flat_map(stores).collect()
}

/// Without the store's password, its checksum is not looked at.
pub fn key_store(input: &[u8]) -> bool {
    let Ok(store) = Store::parse(input, None) else { return false };
    let _ = store.identities(Some("password"));
    store.secret_aliases().for_each(|alias| drop(store.secret_key(alias, Some("password"))));
    store.trusted_certificates().is_ok()
}

pub fn sealed_seeds() -> Seeds {
    let key_file = folder::file("keys", format!("# Keys\r\nkey.k1 = {}\ntokens = k1\nactive = k1\n", "ab".repeat(32)));
    let seed = |(name, algorithm)| {
        simulate(Role::Source, async |context| {
            folder::unpack(&*context.env.disk, &key_file);
            let keys = format!("encrypt\nkeyFile = /state/keys\nfields = name age\nalgorithm = {name}");
            let encrypt = settings(&CATALOG.interceptors, &keys).expect("the keys are right");
            let (encrypt, mut rejects) = (encrypt.start(&context).expect("it has its key"), Rejects::default());
            let values = encrypt.intercept(Batch::from_bodies([PLAIN]), &mut rejects).collect(&mut rejects);
            let keys = Keys::from_file(context.env.disk, Path::new("/state/keys"), "").expect("it has its key");
            join([&key_file[..], values[0].body(0), &RingCipher { keys, algorithm }.seal(&[PLAIN])])
        })
    };
    [("AES-GCM", Algorithm::Aes), ("SM4-GCM", Algorithm::Sm4)].map(seed).into()
}

/// A key file, a text with encrypted values, and a sealed record. Nothing opens to other bytes than were sealed.
pub fn sealed(input: &[u8]) -> bool {
    let [key_file, text, record] = parts(input)[..] else { return false };
    simulate(Role::Source, async |context| {
        folder::unpack(&*context.env.disk, key_file);
        let Ok(keys) = Keys::from_file(context.env.disk, Path::new("/state/keys"), "") else { return false };
        let mut decrypted = Vec::new();
        let is_decrypted = Decrypter::new(&keys).decrypt(text, &mut decrypted).is_ok();
        assert!(decrypted.len() <= text.len());
        let opened = RingCipher { keys, algorithm: Algorithm::Aes }.open(record);
        opened.inspect(|opened| assert_eq!(opened, PLAIN)).is_ok() && is_decrypted && decrypted == PLAIN
    })
}
