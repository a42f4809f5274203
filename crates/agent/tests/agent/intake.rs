//! Interceptors, selectors and a source's dead letters.

mod foreign;
mod sealing;

use super::*;
use flumen_agent::dead_letters::{Letter, LetterFile, own_folder};
use flumen_core::batch::Edit;
use flumen_core::id::{BatchId, Stamp};
use flumen_core::plan::{PlannedInterceptor, Route, Selector};
use std::sync::atomic::{AtomicUsize, Ordering};
use tokio::sync::SetOnce;

/// A source that only hands its intake to the test.
#[derive(Clone, Default)]
struct Door(Arc<SetOnce<Arc<dyn Intake>>>);

impl Describe for Door {}

#[async_trait]
impl SourceSettings for Door {
    fn promise(&self) -> SourcePromise {
        SourcePromise::Replays
    }

    fn may_reject(&self) -> bool {
        true
    }

    async fn start(&self, _: Context) -> Result<Box<dyn Source>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Source for Door {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        assert!(self.0.set(intake).is_ok());
        stop.cancelled().await;
        Ok(())
    }
}

type Work = dyn Fn(Batch, &mut Rejects) -> Parts + Send + Sync;

#[derive(Clone)]
struct Custom(Traits, Arc<Work>);

impl Describe for Custom {}

impl InterceptorSettings for Custom {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(self.clone()))
    }

    fn traits(&self) -> Traits {
        self.0
    }
}

impl Interceptor for Custom {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        self.1(batch, rejects)
    }

    fn pause(&self, part: &Batch) -> Duration {
        if part.body(0) == b"slow" { Duration::from_secs(3600) } else { Duration::ZERO }
    }
}

fn custom(
    name: &str,
    traits: Traits,
    work: impl Fn(Batch, &mut Rejects) -> Parts + Send + Sync + 'static,
) -> PlannedInterceptor {
    let (settings, (on_error, properties)) = (Arc::new(Custom(traits, Arc::new(work))), Default::default());
    PlannedInterceptor { name: name.into(), type_name: "custom", settings, on_error, properties }
}

const SPLITS: Traits = Traits { splits: true, ..Traits::PLAIN };

/// Gives each event a part of its own.
fn singly(name: &str) -> PlannedInterceptor {
    custom(name, SPLITS, |batch, _| {
        let mut events = 0..batch.len();
        Parts::lazy(move |_| events.next().map(|event| batch.part([event])))
    })
}

/// Appends a mark to each body, and sets the header `first` to its first letter.
fn marking(mark: &'static str) -> PlannedInterceptor {
    custom(mark, Traits::PLAIN, move |batch, _| {
        let mut edit = Edit::new(&batch);
        for (event, body) in batch.bodies().enumerate() {
            edit.write(event, |out| out.extend([body, mark.as_bytes()].concat()));
            edit.set_header("first", str::from_utf8(&body[..1]).unwrap());
        }
        edit.finish().into()
    })
}

fn rejecting(letter: u8) -> PlannedInterceptor {
    custom("gate", Traits { may_reject: true, ..Traits::PLAIN }, move |batch, rejects| {
        batch.retain(|event, body| body[0] != letter || rejects.add(event, "a bad letter")).into()
    })
}

fn by_first_letter(routes: &[(&str, usize)]) -> Selector {
    let route = |&(value, at): &(&str, usize)| (value.into(), Route { required: vec![at], optional: Vec::new() });
    Selector::Multiplexing {
        header: "first".into(),
        routes: routes.iter().map(route).collect(),
        default: Route::default(),
    }
}

struct Rig {
    plan: Plan,
    targets: Vec<Target>,
    state: tempfile::TempDir,
}

struct Life {
    agent: Agent,
    intake: Arc<dyn Intake>,
}

impl Rig {
    fn new(channel_of_sink: &[usize], channel_keys: &[(&str, &str)]) -> Self {
        let (plan, targets) = plan(channel_of_sink, channel_keys);
        Self { plan, targets, state: tempfile::tempdir().unwrap() }
    }

