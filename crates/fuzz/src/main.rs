//! Hands one target to libFuzzer. scripts/fuzz builds and runs it.

#![no_main]

use flumen_fuzz::{TARGETS, Target};
use std::path::PathBuf;
use std::sync::LazyLock;

/// Without a known one, the names are listed.
static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FLUMEN_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| {
        TARGETS.iter().for_each(|target| println!("{}", target.name));
        std::process::exit(i32::from(!name.is_empty()))
    })
});

fn write_seeds() {
    let seeds = (TARGET.seeds)();
    let Some(corpus) = std::env::var_os("FLUMEN_FUZZ_CORPUS").map(PathBuf::from) else { return };
    for (number, seed) in seeds.iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{number}")), seed).expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| {
    TARGET.run(input);
});
