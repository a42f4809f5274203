use crate::each::REJECTS;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::Check;
use flumen_core::{Batch, Result, settings};
use flumen_java::{Pattern, TooHard};
use std::sync::Arc;

settings! {
    /// Keeps, or drops, the events whose body matches a pattern.
    pub struct RegexFilter as "regex_filter" | "org.apache.flume.interceptor.RegexFilteringInterceptor$Builder" {
        /// Searched for anywhere in the body.
        pattern: Pattern = "regex" or ".*",
        /// Drop the events that match, and keep the others.
        exclude: bool = "excludeEvents" or "false",
    }
}

impl Check for RegexFilter {}
impl Describe for RegexFilter {}

impl InterceptorSettings for RegexFilter {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(self.clone()))
    }

    fn traits(&self) -> Traits {
        REJECTS
    }
}

impl Interceptor for RegexFilter {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        let mut matcher = self.pattern.matcher();
        let kept = batch.retain(|event, body| match matcher.is_match(body) {
            Ok(matches) => matches != self.exclude,
            Err(TooHard) => rejects.add(event, TooHard::REASON),
        });
        kept.into()
    }
}
