use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::Check;
use flumen_core::{Batch, Result, settings};
use std::sync::Arc;

settings! {
    /// Sets one header to the same value on every event.
    pub struct Static as "static" | "org.apache.flume.interceptor.StaticInterceptor$Builder" {
        /// The header's name.
        pub(super) key: String = "key" or "key",
        /// Its value.
        pub(super) value: String = "value" or "value",
        /// Leave the header alone where an event has it already.
        pub(super) preserve_existing: bool = "preserveExisting" or "true",
    }
}

impl Check for Static {}
impl Describe for Static {}

impl InterceptorSettings for Static {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(self.clone()))
    }

    fn traits(&self) -> Traits {
        Traits::PLAIN
    }
}

impl Interceptor for Static {
    fn is_light(&self) -> bool {
        true
    }

    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        super::with_header(batch, &self.key, &self.value, self.preserve_existing).into()
    }
}
