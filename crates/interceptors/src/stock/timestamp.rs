use super::WithEnv;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::Check;
use flumen_core::{Batch, Result, settings};
use std::sync::Arc;

settings! {
    /// Sets a header to the time of arrival, in milliseconds since 1970. The events of one batch get the same time.
    pub struct Timestamp as "timestamp" | "org.apache.flume.interceptor.TimestampInterceptor$Builder" {
        /// The header's name.
        header: String = "headerName" or "timestamp",
        /// Leave the header alone where an event has it already.
        preserve_existing: bool = "preserveExisting" or "false",
    }
}

impl Check for Timestamp {}
impl Describe for Timestamp {}

impl InterceptorSettings for Timestamp {
    fn start(&self, context: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(WithEnv(self.clone(), context.env.clone())))
    }

    fn traits(&self) -> Traits {
        Traits::PLAIN
    }

    fn varying_headers(&self) -> Vec<String> {
        vec![self.header.clone()]
    }
}

impl Interceptor for WithEnv<Timestamp> {
    fn is_light(&self) -> bool {
        true
    }

    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        let Self(Timestamp { header, preserve_existing }, env) = self;
        super::with_header(batch, header, &env.now_ms().to_string(), *preserve_existing).into()
    }
}
