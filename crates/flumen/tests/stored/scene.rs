//! A fixture: one folder with the configurations, input, state and output of agents that were killed.

use flumen_testkit::{Agent, Config, PATIENCE, files_under, free_port, holds_within, output_of, wait_for};
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

const FLUMEN: &str = env!("CARGO_BIN_EXE_flumen");
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/fixtures");
static MAKING: Mutex<()> = Mutex::new(());

/// When fixtures are made. Whatever expires has then expired in every test, in any year.
pub const MADE: i64 = 1_591_012_800; // 2020-06-01T12:00:00Z
pub const DAY: i64 = 86_400;

/// Its flumens see the folder as `/srv`, on a host called `stored`, since stored files hold both names.
pub struct Scene {
    dir: tempfile::TempDir,
    /// `PORT`, and whatever else the configurations take from the environment.
    variables: Vec<(&'static str, String)>,
}

impl Scene {
    /// Copies of every version's fixture of this name. `make` writes this version's, when asked to.
    pub fn each(name: &str, make: fn(&mut Scene)) -> impl Iterator<Item = Scene> {
        let own = archive(name);
        // Several tests may open one fixture.
        let making = MAKING.lock().unwrap_or_else(PoisonError::into_inner);
        if !own.exists() && std::env::var_os("FLUMEN_WRITE_FIXTURES").is_some() {
            let mut scene = Scene::empty();
            scene.set_clock(MADE);
            make(&mut scene);
            fs::create_dir_all(own.parent().unwrap()).unwrap();
            // This format keeps the nanoseconds of modification times.
            output_of(
                Command::new("tar").args(["--format=pax", "-czf"]).arg(&own).arg("-C").arg(scene.dir.path()).arg("."),
            );
        }
        drop(making);
        assert!(own.exists(), "{} is missing; FLUMEN_WRITE_FIXTURES=1 makes it", own.display());
        files_under(FIXTURES).into_iter().filter(move |it| it.file_name() == own.file_name()).map(Scene::unpack)
    }

    /// A copy of this version's.
    pub fn latest(name: &str) -> Scene {
        Scene::unpack(archive(name))
    }

    fn empty() -> Scene {
        Scene {
            dir: tempfile::tempdir().unwrap(),
            variables: vec![("TZ", "UTC".into()), ("PORT", free_port().to_string())],
        }
    }

    fn unpack(archive: PathBuf) -> Scene {
        println!("opening {}", archive.display());
        let scene = Scene::empty();
        output_of(Command::new("tar").args(["--no-same-owner", "-xzf"]).arg(archive).current_dir(&scene.dir));
        scene
    }

    /// For the flumens that start from now on.
    pub fn set(&mut self, variable: &'static str, value: impl ToString) {
        self.variables.retain(|(other, _)| *other != variable);
        self.variables.push((variable, value.to_string()));
    }

    pub fn port(&self) -> u16 {
        self.variables.iter().find(|(name, _)| *name == "PORT").unwrap().1.parse().unwrap()
    }

