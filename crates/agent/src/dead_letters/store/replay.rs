//! Hands out the letters that are due to be replayed.

use super::{Progress, Store, Stored, key};
use crate::dead_letters::{Letter, LetterFile, NEXT_START};
use flumen_core::component::{Delivery, SetAside};
use flumen_core::env::Open;
use flumen_core::id::{BatchId, Run, Stamp};
use flumen_core::limits::SINK_WINDOW_BYTES;
use flumen_core::retry::Backoff;
use flumen_core::{Doing, Error, Result};
use std::collections::BTreeMap;
use std::time::Duration;
use tokio::time::Instant;

/// How often the folder is listed, to notice an operator's requests.
const LOOK_PERIOD: Duration = Duration::from_secs(1);
/// Between tries of a failing folder.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const MOST_LETTERS_AHEAD: usize = 1000;

/// A letter on its way again.
pub struct Replay {
    pub delivery: Delivery,
    /// See [`Letter::passed`].
    pub passed: Vec<String>,
    file: String,
    next_offset: u64,
    folder: Option<String>,
}

impl Replay {
    pub fn folder(&self) -> Option<&str> {
        self.folder.as_deref()
    }
}

/// Why a letter cannot be replayed.
enum Unfit {
    Damaged(SetAside),
    Locked(Error),
}

impl Store {
    /// The file to replay from next, and when.
    fn next_replay(&self) -> Option<(Option<Instant>, &Stored)> {
        let pause_end = |stored: &Stored| self.pauses.get(&stored.now.folder).map(|pause| pause.0);
        let wanting = self.files.values().filter(|stored| stored.wants_replay());
        wanting.map(|stored| (pause_end(stored), stored)).min_by_key(|(at, _)| *at)
    }

    /// Resolves when [`Self::work`] has something to do. Safe to cancel.
    pub async fn has_work(&self) {
        match self.next_replay() {
            _ if self.files.is_empty() => std::future::pending().await,
            Some((None, _)) => {}
            Some((Some(at), _)) => tokio::time::sleep_until(at.min(self.next_look)).await,
            None => tokio::time::sleep_until(self.next_look).await,
        }
    }

    /// Tidies the folder, and returns the next letter that is due to be replayed.
    pub async fn work(&mut self) -> Result<Option<Replay>> {
        let now = Instant::now();
        if self.next_look <= now {
            self.next_look = now + LOOK_PERIOD;
            self.look().await?;
        }
        let Some((_, stored)) = self.next_replay().filter(|(at, _)| at.is_none_or(|at| at <= now)) else {
            return Ok(None);
        };
        let (name, Progress { replayed, folder, .. }) = (stored.file.name.clone(), stored.now.clone());
        // It counts as failed until it has worked, since a failure may be an error that rewinds.
        let (at, backoff) = self.pauses.entry(folder).or_insert((now, Backoff::up_to(LONGEST_PAUSE)));
        *at = now + backoff.pause();
        match self.read(&name, replayed).await? {
            (replay, None) => {
                // These have no folder of their own to fail, and in a pause newer events would overtake them.
                if replay.folder() == Some(NEXT_START) {
                    self.pauses.remove(&replay.folder);
                }
                return Ok(Some(replay));
            }
            (replay, Some(Unfit::Damaged(bytes))) => self.replayed(replay, bytes).await?,
            (_, Some(Unfit::Locked(error))) => log::error!(target: self.stats.label(), "cannot replay {name}: {error}"),
        }
        Ok(None)
    }

    /// As [`Self::work`], with the letters that follow in the same file.
    pub async fn work_ahead(&mut self) -> Result<Vec<Replay>> {
        let (mut replays, mut bytes) = (Vec::from_iter(self.work().await?), 0);
        while let Some(last) = replays.last().filter(|last| last.next_offset < self.files[&last.file].committed.len) {
            bytes += last.delivery.events.held_bytes();
            if bytes >= self.env.budget.scaled(SINK_WINDOW_BYTES) || replays.len() >= MOST_LETTERS_AHEAD {
                break;
            }
            let (next, None) = self.read(&last.file, last.next_offset).await? else { break };
            replays.push(next);
        }
        Ok(replays)
    }

    async fn read(&self, name: &str, offset: u64) -> Result<(Replay, Option<Unfit>)> {
        let Stored { file, now, committed, .. } = &self.files[name];
        let (path, end, seal) = (file.path.clone(), now.len, self.seal.clone());
        let read = self.env.blocking(move |disk| {
            let (letter, next_offset) = Letter::read(&*disk.open(&path, Open::Read)?, offset, end)?;
            Ok::<_, Error>((letter.events(&seal), letter, next_offset))
        });
        let (events, letter, next_offset) = read.await.doing(|| format!("cannot read {}", file.path.display()))?;
        let unfit = match &events {
            Err(error) => Some(Unfit::Locked(error.clone())),
            Ok(bytes) => letter.is_damaged.then(|| {
                let mut aside = SetAside::default();
                aside.reject(bytes.clone(), &letter.reason);
                Unfit::Damaged(aside)
            }),
        };
        let stamp =
            Stamp { id: BatchId { run: Run::default().through(name), number: offset }, floor: committed.replayed };
        let delivery = Delivery { stamp, events: events.unwrap_or_default().into() };
        Ok((
            Replay { delivery, passed: letter.passed, file: name.into(), next_offset, folder: now.folder.clone() },
            unfit,
        ))
    }

    /// Takes what the sink did with a replay.
    pub async fn replayed(&mut self, replay: Replay, aside: SetAside) -> Result<()> {
        let again = aside.batches.iter().filter(|(.., folder)| folder.is_some() && *folder == replay.folder);
        if again.map(|(events, ..)| events.len()).sum::<usize>() == replay.delivery.events.len() {
            return Ok(());
        }
        self.advance(&replay);
        let (events, was_postponed) = (&replay.delivery.events, replay.folder.is_some());
        let count = events.len() as u64;
        self.counts.add(events.tag(), |it| *if was_postponed { &mut it.resumed } else { &mut it.replayed } = count);
        self.keep(aside).await
    }

    /// Counts this letter and those before it as replayed.
    pub fn advance(&mut self, replay: &Replay) {
        self.pauses.remove(&replay.folder);
        self.files.get_mut(&replay.file).expect("files go only between replays").now.replayed = replay.next_offset;
    }

    /// Deletes spent files, and notices those that an operator has deleted or asked to replay.
    async fn look(&mut self) -> Result<()> {
        let spent: Vec<_> =
            self.files.values().filter(|stored| stored.is_spent()).map(|stored| stored.file.clone()).collect();
        let folder = self.folder.clone();
        let listed = self.env.blocking(move |disk| {
            spent.iter().try_for_each(|file| file.delete(disk))?;
            LetterFile::list(disk, &folder)
        });
        let listed: BTreeMap<_, _> = listed.await?.into_iter().map(|file| (file.name, file.replay_asked)).collect();
        self.files.retain(|name, stored| {
            stored.file.replay_asked = listed.get(name).is_some_and(|&asked| asked);
            // With a checkpoint still to come, the note would return.
            let stays = listed.contains_key(name) || stored.committed != stored.now;
            if !stays {
                self.lender.change(vec![(key(name), None)]);
            }
            stays
        });
        self.count_replays();
        Ok(())
    }
}
