//! `flumen deadletter`

use crate::configuration::{AgentArgs, Configured};
use flumen_agent::component_state_dir;
use flumen_agent::dead_letters::{self, Letter, LetterFile};
use flumen_core::env::Disk;
use flumen_core::stats::Role;
use flumen_core::{Env, Error, Result};
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the files of dead letters, with their counts and first reasons
    List(Which),
    /// Show each event with its headers and the reason
    Show {
        #[command(flatten)]
        which: Which,
        /// Write only the bodies, unescaped, one to a line
        #[arg(long)]
        raw: bool,
    },
    /// Have the agent write them to their sink again: at once if it runs, or else after its next start
    Replay(Which),
    /// Delete files of dead letters for good
    #[command(mut_arg("names", |names| names.required(true)))]
    Delete(Which),
}

#[derive(clap::Args)]
struct Which {
    #[command(flatten)]
    agent: AgentArgs,
    /// Only this sink's
    #[arg(long)]
    sink: Option<String>,
    /// Files as `list` names them [default: all]
    names: Vec<String>,
}

pub fn run(Args { action }: Args) -> Result<ExitCode> {
    let (Action::List(which) | Action::Show { which, .. } | Action::Replay(which) | Action::Delete(which)) = &action;
    let disk = &*Env::real().disk;
    let files = which.find(disk)?;
    if files.is_empty() {
        log::info!("there are no dead letters");
    }
    let mut out = BufWriter::new(io::stdout().lock());
    for (sink, file) in files {
        let title = format!("{}  sink {}", file.name, sink.escape_debug());
        match action {
            Action::List(_) => writeln!(out, "{title}  {}", summary(disk, &file)?)?,
            Action::Show { raw, .. } => {
                for letter in file.letters(disk)? {
                    let letter = letter?;
                    if raw {
                        out.write_all(&letter.events.lines(0..letter.events.len()))
                    } else {
                        show(&mut out, &title, &letter)
                    }?;
                }
            }
            Action::Replay(_) if file.is_postponed() => {
                writeln!(out, "{title}  is replayed by itself when its folder works")?
            }
            Action::Replay(_) => {
                file.ask_for_replay(disk)?;
                writeln!(out, "{title}  will be replayed")?;
            }
            Action::Delete(_) => {
                file.delete(disk)?;
                writeln!(out, "{title}  deleted")?;
            }
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

impl Which {
    /// Each file with its sink's name.
    fn find(&self, disk: &dyn Disk) -> Result<Vec<(String, LetterFile)>> {
        let Configured { plan, state_dir, .. } = self.agent.load()?;
        if let Some(name) = self.sink.as_ref().filter(|&name| plan.sinks.iter().all(|sink| sink.name != *name)) {
            return Err(Error::retry(format_args!("agent {} has no sink {name}", plan.agent)));
        }
        let mut found = Vec::new();
        for sink in plan.sinks.iter().filter(|sink| self.sink.as_ref().is_none_or(|name| *name == sink.name)) {
            let channel = &plan.channels[sink.channel];
            let home = channel.settings.home(disk, &component_state_dir(&state_dir, Role::Channel, &channel.name));
            let files = LetterFile::list(disk, &dead_letters::folder(&home, &sink.name))?.into_iter();
            let files = files.filter(|file| self.names.is_empty() || self.names.contains(&file.name));
            found.extend(files.map(|file| (sink.name.clone(), file)));
        }
        match self.names.iter().find(|&name| found.iter().all(|(_, file)| file.name != *name)) {
            Some(name) => {
                Err(Error::retry(format_args!("there is no file {name}; `flumen deadletter list` names them")))
            }
            None => Ok(found),
        }
    }
}

fn summary(disk: &dyn Disk, file: &LetterFile) -> Result<String> {
    let (mut events, mut first) = (0, None);
    for letter in file.letters(disk)? {
        let letter = letter?;
        events += letter.events.len();
        first.get_or_insert_with(|| about(&letter));
    }
    let asked = if file.replay_asked { " (replay asked)" } else { "" };
    Ok(format!("{events} events{asked}  {}", first.unwrap_or_default()))
}

fn show(out: &mut impl Write, title: &str, letter: &Letter) -> io::Result<()> {
    writeln!(out, "{title}  {}", about(letter))?;
    for (event, body) in letter.events.bodies().enumerate() {
        let headers: std::collections::BTreeMap<_, _> = letter.events.headers(event).collect();
        writeln!(out, "  {headers:?} {:?}", String::from_utf8_lossy(body))?;
    }
    Ok(())
}

fn about(letter: &Letter) -> String {
    let time = jiff::Timestamp::from_millisecond(letter.time_ms).unwrap_or_default();
    format!("{time:.0}  {:?}", letter.reason)
}
