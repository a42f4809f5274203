//! The job of examples/gateway.conf, with the generator and the sender that come with it.

use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{Config, Kafka, free_port, output_of, server};

const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/gateway");

/// Generated files, a key, and a port for the agent. It starts no agent itself.
pub struct Gateway {
    /// The gzip files, in order.
    pub files: Vec<PathBuf>,
    flumen: PathBuf,
    dir: TempDir,
    port: u16,
}

impl Gateway {
    /// `flumen` is the binary that makes the key and decrypts.
    pub fn generate(flumen: impl Into<PathBuf>, files: u64, records_each: u64, percent_bad: u64) -> Gateway {
        let dir = TempDir::with_prefix("flumen-gateway-").expect("create the gateway's folder");
        let names = (0..files).map(|file| dir.path().join(format!("traffic-{file:06}.gz"))).collect();
        let gateway = Gateway { files: names, flumen: flumen.into(), dir, port: free_port() };
        let sizes = [files, records_each, percent_bad].map(|number| number.to_string());
        output_of(Command::new("java").arg(format!("{PROGRAMS}/Generate.java")).arg(gateway.dir.path()).args(sizes));
        output_of(Command::new(&gateway.flumen).arg("keygen").arg(gateway.key_file()));
        gateway
    }

    /// A file in the gateway's folder. `valid.txt` and `bad.txt` have the records that must and must not arrive.
    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn key_file(&self) -> PathBuf {
        self.file("subscriber.key")
    }

    /// The example, writing below `/NAME` in HDFS and to the topic `NAME`, which is created.
    pub fn config(&self, kafka: &Kafka, name: &str) -> Config {
        kafka.create_topic(name, 3);
        Config::new(include_str!("../../../examples/gateway.conf"))
            .set("a1.sources.r1.port", self.port)
            .replace("/data/flume/subscriber.key", self.key_file().display())
            .replace("127.0.0.1:9092", kafka.servers())
            .replace("/data/dpi", format!("/{name}"))
            .replace("dpi-http", name)
    }

    /// Prints the path of each file as it is acknowledged, and ends when all are.
    pub fn sender(&self, files: &[impl AsRef<Path>]) -> Command {
        let mut command = server();
        command.args(["java", "flume", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]);
        command.arg(format!("{PROGRAMS}/Send.java")).arg(format!("127.0.0.1:{}", self.port));
        command.args(files.iter().map(AsRef::as_ref)).stdin(Stdio::null());
        command
    }

    /// Returns when every file is acknowledged, each at its first attempt.
    #[track_caller]
    pub fn send(&self, files: &[impl AsRef<Path>]) {
        let mut sender = self.sender(files).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().expect("run Java");
        let errors = BufReader::new(sender.stderr.take().expect("a pipe")).lines().map_while(Result::ok);
        if let Some(retry) = errors.inspect(|line| eprintln!("{line}")).find(|line| line.starts_with("will send")) {
            sender.kill().and_then(|()| sender.wait()).expect("kill the sender");
            panic!("{retry}");
        }
        assert!(sender.wait().expect("wait for the sender").success(), "the sender failed");
    }

    /// Passes what `read` writes through `flumen decrypt`, to `out`.
    #[track_caller]
    pub fn decrypt(&self, read: impl FnOnce(&mut dyn Write), out: &mut (impl Write + Send)) {
        let mut command = Command::new(&self.flumen);
        command.args(["decrypt", "--key"]).arg(self.key_file()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().expect("run flumen decrypt");
        let (input, mut output) = (child.stdin.take().expect("a pipe"), child.stdout.take().expect("a pipe"));
        std::thread::scope(|scope| {
            scope.spawn(|| io::copy(&mut output, out).expect("copy the decrypted lines"));
            read(&mut io::BufWriter::with_capacity(1 << 20, input));
        });
        assert!(child.wait().expect("wait for flumen decrypt").success(), "a line did not decrypt");
    }

    /// Whether a record belongs in Kafka as well as in HDFS.
    pub fn is_web(record: &[u8]) -> bool {
        record.split(|&byte| byte == b'|').nth(3) == Some(b"http")
    }
}