    async fn start(&self, interceptors: &[PlannedInterceptor], selector: Selector) -> Life {
        let door = Door::default();
        let (settings, required) = (Arc::new(door.clone()), (0..self.plan.channels.len()).collect());
        let (name, optional, interceptors) = ("r".into(), Vec::new(), interceptors.into());
        let properties = [("selector".into(), format!("{selector:?}"))].into();
        let source =
            PlannedSource { properties, name, type_name: "door", settings, required, optional, interceptors, selector };
        let agent = start(&self.plan, source, &self.state).await;
        Life { agent, intake: door.0.wait().await.clone() }
    }

    fn files(&self) -> Vec<LetterFile> {
        LetterFile::list(&*Env::real().disk, &own_folder(&self.state.path().join("source-r"))).unwrap()
    }

    /// "reason: body"
    fn letters(&self) -> Vec<String> {
        let letters = self.files().into_iter().flat_map(|file| file.letters(&*Env::real().disk).unwrap());
        let text = |letter: Letter| {
            let events = letter.events(&Default::default()).unwrap();
            events.bodies().map(|body| format!("{}: {}", letter.reason, body.escape_ascii())).collect::<Vec<_>>()
        };
        letters.flat_map(|letter| text(letter.unwrap())).collect()
    }

    async fn replay(&self) {
        let file = self.files().remove(0);
        file.ask_for_replay(&*Env::real().disk).unwrap();
        until(|| !file.path.exists()).await;
    }
}

impl Life {
    async fn offer(&self, number: Option<u64>, lines: &[&str]) -> Receipt {
        let stamp = number.map(|number| Stamp { id: BatchId { number, ..BatchId::default() }, floor: 0 });
        let first = [("first", &lines[0][..1])].into_iter().collect();
        let events = Batch::from_bodies(lines).with_shared_headers(first).into();
        self.intake.offer(Offer { events, stamp, awaited: true }).await
    }

    async fn send(&self, number: u64, lines: &[&str]) {
        self.offer(Some(number), lines).await.await.unwrap();
    }

    fn count(&self, metric: &'static str) -> u64 {
        self.agent.stats()[0].get(Metric(metric))
    }

    async fn stop(self) {
        drop(self.intake);
        self.agent.stop(Duration::ZERO).await;
    }
}

#[tokio::test]
async fn a_batch_that_waits_for_a_later_one_keeps_its_place() {
    let (rig, meeting) = (Rig::new(&[0], &[]), std::sync::Barrier::new(2));
    let meet = custom("meet", Traits::PLAIN, move |batch, _| {
        meeting.wait();
        std::thread::sleep(Duration::from_millis(if batch.body(0) == b"a" { 50 } else { 0 }));
        batch.into()
    });
    let life = rig.start(&[meet, singly("one"), marking("!"), singly("two")], Selector::Replicating).await;
    let receipts = [life.offer(Some(0), &["a", "b", "c"]).await, life.offer(Some(1), &["d", "e"]).await];
    futures_util::future::try_join_all(receipts).await.unwrap();
    rig.targets[0].wait_for(&["a!", "b!", "c!", "d!", "e!"]).await;
}

#[tokio::test]
async fn parts_are_made_only_as_the_channel_has_room() {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let rig = Rig::new(&[0], &[("capacity", "2"), ("transactionCapacity", "2")]);
    rig.targets[0].set(Some(('a', Fault::Fail)));
    let swell = custom("swell", SPLITS, |batch, _| {
        Parts::lazy(move |_| (MADE.fetch_add(1, Ordering::Relaxed) < 500).then(|| batch.clone()))
    });
    let life = rig.start(&[swell], Selector::Replicating).await;
    let receipt = life.offer(Some(0), &["a"]).await;
    until(|| life.agent.stats()[2].get(Metric("EventWriteFail")) >= 3).await;
    assert!(MADE.load(Ordering::Relaxed) < 30, "{MADE:?}");
    rig.targets[0].set(None);
    receipt.await.unwrap();
    rig.targets[0].wait_for(&["a"; 500]).await;
}

