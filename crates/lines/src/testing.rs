//! What the tests of all protocols share.

use crate::stream::{End, Framing};
use flumen_core::component::{Context, Launch};
use flumen_core::stats::{Role, Stats};
use flumen_core::{Batch, Env};
use std::collections::BTreeMap;

pub type Event = (Vec<u8>, BTreeMap<String, String>);

/// On a machine eight hours ahead of UTC.
pub fn context() -> Context {
    let launch = Launch { properties: [("user.timezone".into(), "Asia/Shanghai".into())].into(), ..Launch::default() };
    Context { env: Env::real(), stats: Stats::new(Role::Source, "r1"), state_dir: "".into(), launch: launch.into() }
}

pub fn events(batch: &Batch) -> impl Iterator<Item = Event> {
    let headers = |event| batch.headers(event).map(|(name, value)| (name.into(), value.into())).collect();
    (0..batch.len()).map(move |event| (batch.body(event).to_vec(), headers(event)))
}

pub fn bodies(events: &[Event]) -> Vec<Vec<u8>> {
    events.iter().map(|event| event.0.clone()).collect()
}

/// The events of the text, which must be the same however its bytes are divided among reads.
pub fn cut_anyhow<F: Framing>(framing: impl Fn() -> F, text: &[u8], end: End) -> Vec<Event> {
    let cut = |read_bytes: usize| {
        let (mut framing, mut pending, mut all) = (framing(), Vec::new(), Vec::new());
        for (read, end) in text.chunks(read_bytes).map(|read| (read, None)).chain([(&[][..], Some(end))]) {
            pending.extend_from_slice(read);
            all.extend(events(&framing.cut(&mut pending, end).events));
        }
        all
    };
    let whole = cut(usize::MAX);
    for read_bytes in [1, 2, 3, 7, 31] {
        assert_eq!(cut(read_bytes), whole, "in reads of {read_bytes}: {:?}", String::from_utf8_lossy(text));
    }
    whole
}
