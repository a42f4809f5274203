//! The exec source: the lines that a command prints.

mod lines;
mod process;

use crate::pump::{Feed, Pump};
use crate::stream::Reader;
use crate::syslog::AsciiBased;
use async_trait::async_trait;
use flumen_core::component::{Context, Describe, Intake, Source, SourcePromise, SourceSettings, Stop, until};
use flumen_core::limits::{KIB, MAX_EVENT_BYTES};
use flumen_core::settings::{Check, Millis, Section};
use flumen_core::stats::Metric;
use flumen_core::{Result, settings};
use lines::{LINES_SPLIT, Lines};
use process::Process;
use std::io;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::sleep;

const RUNNING: Metric = Metric("CommandRunning");
const STARTS: Metric = Metric("CommandStartCount");
const FAILURES: Metric = Metric("CommandFailCount");
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// A command that failed counts as working again once it has run so long.
const PROOF: Duration = Duration::from_secs(5);
/// Keeps a `restartThrottle` of 0 from taking a whole core.
const SHORTEST_THROTTLE: Duration = Duration::from_millis(10);
const LONGEST_LOGGED: usize = 4 * KIB;
const SHELL_WORDS: &[&str] = &["|", "||", "&&", "&", ">", ">>", "<", "2>&1", "2>/dev/null"];

settings! {
    /// Runs a command, and makes an event of each line that it prints. A full channel makes the command wait.
    pub struct Exec as "exec" | "org.apache.flume.source.ExecSource" {
        /// The program and its arguments, parted by blanks. Quotes, pipes and `*` need `shell`.
        command: String = "command",
        /// What runs the command, such as `/bin/sh -c`. It gets the command as its last argument.
        shell: Option<String> = "shell",
        /// Run the command again whenever it ends.
        restart: bool = "restart" or "false",
        /// The pause before that.
        throttle: Millis = "restartThrottle" or "10000",
        /// Log what the command prints to standard error, which is otherwise discarded.
        logs_errors: bool = "logStdErr" or "false",
        /// The command's character set. Its bytes pass unchanged, and an overlong line is split between characters.
        charset: AsciiBased = "charset" or "UTF-8",
    }
    unneeded {
        "batchSize" => "a batch is whatever the command has printed so far",
        "batchTimeout" => "no line waits for a batch to fill",
    }
}

impl Exec {
    /// The program, then its arguments.
    fn words(&self) -> Vec<&str> {
        match &self.shell {
            Some(shell) => shell.split_ascii_whitespace().chain([&*self.command]).collect(),
            None => self.command.split_ascii_whitespace().collect(),
        }
    }

    /// All that may be shown of the command, as its arguments may hold a password.
    fn program(&self) -> &str {
        self.words().first().copied().unwrap_or_default()
    }
}

impl Check for Exec {
    fn check(&self, section: &mut Section) {
        let words: Vec<_> = self.command.split_ascii_whitespace().collect();
        let Some((program, arguments)) = words.split_first() else {
            return section.error("command", "names no program", "");
        };
        let follows = |word: &&str| match word.strip_prefix("--") {
            Some(option) => option.starts_with("follow"),
            None => word.starts_with('-') && word.contains(['f', 'F']),
        };
        if Path::new(program).ends_with("tail") && arguments.iter().any(follows) {
            let fix = "the source taildir remembers its place in each file";
            section.note("command", "tail loses or repeats lines whenever the agent restarts", fix);
        }
        if let Some(word) = arguments.iter().find(|word| self.shell.is_none() && SHELL_WORDS.contains(word)) {
            section.warn("command", format_args!("passes {word} to the program as it is"), "set shell = /bin/sh -c");
        }
    }
}

impl Describe for Exec {
    fn place(&self) -> String {
        self.program().into()
    }
}

#[async_trait]
impl SourceSettings for Exec {
    fn promise(&self) -> SourcePromise {
        SourcePromise::CannotReplay
    }

