//! Runs one interceptor in a test: properties and input in, events and rejects out.
//!
//! ```ignore
//! let out = Rig::of::<Columns>("delimiter = |\n count = 2\n headers.a = 1").run(["x|y", "z"]);
//! assert_eq!(out.events(), ["{a=x} x|y"]);
//! assert_eq!(out.rejects(), ["1 does not have 2 columns"]);
//! ```

use flumen_core::batch::EventHeaders;
use flumen_core::component::{Context, Interceptor, InterceptorSettings, OnError, Reason, Rejects};
use flumen_core::settings::{Section, Settings};
use flumen_core::stats::{Role, Stats};
use flumen_core::{Batch, Env, Result};
use std::sync::Arc;

pub struct Rig {
    pub interceptor: Arc<dyn Interceptor>,
    pub on_error: OnError,
}

pub struct Output {
    pub parts: Vec<Batch>,
    rejects: Vec<(usize, Reason)>,
}

/// One `key = value` a line, with no escapes.
fn section(properties: &str) -> Section {
    let pairs = properties.lines().filter_map(|line| line.split_once('='));
    Section::of(pairs.map(|(key, value)| (key.trim(), value.trim())))
}

/// Each error and warning of these properties, as "key message".
pub fn problems<S: Settings>(properties: &str) -> Vec<String> {
    let mut section = section(properties);
    S::read_checked(&mut section);
    section.problems.iter().map(|problem| format!("{} {}", problem.key, problem.message)).collect()
}

/// Events with headers of their own.
pub fn batch(events: &[(&[(&str, &str)], &str)]) -> Batch {
    let mut headers = EventHeaders::default();
    events.iter().for_each(|event| headers.push(event.0.iter().copied()));
    Batch::from_bodies(events.iter().map(|event| event.1)).with_event_headers(headers)
}

impl Rig {
    pub fn of<S: Settings + InterceptorSettings>(properties: &str) -> Self {
        Self::start::<S>(properties, Env::real()).expect("the interceptor starts")
    }

    /// Panics if the properties have an error or an unknown key.
    pub fn start<S: Settings + InterceptorSettings>(properties: &str, env: Env) -> Result<Self> {
        let mut section = section(properties);
        let settings = S::read_checked(&mut section).unwrap_or_else(|| panic!("{:?}", section.problems));
        assert!(section.properties.values().all(|property| property.was_read), "a key is unknown");
        let stats = Stats::new(Role::Source, "r1");
        let context = Context { env, stats, state_dir: "unused".into(), launch: section.launch };
        Ok(Self { interceptor: settings.start(&context)?, on_error: OnError::DeadLetter })
    }

    /// As with `onError = pass`.
    pub fn passing(self) -> Self {
        Self { on_error: OnError::Pass, ..self }
    }

    pub fn run(&self, bodies: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Output {
        self.run_batch(Batch::from_bodies(bodies))
    }

    pub fn run_batch(&self, batch: Batch) -> Output {
        let mut rejects = Rejects::new(self.on_error);
        let parts = self.interceptor.intercept(batch, &mut rejects).collect(&mut rejects);
        Output { parts, rejects: rejects.take() }
    }
}

impl Output {
    pub fn bodies(&self) -> Vec<&[u8]> {
        self.parts.iter().flat_map(Batch::bodies).collect()
    }

    /// Each as "{a=1, b=2} body" with its headers sorted, or as its body alone if it has none.
    pub fn events(&self) -> Vec<String> {
        let show = |batch: &Batch, event| {
            let mut headers: Vec<_> = batch.headers(event).map(|(name, value)| format!("{name}={value}")).collect();
            headers.sort();
            let body = String::from_utf8_lossy(batch.body(event));
            if headers.is_empty() { body.into() } else { format!("{{{}}} {body}", headers.join(", ")) }
        };
        self.parts.iter().flat_map(|batch| (0..batch.len()).map(move |event| show(batch, event))).collect()
    }

    /// Each as "place reason".
    pub fn rejects(&self) -> Vec<String> {
        self.rejects.iter().map(|(event, reason)| format!("{event} {reason}")).collect()
    }
}
