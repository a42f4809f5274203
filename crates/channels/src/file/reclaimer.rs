//! Deletes the segments whose records are all finished.

use super::Log;
use flumen_core::retry::Backoff;
use std::path::PathBuf;
use std::sync::Arc;

pub async fn run(log: Arc<Log>) {
    let mut backoff = Backoff::default();
    loop {
        log.queue.wait_until(|_| finished_segment(&log).is_some()).await;
        let Some(path) = finished_segment(&log) else { continue };
        log.queue.ledger.sync().await;
        // If a power cut brings the file back, it is deleted again.
        let doomed = path.clone();
        match log.queue.env.blocking(move |disk| disk.remove_if_there(&doomed)).await {
            Ok(_) => log.state.lock().segments.0.retain(|segment| segment.path != path),
            Err(error) => {
                log::warn!(target: log.queue.stats.label(), "cannot delete {}: {error}; will retry", path.display());
                backoff.wait().await;
            }
        }
    }
}

fn finished_segment(log: &Log) -> Option<PathBuf> {
    let state = log.state.lock();
    let finished = &log.queue.ledger.state().finished;
    let older = state.segments.with_records(state.end.records).take(state.segments.0.len().saturating_sub(1));
    older
        .take_while(|(_, records)| records.start <= finished.end())
        // An empty segment stays as long as the record before it, or its absence would look like a loss.
        .find(|(_, records)| finished.next_missing(records.start.min(records.end.saturating_sub(1))) >= records.end)
        .map(|(segment, _)| segment.path.clone())
}
