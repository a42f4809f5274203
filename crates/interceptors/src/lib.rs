//! Flume's interceptors, and built-ins for what its users write in Java.

#[cfg(any(test, feature = "testing"))]
pub mod testing;

use flumen_core::component::{InterceptorSettings, Type};

/// Every interceptor of this crate.
pub fn types() -> Vec<Type<dyn InterceptorSettings>> {
    vec![]
}
