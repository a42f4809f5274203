//! The replies that a connection is owed. They are counted, not stored, so a sender that never reads them is not held up.

use flumen_core::component::Stop;
use flumen_core::limits::KIB;
use flumen_core::watch::Watch;
use std::collections::VecDeque;
use std::io;
use std::time::Duration;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::sleep;

/// With more unread runs than this, the sender's lines wait too.
const MOST_RUNS: usize = 256;
const WRITE_BYTES: usize = 16 * KIB;
/// How long a stopping source waits for a sender to read.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply {
    Taken,
    TooLong,
    /// The agent stopped first.
    Unconfirmed,
}

/// The same reply, so many times.
pub type Run = (Reply, usize);

#[derive(Default)]
pub struct Replies(Watch<Owed>);

#[derive(Default)]
struct Owed {
    runs: VecDeque<Run>,
    is_all: bool,
}

impl Replies {
    pub async fn add(&self, runs: Vec<Run>, is_confirmed: bool) {
        for (reply, count) in runs {
            let reply = if reply == Reply::Taken && !is_confirmed { Reply::Unconfirmed } else { reply };
            self.0.wait_for(|owed| owed.runs.len() < MOST_RUNS).await;
            self.0.update(|owed| match owed.runs.back_mut() {
                Some(last) if last.0 == reply => last.1 += count,
                _ => owed.runs.push_back((reply, count)),
            });
        }
    }

    pub fn end(&self) {
        self.0.update(|owed| owed.is_all = true);
    }

    /// Writes until the end. After a failure it goes on taking replies, since lines may still be there to read.
    pub async fn write<'a>(
        &self,
        mut output: impl AsyncWrite + Unpin,
        text_of: impl Fn(Reply) -> &'a [u8],
        stop: &Stop,
    ) -> io::Result<()> {
        let mut result = Ok(());
        while let Some((reply, count)) = self.next().await {
            let text = text_of(reply);
            if result.is_ok() && !text.is_empty() {
                let given_up = async {
                    stop.cancelled().await;
                    sleep(GRACE).await;
                };
                result = tokio::select! {
                    biased;
                    result = write_times(&mut output, text, count) => result,
                    () = given_up => Err(io::Error::other("it does not read its replies")),
                };
            }
        }
        result
    }

    async fn next(&self) -> Option<Run> {
        self.0.wait_for(|owed| owed.is_all || !owed.runs.is_empty()).await;
        self.0.update(|owed| owed.runs.pop_front())
    }
}

async fn write_times(output: &mut (impl AsyncWrite + Unpin), text: &[u8], mut count: usize) -> io::Result<()> {
    let at_once = count.min(WRITE_BYTES / text.len());
    let repeated = text.repeat(at_once);
    while count > 0 {
        let now = count.min(at_once);
        output.write_all(&repeated[..now * text.len()]).await?;
        count -= now;
    }
    Ok(())
}