#[tokio::test]
async fn a_repeat_is_dropped_by_every_channel_and_by_the_dead_letters() {
    let (rig, chain) = (Rig::new(&[0, 1], &[]), [singly("one"), rejecting(b'x'), marking("!")]);
    for _ in 0..2 {
        let life = rig.start(&chain, by_first_letter(&[("a", 0), ("b", 1)])).await;
        for _ in 0..2 {
            life.send(7, &["a1", "x1", "b1", "z1", "a2"]).await;
            assert_eq!(rig.letters(), ["interceptor gate: a bad letter: x1"]);
        }
        assert_eq!((life.count("UnroutedEventCount"), life.count("ResentUnderNewIdEventCount")), (2, 0));
        life.stop().await;
    }
    assert_eq!([rig.targets[0].delivered(), rig.targets[1].delivered()], [&["a1!", "a2!"][..], &["b1!"]]);
}

#[tokio::test]
async fn after_an_edit_a_batch_that_only_some_channels_hold_is_sent_again_and_counted() {
    let rig = Rig::new(&[0, 1], &[]);
    rig.targets[1].set(Some(('b', Fault::Fail)));
    let life = rig.start(&[marking("!")], by_first_letter(&[("a", 0), ("b", 1)])).await;
    life.send(0, &["a0"]).await;
    let unconfirmed = life.offer(Some(1), &["a1", "b1"]).await;
    rig.targets[0].wait_for(&["a0!", "a1!"]).await;
    life.stop().await;
    assert!(unconfirmed.await.is_err());

    let life = rig.start(&[marking("!")], by_first_letter(&[("a", 0), ("b", 0)])).await;
    life.send(0, &["a0"]).await;
    life.send(1, &["a1", "b1"]).await;
    rig.targets[0].wait_for(&["a0!", "a1!", "a1!", "b1!"]).await;
    assert_eq!(life.count("ResentUnderNewIdEventCount"), 2);
}

#[tokio::test]
async fn a_replay_leaves_out_the_interceptors_that_it_has_passed() {
    let rig = Rig::new(&[0], &[("deadLetterCapacity", "1")]);
    let life = rig.start(&[marking("<"), rejecting(b'x'), marking(">")], Selector::Replicating).await;
    life.send(0, &["x1", "a1", "x2"]).await;
    rig.replay().await;
    assert_eq!(rig.letters(), ["x1<", "x2<"].map(|body| format!("interceptor gate: a bad letter: {body}")));
    life.stop().await;

    let life = rig.start(&[marking("+"), marking("<"), marking(">")], Selector::Replicating).await;
    rig.replay().await;
    life.stop().await;
    assert_eq!(rig.targets[0].delivered(), ["a1<>", "x1<+>", "x2<+>"]);
    assert!(rig.letters().is_empty());
}

#[tokio::test]
async fn a_replay_passes_an_interceptor_of_another_type_that_has_taken_a_name() {
    let rig = Rig::new(&[0], &[]);
    let life = rig.start(&[marking("<"), rejecting(b'x')], Selector::Replicating).await;
    life.send(0, &["x"]).await;
    life.stop().await;

    let namesake = PlannedInterceptor { name: "<".into(), type_name: "other", ..marking("!") };
    let life = rig.start(&[namesake], Selector::Replicating).await;
    rig.replay().await;
    life.stop().await;
    assert_eq!(rig.targets[0].delivered(), ["x<!"]);
}

#[tokio::test]
async fn a_stop_waits_for_whatever_still_holds_its_channels() {
    let rig = Rig::new(&[0], &[]);
    let Life { agent, intake } = rig.start(&[marking("!")], Selector::Replicating).await;
    let stats = agent.stats().remove(0);
    tokio::spawn(async move {
        until(|| stats.get(flumen_core::stats::STOP_TIME) > 0).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        drop(intake);
    });
    agent.stop(Duration::ZERO).await;
    let life = rig.start(&[marking("!")], Selector::Replicating).await;
    life.send(0, &["a"]).await;
    rig.targets[0].wait_for(&["a!"]).await;
}

#[tokio::test]
async fn a_stop_lifts_a_rate_limit() {
    let rig = Rig::new(&[0], &[]);
    let life = rig.start(&[singly("limit")], Selector::Replicating).await;
    let receipt = life.offer(None, &["a", "slow", "b"]).await;
    rig.targets[0].wait_for(&["a"]).await;
    tokio::spawn(life.agent.stop(Duration::from_secs(20)));
    receipt.await.unwrap();
    assert_eq!(rig.targets[0].delivered(), ["a", "slow", "b"]);
}

