//! A value that tasks wait on.
//!
//! Tokio's own wakes its waiters in a random order, so a simulated run would not replay from its seed.

use parking_lot::{Mutex, MutexGuard};
use std::sync::Arc;
use tokio::sync::Notify;

/// Clones share the value.
#[derive(Default)]
pub struct Watch<T>(Arc<(Mutex<T>, Notify)>);

impl<T> Clone for Watch<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Watch<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new((Mutex::new(value), Notify::new())))
    }

    /// A change made through this wakes nobody.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.0.lock()
    }

    pub fn set(&self, value: T) {
        self.update(|held| *held = value);
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.wake();
        result
    }

    /// Has the waiters look again, after a change elsewhere that their conditions depend on.
    pub fn wake(&self) {
        self.0.1.notify_waiters();
    }

    /// Safe to cancel.
    pub async fn wait_for(&self, mut condition: impl FnMut(&T) -> bool) {
        loop {
            let changed = self.0.1.notified();
            if condition(&self.lock()) {
                return;
            }
            changed.await;
        }
    }
}
