//! The interceptors that come with Flume.

mod charset;
mod host;
mod regex_extractor;
mod regex_filter;
mod remove_header;
mod search_replace;
mod static_header;
#[cfg(test)]
mod tests;
mod timestamp;
mod uuid;

pub use host::Host;
pub use regex_extractor::RegexExtractor;
pub use regex_filter::RegexFilter;
pub use remove_header::RemoveHeader;
pub use search_replace::SearchReplace;
pub use static_header::Static;
pub use timestamp::Timestamp;
pub use uuid::Uuid;

use flumen_core::{Batch, Env};

/// Settings at work, with the clock and chance.
struct WithEnv<S>(S, Env);

fn with_header(batch: Batch, name: &str, value: &str, preserve_existing: bool) -> Batch {
    if preserve_existing { batch.with_header_if_absent(name, value) } else { batch.with_header(name, value) }
}
