//! The pause between tries.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(50);

/// Pauses that double, up to a limit.
#[derive(Debug)]
pub struct Backoff {
    next: Duration,
    longest: Duration,
}

impl Backoff {
    pub fn up_to(longest: Duration) -> Self {
        Self { next: FIRST, longest }
    }

    pub fn pause(&mut self) -> Duration {
        let pause = self.next.min(self.longest);
        self.next = pause * 2;
        pause
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.pause()).await;
    }

    /// Call after a success.
    pub fn reset(&mut self) {
        self.next = FIRST;
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::up_to(Duration::from_secs(2))
    }
}
