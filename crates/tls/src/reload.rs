//! Builds a TLS configuration again when the files that it came from change.

use crate::Fault;
use flumen_core::Env;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::Instant;

/// A fleet that connects at once causes one look at the files.
const LOOK_INTERVAL: Duration = Duration::from_millis(500);

pub trait Recipe: Send + Sync + 'static {
    type Config: Send + Sync + 'static;

    fn files(&self) -> Vec<PathBuf>;
    /// Blocks.
    fn build(&self) -> Result<Self::Config, Fault>;
}

pub struct Reloading<R: Recipe> {
    pub recipe: R,
    state: Mutex<State<R::Config>>,
}

struct State<C> {
    config: Arc<C>,
    /// Of the last try, whether it worked or not.
    versions: Vec<Version>,
    looked: Option<Instant>,
}

/// The time of the last change also tells of new permissions, and of a copy that keeps its modification time.
type Version = Option<(u64, u64, i64, i64)>;

fn versions(recipe: &impl Recipe) -> Vec<Version> {
    let version = |path: &PathBuf| path.metadata().ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()));
    recipe.files().iter().map(version).collect()
}

impl<R: Recipe> Reloading<R> {
    pub fn new(recipe: R) -> Result<Arc<Self>, Fault> {
        // Taken first, so that a change during the build is seen later.
        let versions = versions(&recipe);
        let state = State { config: Arc::new(recipe.build()?), versions, looked: None };
        Ok(Arc::new(Self { recipe, state: Mutex::new(state) }))
    }

    /// A store that cannot be used, perhaps because it is half written, leaves the last good one in use.
    pub async fn current(self: &Arc<Self>, env: &Env, label: &str) -> Arc<R::Config> {
        let mut state = self.state.lock().await;
        if state.looked.is_none_or(|looked| looked.elapsed() >= LOOK_INTERVAL) {
            let (this, known) = (self.clone(), state.versions.clone());
            let look =
                move || Some(versions(&this.recipe)).filter(|new| *new != known).map(|new| (new, this.recipe.build()));
            if let Some((versions, built)) = env.blocking(move |_| look()).await {
                state.versions = versions;
                match built {
                    Ok(config) => {
                        state.config = Arc::new(config);
                        log::info!(target: label, "loaded the changed keys and certificates");
                    }
                    Err((key, why)) => log::warn!(target: label, "{key}: {why}; keeping what was loaded before"),
                }
            }
            state.looked = Some(Instant::now());
        }
        state.config.clone()
    }
}

impl<R: Recipe> fmt::Debug for Reloading<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tls").field(&self.recipe.files()).finish()
    }
}
