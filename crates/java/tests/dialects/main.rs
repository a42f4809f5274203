//! Seeded cases, judged by Java itself. `FLUMEN_SEED` picks other ones.

mod dates;
mod limits;
mod patterns;
mod regex;

use fastrand::Rng;

fn rng() -> Rng {
    Rng::with_seed(std::env::var("FLUMEN_SEED").map_or(1, |seed| seed.parse().expect("a number")))
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Shows the shortest cases.
fn assert_none_differ(mut differences: Vec<String>) {
    differences.sort_by_key(String::len);
    let shown = &differences[..differences.len().min(25)];
    assert!(shown.is_empty(), "{} cases differ from Java:\n{}", differences.len(), shown.join("\n"));
}
