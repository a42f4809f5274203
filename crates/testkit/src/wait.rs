//! Waiting on conditions instead of sleeping.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// How long a wait lasts before it fails the test. It is long because test machines are often overloaded.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Returns once `condition` holds. `what` completes "timed out waiting for".
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_within(PATIENCE, condition), "timed out waiting for {what}");
}

/// Returns the first value that `poll` gives.
#[track_caller]
pub fn wait_for<T>(what: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let mut value = None;
    wait_until(what, || {
        value = poll();
        value.is_some()
    });
    value.expect("the wait ended with a value")
}

/// Whether `condition` came to hold within `limit`. Polls quickly at first, and less often as the wait grows.
pub fn holds_within(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        sleep((start.elapsed() / 50).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
    true
}
