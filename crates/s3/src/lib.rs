//! S3 as an [`ObjectStore`]: each file is a multipart upload to its final key.

mod bucket;
mod client;
mod credentials;
mod reading;
mod reply;
mod settings;
mod sign;
#[cfg(test)]
mod tests;
mod upload;

pub use reading::Reader;
pub use settings::{PREFIX, Settings, knows};

use flumen_core::component::Context;
use flumen_core::store::ObjectStore;
use std::sync::Arc;
use std::time::Duration;

/// Contacts nothing.
pub fn connect(context: &Context, settings: Settings, call_timeout: Duration) -> Arc<dyn ObjectStore> {
    Arc::new(bucket::Bucket::new(client::Client::new(context.clone(), settings, call_timeout)))
}
