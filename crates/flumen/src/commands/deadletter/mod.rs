//! `flumen deadletter`

mod owners;
mod show;

pub use owners::{leftovers, warn_of_strays};

use crate::configuration::{AgentArgs, Configured};
use crate::control::Client;
use crate::output::{self, Format, Progress};
use crate::runtime;
use flumen_agent::dead_letters::LetterFile;
use flumen_core::env::Disk;
use flumen_core::stats::Role;
use flumen_core::{Env, Error, Result};
use owners::owners;
use serde::Serialize;
use serde_json::json;
use std::fmt::{self, Display};
use std::process::ExitCode;
use std::time::Duration;

const LOOK_PERIOD: Duration = Duration::from_millis(200);

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Action {
    /// List the files of dead letters, with their counts and first reasons
    #[command(after_help = "Example:\n  flumen deadletter list -n a1 -f flume.conf --sink k1")]
    List(Which),
    /// Show each event with its headers and the reason
    #[command(after_help = "Example:\n  flumen deadletter show -n a1 -f flume.conf --raw > bodies.txt")]
    Show {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        how: show::Args,
    },
    /// Have the agent try them again: at once if it runs, or else after its next start
    #[command(after_help = "Example:\n  flumen deadletter replay -n a1 -f flume.conf --wait")]
    Replay {
        #[command(flatten)]
        which: Which,
        /// Follow the running agent until it has tried them all. Exits 1 if events were set aside meanwhile
        #[arg(long)]
        wait: bool,
    },
    /// Delete files of dead letters for good
    #[command(after_help = "Example:\n  flumen deadletter delete -n a1 -f flume.conf dead-1798876800000-5f3a9c01")]
    Delete(Named),
}

#[derive(clap::Args)]
pub struct Which {
    #[command(flatten)]
    agent: AgentArgs,
    /// Only this source's
    #[arg(long, group = "owner")]
    source: Option<String>,
    /// Only this channel's
    #[arg(long, group = "owner")]
    channel: Option<String>,
    /// Only this sink's
    #[arg(long, group = "owner")]
    sink: Option<String>,
    /// Files as `list` names them [default: all]
    names: Vec<String>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
#[command(mut_arg("names", |names| names.required(true).help("Files as `list` names them")))]
pub struct Named {
    #[command(flatten)]
    which: Which,
}

/// A file with its owner.
#[derive(Serialize)]
struct Found {
    #[serde(rename = "file", serialize_with = "name_of")]
    letters: LetterFile,
    role: Role,
    component: String,
}

fn name_of<S: serde::Serializer>(file: &LetterFile, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&file.name)
}

impl Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}  {} {}", self.letters.name.escape_debug(), self.role.word(), self.component.escape_debug())
    }
}

impl Found {
    /// As JSON, with the keys of `more`.
    fn with<T: Serialize>(&self, more: T) -> impl Serialize {
        #[derive(Serialize)]
        struct Both<'a, T> {
            #[serde(flatten)]
            found: &'a Found,
            #[serde(flatten)]
            more: T,
        }
        Both { found: self, more }
    }

    fn tell(&self, format: Format, outcome: &str, in_words: &str) -> Result<()> {
        format.print(&self.with(json!({ "outcome": outcome })), |out| writeln!(out, "{self}  {in_words}"))
    }
}

pub fn run(action: Action) -> Result<ExitCode> {
    let (Action::List(which)
    | Action::Show { which, .. }
    | Action::Replay { which, .. }
    | Action::Delete(Named { which })) = &action;
    let (disk, configured, format) = (&*Env::real().disk, which.agent.load()?, which.format);
    let files = which.find(disk, &configured)?;
    warn_of_strays(&configured);
    if files.is_empty() {
        log::info!("there are no dead letters for an agent with its state in {}", configured.state_dir.display());
    }
    match &action {
        Action::List(_) => files.iter().try_for_each(|file| show::summary(disk, file, format))?,
        Action::Show { how, .. } => how.show(disk, &configured, &files, format)?,
        Action::Replay { wait, .. } => {
            let before = which.all_of_owners(disk, &configured)?;
            files.iter().try_for_each(|file| replay(disk, file, format))?;
            if *wait {
                runtime::block_on(follow_replay(disk, &configured, &files))?;
                let mut new = which.all_of_owners(disk, &configured)?;
                new.retain(|it| before.iter().all(|old| old.letters.path != it.letters.path));
                new.iter().try_for_each(|file| file.tell(format, "new", "was set aside meanwhile"))?;
                return Ok(output::exit_code(new.is_empty()));
            }
        }
        Action::Delete(_) => {
            for file in &files {
                file.letters.delete(disk)?;
                file.tell(format, "deleted", "deleted")?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn replay(disk: &dyn Disk, file: &Found, format: Format) -> Result<()> {
    if file.letters.is_postponed() {
        return file.tell(format, "postponed", "is replayed by itself when its folder works");
    }
    file.letters.ask_for_replay(disk)?;
    file.tell(format, "asked", "will be replayed")
}

/// The agent deletes a file once each of its events is delivered or set aside again.
async fn follow_replay(disk: &dyn Disk, Configured { state_dir, .. }: &Configured, files: &[Found]) -> Result<()> {
    let mut left: Vec<_> = files.iter().map(|it| &it.letters).filter(|it| !it.is_postponed()).collect();
    let (all, mut progress) = (left.len(), Progress::start());
    loop {
        left.retain(|file| disk.metadata(&file.path).is_ok());
        if left.is_empty() {
            return Ok(());
        } else if Client::if_running(state_dir).await?.is_none() {
            return Err(Error::retry("the agent is not running, so the replay waits for its next start"));
        }
        progress.show(|| format!("replayed {} of {all} files", all - left.len()));
        tokio::time::sleep(LOOK_PERIOD).await;
    }
}

impl Which {
    fn find(&self, disk: &dyn Disk, configured: &Configured) -> Result<Vec<Found>> {
        let mut found = self.all_of_owners(disk, configured)?;
        found.retain(|it| self.names.is_empty() || self.names.contains(&it.letters.name));
        match self.names.iter().find(|&name| found.iter().all(|it| it.letters.name != *name)) {
            Some(name) => {
                Err(Error::retry(format_args!("there is no file {name}; `flumen deadletter list` names them")))
            }
            None => Ok(found),
        }
    }

    fn all_of_owners(&self, disk: &dyn Disk, configured: &Configured) -> Result<Vec<Found>> {
        let (plan, mut owners) = (&configured.plan, owners(disk, configured));
        for (role, name) in [(Role::Source, &self.source), (Role::Channel, &self.channel), (Role::Sink, &self.sink)] {
            owners.retain(|owner| name.as_ref().is_none_or(|name| (owner.0, owner.1) == (role, name)));
            if owners.is_empty() {
                return Err(super::lacking(plan, role.word(), name.as_ref()));
            }
        }
        let mut found = Vec::new();
        for (role, name, folder) in owners {
            let files = LetterFile::list(disk, &folder)?.into_iter();
            found.extend(files.map(|letters| Found { letters, role, component: name.into() }));
        }
        Ok(found)
    }
}
