//! What the runs share: the options, the input, and the servers and files that are made when first needed.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use flumen_testkit::{Hdfs, Kafka};
use tempfile::TempDir;

use super::Args;
use crate::cost::Perf;
use crate::input::{ACCESS, Piece, Text, read_real};
use crate::java::Java;

pub const SCHEMA: &str = r#"{"type": "record", "name": "Line", "fields": [
    {"name": "body", "type": {"type": "fixed", "name": "Text", "size": 199}}]}"#;
const MAKE_KEYS: [&str; 4] = [
    "-genkeypair -keystore server.p12 -alias server -keyalg RSA -dname CN=localhost -ext san=ip:127.0.0.1",
    "-exportcert -keystore server.p12 -alias server -file server.der",
    "-importcert -keystore trust.jks -storetype jks -file server.der -noprompt",
    "-genseckey -keystore channel.jceks -storetype jceks -alias key-0 -keyalg AES -keysize 128 -keypass password",
];

pub struct Site<'a> {
    pub args: &'a Args,
    pub flumen: &'a Path,
    pub perf: Option<Perf>,
    real: Vec<u8>,
    pieces: RefCell<Vec<(Text, Arc<Piece>)>>,
    serial: Cell<u32>,
    java: OnceCell<Java>,
    kafka: OnceCell<Kafka>,
    hdfs: OnceCell<Hdfs>,
    dir: TempDir,
}

impl<'a> Site<'a> {
    pub fn new(args: &'a Args, flumen: &'a Path) -> Result<Site<'a>, String> {
        let (pieces, serial, java, kafka, hdfs) = Default::default();
        let perf = args.perf.clone().map(|file| Perf { file, options: args.perf_option.clone() });
        let real = args.input.as_deref().map(read_real).transpose()?.unwrap_or_default();
        Ok(Site { args, flumen, perf, real, pieces, serial, java, kafka, hdfs, dir: crate::scratch() })
    }

    /// A number that nothing else has.
    pub fn serial(&self) -> u32 {
        self.serial.replace(self.serial.get() + 1)
    }

    /// Pieces of different sizes have different lines.
    pub fn piece(&self, text: Text, lines: u64) -> Arc<Piece> {
        let mut pieces = self.pieces.borrow_mut();
        // Most rows use the base row's pieces.
        pieces.retain(|(kind, _)| *kind == text || *kind == ACCESS);
        if let Some((_, piece)) = pieces.iter().find(|(kind, piece)| *kind == text && piece.lines == lines) {
            return piece.clone();
        }
        let piece = Arc::new(Piece::generate(text, self.serial(), lines, &self.real));
        pieces.push((text, piece.clone()));
        piece
    }

    pub fn java(&self) -> &Java {
        self.java.get_or_init(Java::compile)
    }

    pub fn kafka(&self) -> &Kafka {
        self.kafka.get_or_init(|| Kafka::options().full_jvm().set("log.segment.delete.delay.ms", 0).start())
    }

    /// A short heartbeat lets the DataNode delete one run's blocks before the next run starts.
    pub fn hdfs(&self) -> &Hdfs {
        self.hdfs.get_or_init(|| Hdfs::options().full_jvm().set("dfs.heartbeat.interval", "500ms").start())
    }

    /// Even idle, they would take CPU from the rows that follow.
    pub fn stop_servers(&mut self) {
        drop((self.kafka.take(), self.hdfs.take()));
    }

    /// For the encrypt interceptor.
    pub fn key(&self) -> PathBuf {
        self.made("event.key", |path| succeed(Command::new(self.flumen).arg("keygen").arg(path)))
    }

    /// The value of a word such as `@schema`, if it is the same in every run.
    pub fn word(&self, word: &str) -> Option<String> {
        let write = |path: &Path, text: &str| fs::write(path, text).expect("write a file");
        let path = match word {
            "kafka" => return Some(self.kafka().servers()),
            "key" => self.key(),
            "schema" => self.made("line.avsc", |path| write(path, SCHEMA)),
            "clients" => self.made("clients.csv", |path| write(path, &clients())),
            "keys" => self.made("keys", |dir| {
                fs::create_dir(dir).expect("create a folder");
                write(&dir.join("password"), "password");
                for words in MAKE_KEYS {
                    succeed(
                        Command::new("keytool")
                            .args(words.split(' '))
                            .args(["-storepass", "password"])
                            .current_dir(dir),
                    );
                }
            }),
            _ => return None,
        };
        Some(path.display().to_string())
    }

    fn made(&self, name: &str, make: impl FnOnce(&Path)) -> PathBuf {
        let path = self.dir.path().join(name);
        if !path.exists() {
            make(&path);
        }
        path
    }
}

/// Every address that an access line can have.
fn clients() -> String {
    let addresses = (10..17).flat_map(|b| (100..251).flat_map(move |c| (100..249).map(move |d| (b, c, d))));
    addresses.fold("client,city\n".into(), |table, (b, c, d)| table + &format!("10.{b}.{c}.{d},city-{c}\n"))
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
