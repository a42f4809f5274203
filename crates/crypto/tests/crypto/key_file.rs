//! Making, reading and rotating keys.

use super::*;
use std::os::unix::fs::{PermissionsExt, symlink};

#[test]
fn after_a_rotation_old_values_and_dead_letters_open_and_tokens_join() {
    let keys = KeyFile::new();
    let (sealing, tokens) = (keys.rig(SUBSCRIBER), keys.rig("mode = token"));
    let cipher = sealing.interceptor.cipher().unwrap();
    let (old, token, letter) = (one(&sealing, RECORD), one(&tokens, "138"), cipher.seal(&[b"dead ", b"letter"]));

    let name = add_key(&keys.path).unwrap();
    let new = one(&sealing, RECORD);
    assert!(parts(&new)[1] == name && parts(&old)[1] != name);
    assert_eq!(keys.decrypt(format!("{old}\n{new}")).unwrap(), format!("{RECORD}\n{RECORD}"));
    assert_eq!([one(&tokens, "138"), one(&keys.rig("mode = token"), "138")], [token.clone(), token]);
    assert_eq!(keys.rig("").interceptor.cipher().unwrap().open(&letter).unwrap(), b"dead letter");
}

#[test]
fn a_dead_letter_that_was_changed_or_lacks_its_key_does_not_open() {
    for algorithm in ["AES-GCM", "SM4-GCM"] {
        let keys = KeyFile::new();
        let cipher = keys.rig(&format!("algorithm = {algorithm}")).interceptor.cipher().unwrap();
        let letter = cipher.seal(&[RECORD.as_bytes()]);
        assert_eq!(cipher.open(&letter).unwrap(), RECORD.as_bytes());
        for at in 0..letter.len() {
            let mut changed = letter.clone();
            changed[at] ^= 3;
            assert!(cipher.open(&changed).is_err() && cipher.open(&letter[..at]).is_err());
        }
        let error = KeyFile::new().rig("").interceptor.cipher().unwrap().open(&letter).unwrap_err();
        assert!(error.to_string().starts_with("it needs key"), "{error}");
    }
}

#[test]
fn a_file_that_is_half_written_gone_or_unsafe_leaves_the_old_keys_in_use() {
    let keys = KeyFile::new();
    let (rig, before) = (keys.rig(""), keys.text());
    let active = || parts(&one(&rig, "x"))[1].to_string();
    let (old, new) = (active(), add_key(&keys.path).unwrap());
    let whole = keys.text();
    let secret = before.lines().find_map(|line| line.strip_prefix(&format!("key.{old} = "))).unwrap();
    let unsafe_ones = [KeyFile::new().text(), whole.replace(secret, &"0".repeat(64))];
    for text in (0..whole.len() - 1).map(|len| whole[..len].to_string()).chain(unsafe_ones) {
        fs::write(&keys.path, text).unwrap();
        assert_eq!(active(), old);
    }
    fs::remove_file(&keys.path).unwrap();
    assert_eq!(active(), old);

    let (cipher, without_old) = (rig.interceptor.cipher().unwrap(), whole.replace(&format!("key.{old}"), "#"));
    let letter = cipher.seal(&[b"letter"]);
    fs::write(&keys.path, without_old).unwrap();
    assert_eq!(active(), new);
    assert_eq!(cipher.open(&letter).unwrap(), b"letter");
}

#[test]
fn a_file_as_other_systems_save_it_gives_the_same_keys() {
    let keys = KeyFile::new();
    let (sealed, text) = (one(&keys.rig(""), "138"), keys.text().replace('\n', " \t\r\n\r\n"));
    let utf16 = [0xff, 0xfe].into_iter().chain(text.encode_utf16().flat_map(u16::to_le_bytes)).collect();
    for bytes in [format!("\u{feff}{text}").into_bytes(), utf16, text.replace('\n', "").into_bytes()] {
        fs::write(&keys.path, bytes).unwrap();
        assert_eq!(keys.decrypt(&sealed).unwrap(), "138");
        add_key(&keys.path).unwrap();
        assert_eq!(keys.decrypt(&sealed).unwrap(), "138");
    }
}

#[test]
fn a_broken_file_is_refused_by_its_line_and_shows_no_secret() {
    let (keys, secret) = (KeyFile::new(), "5e".repeat(32));
    for (text, expected) in [
        (secret.clone(), "line 1 must be `key.NAME"),
        (format!("key.{secret} = a"), "line 1 must name its key"),
        (format!("\nkey.a = {}", &secret[32..]), "line 2 must end in 64"),
        (format!("key.a = {secret}\nkey.a = {secret}"), "line 2 sets what an earlier line has set"),
        (format!("key.a = {secret}\nactive = {secret}"), "line 2 names a key that is not in the file"),
        (format!("key.a = {secret}\nactive = a"), "it has no line `tokens = NAME`"),
    ] {
        fs::write(&keys.path, &text).unwrap();
        let checked = problems::<Encrypt>(&keys.properties("")).concat();
        let [read, added] = [keys.keys().err(), add_key(&keys.path).err()].map(|error| error.unwrap().to_string());
        for message in [checked, read, added] {
            assert!(message.contains(expected) && !message.contains("5e5e"), "{message}");
        }
        assert_eq!(keys.text(), text);
    }
}

#[test]
fn a_new_file_is_private_and_a_rotation_keeps_mode_link_and_every_key() {
    let keys = KeyFile::new();
    let mode = || fs::metadata(&keys.path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(), 0o600);
    fs::set_permissions(&keys.path, fs::Permissions::from_mode(0o644)).unwrap();
    assert_eq!(problems::<Encrypt>(&keys.properties("")), ["keyFile is open to every user"]);

    let link = keys.folder.path().join("link");
    symlink(&keys.path, &link).unwrap();
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| add_key(&link).unwrap()))));
    assert!(link.is_symlink() && mode() == 0o644);
    assert_eq!(keys.text().matches("\nkey.").count(), 2 + 8);
    assert_eq!(fs::read_dir(&keys.folder).unwrap().count(), 2);
}
