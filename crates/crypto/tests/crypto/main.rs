//! The interceptor and the key file, on the real disk.

mod format;
mod key_file;
mod values;

use flumen_core::{Env, Result};
use flumen_crypto::{Decrypter, Encrypt, Keys, add_key};
use flumen_interceptors::testing::{Rig, batch, problems};
use std::fs;
use std::path::PathBuf;

const RECORD: &str = "20270101093000|13800000000|460000000000000|http|0755|www.example.com|1532|20480";
const SUBSCRIBER: &str = "delimiter = |\n columns = 2 3\n count = 8";

struct KeyFile {
    path: PathBuf,
    folder: tempfile::TempDir,
}

impl KeyFile {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("keys");
        add_key(&path).unwrap();
        Self { path, folder }
    }

    fn properties(&self, others: &str) -> String {
        format!("keyFile = {}\n{others}", self.path.display())
    }

    fn rig(&self, properties: &str) -> Rig {
        Rig::of::<Encrypt>(&self.properties(properties))
    }

    fn text(&self) -> String {
        fs::read_to_string(&self.path).unwrap()
    }

    fn keys(&self) -> Result<Keys> {
        Keys::from_file(Env::real().disk, &self.path, "")
    }

    fn decrypt(&self, text: impl AsRef<[u8]>) -> Result<String> {
        let mut plain = Vec::new();
        Decrypter::new(&self.keys()?).decrypt(text.as_ref(), &mut plain)?;
        Ok(String::from_utf8_lossy(&plain).into())
    }
}

fn one(rig: &Rig, body: &str) -> String {
    let output = rig.run([body]);
    assert_eq!(output.rejects(), [""; 0]);
    output.events().remove(0)
}

/// The parts of the first value in the text: marker, key and digits.
fn parts(text: &str) -> [&str; 3] {
    let value = text.split(['|', '"']).find(|field| field.matches('.').count() == 2).unwrap();
    value.split('.').collect::<Vec<_>>().try_into().unwrap()
}
