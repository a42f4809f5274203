//! Flume's interceptors, and built-ins for what its users write in Java.

mod columns;
mod decompress;
mod each;
mod event_time;
mod input;
mod json;
mod lookup;
mod rate_limit;
mod route;
mod split;
mod stock;
mod template;
#[cfg(any(test, feature = "testing"))]
pub mod testing;

use flumen_core::component::{InterceptorSettings, Type};

/// Every interceptor of this crate.
pub fn types() -> Vec<Type<dyn InterceptorSettings>> {
    vec![
        Type::interceptor::<stock::Timestamp>(),
        Type::interceptor::<stock::Host>(),
        Type::interceptor::<stock::Static>(),
        Type::interceptor::<stock::RemoveHeader>(),
        Type::interceptor::<stock::Uuid>(),
        Type::interceptor::<stock::RegexFilter>(),
        Type::interceptor::<stock::RegexExtractor>(),
        Type::interceptor::<stock::SearchReplace>(),
        Type::interceptor::<columns::Columns>(),
        Type::interceptor::<decompress::Decompress>(),
        Type::interceptor::<event_time::EventTime>(),
        Type::interceptor::<json::Json>(),
        Type::interceptor::<lookup::Lookup>(),
        Type::interceptor::<rate_limit::RateLimit>(),
        Type::interceptor::<route::Route>(),
        Type::interceptor::<split::Split>(),
        Type::interceptor::<template::Template>(),
    ]
}
