//! A file channel that encrypts at rest.

use super::*;
use flumen_crypto::add_key;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;

/// A batch with this number has text that nothing holds by chance.
const SECRET: u64 = 13_800_000_000;

impl Site {
    fn with_key_file(self, name: &str) -> Self {
        let path = self.path(name);
        if !path.exists() {
            add_key(&path).unwrap();
        }
        self.without_keys().with("encryption.keyFile", path.display())
    }

    fn without_keys(mut self) -> Self {
        self.keys.retain(|(key, _)| !key.starts_with("encryption."));
        self
    }

    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let folders = ["checkpoint", "data", "data/damaged"].map(|folder| fs::read_dir(self.path(folder)));
        let paths = folders.into_iter().flatten().flatten().map(|entry| entry.unwrap().path());
        paths.filter_map(|path| Some((path.clone(), fs::read(path).ok()?))).collect()
    }

    fn holds_in_clear(&self, number: u64) -> bool {
        self.files().values().any(|bytes| memchr::memmem::find(bytes, format!("{number}a").as_bytes()).is_some())
    }

    async fn put_and_kill(&self, numbers: impl IntoIterator<Item = u64>) {
        let open = self.open().await;
        open.put(numbers).await;
        open.kill().await;
    }

    async fn refusal(&self) -> String {
        self.try_open(&[PATIENCE]).await.err().expect("a refusal").to_string()
    }

    fn inspect(&self, verify: bool) -> flumen_core::Result<flumen_channels::Report> {
        self.settings::<FileChannel>().inspect(&*Env::real().disk, verify)
    }

    fn problems(&self) -> Vec<String> {
        let mut section = Section::of(self.keys.iter().map(|(key, value)| (*key, value.as_str())));
        FileChannel::read_checked(&mut section);
        section.problems.iter().map(|problem| format!("{} {}", problem.key, problem.message)).collect()
    }
}

#[tokio::test]
async fn no_file_holds_a_body_or_a_header_in_clear() {
    for cipher in ["AES-GCM", "SM4-GCM"] {
        let site = Site::new(Kind::File).with_key_file("keys").with("encryption.cipherProvider", cipher);
        let open = site.open().await;
        let batch = Batch::from_bodies([format!("{SECRET}a")]).with_header("phone", &format!("{}a", SECRET + 1));
        open.channel.put(Offer { events: batch.into(), ..offer(0) }).await.unwrap();
        open.kill().await;
        assert!(!site.holds_in_clear(SECRET) && !site.holds_in_clear(SECRET + 1));
        let report = site.inspect(true).unwrap();
        assert_eq!((report.events, report.keys.len(), report.problems.len()), (1, 1, 0));

        let loans = take(&site.open().await.sinks[0], 1).await;
        assert_eq!(numbers(&loans), [SECRET]);
        assert_eq!(loans[0].delivery.events.unpack().unwrap().header(0, "phone"), Some(&*format!("{}a", SECRET + 1)));
    }
}

#[tokio::test]
async fn a_new_key_is_taken_up_while_the_old_ones_open_the_backlog() {
    let site = Site::new(Kind::File).with_key_file("keys");
    let dead_letters = || site.settings::<FileChannel>().cipher(&flumen_core::Env::real()).unwrap().unwrap();
    let (open, letter) = (site.open().await, dead_letters().seal(&[b"letter"]));
    open.put(0..2).await;
    let newer = add_key(&site.path("keys")).unwrap();
    open.put(2..5).await;
    assert!(name(site.segments("data").last().unwrap()).ends_with(&format!("-{newer}.v2")));
    assert_eq!(numbers(&take(&open.sinks[0], 5).await), [0, 1, 2, 3, 4]);
    open.kill().await;

    add_key(&site.path("keys")).unwrap();
    assert_eq!(site.inspect(true).unwrap().keys.len(), 2);
    assert_eq!(site.open().await.drain().await, [0, 1, 2, 3, 4]);
    assert_eq!(dead_letters().open(&letter).unwrap(), b"letter");
}

