//! What the agents hold at the end of each round, and whether it grows.

use std::path::Path;
use std::time::Duration;

use flumen_testkit::Agent;

use crate::Outcome;
use crate::output::bytes_under;
use crate::rig::config_of;

pub const SEGMENT_BYTES: u64 = 1 << 18;
/// With fewer, the first third does not have each fault.
const FEWEST_SAMPLES: usize = 12;

/// Each with how much its median may rise from the middle third of the samples to the last. The first is warm-up.
const MEASURES: [(&str, u64); 5] = [
    ("kB of memory", 1024),
    ("descriptors", 3),
    ("threads", 3),
    ("kB of state", 128),
    ("kB of channel", SEGMENT_BYTES / 1024),
];

type Sample = [u64; MEASURES.len()];

pub struct Samples(Vec<(&'static str, Vec<Sample>)>);

impl Samples {
    pub fn new(agents: &[&'static str]) -> Samples {
        println!("Each agent's {}. Those with * are killed.", MEASURES.map(|(name, _)| name).join(" / "));
        println!("min  {}", agents.iter().map(|name| format!("{name:<24}")).collect::<String>().trim_end());
        Samples(agents.iter().map(|&name| (name, Vec::new())).collect())
    }

    /// Prints them as one line.
    pub fn take<'a>(&mut self, elapsed: Duration, agents: impl Iterator<Item = &'a Agent>) {
        let mut line = format!("{:>3}  ", elapsed.as_secs() / 60);
        for ((_, samples), sample) in self.0.iter_mut().zip(agents.map(sample)) {
            samples.push(sample);
            line += &format!("{:<24}", sample.map(|value| value.to_string()).join("/"));
        }
        println!("{}", line.trim_end());
    }

    pub fn require_flat(&self, outcome: &mut Outcome) {
        if self.0[0].1.len() < FEWEST_SAMPLES {
            return outcome.note("too short to show growth");
        }
        let mut largest = [0; MEASURES.len()];
        for (agent, samples) in &self.0 {
            for (index, (name, allowed)) in MEASURES.into_iter().enumerate() {
                let rise = rise(&samples.iter().map(|sample| sample[index]).collect::<Vec<_>>());
                outcome.require(rise <= allowed, format!("{agent} grew by {rise} {name}"));
                largest[index] = largest[index].max(rise);
            }
        }
        let rises: Vec<_> = largest.iter().zip(MEASURES).map(|(rise, (name, _))| format!("{rise} {name}")).collect();
        outcome.note(format!("largest rise of any agent: {}", rises.join(", ")));
    }
}

fn sample(agent: &Agent) -> Sample {
    let config = config_of(agent);
    let positions = config.get("a1.sources.r1.positionFile").and_then(|file| Path::new(file).parent());
    let state = bytes_under(&agent.state_dir()) + positions.map_or(0, bytes_under);
    let channel = config.get("a1.channels.c1.dataDirs").map_or(0, |dir| bytes_under(dir.as_ref()));
    let usage = agent.usage();
    [usage.anonymous / 1024, agent.descriptors().len() as u64, usage.threads, state / 1024, channel / 1024]
}

fn rise(values: &[u64]) -> u64 {
    let mut medians = values.rchunks(values.len() / 3).map(|third| {
        let mut sorted = third.to_vec();
        sorted.sort_unstable();
        sorted[sorted.len() / 2]
    });
    let last = medians.next().unwrap_or(0);
    last.saturating_sub(medians.next().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn problems(descriptors: impl Fn(u64) -> u64) -> bool {
        let samples = (0..20).map(|round| [5000, descriptors(round), 4, 100, 0]).collect();
        let mut outcome = Outcome::default();
        outcome.report = Some(flumen_testkit::Report { written: 1, ..Default::default() });
        Samples(vec![("agent", samples)]).require_flat(&mut outcome);
        !outcome.passed()
    }

    #[test]
    fn a_leak_in_each_round_fails_but_warming_up_and_a_spike_do_not() {
        assert!(problems(|round| 20 + round));
        assert!(!problems(|round| 20 + 10 * round.min(6)));
        assert!(!problems(|round| if round == 19 { 500 } else { 20 }));
    }
}
