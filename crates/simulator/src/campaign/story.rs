//! One run: applications write while trouble strikes, then all calms down and the output is compared.

use super::Report;
use super::application::Application;
use super::check::{Destination, Tally, Written};
use super::dividing::replay_dead_letters;
use super::mutation::Mutation;
use super::node::{Life, Node, STATE_DIR};
use super::observer::complain;
use super::properties::{Files, OUTPUT};
use super::scenario::{End, Scenario, Trouble};
use crate::World;
use flumen_core::counts::Hour;
use flumen_core::stats::Metric;
use futures_util::future::{join, join_all, try_join_all};
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;
use tokio::time::{Instant, sleep};

const REROUTED: Metric = Metric("InDoubtEventsRerouted");
const RESENT: Metric = Metric("ResentUnderNewIdEventCount");
/// Longer than any pause, time-out or wait for a batch in doubt.
const LONGEST_SETTLING: Duration = Duration::from_secs(900);

pub struct Story<'a> {
    pub world: &'a World,
    pub nodes: Vec<Node>,
    pub destinations: Vec<Destination>,
    pub written: RefCell<Written>,
    /// Tells the applications to stop.
    pub quiet: Cell<bool>,
}

pub async fn tell(world: &World, scenario: &Scenario, mutation: Option<&Mutation>) -> Report {
    let flow = (scenario.flow)(&mut world.fork_rng());
    let nodes: Vec<_> = flow.agents.iter().map(|properties| Node::new(world, properties, mutation)).collect();
    let destinations = flow.ends.iter().map(|end| destination(end, &nodes)).collect();
    let story = Story { world, nodes, destinations, written: RefCell::default(), quiet: Cell::new(false) };

    let logs =
        story.nodes.iter().zip(&flow.agents).flat_map(|(node, agent)| agent.logs.iter().map(move |log| (node, log)));
    let applications = try_join_all(logs.map(async |(node, &log)| {
        Application::new(&node.host, log, world.fork_rng(), &story.written, &story.destinations)?
            .run(&story.quiet)
            .await
    }));
    let intercepting = story.nodes.iter().filter(|node| !node.plan.sources[0].interceptors.is_empty());
    let operator =
        replay_dead_letters(intercepting.map(|node| &node.host).collect(), Path::new(STATE_DIR), world.fork_rng());
    let store = async {
        match flow.ends.iter().any(|end| end.files == Files::Objects) {
            true => super::s3::serve(world, &story.nodes[0].host, &story.quiet).await,
            false => std::future::pending().await,
        }
    };
    let mut operator = std::pin::pin!(alongside(operator, store));
    let (wrote, suffered) = alongside(join(applications, story.suffer(scenario.trouble)), &mut operator).await;
    wrote.and(suffered).expect("a bystander's disk works");

    // The second round shows what a clean stop left to be sent again.
    let rerouted = if scenario.trouble == Trouble::OneAway { story.nodes[0].total(REROUTED) } else { 0 };
    let mut tally = alongside(story.settle_and_compare(rerouted, Duration::ZERO), &mut operator).await;
    if tally == (Tally { lines: tally.lines, ..Tally::default() }) {
        tally = alongside(story.settle_and_compare(rerouted, Duration::from_secs(3)), operator).await;
        story.check_counts(rerouted);
    }
    Report {
        power_cuts: story.nodes.iter().map(|node| node.power_cuts.get()).sum(),
        kills: story.nodes.iter().map(|node| node.kills.get()).sum(),
        net_faults: world.net_faults(),
        tally,
        trace: world.trace(),
        ..Report::default()
    }
}

fn destination(end: &End, nodes: &[Node]) -> Destination {
    Destination {
        folders: nodes.iter().map(|node| (node.host.clone(), Path::new(OUTPUT).join(end.folder))).collect(),
        copies: end.copies,
        ordered: end.ordered,
        renames: end.files != Files::FileRoll,
        is_patient: if let Files::Marked { is_patient } = end.files { Some(is_patient) } else { None },
        finished: Default::default(),
    }
}

impl Story<'_> {
    pub async fn start_all(&self) -> Vec<Life<'_>> {
        join_all(self.nodes.iter().map(|node| node.start(None))).await
    }

    /// Waits for the lines that these logs have by now.
    pub async fn wait_for_lines(&self, when: &str, of_log: impl Fn(&str) -> bool) {
        let lines = self.written.borrow().0.len();
        let all_arrived = |destination: &Destination| {
            let written = self.written.borrow();
            let mut counts = written.0.iter().zip(destination.counts(&written, false)).take(lines);
            counts.all(|(line, count)| count >= destination.copies || !of_log(line.log))
        };
        self.wait_until(&format!("lines do not arrive {when}"), || self.destinations.iter().all(all_arrived)).await;
    }

    pub async fn wait_until(&self, otherwise: &str, condition: impl Fn() -> bool) {
        let start = Instant::now();
        while !condition() {
            if start.elapsed() > LONGEST_SETTLING {
                return complain(otherwise.into());
            }
            // Lest a run that is stuck grow large.
            self.quiet.update(|quiet| quiet || start.elapsed() > Duration::from_secs(30));
            sleep(Duration::from_millis(300) + start.elapsed() / 4).await;
        }
    }

    /// The repeats that an interceptor may cause which is not repeatable.
    fn resent(&self) -> u64 {
        match &self.nodes[0].plan.sources[0] {
            source if source.unsteady_interceptor().is_none() => 0,
            // A batch is counted if its first part is known, and a power cut may leave only a later one.
            source if source.splits() => u32::MAX.into(),
            _ => self.nodes[0].total(RESENT),
        }
    }

    fn check_counts(&self, rerouted: u64) {
        let (written, now) = (self.written.borrow(), Hour::of(self.world.now_ms()));
        let arrived = self.destinations.iter().flat_map(|end| end.counts(&written, false)).map(u64::from).sum();
        let may_repeat = rerouted > 0 || self.nodes[0].plan.sources[0].unsteady_interceptor().is_some();
        let first = Hour::of(self.world.now_ms() - self.world.elapsed().as_millis() as i64);
        super::counts::check(&self.nodes, first.0..=now.0, (written.0.len() as u64, arrived), may_repeat);
    }

    async fn settle_and_compare(&self, rerouted: u64, linger: Duration) -> Tally {
        log::info!(target: "simulator", "settling");
        let lives = self.start_all().await;
        // Until recovery has cut them, files still show lines that no checkpoint covers.
        sleep(Duration::from_secs(1)).await;
        self.wait_for_lines("after the faults", |_| true).await;
        let are_marked = || self.destinations.iter().all(|end| end.markers().values().all(Option::is_some));
        self.wait_until("a folder gets no marker", are_marked).await;
        sleep(linger).await;
        for life in lives {
            life.stop_and_cut_power().await;
        }
        for Node { host, .. } in &self.nodes {
            for (path, contents) in host.take_renamed() {
                self.destinations.iter().for_each(|destination| destination.renamed(host, &path, &contents));
            }
        }
        let (mut tally, allowed_repeats) = (Tally::default(), rerouted + self.resent());
        self.destinations.iter().for_each(|end| tally += end.compare(&self.written.borrow(), allowed_repeats));
        tally
    }
}

pub async fn alongside<T>(work: impl Future<Output = T>, endless: impl Future<Output = Infallible>) -> T {
    tokio::select! {
        biased;
        result = work => result,
        never = endless => match never {},
    }
}