#[tokio::test]
async fn a_source_keeps_and_replays_its_own_dead_letters() {
    let rig = Rig::new(&[0], &[]);
    let life = rig.start(&[], Selector::Replicating).await;
    life.intake.dead_letters().unwrap().keep(Batch::from_bodies(["a"]), "undecodable").await.unwrap();
    assert_eq!(rig.letters(), ["undecodable: a"]);
    rig.replay().await;
    rig.targets[0].wait_for(&["a"]).await;
}

#[tokio::test]
async fn a_panic_dead_letters_its_batch_and_the_next_one_flows() {
    let rig = Rig::new(&[0], &[]);
    let buggy = custom("buggy", Traits::PLAIN, |batch, _| if batch.len() > 1 { panic!("a bug") } else { batch.into() });
    let life = rig.start(&[buggy], Selector::Replicating).await;
    life.send(0, &["a", "b"]).await;
    life.send(1, &["c"]).await;
    rig.targets[0].wait_for(&["c"]).await;
    assert_eq!(rig.letters(), ["interceptor buggy: internal error: a", "interceptor buggy: internal error: b"]);
}

#[tokio::test]
async fn a_batch_that_an_interceptor_makes_too_large_to_store_is_dead_lettered_as_it_was() {
    let rig = Rig::new(&[0], &[]);
    let crowd = custom("crowd", Traits::PLAIN, |batch, rejects| {
        let batch = batch.retain(|event, body| body != b"bad" || rejects.add(event, "is bad"));
        let headers = (0..=flumen_core::limits::MAX_HEADERS).map(|number| (number.to_string(), ""));
        if batch.body(0) == b"a" { batch.with_shared_headers(headers.collect()) } else { batch }.into()
    });
    let life = rig.start(&[crowd], Selector::Replicating).await;
    life.send(0, &["a", "bad"]).await;
    life.send(1, &["b"]).await;
    rig.targets[0].wait_for(&["b"]).await;
    let letter = |body| format!("interceptor crowd: would have more than 10,000 headers: {body}");
    assert_eq!(rig.letters(), ["a", "bad"].map(letter));
}

#[tokio::test]
async fn a_full_channel_holds_up_only_the_batches_that_are_routed_to_it() {
    let rig = Rig::new(&[0, 1], &[("capacity", "1"), ("transactionCapacity", "1")]);
    rig.targets[1].set(Some(('b', Fault::Fail)));
    let life = rig.start(&[], by_first_letter(&[("a", 0), ("b", 1)])).await;
    let _stuck = life.offer(Some(0), &["b1", "b2"]).await;
    life.send(1, &["a1"]).await;
    rig.targets[0].wait_for(&["a1"]).await;
}

#[tokio::test]
async fn load_balancing_gives_equal_shares_in_turn_and_a_repeat_the_same() {
    let rig = Rig::new(&[0, 1], &[]);
    let life = rig.start(&[], Selector::LoadBalancing { is_random: false }).await;
    for lines in [&["1"][..], &["2"], &["3", "4", "5"], &["6"]] {
        life.offer(None, lines).await.await.unwrap();
    }
    rig.targets[0].wait_for(&["1", "3", "4"]).await;
    rig.targets[1].wait_for(&["2", "5", "6"]).await;
    for number in (0..5).chain(0..5) {
        life.send(number, &["x"]).await;
    }
    life.stop().await;
    assert_eq!(rig.targets.iter().map(|target| target.delivered().len()).sum::<usize>(), 6 + 5);
}

#[tokio::test]
async fn an_awaited_batch_without_an_id_is_confirmed_only_once_a_sink_has_it() {
    let rig = Rig::new(&[0], &[]);
    rig.targets[0].set(Some(('a', Fault::Fail)));
    let life = rig.start(&[], Selector::Replicating).await;
    let mut receipt = life.offer(None, &["a"]).await;
    until(|| life.agent.stats()[2].get(Metric("EventWriteFail")) >= 2).await;
    assert!(futures_util::FutureExt::now_or_never(&mut receipt).is_none());
    rig.targets[0].set(None);
    receipt.await.unwrap();
    rig.targets[0].wait_for(&["a"]).await;
}
