use super::Static;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::Check;
use flumen_core::{Batch, Result, settings};
use flumen_java::HostFact;
use std::sync::Arc;

settings! {
    /// Sets a header to this machine's address or name, which is looked up once, at the start.
    pub struct Host as "host" | "org.apache.flume.interceptor.HostInterceptor$Builder" {
        /// The header's name.
        header: String = "hostHeader" or "host",
        /// Give the address that the machine's name resolves to. With `false`, the full name of that address.
        use_ip: bool = "useIP" or "true",
        /// Leave the header alone where an event has it already.
        preserve_existing: bool = "preserveExisting" or "false",
    }
}

impl Check for Host {}
impl Describe for Host {}

impl InterceptorSettings for Host {
    fn start(&self, context: &Context) -> Result<Arc<dyn Interceptor>> {
        let (key, preserve_existing) = (self.header.clone(), self.preserve_existing);
        Ok(match if self.use_ip { HostFact::Address } else { HostFact::FullName }.look_up() {
            Ok(value) => Arc::new(Static { key, value, preserve_existing }),
            Err(error) => {
                log::warn!(target: context.stats.label(), "the host interceptor will not set the header {key}: {error}");
                Arc::new(Nameless)
            }
        })
    }

    fn traits(&self) -> Traits {
        Traits::PLAIN
    }

    fn varying_headers(&self) -> Vec<String> {
        vec![self.header.clone()]
    }
}

/// As in Flume, a machine whose name does not resolve still delivers its events.
struct Nameless;

impl Interceptor for Nameless {
    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        batch.into()
    }
}
