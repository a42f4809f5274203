//! A quick run of each target, and what longer runs have found.

mod findings;

use fastrand::Rng;
use flumen_fuzz::TARGETS;
use std::panic::catch_unwind;

const MUTANTS: usize = 100;

fn mutate(rng: &mut Rng, seed: &[u8]) -> Vec<u8> {
    let mut input = seed.to_vec();
    let (at, from) = (rng.usize(..seed.len()), rng.usize(..seed.len()));
    match rng.u8(..5) {
        0 => input[at] ^= 1 << rng.u8(..8),
        1 => input[at..].iter_mut().take(rng.usize(1..9)).for_each(|byte| *byte = 0xff),
        2 => drop(input.splice(at..at, seed[from..].iter().copied().take(rng.usize(1..20)))),
        3 => drop(input.remove(at)),
        _ => input.truncate(at),
    }
    input
}

#[test]
fn each_target_takes_its_seeds_and_survives_their_mutants() {
    let mut failures = Vec::new();
    for target in TARGETS {
        let mut run = |input: &[u8], must_be_taken: bool| match catch_unwind(|| target.run(input)) {
            Ok(is_taken) if is_taken || !must_be_taken => {}
            Ok(_) => failures.push(format!("{} refuses the seed {}", target.name, input.escape_ascii())),
            Err(_) => failures.push(format!("{} fails on {}", target.name, input.escape_ascii())),
        };
        let (seeds, mut rng) = ((target.seeds)(), Rng::with_seed(1));
        seeds.iter().for_each(|seed| run(seed, true));
        seeds.iter().cycle().take(MUTANTS).for_each(|seed| run(&mutate(&mut rng, seed), false));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
