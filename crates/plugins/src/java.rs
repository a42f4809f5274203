//! The user's Java: how it is started, and how our own class gets compiled for it.

use crate::class_path::{ClassPath, joined, on_path, plugin_folders};
use flumen_core::component::Launch;
use flumen_core::{Doing, Error, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use tempfile::TempDir;

const SOURCE: &str = include_str!("../java/InterceptorHost.java");
const MAIN_CLASS: &str = "flumen.InterceptorHost";
const MAIN_FILE: &str = "flumen/InterceptorHost.class";
/// For Java 8 whatever the compiler, so that the classes can be copied to any machine.
const COMPILER_OPTIONS: [&str; 7] = ["-source", "8", "-target", "8", "-proc:none", "-nowarn", "-Xlint:none"];
/// The JVM has none of Flume's counters to show, and two sources' JVMs would both want the port.
const REMOTE_JMX: &str = "com.sun.management.jmxremote";

pub struct Java {
    launch: Arc<Launch>,
    /// Has our classes if the user's home folder cannot keep them.
    scratch: Option<TempDir>,
}

/// What the machine lacks, and what to do about it.
pub struct Lack(pub String, pub String);

impl From<Lack> for Error {
    fn from(Lack(what, fix): Lack) -> Self {
        Self::retry(format_args!("{what}; {fix}"))
    }
}

impl Java {
    pub fn new(launch: &Arc<Launch>) -> Self {
        Self { launch: launch.clone(), scratch: None }
    }

    /// Starts nothing.
    pub fn check(&self) -> Result<(), Lack> {
        if self.compiled().is_some() { self.program().map(drop) } else { self.compiler().map(drop) }
    }

    fn program(&self) -> Result<PathBuf, Lack> {
        match self.launch.variables.get("JAVA_HOME").filter(|home| !home.is_empty()) {
            Some(home) => Some(Path::new(home).join("bin/java")).filter(|java| java.is_file()).ok_or_else(|| {
                Lack(format!("there is no bin/java in JAVA_HOME, {home}"), "set it to the Java that Flume used".into())
            }),
            None => on_path(&self.launch, "java").ok_or_else(|| {
                Lack("there is no java on the PATH".into(), "set JAVA_HOME, or install a JDK, 8 or later".into())
            }),
        }
    }

    /// Compiles our class if need be.
    pub fn command(&mut self) -> Result<Command> {
        let class_path = ClassPath::whole(&self.launch);
        let classes = self.compiled().map_or_else(|| self.compile(&class_path), Ok)?;
        let (launch, mut command) = (&self.launch, Command::new(self.program()?));
        command.args(&launch.jvm_options);
        let properties = launch.properties.iter().filter(|(name, _)| !name.starts_with(REMOTE_JMX));
        command.args(properties.map(|(name, value)| format!("-D{name}={value}")));
        let given = launch.variables.get("FLUME_JAVA_LIBRARY_PATH").filter(|path| !path.is_empty());
        let native = [Vec::from_iter(given.map(PathBuf::from)), plugin_folders(launch, "native")].concat();
        if !native.is_empty() {
            command.arg(format!("-Djava.library.path={}", joined(&native).display()));
        }
        command.arg("-cp").arg(joined(&[class_path.0, vec![classes]].concat())).arg(MAIN_CLASS);
        Ok(command)
    }

    /// Where the classes of this version of the source are kept.
    fn cache(&self) -> Option<PathBuf> {
        let home = self.launch.properties.get("user.home").map(PathBuf::from).or_else(std::env::home_dir)?;
        Some(home.join(format!(".flumen/java/{:016x}", twox_hash::XxHash3_64::oneshot(SOURCE.as_bytes()))))
    }

    fn compiled(&self) -> Option<PathBuf> {
        let scratch = self.scratch.as_ref().map(|scratch| scratch.path().into());
        self.cache().into_iter().chain(scratch).find(|folder| folder.join(MAIN_FILE).is_file())
    }

    fn compiler(&self) -> Result<Command, Lack> {
        let program = self.program()?;
        let real = program.canonicalize().unwrap_or_else(|_| program.clone());
        // The java of a JDK 8 may be that of the JRE inside it.
        let homes: Vec<_> = real.ancestors().skip(2).take(2).collect();
        if let Some(javac) = homes.iter().map(|home| home.join("bin/javac")).find(|javac| javac.is_file()) {
            return Ok(Command::new(javac));
        }
        // From Java 9 on, many a JRE has the compiler and lacks only its launcher.
        let release = homes.first().and_then(|home| fs::read_to_string(home.join("release")).ok());
        if release.is_some_and(|release| release.contains("jdk.compiler")) {
            let mut command = Command::new(program);
            command.args(["-m", "jdk.compiler/com.sun.tools.javac.Main"]);
            return Ok(command);
        }
        on_path(&self.launch, "javac").map(Command::new).ok_or_else(|| {
            let copy = self.cache().map(|cache| format!(", or copy {} from a machine that has one", cache.display()));
            Lack(
                format!("{} comes with no compiler, which flumen needs once", program.display()),
                format!("install a JDK (java-1.8.0-openjdk-devel or default-jdk-headless){}", copy.unwrap_or_default()),
            )
        })
    }

    fn compile(&mut self, class_path: &ClassPath) -> Result<PathBuf> {
        let beside = |cache: &PathBuf| {
            let parent = cache.parent()?;
            fs::create_dir_all(parent).and_then(|()| TempDir::new_in(parent)).ok()
        };
        let cache = self.cache();
        let work = cache.as_ref().and_then(beside).map_or_else(TempDir::new, Ok);
        let work = work.doing(|| "cannot make a temporary folder")?;
        let source = work.path().join("InterceptorHost.java");
        fs::write(&source, SOURCE).doing(|| format!("cannot write {}", source.display()))?;

        let mut javac = self.compiler()?;
        // Without its launcher, the compiler does not expand a `*`.
        let jars: Vec<_> = class_path.expanded().collect();
        javac.args(COMPILER_OPTIONS).arg("-cp").arg(joined(&jars)).arg("-d").arg(work.path());
        let output = javac.arg(source).stdin(Stdio::null()).output();
        let name = javac.get_program().display();
        let output = output.doing(|| format!("cannot run {name}"))?;
        if !output.status.success() {
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(Error::retry(format_args!("{name} cannot compile {MAIN_CLASS}: {:.1000}", said.trim())));
        }
        // Synced, since a power cut must not leave empty classes behind for good.
        for class in fs::read_dir(work.path().join("flumen"))? {
            fs::File::open(class?.path())?.sync_all()?;
        }
        match cache {
            // The rename fails if another agent was first, or if the home folder is not ours to write.
            Some(cache) if fs::rename(work.path(), &cache).is_ok() => Ok(cache),
            _ => Ok(self.scratch.insert(work).path().into()),
        }
    }
}
