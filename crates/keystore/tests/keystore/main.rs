//! Stores that `keytool` and `openssl` make here and now.

use flumen_keystore::{Error, Store};
use std::fs;
use std::process::Command;
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn run(&self, line: &str) -> Vec<u8> {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        command.env("LC_ALL", "C.UTF-8").env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC");
        let output = command.args(words).current_dir(&self.0).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        output.stdout
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.0.path().join(name)).unwrap()
    }

    fn store(&self, name: &str, password: Option<&str>) -> Result<Store, Error> {
        Store::read(&self.0.path().join(name), password)
    }

    /// Makes an authority, a key that it signs, and `all.p12`. Returns the key's public half and its chain.
    fn signed_key(&self) -> (Vec<u8>, [Vec<u8>; 2]) {
        let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        self.run(&format!("{request} -subj /CN=ca -keyout ca.key -out ca.pem"));
        self.run(&format!("{request} -subj /CN=me -keyout me.key -out me.pem -CA ca.pem -CAkey ca.key"));
        self.run(
            "openssl pkcs12 -export -name me -in me.pem -inkey me.key -certfile ca.pem \
             -out all.p12 -passout pass:first1",
        );
        let chain = ["me", "ca"].map(|name| self.run(&format!("openssl x509 -in {name}.pem -outform der")));
        (self.run("openssl pkey -in me.key -pubout"), chain)
    }

    fn assert_identity(&self, store: &Store, password: Option<&str>, (public, chain): &(Vec<u8>, [Vec<u8>; 2])) {
        let [identity] = &store.identities(password).unwrap()[..] else { panic!("one key") };
        assert_eq!(identity.chain.iter().map(|der| der.to_vec()).collect::<Vec<_>>(), chain);
        fs::write(self.0.path().join("found.der"), identity.key.secret_der()).unwrap();
        assert_eq!(self.run("openssl pkey -in found.der -inform der -pubout"), *public);
        assert!(format!("{:?}", identity.key).contains("elided"));
    }
}

fn message<T: std::fmt::Debug>(result: Result<T, Error>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn private_keys_and_chains_come_out_of_each_kind_of_store() {
    let folder = Folder::new();
    let expected = folder.signed_key();
    folder.assert_identity(&folder.store("all.p12", Some("first1")).unwrap(), None, &expected);
    for (name, options, password, key_password) in [
        ("a.jks", "jks", "pässwört密", Some("other密码1")),
        ("a.jceks", "jceks", "secret1", Some("secret2")),
        ("new.jks", "pkcs12", "secret1", None),
        ("java8.p12", "pkcs12 -J-Dkeystore.pkcs12.legacy", "secret1", None),
    ] {
        folder.run(&format!(
            "keytool -importkeystore -srckeystore all.p12 -srcstorepass first1 -alias me -destkeystore {name} \
             -deststoretype {options} -deststorepass {password} -destkeypass {}",
            key_password.unwrap_or(password)
        ));
        let store = folder.store(name, Some(password)).unwrap();
        folder.assert_identity(&store, key_password, &expected);
        assert_eq!(store.trusted_certificates().unwrap(), [expected.1[0].clone().into()]);
        let wrong = message(folder.store(name, Some("guess1")));
        assert_eq!(wrong, "the store's password is wrong, or the file was changed");
        if key_password.is_some() {
            assert_eq!(message(store.identities(None)), "the password of key \"me\" is wrong");
        }
    }
    assert_eq!(message(folder.store("new.jks", None)), "it needs a password");
}

#[test]
fn trust_stores_open_and_jks_needs_no_password() {
    let folder = Folder::new();
    let (_, [_, authority]) = folder.signed_key();
    for kind in ["jks", "pkcs12"] {
        folder.run(&format!(
            "keytool -importcert -noprompt -file ca.pem -keystore {kind} -storetype {kind} -storepass secret1"
        ));
    }
    folder.run("openssl pkcs12 -export -nokeys -in ca.pem -out unmarked -passout pass:");
    for (name, password) in [("jks", None), ("pkcs12", Some("secret1")), ("unmarked", None), ("ca.pem", None)] {
        let store = folder.store(name, password).unwrap();
        assert_eq!(store.trusted_certificates().unwrap(), [authority.clone().into()], "{name}");
        assert_eq!(message(store.identities(None)), "it holds no private key with a certificate");
    }
}

#[test]
fn pem_keys_open_however_they_are_encrypted_or_saved() {
    let folder = Folder::new();
    let expected = folder.signed_key();
    let pem = |command: &str| {
        let key = folder.run(&format!("openssl {command} -in me.key -passout pass:secret1"));
        String::from_utf8([key, folder.read("me.pem"), folder.read("ca.pem")].concat()).unwrap()
    };
    for command in ["pkey", "ec", "pkcs8 -topk8 -v2 aes256", "pkcs8 -topk8 -v1 PBE-SHA1-3DES"] {
        let clean = pem(command);
        for text in [format!("\u{feff}{}", clean.replace('\n', " \r\n")), clean.replace('\n', " "), clean] {
            let store = Store::parse(text.as_bytes(), None).unwrap();
            folder.assert_identity(&store, Some("secret1"), &expected);
            if command.starts_with("pkcs8") {
                assert_eq!(message(store.identities(Some("guess1"))), "the key's password is wrong");
                assert_eq!(message(store.identities(None)), "it needs a password");
            }
        }
    }
    assert!(message(Store::parse(pem("ec -aes128").as_bytes(), None)).contains("openssl pkcs8 -topk8"));
    assert!(message(Store::parse(&folder.read("ca.pem")[..100], None)).contains("cut short"));
    assert_eq!(message(Store::parse(b"", None)), "it is not a JKS, JCEKS, PKCS12 or PEM store");
}

#[test]
fn secret_keys_open_with_their_own_passwords_and_damage_is_an_error() {
    let folder = Folder::new();
    let make = "keytool -genseckey -keystore s.jceks -storetype jceks -storepass secret1";
    folder.run(&format!("{make} -alias Key-0 -keyalg AES -keysize 128 -keypass secret2"));
    folder.run(&format!("{make} -alias key-1 -keyalg DESede -keypass secret1"));
    folder.run(
        "keytool -importkeystore -srckeystore s.jceks -srcstoretype jceks -srcstorepass secret1 -alias key-0 \
         -srckeypass secret2 -destkeystore s.p12 -deststorepass secret3 -destkeypass secret3",
    );
    let store = folder.store("s.jceks", Some("secret1")).unwrap();
    let key = store.secret_key("KEY-0", Some("secret2")).unwrap();
    assert_eq!(key.len(), 16);
    assert_eq!(key, folder.store("s.p12", Some("secret3")).unwrap().secret_key("key-0", None).unwrap());
    assert_eq!(store.secret_key("key-1", None).unwrap().len(), 24);
    assert_eq!(message(store.secret_key("key-0", None)), "the password of key \"key-0\" is wrong");
    assert_eq!(message(store.secret_key("key-2", None)), "it holds no secret key \"key-2\"");

    let (whole, mut rng) = (folder.read("s.jceks"), fastrand::Rng::with_seed(1));
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= rng.u8(1..);
        assert!(Store::parse(&changed, Some("secret1")).is_err() && Store::parse(&whole[..at], None).is_err());
    }
}
