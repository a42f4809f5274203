//! Interceptors that divide even the small batches of a short run, and an operator who replays what they reject.

use crate::Host;
use fastrand::Rng;
use flumen_agent::component_state_dir;
use flumen_agent::dead_letters::{LetterFile, own_folder};
use flumen_core::batch::Edit;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits, Type};
use flumen_core::settings::Check;
use flumen_core::stats::Role;
use flumen_core::{Batch, Result, settings};
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

settings! {
    /// Does one of three things to numbered lines.
    struct Divide as "divide" {
        /// `cut` makes parts of a few lines. `side` sets that header to 0, 1 or 2. `gate` rejects every fifth line,
        /// unless the batch has no others, as in a replay.
        job: String = "job",
        /// Cuts elsewhere, or picks other sides, after each start.
        is_unsteady: bool = "unsteady" or "false",
    }
}

pub fn interceptor() -> Type<dyn InterceptorSettings> {
    Type::interceptor::<Divide>()
}

impl Check for Divide {}
impl Describe for Divide {}

impl InterceptorSettings for Divide {
    fn start(&self, context: &Context) -> Result<Arc<dyn Interceptor>> {
        let whim = if self.is_unsteady { context.env.machine.random() as usize % 3 } else { 0 };
        Ok(Arc::new(Dividing { job: self.job.clone(), whim }))
    }

    fn traits(&self) -> Traits {
        Traits { may_reject: self.job == "gate", splits: self.job == "cut", repeatable: !self.is_unsteady }
    }
}

struct Dividing {
    job: String,
    whim: usize,
}

impl Interceptor for Dividing {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        match &*self.job {
            "cut" => {
                let (len, step) = (batch.len(), 3 + self.whim);
                let mut starts = (0..len).step_by(step);
                Parts::lazy(move |_| starts.next().map(|start| batch.part(start..len.min(start + step))))
            }
            "side" => {
                let mut edit = Edit::new(&batch);
                for (event, body) in batch.bodies().enumerate() {
                    edit.keep(event);
                    edit.set_header("side", ["0", "1", "2"][(number(body) + self.whim) % 3]);
                }
                edit.finish().into()
            }
            _ if batch.bodies().all(|body| number(body).is_multiple_of(5)) => batch.into(),
            _ => batch.retain(|event, body| !number(body).is_multiple_of(5) || rejects.add(event, "is a fifth")).into(),
        }
    }
}

fn number(line: &[u8]) -> usize {
    line.iter().take_while(|byte| byte.is_ascii_digit()).fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0'))
}

/// Asks now and then for the replay of all dead letters of the source r1 on these hosts.
pub async fn replay_dead_letters(hosts: Vec<&Host>, state_dir: &Path, mut rng: Rng) -> Infallible {
    let folder = own_folder(&component_state_dir(state_dir, Role::Source, "r1"));
    while !hosts.is_empty() {
        tokio::time::sleep(Duration::from_millis(rng.u64(200..4000))).await;
        for disk in hosts.iter().map(|host| host.disk()) {
            let files = LetterFile::list(&*disk, &folder).expect("a bystander's disk works");
            for file in files.iter().filter(|file| !file.replay_asked) {
                file.ask_for_replay(&*disk).expect("a bystander's disk works");
            }
        }
    }
    std::future::pending().await
}
