//! Reads and extends a key file. No message holds any of its text but the name of a key.

use crate::key::{MAX_NAME_BYTES, is_word};
use crate::{Key, KeyRing};
use flumen_core::env::{Disk, FileKind};
use flumen_core::limits::MAX_KEY_FILE_BYTES;
use flumen_core::settings::Section;
use flumen_core::{Doing, Env, Error, Result};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;
use zeroize::Zeroizing;

const SECRET_BYTES: usize = 32;
const HEADING: &str = "# Keys for flumen. What a key has encrypted is lost without it, so keep a copy.\n";

pub fn read(disk: &dyn Disk, path: &Path) -> Result<KeyRing> {
    parse(&read_text(disk, path)?)
}

fn read_text(disk: &dyn Disk, path: &Path) -> Result<Zeroizing<String>> {
    let metadata = disk.metadata(path)?;
    if metadata.kind != FileKind::File || metadata.len > MAX_KEY_FILE_BYTES as u64 {
        return Err(Error::retry("it is not a regular file of at most 1 MiB"));
    }
    let bytes = Zeroizing::new(disk.read(path)?);
    let text = Zeroizing::new(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"));
    Ok(Zeroizing::new(text.replace('\r', "\n")))
}

fn setting(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(name, value)| (name.trim(), value.trim()))
}

fn parse(text: &str) -> Result<KeyRing> {
    let (mut keys, mut roles) = (BTreeMap::new(), BTreeMap::new());
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let wrong = |what: &str| Error::retry(format_args!("line {number} {what}"));
        let is_repeat = match setting(line) {
            _ if line.is_empty() || line.starts_with('#') => false,
            Some((role @ ("active" | "tokens"), name)) => roles.insert(role, (name, number)).is_some(),
            Some((name, digits)) if let Some(name) = name.strip_prefix("key.") => {
                if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(is_word) {
                    return Err(wrong("must name its key with up to 32 letters, digits, - or _"));
                }
                let mut secret = Zeroizing::new([0; SECRET_BYTES]);
                hex::decode_to_slice(digits, &mut *secret).map_err(|_| wrong("must end in 64 hexadecimal digits"))?;
                keys.insert(name, Key::new(name, &*secret)).is_some()
            }
            Some(("version", number)) if let Ok(version @ 2..) = number.parse::<u8>() => {
                return Err(Error::retry(format_args!("it has version {version}, of a newer flumen")));
            }
            _ => return Err(wrong("must be `key.NAME = ...`, `active = NAME` or `tokens = NAME`")),
        };
        if is_repeat {
            return Err(wrong("sets what an earlier line has set"));
        }
    }
    let key_for = |role| {
        let (name, number) = roles.get(role).ok_or_else(|| Error::retry(format!("it has no line `{role} = NAME`")))?;
        keys.get(name)
            .cloned()
            .ok_or_else(|| Error::retry(format!("line {number} names a key that is not in the file")))
    };
    Ok(KeyRing { active: key_for("active")?, tokens: key_for("tokens")?, all: keys.into_values().collect() })
}

/// Reports a key file that would stop the agent, or that others may read.
pub fn check_key_file(section: &mut Section, key: &str, path: &Path) {
    match fs::metadata(path) {
        // A configuration is often checked on a machine that rightly has no keys.
        Err(error) => section.warn(key, format_args!("cannot be read: {error}"), "`flumen keygen FILE` makes one"),
        Ok(_) if let Err(error) = read(&*Env::real().disk, path) => {
            section.error(key, format_args!("cannot be used: {error}"), "");
        }
        Ok(metadata) if metadata.mode() & 0o006 != 0 => section.warn(key, "is open to every user", "chmod 600 it"),
        Ok(_) => {}
    }
}

/// Makes the file, or adds a new active key to it in one step. Returns that key's name.
pub fn add_key(path: &Path) -> Result<String> {
    // A link stays a link.
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder_path = path.parent().ok_or_else(|| Error::retry("it is a folder"))?;
    // Of two commands at once, the later would drop the earlier's key.
    let folder = File::open(folder_path).doing(|| format!("cannot open {}", folder_path.display()))?;
    folder.lock()?;

    let mut draft = tempfile::Builder::new().prefix(".keygen").tempfile_in(folder_path)?;
    let mut text = Zeroizing::new(String::new());
    match fs::metadata(&path) {
        Ok(old) if old.len() > 0 || !old.is_file() => {
            let before = read_text(&*Env::real().disk, &path)?;
            parse(&before)?;
            let kept = before.lines().filter(|line| setting(line).is_none_or(|(name, _)| name != "active"));
            text.extend(kept.flat_map(|line| [line, "\n"]));
            // The agent must still be able to read it after root has added a key.
            fchown(&draft, Some(old.uid()), Some(old.gid())).doing(|| "cannot keep its owner")?;
            draft.as_file().set_permissions(old.permissions())?;
        }
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        _ => {
            text.push_str(HEADING);
            append_key(&mut text, "tokens");
        }
    }
    // `active` comes last, so that a copy that is cut short is refused.
    let name = append_key(&mut text, "active");
    draft.write_all(text.as_bytes())?;
    draft.as_file().sync_all()?;
    draft.persist(&path).map_err(|failure| failure.error)?;
    folder.sync_all()?;
    Ok(name)
}

/// Names are random, so that the keys of two files can be put into one.
fn append_key(text: &mut String, role: &str) -> String {
    let mut random = Zeroizing::new([0; 3 + SECRET_BYTES]);
    getrandom::fill(&mut *random).expect("the system has random numbers");
    let (name, digits) = (hex::encode(&random[..3]), Zeroizing::new(hex::encode(&random[3..])));
    if text.contains(&format!("key.{name}")) {
        return append_key(text, role);
    }
    text.extend(["key.", &name, " = ", &digits, "\n", role, " = ", &name, "\n"]);
    name
}
