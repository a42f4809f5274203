//! `flumen avro-client`

mod lines;
mod sender;

pub use sender::Sender;

use crate::configuration::read_properties;
use crate::output::Progress;
use crate::runtime;
use flumen_core::batch::Headers;
use flumen_core::component::SinkSettings;
use flumen_core::settings::Section;
use flumen_core::{Doing, Error, Result};
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{IsTerminal, stdin};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

/// Flume's client marks a file with this very word, so a folder that it has worked on is not sent again.
const SENT_SUFFIX: &str = "fileSuffix";
/// Flume's client sends so few at a time, so a Java agent's `transactionCapacity` may be as small.
const EVENTS_PER_CALL: &str = "5";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  flumen avro-client -H collector -p 4141 -F app.log
  tail -F app.log | flumen avro-client -P client.properties")]
pub struct Args {
    /// The host of an avro source, flumen's or Flume's
    #[arg(short = 'H', long, required_unless_present = "rpc_props")]
    host: Option<String>,
    /// Its port
    #[arg(short, long, required_unless_present = "rpc_props")]
    port: Option<u16>,
    /// In place of both, a properties file with the avro sink's keys: hosts, hosts.<name>, ssl and so on
    #[arg(short = 'P', long = "rpcProps", value_name = "FILE")]
    rpc_props: Option<PathBuf>,
    /// The file to send [default: standard input]
    #[arg(short = 'F', long, value_name = "FILE")]
    filename: Option<PathBuf>,
    /// Send each file in this folder, the oldest first, and add "fileSuffix" to its name
    #[arg(long, value_name = "DIR", conflicts_with = "filename")]
    dirname: Option<PathBuf>,
    /// A properties file of headers for every event
    #[arg(short = 'R', long = "headerFile", value_name = "FILE")]
    header_file: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let headers = args.header_file.as_deref().map(read_properties).transpose()?.unwrap_or_default();
    let sink = args.sink()?;
    runtime::block_on(async {
        let mut sender = Sender::connect(&*sink, Headers::from_iter(headers)).await?;
        let sent = match (&args.filename, &args.dirname) {
            (Some(file), _) => send_file(&mut sender, file).await,
            (_, Some(folder)) => send_folder(&mut sender, folder).await,
            _ => sender.send(stdin(), Progress::on_terminal_if(!stdin().is_terminal())).await,
        };
        let events = sender.close().await;
        log::info!("sent {events} events");
        sent.map(|()| ExitCode::SUCCESS)
    })
}

impl Args {
    fn sink(&self) -> Result<Arc<dyn SinkSettings>> {
        let Some(path) = &self.rpc_props else {
            let (host, port) = (self.host.as_deref().unwrap_or_default(), self.port.unwrap_or_default().to_string());
            let keys = [("hostname", host), ("port", &port), ("batch-size", EVENTS_PER_CALL)];
            return super::sink_of("avro", &mut Section::of(keys), "--");
        };
        sink_of_file(path)
    }
}

pub fn sink_of_file(path: &Path) -> Result<Arc<dyn SinkSettings>> {
    let mut keys = read_properties(path)?;
    add_first_host(&mut keys);
    let is_thrift = keys.get("client.type").is_some_and(|kind| kind.trim().eq_ignore_ascii_case("thrift"));
    let keys = keys.iter().map(|(key, value)| (key.as_str(), value.trim()));
    let (mut section, label) = (Section::of(keys.filter(|it| !it.1.is_empty())), format!("{}: ", path.display()));
    let sink = super::sink_of(if is_thrift { "thrift" } else { "avro" }, &mut section, &label)?;
    for (key, _) in section.properties.iter().filter(|(_, property)| !property.was_read) {
        log::warn!("{label}{key} is ignored");
    }
    Ok(sink)
}

/// A sink needs `hostname` and `port`, where a client has only `hosts`.
fn add_first_host(keys: &mut BTreeMap<String, String>) {
    let first = keys.get("hosts").and_then(|names| keys.get(&format!("hosts.{}", names.split_whitespace().next()?)));
    if let Some((host, port)) = first.cloned().as_ref().and_then(|address| address.rsplit_once(':')) {
        keys.extend([("hostname".into(), host.into()), ("port".into(), port.into())]);
    }
}

async fn send_file(sender: &mut Sender, path: &Path) -> Result<()> {
    async { sender.send(File::open(path)?, Progress::start()).await }.await.doing(|| path.display())
}

async fn send_folder(sender: &mut Sender, folder: &Path) -> Result<()> {
    for path in unsent_files(folder).doing(|| format!("cannot list {}", folder.display()))? {
        let mut marked = path.clone().into_os_string();
        marked.push(SENT_SUFFIX);
        if fs::exists(&marked)? {
            return Err(Error::retry(format_args!("{} was sent before under this name; rename it", path.display())));
        }
        send_file(sender, &path).await?;
        fs::rename(&path, marked).doing(|| format!("{} is sent, but cannot be renamed", path.display()))?;
    }
    Ok(())
}

fn unsent_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (name, path) = (entry.file_name().into_encoded_bytes(), entry.path());
        if !name.starts_with(b".") && !name.ends_with(SENT_SUFFIX.as_bytes()) && path.is_file() {
            files.push((path.metadata()?.modified()?, path));
        }
    }
    files.sort();
    Ok(files.into_iter().map(|(_, path)| path).collect())
}
