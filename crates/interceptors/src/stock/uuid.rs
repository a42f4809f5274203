use super::WithEnv;
use flumen_core::batch::Edit;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::Check;
use flumen_core::{Batch, Result, settings};
use std::sync::Arc;
use twox_hash::XxHash3_128;

settings! {
    /// Sets a header to a random UUID, a new one for each event.
    pub struct Uuid as "uuid" | "org.apache.flume.sink.solr.morphline.UUIDInterceptor$Builder" {
        /// The header's name.
        header: String = "headerName" or "id",
        /// Put before each UUID.
        prefix: Option<String> = "prefix",
        /// Leave the header alone where an event has it already.
        preserve_existing: bool = "preserveExisting" or "true",
    }
}

impl Check for Uuid {}
impl Describe for Uuid {}

impl InterceptorSettings for Uuid {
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

impl Interceptor for WithEnv<Uuid> {
    fn is_light(&self) -> bool {
        true
    }

    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        let Self(Uuid { header, prefix, preserve_existing }, env) = self;
        // Chance costs a system call, so each event hashes its place with 128 bits drawn for the batch.
        let seed = env.new_run().0;
        let (mut edit, mut value) = (Edit::new(&batch), prefix.clone().unwrap_or_default());
        let prefix_len = value.len();
        for event in 0..batch.len() {
            edit.keep(event);
            if !preserve_existing || batch.header(event, header).is_none() {
                let random = XxHash3_128::oneshot([seed, (event as u128).to_le_bytes()].as_flattened());
                let id = uuid::Builder::from_random_bytes(random.to_le_bytes()).into_uuid();
                value.truncate(prefix_len);
                value.push_str(id.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()));
                edit.set_header(header, &value);
            }
        }
        edit.finish().into()
    }
}
