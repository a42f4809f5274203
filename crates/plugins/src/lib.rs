//! Runs users' own Java interceptors in a JVM beside the agent, one JVM for each source.
//!
//! `settings` finds the class without starting anything. `interceptor` hands it batches, and `sift` finds the events
//! that make it fail. `host` keeps a `jvm` running, which talks `wire` with `java/InterceptorHost.java`.

mod class_path;
mod host;
mod interceptor;
mod java;
mod jvm;
mod replacement;
mod settings;
mod sift;
mod wire;

pub use settings::JavaInterceptor;