    async fn start(&self, context: Context) -> Result<Box<dyn Source>> {
        context.stats.declare(&[RUNNING, STARTS, FAILURES, LINES_SPLIT]);
        Ok(Box::new(Runner { settings: self.clone(), context }))
    }
}

struct Runner {
    settings: Exec,
    context: Context,
}

#[async_trait]
impl Source for Runner {
    async fn run(self: Box<Self>, intake: Arc<dyn Intake>, stop: Stop) -> Result<()> {
        let pump = Pump::new(&self.context, intake);
        while !stop.is_cancelled() {
            let ended = self.run_once(&pump, &stop).await;
            self.context.stats.set(RUNNING, 0);
            if !stop.is_cancelled() {
                self.report(ended);
            }
            match self.settings.restart {
                true => drop(until(&stop, sleep(self.settings.throttle.0.max(SHORTEST_THROTTLE))).await),
                false => stop.cancelled().await,
            }
        }
        Ok(())
    }
}

impl Runner {
    /// Until the end of the command's output.
    async fn run_once(&self, pump: &Pump, stop: &Stop) -> io::Result<ExitStatus> {
        let (settings, launch, stats) = (self.settings.clone(), self.context.launch.clone(), &pump.stats);
        let start = move || Process::start(&settings.words(), &launch.variables, settings.logs_errors);
        let mut process = pump.work(true, start).await?;
        let (output, errors) = process.pipes()?;
        stats.add(STARTS, 1);
        stats.set(RUNNING, 1);

        // A child that has left the process group may hold the pipes for ever.
        let killed = Stop::new();
        let lines = |longest, stats| Lines::new(longest, self.settings.charset.0, stats);
        let reading = async {
            let mut reader = Reader::new(output, lines(MAX_EVENT_BYTES, Some(stats.clone())), pump, &killed);
            pump.run(&mut reader, None).await;
            if !process.ends_within(GRACE).await {
                process.terminate(GRACE).await;
            }
            process.kill();
            killed.cancel();
            reader.result
        };
        let logging = async {
            let Some(errors) = errors else { return };
            let mut reader = Reader::new(errors, lines(LONGEST_LOGGED, None), pump, &killed);
            while let Some(block) = reader.next().await {
                for line in block.events.bodies() {
                    let line = self.settings.charset.text(line);
                    log::info!(target: stats.label(), "standard error: {line}");
                }
            }
        };
        let watching = async {
            if until(stop, sleep(PROOF)).await.is_some() {
                stats.recovered();
            }
            stop.cancelled().await;
            process.terminate(GRACE).await;
            // Its children get a moment too.
            sleep(GRACE / 4).await;
            process.kill();
            killed.cancel();
            std::future::pending().await
        };
        let read = tokio::select! {
            biased;
            (read, ()) = async { tokio::join!(biased; reading, logging) } => read,
            never = watching => never,
        };
        read.and(pump.work(true, move || process.status()).await)
    }

    fn report(&self, ended: io::Result<ExitStatus>) {
        let (Exec { restart, logs_errors, .. }, stats) = (&self.settings, &self.context.stats);
        let program = self.settings.program();
        let failure = match ended {
            Ok(status) if status.success() => {
                stats.recovered();
                return match restart {
                    true => log::info!(target: stats.label(), "{program} has ended, and will be run again"),
                    false => {
                        log::warn!(target: stats.label(), "{program} has ended, and restart is off: no more events")
                    }
                };
            }
            Ok(status) if *logs_errors => format!("{program} has ended with {status}"),
            Ok(status) => format!("{program} has ended with {status} (logStdErr = true may show why)"),
            Err(error) => format!("cannot run {program}: {error}"),
        };
        stats.add(FAILURES, 1);
        if *restart { stats.failing(failure) } else { stats.failed(format_args!("{failure}; restart is off")) }
    }
}
