//! Where a source's dead letters are sealed.

use super::*;
use flumen_core::cipher::Cipher;
use std::thread::{self, ThreadId};

/// Rejects every event, and notes the threads that seal.
#[derive(Clone, Default)]
struct Sealer(Arc<Mutex<Vec<ThreadId>>>);

impl Describe for Sealer {}

impl InterceptorSettings for Sealer {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(self.clone()))
    }

    fn traits(&self) -> Traits {
        Traits { may_reject: true, ..SPLITS }
    }
}

impl Interceptor for Sealer {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        batch.retain(|event, _| rejects.add(event, "a bad line")).into()
    }

    fn cipher(&self) -> Option<Arc<dyn Cipher>> {
        Some(Arc::new(self.clone()))
    }
}

impl Cipher for Sealer {
    fn seal(&self, plain: &[&[u8]]) -> Vec<u8> {
        self.0.lock().unwrap().push(thread::current().id());
        plain.concat()
    }

    fn open(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        Ok(sealed.into())
    }
}

#[tokio::test]
async fn rejected_events_are_not_sealed_on_the_async_worker_however_small_the_rest_is() {
    let (rig, sealer) = (Rig::new(&[0], &[]), Sealer::default());
    let planned = PlannedInterceptor { settings: Arc::new(sealer.clone()), ..singly("sealer") };
    rig.start(&[planned], Selector::Replicating).await.send(0, &["a"]).await;
    let threads = sealer.0.lock().unwrap();
    assert!(!threads.is_empty() && !threads.contains(&thread::current().id()));
}
