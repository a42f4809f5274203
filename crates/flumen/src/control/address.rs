//! The options that say which running agent a command means.

use super::client::Client;
use super::token::Token;
use super::{ABOUT, About, socket};
use crate::state::{Run, is_in_use, is_same_file};
use flumen_config::Printable;
use flumen_core::{Doing, Error, Result};
use hyper::Uri;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// An agent that is frozen must not hide the others.
const TIME_TO_NAME_ITSELF: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Which agent (none is needed for your only one on this host)")]
pub struct AgentAddress {
    /// The local agent of this name
    #[arg(short, long = "name", value_name = "AGENT")]
    pub name_of_agent: Option<String>,
    /// The local agent that runs this file
    #[arg(short = 'f', long, value_name = "FILE")]
    pub conf_file: Option<PathBuf>,
    /// The local agent whose state is in this folder, or below it
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// An agent's monitoring port
    #[arg(long, value_name = "http://HOST:PORT", conflicts_with_all = ["name_of_agent", "conf_file", "state_dir"])]
    pub url: Option<String>,
    /// Holds the token that the controls need on the monitoring port
    #[arg(long, value_name = "FILE", requires = "url")]
    token_file: Option<PathBuf>,
}

impl AgentAddress {
    pub fn is_given(&self) -> bool {
        self.name_of_agent.is_some() || self.conf_file.is_some() || self.state_dir.is_some() || self.url.is_some()
    }

    pub async fn find(&self) -> Result<Client> {
        match self.running().await? {
            Some(client) => Ok(client),
            None => Err(self.absence().await?),
        }
    }

    /// `None` if no such agent runs. It is an error if several do.
    pub async fn running(&self) -> Result<Option<Client>> {
        if let Some(url) = &self.url {
            return Ok(Some(Client::remote(server(url)?, self.token_file.as_deref().map(Token::read).transpose()?)));
        }
        let (own, _) = socket::find(self.state_dir.as_deref()).await?;
        if let ([only], None, None) = (&own[..], &self.name_of_agent, &self.conf_file) {
            return Ok(Some(Client::local(only)));
        }
        self.conf_file.iter().try_for_each(|file| file.metadata().map(drop).doing(|| file.display()))?;
        let mut found = futures_util::future::join_all(own.iter().map(|it| Candidate::ask(it))).await;
        found.retain(|Candidate { state_dir, about }| match about {
            Some(about) => self.may_mean(&about.name, &about.places),
            // One that hangs, or has just ended, must not stand in the way of a question about another.
            None => {
                let last = Run::last_in(state_dir).ok().flatten();
                is_in_use(state_dir) && last.is_none_or(|last| self.may_mean(&last.agent, &last.places))
            }
        });
        match &found[..] {
            [] => Ok(None),
            [only] if only.about.is_some() => Ok(Some(Client::local(only.state_dir))),
            several => {
                several.iter().for_each(Candidate::list);
                Err(Error::retry(format_args!("{} agents are running; add one of the options above", several.len())))
            }
        }
    }

    /// Whether `-n` and `-f` fit the agent that has its configuration in these places.
    pub fn may_mean(&self, agent: &str, places: &[String]) -> bool {
        let runs = |file: &PathBuf| places.iter().any(|place| is_same_file(Path::new(place), file));
        self.name_of_agent.as_ref().is_none_or(|name| name == agent) && self.conf_file.as_ref().is_none_or(runs)
    }

    /// The error for when none runs. Lists the agents of other users.
    pub async fn absence(&self) -> Result<Error> {
        let (_, foreign) = socket::find(self.state_dir.as_deref()).await?;
        foreign.iter().for_each(|it| eprintln!("  {}   another user's", option_for(it)));
        let named = self.name_of_agent.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
        let named = named + &self.conf_file.as_ref().map(|it| format!(" with {}", it.display())).unwrap_or_default();
        let place = self.state_dir.as_ref().map_or("on this host".into(), |folder| format!("in {}", folder.display()));
        let cure = match foreign.is_empty() {
            true => "start it, or give --url http://HOST:PORT",
            false => "run this as the agent's user, or as root with one of the options above",
        };
        Ok(Error::retry(format_args!("no agent of yours{named} is running {place}; {cure}")))
    }
}

struct Candidate<'a> {
    state_dir: &'a Path,
    about: Option<About>,
}

impl<'a> Candidate<'a> {
    async fn ask(state_dir: &'a Path) -> Self {
        let answer = tokio::time::timeout(TIME_TO_NAME_ITSELF, Client::local(state_dir).get(ABOUT)).await;
        Self { state_dir, about: answer.ok().and_then(Result::ok) }
    }

    fn list(&self) {
        let about = self
            .about
            .as_ref()
            .map(|it| format!("agent {} of {}, process {}", it.name, it.places.join(" "), it.process));
        eprintln!("  {}   {}", option_for(self.state_dir), Printable(about.as_deref().unwrap_or("does not answer")));
    }
}

/// Fit to be pasted into a shell.
fn option_for(state_dir: &Path) -> String {
    let path = Printable(&state_dir.to_string_lossy()).to_string();
    format!("--state-dir {}", shlex::try_quote(&path).expect("a printable text has no NUL"))
}

/// The scheme may be left out, and the address of `/metrics` will do.
pub(super) fn server(url: &str) -> Result<Uri> {
    let whole = if url.contains("://") { url.trim().into() } else { format!("http://{}", url.trim()) };
    let is_plain = |it: &Uri| it.scheme_str() == Some("http") && !whole.contains('@');
    let uri = whole.parse().ok().filter(|it: &Uri| is_plain(it) && it.port().is_some());
    uri.ok_or_else(|| Error::retry("--url must be http://HOST:PORT, the agent's monitoring port"))
}
