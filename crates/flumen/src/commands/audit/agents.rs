//! The agents that an audit compares, and the asking of them.

use crate::control::{Client, Counted, several};
use crate::state;
use flumen_agent::counts::{Heard, Sheet, has_counts};
use flumen_core::counts::Hour;
use flumen_core::{Doing, Env, Error, Result};
use futures_util::{StreamExt, stream};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const ASKED_AT_ONCE: usize = 64;

#[derive(clap::Args)]
#[command(next_help_heading = "Which agents (without these, all of yours on this host)")]
pub struct AgentArgs {
    /// An agent's monitoring port. May be repeated
    #[arg(long, value_name = "http://HOST:PORT")]
    url: Vec<String>,
    /// The state folder of a running or stopped agent. May be repeated
    #[arg(long, value_name = "DIR")]
    state_dir: Vec<PathBuf>,
    /// Has a HOST:PORT or a state folder on each line. A folder begins with / or ./, and a comment with #
    #[arg(long, value_name = "FILE")]
    agents: Option<PathBuf>,
}

enum Agent {
    Running(Client),
    Local(PathBuf),
}

pub struct Agents {
    /// One that has failed is not asked again.
    agents: BTreeMap<String, Agent>,
    pub failures: Vec<(String, Error)>,
}

/// One hour's sheets, by the agent's name and id.
#[derive(Default)]
pub struct Answers {
    /// With where it was asked.
    own: BTreeMap<(String, u64), (String, Sheet)>,
    told: BTreeMap<(String, u64), Sheet>,
    /// The latest hour that a sender has told any of them of.
    heard: BTreeMap<(String, u64), Hour>,
}

impl Answers {
    pub fn add(&mut self, place: String, Counted { own, told, heard }: Counted) {
        for Heard { agent, id, hour } in heard {
            let latest = self.heard.entry((agent, id)).or_default();
            *latest = hour.max(*latest);
        }
        self.own.insert((own.agent.clone(), own.id), (place, own));
        for sheet in told {
            let key = (sheet.agent.clone(), sheet.id);
            if self.told.get(&key).is_none_or(|other| other.at_ms < sheet.at_ms) {
                self.told.insert(key, sheet);
            }
        }
    }

    pub fn own(&self) -> impl Iterator<Item = &Sheet> {
        self.own.values().map(|(_, sheet)| sheet)
    }

    pub fn only_told(&self) -> impl Iterator<Item = &Sheet> {
        self.told.iter().filter(|(key, _)| !self.own.contains_key(*key)).map(|(_, sheet)| sheet)
    }

    /// The senders that were not asked, each with the latest hour that it has told of.
    pub fn only_heard(&self) -> impl Iterator<Item = (&str, Hour)> {
        self.heard.iter().filter(|(key, _)| !self.own.contains_key(*key)).map(|(key, hour)| (&*key.0, *hour))
    }
}

impl Agents {
    pub async fn find(args: &AgentArgs) -> Result<Self> {
        let (mut urls, mut folders) = (args.url.clone(), args.state_dir.clone());
        if let Some(file) = &args.agents {
            read_list(file, &mut urls, &mut folders)?;
        }
        let mut clients = Vec::new();
        if urls.is_empty() && folders.is_empty() {
            (clients, folders) = (several(&[], &[]).await?, state::usual_folders());
            folders.retain(|folder| has_counts(&*Env::real().disk, folder));
        }
        for (at, url) in urls.iter().enumerate() {
            clients.extend(several(std::slice::from_ref(url), &[]).await.doing(|| format!("address {}", at + 1))?);
        }
        let running = clients.into_iter().map(|client| (client.to_string(), Agent::Running(client)));
        let local = folders.into_iter().map(|it| (Client::local(&it).to_string(), Agent::Local(it)));
        match BTreeMap::from_iter(running.chain(local)) {
            agents if agents.is_empty() => Err(Error::retry("found no agent; give --url, --state-dir or --agents")),
            agents => Ok(Self { agents, failures: Vec::new() }),
        }
    }

    pub async fn ask(&mut self, hour: Hour) -> Answers {
        let mut answers = Answers::default();
        for (place, counted) in self.ask_some(self.agents.keys().cloned().collect(), hour).await {
            answers.add(place, counted);
        }
        answers
    }

    /// Asks again, tier by tier. What was told stays as it was, and so is older than every new answer.
    pub async fn ask_senders_first(&mut self, hour: Hour, mut answers: Answers) -> Answers {
        let mut tiers = BTreeMap::<_, BTreeSet<_>>::new();
        for (place, sheet) in answers.own.values() {
            let tier = sheet.rows().map(|row| row.tag.tier).max().unwrap_or(u8::MAX);
            tiers.entry(tier).or_default().insert(place.clone());
        }
        for places in tiers.into_values() {
            for (place, Counted { own, .. }) in self.ask_some(places, hour).await {
                answers.add(place, Counted { own, told: Vec::new(), heard: Vec::new() });
            }
        }
        answers
    }

    async fn ask_some(&mut self, places: BTreeSet<String>, hour: Hour) -> Vec<(String, Counted)> {
        let asked = self.agents.iter().filter(|(place, _)| places.contains(*place));
        let asking = stream::iter(asked).map(async |(place, agent)| (place.clone(), agent.ask(hour).await));
        let (results, mut answers) = (asking.buffered(ASKED_AT_ONCE).collect::<Vec<_>>().await, Vec::new());
        for (place, result) in results {
            match result {
                Ok(counted) => answers.push((place, counted)),
                Err(error) => {
                    self.agents.remove(&place);
                    self.failures.push((place, error));
                }
            }
        }
        answers
    }
}

impl Agent {
    async fn ask(&self, hour: Hour) -> Result<Counted> {
        match self {
            Self::Running(client) => Counted::of_running(client, hour).await,
            Self::Local(state_dir) => match Client::if_running(state_dir).await? {
                Some(client) => Counted::of_running(&client, hour).await,
                None => Counted::of_stopped(state_dir.clone(), hour).await,
            },
        }
    }
}

fn read_list(file: &Path, urls: &mut Vec<String>, folders: &mut Vec<PathBuf>) -> Result<()> {
    let text = std::fs::read_to_string(file).doing(|| format!("cannot read {}", file.display()))?;
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let lines: Vec<_> = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    if lines.is_empty() {
        return Err(Error::retry(format_args!("{} lists no agent", file.display())));
    }
    for line in lines {
        match line.starts_with(['/', '.']) {
            true => folders.push(file.parent().unwrap_or(file).join(line)),
            false => urls.push(line.into()),
        }
    }
    Ok(())
}