#[tokio::test]
async fn a_missing_or_different_key_is_a_refusal_that_harms_nothing() {
    let mut site = Site::new(Kind::File).with_key_file("keys");
    site.put_and_kill(0..3).await;
    let (segment, keys) = (site.segments("data").remove(0), fs::read_to_string(site.path("keys")).unwrap());
    let (before, secret) = (fs::read(&segment).unwrap(), keys.lines().nth_back(1).unwrap().rsplit(' ').next().unwrap());
    fs::write(site.path("same-names"), keys.replace(secret, &"0".repeat(64))).unwrap();

    for (file, expected) in [
        (None, "the channel has no keys"),
        (Some("others"), "not among the configured keys"),
        (Some("same-names"), "the key that now has this name is another"),
    ] {
        site = file.into_iter().fold(site.without_keys(), Site::with_key_file);
        for message in [site.refusal().await, site.inspect(true).unwrap_err().to_string()] {
            assert!(message.contains(expected) && message.contains(name(&segment)), "{message}");
        }
        assert_eq!(site.inspect(false).unwrap().events, 6);
    }
    assert!(fs::read(&segment).unwrap() == before && !site.path("data/damaged").exists());

    let site = site.with_key_file("keys");
    let open = site.open().await;
    assert_eq!(open.drain().await, [0, 1, 2]);
    open.kill().await;
    // Delivered events need no key, though their segment is still there.
    let site = site.without_keys();
    site.put_and_kill(3..4).await;
    assert_eq!(site.open().await.drain().await, [3]);
}

#[tokio::test]
async fn encryption_is_turned_on_and_off_with_a_backlog() {
    let site = Site::new(Kind::File);
    site.put_and_kill([SECRET]).await;
    let site = site.with_key_file("keys");
    site.put_and_kill([SECRET + 1]).await;
    let site = site.with("encryption.enabled", false);
    site.put_and_kill([SECRET + 2]).await;
    assert_eq!([0, 1, 2].map(|batch| site.holds_in_clear(SECRET + batch)), [true, false, true]);

    let site = site.with_key_file("keys");
    let open = site.open().await;
    assert_eq!(open.drain().await, [SECRET, SECRET + 1, SECRET + 2]);
    until(|| !site.holds_in_clear(SECRET) && !site.holds_in_clear(SECRET + 2)).await;
}

#[tokio::test]
async fn a_batch_written_again_after_a_torn_write_shares_no_key_stream_with_it() {
    let site = Site::new(Kind::File).with_key_file("keys");
    let mut tries = BTreeSet::new();
    for _ in 0..3 {
        site.put_and_kill([SECRET]).await;
        let segment = site.segments("data").pop().unwrap();
        let bytes = fs::read(&segment).unwrap();
        // The second body, before the tag.
        assert!(tries.insert(bytes[bytes.len() - 29..][..12].to_vec()));
        fs::write(&segment, &bytes[..bytes.len() - 1]).unwrap();
        ["data/ledger.0", "data/ledger.1"].iter().for_each(|name| fs::remove_file(site.path(name)).unwrap());
    }
    let open = site.open().await;
    open.put([SECRET]).await;
    assert_eq!((open.drain().await, open.metric("DamagedBatchCount")), (vec![SECRET], 0));
}

#[tokio::test]
async fn a_changed_record_is_set_aside_sealed_even_if_its_checksums_fit() {
    const HEAD: usize = 97;
    for is_forged in [false, true] {
        let site = Site::new(Kind::File).with_key_file("keys");
        site.put_and_kill(SECRET..SECRET + 3).await;
        let segment = site.segments("data").remove(0);
        let mut bytes = fs::read(&segment).unwrap();
        let len = bytes.len() / 3;
        let (head, payload) = bytes[len..2 * len].split_at_mut(HEAD);
        payload[payload.len() - 20] ^= 1;
        if is_forged {
            head[12..16].copy_from_slice(&flumen_core::checksum(&[payload]).to_le_bytes());
            let (fields, sum) = head.split_at_mut(HEAD - 4);
            sum.copy_from_slice(&flumen_core::checksum(&[fields]).to_le_bytes());
        }
        fs::write(&segment, &bytes).unwrap();
        assert_eq!(site.inspect(true).unwrap().problems.len(), 1);

        let open = site.open().await;
        assert_eq!((open.drain().await, open.metric("DamagedEventCount")), (vec![SECRET, SECRET + 2], 2));
        assert!(site.files().values().any(|file| *file == bytes[len..2 * len]) && !site.holds_in_clear(SECRET + 1));
    }
}

#[test]
fn half_of_the_settings_is_an_error_and_never_a_channel_in_clear() {
    for (key, value, expected) in [
        ("encryption.activeKey", "key-0", "encryption.keyProvider is required with encryption.activeKey"),
        ("encryption.keyfile", "keys", "encryption.keyProvider is required with encryption.keyfile"),
        ("encryption.keyProvider", "jceksfile", "encryption.activeKey is required with encryption.keyProvider"),
        ("encryption.keyProvider", "com.example.Vault", "encryption.keyProvider must be JCEKSFILE"),
        ("encryption.enabled", "yes", "encryption.enabled must be true or false"),
    ] {
        assert_eq!(Site::new(Kind::File).with(key, value).problems()[0], expected);
    }
}
