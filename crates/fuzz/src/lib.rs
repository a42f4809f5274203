//! A fuzz target for each of our parsers. docs/fuzzing.md says how to run them.
//!
//! They use only what the other crates make public. A parser behind a socket or a file is reached through its
//! component, on a simulated machine.

mod rig;
mod targets;

pub use targets::TARGETS;

use flumen_core::limits::{MAX_BATCH_BYTES, MIB};
use std::cell::Cell;
use std::sync::Once;

pub type Seeds = Vec<Vec<u8>>;

pub struct Target {
    pub name: &'static str,
    /// Valid inputs, made by our own encoders where there are any.
    pub seeds: fn() -> Seeds,
    check: fn(&[u8]) -> bool,
    most_bytes: usize,
}

thread_local! {
    static PANICS: Cell<u64> = const { Cell::new(0) };
}

impl Target {
    const fn new(name: &'static str, seeds: fn() -> Seeds, check: fn(&[u8]) -> bool) -> Self {
        Self { name, seeds, check, most_bytes: 64 * MIB }
    }

    /// For a format in which a few bytes may stand for a whole batch, which a buffer may then grow to hold.
    const fn unpacking(self) -> Self {
        Self { most_bytes: 4 * MAX_BATCH_BYTES, ..self }
    }

    /// Panics at a finding. Returns whether the parser took the input, as it must take each seed.
    pub fn run(&self, input: &[u8]) -> bool {
        // The runtime swallows the panics of tasks.
        static COUNT_PANICS: Once = Once::new();
        COUNT_PANICS.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                PANICS.set(PANICS.get() + 1);
                report(panic);
            }));
        });
        let (panics, mut is_taken) = (PANICS.get(), false);
        let bytes = allocation_counter::measure(|| is_taken = (self.check)(input)).bytes_max;
        assert_eq!(PANICS.get(), panics, "a task panicked");
        assert!(bytes <= self.most_bytes as u64, "{} bytes of input took {bytes} of memory", input.len());
        is_taken
    }
}
