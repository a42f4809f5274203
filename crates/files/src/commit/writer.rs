//! Takes one file's events to the store in order, while its blocks are compressed side by side.

use flumen_core::env::{Task, spawn};
use flumen_core::store::OpenFile;
use flumen_core::{Env, Error, Result};
use flumen_formats::{Block, Encoder};
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::sync::Semaphore;

type Pieces = Vec<bytes::Bytes>;

/// Shared by a sink's files, so that its blocks under way are few however many files it has.
#[derive(Clone)]
pub struct Compressors {
    env: Env,
    turns: Arc<Semaphore>,
}

impl Compressors {
    pub fn new(env: Env) -> Self {
        // One more, so that no core idles while the next block is handed over.
        Self { turns: Arc::new(Semaphore::new(env.machine.cores() + 1)), env }
    }

    async fn start(&self, block: Block) -> Task<Pieces> {
        let (env, turn) = (self.env.clone(), self.turns.clone().acquire_owned().await);
        spawn(async move {
            let work = env.blocking(move |_| {
                let _turn = turn;
                block.encode()
            });
            work.await
        })
    }
}

pub struct Writer {
    pub encoder: Encoder,
    pub handle: Box<dyn OpenFile>,
    /// `None` if the format does not compress.
    compressors: Option<Compressors>,
    under_way: VecDeque<Task<Pieces>>,
    /// The bytes that the store was given.
    pub length: u64,
}

impl Writer {
    pub fn new(encoder: Encoder, handle: Box<dyn OpenFile>, compressors: Option<Compressors>) -> Self {
        Self { encoder, handle, compressors, under_way: VecDeque::new(), length: 0 }
    }

    /// Writes what is ready. Events that are to be compressed wait until they fill a block.
    pub async fn advance(&mut self) -> Result<()> {
        self.pass_on(self.compressors.is_none()).await
    }

    /// Writes every event so far.
    pub async fn flush(&mut self) -> Result<()> {
        self.pass_on(true).await
    }

    /// Returns the file's length.
    pub async fn close(mut self, ending: &'static [u8]) -> Result<u64> {
        self.flush().await?;
        self.write(vec![ending.into()]).await?;
        self.handle.close().await.map(|()| self.length)
    }

    async fn pass_on(&mut self, everything: bool) -> Result<()> {
        if everything {
            self.encoder.end_block();
        }
        let mut pieces = Vec::new();
        while let Some(block) = self.encoder.next_block() {
            match &self.compressors {
                Some(compressors) => self.under_way.push_back(compressors.start(block).await),
                None => pieces.extend(block.encode()),
            }
        }
        while let Some(task) = self.under_way.pop_front_if(|task| everything || task.is_finished()) {
            pieces.extend(task.await.map_err(Error::retry)?);
        }
        self.write(pieces).await
    }

    async fn write(&mut self, mut pieces: Pieces) -> Result<()> {
        pieces.retain(|piece| !piece.is_empty());
        self.length += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        if pieces.is_empty() { Ok(()) } else { self.handle.write(pieces).await }
    }
}
