//! A disk that really fills: a small tmpfs, mounted in a user namespace so that no privilege is needed.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use flumen_testkit::{Agent, AgentOptions, Config, free_port, wait_until};

use crate::{Outcome, Output, Rig, Setup};

/// The aggregator refuses senders, starts again on the full disk, still drains, and resumes when there is room.
pub fn under_the_channel(setup: &Setup) -> Outcome {
    let (mut rig, port, last_port) = (Rig::new(setup), free_port(), free_port());
    let disk = SmallDisk::mount(&rig.path("disk"));
    let config = Config::aggregator(&rig.path("disk"), port)
        .set("a1.channels.c1.minimumRequiredSpace", 1 << 20)
        .avro_sink("k1", last_port);
    rig.tiers.push(disk.visible_to(rig.flumen(&config)).start());
    rig.add_collector(port, 20_000, |config, _| config);
    rig.run(1000..2000);

    disk.fill();
    let queued = run_until_stuck(&mut rig, "CHANNEL.c1", "EventPutSuccessCount");
    rig.tiers[0].restart();
    rig.add_tier(&rig.local_aggregator("last", last_port).memory_channel());
    rig.tiers[1].wait_for_metric("SINK.k1", "EventDrainSuccessCount", queued);
    disk.free();
    rig.run(500..1000);

    let mut outcome = rig.finish(&rig.local_output());
    outcome.require(queued > 0, "nothing was queued before the disk filled");
    outcome.note(format!("killed on the full disk, which then gave up its {queued} events"));
    outcome
}

/// A write fails part-way, the agent is killed in that state once, and the output must still be whole.
pub fn under_the_output(setup: &Setup) -> Outcome {
    let (mut rig, port) = (Rig::new(setup), free_port());
    let out = rig.path("disk");
    let disk = SmallDisk::mount(&out);
    let config = Config::aggregator(&rig.path("aggregator"), port).file_roll("k1", &out);
    rig.tiers.push(disk.visible_to(rig.flumen(&config)).start());
    rig.add_collector(port, 5000, |config, _| config);

    for kill in [false, true] {
        rig.run(1000..2000);
        disk.fill();
        wait_until("a write to fail", || {
            rig.run_for(Duration::from_millis(100));
            rig.tiers[0].metrics().get("SINK.k1", "EventWriteFail") > 0
        });
        run_until_stuck(&mut rig, "SINK.k1", "EventDrainSuccessCount");
        if kill {
            rig.tiers[0].restart();
        }
        disk.free();
        rig.drain(&Output::Folder(disk.path.clone()));
    }

    let mut outcome = rig.finish(&Output::Folder(disk.path.clone()));
    outcome.note("full twice, once with a kill");
    outcome
}

/// Goes on writing until a counter of the aggregator has stood still for two seconds, and returns it.
fn run_until_stuck(rig: &mut Rig, component: &str, counter: &str) -> u64 {
    let read = |aggregator: &Agent| aggregator.metrics().get(component, counter);
    wait_until("the full disk to stop the aggregator", || {
        let before = read(&rig.tiers[0]);
        rig.run_for(Duration::from_secs(2));
        read(&rig.tiers[0]) == before
    });
    read(&rig.tiers[0])
}

struct SmallDisk {
    /// Keeps the namespace, and so the disk, alive while agents come and go.
    holder: Child,
    /// The disk as seen from outside the namespace.
    path: PathBuf,
}

impl SmallDisk {
    fn mount(dir: &Path) -> SmallDisk {
        fs::create_dir_all(dir).expect("create the mount point");
        let mut command = Command::new("unshare");
        command.args(["-rm", "sh", "-c", r#"mount -t tmpfs -o size=256m tmpfs "$0" && echo && exec cat"#]).arg(dir);
        let mut holder = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("run unshare");
        let mounted = holder.stdout.as_mut().expect("a pipe").read_exact(&mut [0]);
        let disk = SmallDisk { path: format!("/proc/{}/root{}", holder.id(), dir.display()).into(), holder };
        assert!(mounted.is_ok(), "this system does not let `unshare -rm` mount a tmpfs");
        disk
    }

    fn visible_to(&self, agent: AgentOptions) -> AgentOptions {
        agent.wrapper([
            "nsenter",
            "--user",
            "--mount",
            "--preserve-credentials",
            "--wd",
            "-t",
            &self.holder.id().to_string(),
        ])
    }

    fn fill(&self) {
        let mut ballast = File::create(self.path.join("ballast")).expect("create the ballast");
        let error = io::copy(&mut io::repeat(1), &mut ballast).expect_err("the disk is finite");
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.path.join("ballast")).expect("remove the ballast");
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = self.holder.kill().and_then(|()| self.holder.wait());
    }
}