    pub fn set_clock(&mut self, seconds_since_1970: i64) {
        self.set("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
        self.set("FAKETIME", format!("{:+}", seconds_since_1970 - jiff::Timestamp::now().as_second()));
        self.set("FAKETIME_DONT_FAKE_MONOTONIC", 1);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The files below a folder whose paths, from there on, hold this text.
    pub fn files(&self, folder: &str, part: &str) -> Vec<PathBuf> {
        let has_part = |path: &PathBuf| path.strip_prefix(self.path(folder)).unwrap().to_string_lossy().contains(part);
        files_under(self.path(folder)).into_iter().filter(has_part).collect()
    }

    pub fn wait_for_file(&self, folder: &str, part: &str) -> PathBuf {
        wait_for(part, || self.files(folder, part).into_iter().find(|it| it.extension().is_none_or(|it| it != "new")))
    }

    pub fn append(&self, file: impl AsRef<Path>, text: &str) {
        let path = self.dir.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        File::options().create(true).append(true).open(path).unwrap().write_all(text.as_bytes()).unwrap();
    }

    /// Writes `AGENT.conf`. `properties` has a component in each line, as in `sinks.k1 type=null channel=c1`.
    pub fn configure(&self, agent: &str, properties: &str) {
        let mut config = Config::new("");
        for (component, pairs) in properties.lines().filter_map(|line| line.trim().split_once(' ')) {
            if let Some((role, name)) = component.split_once('.').filter(|(_, name)| !name.contains('.')) {
                let (key, list) =
                    (format!("a1.{role}"), config.get(&format!("a1.{role}")).unwrap_or_default().to_owned());
                if !list.contains(name) {
                    config = config.set(&key, format!("{list} {name}").trim());
                }
            }
            for (key, value) in pairs.split(' ').map(|pair| pair.split_once('=').unwrap()) {
                config = config.set(&format!("a1.{component}.{key}"), value.replace(',', " "));
            }
        }
        fs::write(self.path(&format!("{agent}.conf")), &*config).unwrap();
    }

    pub fn config(&self, agent: &str) -> Config {
        Config::new(&fs::read_to_string(self.path(&format!("{agent}.conf"))).unwrap())
    }

    /// The agent of `AGENT.conf`, whose state folder is `AGENT`.
    pub fn spawn(&self, agent: &str) -> Agent {
        Agent::flumen(FLUMEN, &self.config(agent)).state_dir(self.path(agent)).wrapper(self.wrapper()).spawn()
    }

    pub fn start(&self, agent: &str) -> Agent {
        let mut agent = self.spawn(agent);
        agent.wait_until_started();
        agent
    }

    /// A flumen command, in the folder.
    pub fn command(&self, words: &str) -> Command {
        let wrapper = self.wrapper();
        let mut command = Command::new(&wrapper[0]);
        command.args(&wrapper[1..]).arg(FLUMEN).args(words.split(' '));
        command
    }

    #[track_caller]
    pub fn run(&self, words: &str) -> String {
        String::from_utf8(output_of(&mut self.command(words))).unwrap()
    }

    fn wrapper(&self) -> Vec<String> {
        let enter = r#"hostname stored && mount --bind "$0" /srv && cd /srv && exec env "$@""#;
        let words =
            ["unshare", "--map-root-user", "--uts", "--mount", "sh", "-c", enter, self.dir.path().to_str().unwrap()];
        let variables = self.variables.iter().map(|(name, value)| format!("{name}={value}"));
        words.into_iter().map(String::from).chain(variables).collect()
    }

    /// What the finished files of a folder hold, unpacked if need be.
    pub fn text(&self, folder: &str) -> String {
        let mut files = self.files(folder, "");
        files.retain(|file| !file.ends_with("_SUCCESS") && file.extension().is_none_or(|it| it != "tmp"));
        String::from_utf8(output_of(Command::new("gzip").arg("-dcf").args(files).stdin(std::process::Stdio::null())))
            .unwrap()
    }
}

fn archive(name: &str) -> PathBuf {
    Path::new(FIXTURES).join(env!("CARGO_PKG_VERSION")).join(format!("{name}.tar.gz"))
}

/// One line for each number, in which it stands for each `#`.
pub fn lines(pattern: &str, numbers: Range<u32>) -> String {
    numbers.map(|number| pattern.replace('#', &number.to_string()) + "\n").collect()
}

/// Waits until a sink has delivered so many events, and no channel holds any.
#[track_caller]
pub fn wait_for_delivery(agent: &Agent, sink: &str, events: u64) {
    agent.wait_for_metric(&format!("SINK.{sink}"), "EventDrainSuccessCount", events);
    let is_empty = || ["CHANNEL.c1", "CHANNEL.c2"].iter().all(|it| agent.metrics().find(it, "ChannelSize") <= Some(0));
    assert!(holds_within(PATIENCE, is_empty), "{}", agent.metrics().0);
}

/// The agent must have found nothing damaged, unknown or gone.
#[track_caller]
pub fn stop(mut agent: Agent) {
    let (status, log) = (agent.terminate(), agent.log());
    let complaint = ["ERROR", "damaged", "has format", "has version", "gone", "may repeat"].map(|it| log.contains(it));
    assert!(status.success() && !complaint.contains(&true), "{status}: {log}");
}
