//! What the targets share: inputs of several parts, sample events, and a simulated machine.

pub mod component;
pub mod folder;
pub mod peer;
pub mod proto;

use flumen_core::Batch;
use flumen_core::batch::{Edit, EventHeaders};
use flumen_core::component::{Context, Launch};
use flumen_core::counts::{Hour, Tag};
use flumen_core::settings::{Section, Value};
use flumen_core::stats::{Role, Stats};
use flumen_simulator::World;
use std::collections::BTreeMap;
use std::sync::Arc;

/// Unlike a length, it survives a mutation of the part before it.
const BETWEEN_PARTS: &[u8] = b"\xfe~~\xfe";
const MOST_PARTS: usize = 24;
/// A bomb is within its rights, and the target's own copies must not count against it.
const MOST_EVENTS: usize = 1000;

pub fn join(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    Vec::from_iter(parts.into_iter().map(|part| part.as_ref().to_vec())).join(BETWEEN_PARTS)
}

/// Never empty.
pub fn parts(input: &[u8]) -> Vec<&[u8]> {
    let ends = memchr::memmem::find_iter(input, BETWEEN_PARTS).take(MOST_PARTS).chain([input.len()]);
    ends.scan(0, |start, end| Some(&input[std::mem::replace(start, end + BETWEEN_PARTS.len())..end])).collect()
}

/// For a first part that is a pattern or the like, and others that it is used on.
pub fn text_and_parts(input: &[u8]) -> (String, Vec<&[u8]>) {
    let mut parts = parts(input);
    (String::from_utf8_lossy(parts.remove(0)).into(), parts)
}

/// The first byte picks one of the choices.
pub fn choose<'a, T: Copy>(choices: &[T], input: &'a [u8]) -> (T, &'a [u8]) {
    let (&first, rest) = input.split_first().unwrap_or((&0, &[]));
    (choices[usize::from(first) % choices.len()], rest)
}

pub fn choosing(choice: usize, input: impl AsRef<[u8]>) -> Vec<u8> {
    [&[choice as u8], input.as_ref()].concat()
}

/// After its length, in four bytes.
pub fn sized(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

pub fn value<T: Value>(text: &str) -> Option<T> {
    T::parse(text, &Section::default()).ok()
}

pub type Event = (Vec<u8>, BTreeMap<String, String>);

pub fn events(batch: &Batch) -> Vec<Event> {
    let headers = |event| batch.headers(event).map(|(name, value)| (name.into(), value.into())).collect();
    (0..batch.len().min(MOST_EVENTS)).map(|event| (batch.body(event).into(), headers(event))).collect()
}

/// Plain lines, and a batch with every kind of header.
pub fn batches() -> [Batch; 2] {
    let mut own = EventHeaders::default();
    own.push([("file", "a.log"), ("key", "é")]);
    own.repeat();
    own.push([]);
    let mixed = Batch::from_bodies(["one", "two\nlines", ""]).with_event_headers(own);
    let mut edit = Edit::new(&mixed);
    for event in 0..mixed.len() {
        edit.keep(event);
        edit.set_header("level", "info");
    }
    let mixed = edit.finish().with_header("host", "web1").with_number_header("timestamp", vec![1 << 40, 1 << 40, 7]);
    let tag = Tag::new(Hour(474_768), "web1/a1", "r1");
    [Batch::from_lines(b"first line\nsecond line\n".into()), mixed.with_tag(Some(tag.into()))]
}

pub fn launch() -> Arc<Launch> {
    Launch { properties: [("user.timezone".into(), "America/New_York".into())].into(), ..Launch::default() }.into()
}

/// Runs the story on a machine whose disk is empty, and whose time passes only while every task waits.
pub fn simulate<T>(role: Role, story: impl AsyncFnOnce(Context) -> T) -> T {
    World::run(0, async |world| {
        let (env, stats) = (world.host("agent").boot().env, Stats::new(role, "x1"));
        story(Context { env, stats, state_dir: folder::FOLDER.into(), launch: launch() }).await
    })
}
