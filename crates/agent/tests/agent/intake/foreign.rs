//! Interceptors that are not repeatable, need order, or are out of order, as a user's Java class may be.

use super::*;

/// Rejects the bodies that begin with the letter.
fn unsteady(letter: u8) -> [PlannedInterceptor; 1] {
    [custom("gate", Traits { may_reject: true, splits: false, repeatable: false }, move |batch, rejects| {
        batch.retain(|event, body| body[0] != letter || rejects.add(event, "a bad letter")).into()
    })]
}

/// The first of two channels has finished the batch when the agent stops. Returns what each sink gets in all.
async fn sent_twice(rejected: [u8; 2]) -> [Vec<String>; 2] {
    let rig = Rig::new(&[0, 1], &[]);
    rig.targets[1].set(Some(('a', Fault::Fail)));
    let life = rig.start(&unsteady(rejected[0]), Selector::Replicating).await;
    let unconfirmed = life.offer(Some(0), &["a", "b"]).await;
    until(|| !rig.targets[0].delivered().is_empty()).await;
    life.stop().await;
    assert!(unconfirmed.await.is_err());

    rig.targets[1].set(None);
    let life = rig.start(&unsteady(rejected[1]), Selector::Replicating).await;
    life.send(0, &["a", "b"]).await;
    life.stop().await;
    [0, 1].map(|at| rig.targets[at].delivered())
}

#[tokio::test]
async fn a_batch_without_dead_letters_keeps_its_id_and_does_not_repeat() {
    assert_eq!(sent_twice(*b"xx").await, [["a", "b"], ["a", "b"]]);
}

#[tokio::test]
async fn an_event_that_is_rejected_only_the_first_time_reaches_every_channel() {
    assert_eq!(sent_twice(*b"bx").await, [&["a", "a", "b"][..], &["a", "b"]]);
}

/// Notes the first body of each call, and is out of order for its first two.
#[derive(Clone, Default)]
struct Remembering(Arc<parking_lot::Mutex<String>>);

impl Describe for Remembering {}

impl InterceptorSettings for Remembering {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(self.clone()))
    }

    fn traits(&self) -> Traits {
        Traits::PLAIN
    }
}

impl Interceptor for Remembering {
    fn needs_order(&self) -> bool {
        true
    }

    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        let mut seen = self.0.lock();
        seen.push(batch.body(0)[0].into());
        if seen.len() <= 2 { Parts::retry(flumen_core::Error::retry("no database")) } else { batch.into() }
    }
}

#[tokio::test]
async fn later_batches_wait_while_one_is_tried_again() {
    let (rig, remembering) = (Rig::new(&[0], &[]), Remembering::default());
    let planned = PlannedInterceptor { settings: Arc::new(remembering.clone()), ..marking("") };
    let life = rig.start(&[marking("!"), planned], Selector::Replicating).await;
    let receipts = [life.offer(Some(0), &["a"]).await, life.offer(Some(1), &["b"]).await];
    futures_util::future::try_join_all(receipts).await.unwrap();
    rig.targets[0].wait_for(&["a!", "b!"]).await;
    assert_eq!((remembering.0.lock().as_str(), life.count("GenericProcessingFail")), ("aaab", 2));
}
