//! rsyslog, Fluent Bit and Vector. Each has a file here, with a section for each flow: `#> FLOW: what it syncs`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::Args;
use super::row::System;

pub struct Peer {
    pub child: Child,
    log: PathBuf,
}

/// What the flow syncs, and its configuration, which follows that of the section `all`.
pub fn flow(system: System, name: &str) -> Option<(&'static str, String)> {
    let (syncs, text) = section(system, name)?;
    Some((syncs, format!("{}{text}", section(system, "all")?.1)))
}

fn section(system: System, name: &str) -> Option<(&'static str, &'static str)> {
    let file = match system {
        System::Rsyslog => include_str!("rsyslog.conf"),
        System::FluentBit => include_str!("fluent-bit.conf"),
        _ => include_str!("vector.conf"),
    };
    let (syncs, text) =
        file.split("#> ").find_map(|part| part.strip_prefix(name)?.strip_prefix(':'))?.split_once('\n')?;
    Some((syncs.trim(), text))
}

pub fn binary(system: System, args: &Args) -> Option<&Path> {
    match system {
        System::Rsyslog => Some(args.rsyslog.as_path()).filter(|path| path.exists()),
        System::FluentBit => args.fluent_bit.as_deref(),
        System::Vector => args.vector.as_deref(),
        _ => None,
    }
}

impl Peer {
    pub fn start(system: System, binary: &Path, dir: &Path, config: &str) -> Peer {
        let (file, log) = (dir.join("peer.conf"), dir.join("peer.log"));
        let parsers = section(system, "parsers").map_or("", |(_, text)| text);
        fs::write(&file, config).and(fs::write(dir.join("parsers.conf"), parsers)).expect("write the configuration");
        let mut command = Command::new(binary);
        match system {
            System::Rsyslog => command.args(["-n", "-i", "NONE", "-f"]),
            System::FluentBit => command.arg("--config"),
            _ => command.args(["--quiet", "--config-toml"]),
        };
        let out = File::create(&log).expect("create the log");
        command.arg(file).stdin(Stdio::null()).stdout(out.try_clone().expect("share the log")).stderr(out);
        Peer { child: command.spawn().unwrap_or_else(|error| panic!("cannot run {}: {error}", binary.display())), log }
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("{:.3000}", fs::read_to_string(&self.log).unwrap_or_default());
        }
    }
}
