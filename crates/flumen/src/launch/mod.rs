//! What Flume's `flume-ng` script does before it starts Java: `flume-env.sh`, system properties and the class path.

mod properties;

pub use properties::report;

use flumen_config::Printable;
use flumen_core::budget::MEMORY_PROPERTY;
use flumen_core::component::{Context, Launch};
use flumen_core::limits::MIB;
use flumen_core::stats::{Role, Stats};
use flumen_core::{Doing, Env, Error, Result};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::{Arc, OnceLock};

/// Tells the second run of the program which folder's script the first has sourced.
pub const SOURCED: &str = "--sourced=";
const SCRIPT: &str = "flume-env.sh";
/// The shell takes the process's place and gives it back, so that the pid stays, and `ulimit`, `umask` and `cd` work.
/// Flume's script clears `JAVA_OPTS` too, and reads these variables whether they are exported or not.
const SOURCE_AND_RETURN: &str = r#"opt_conf=$1 flumen_command=("${@:2}") JAVA_OPTS=
set --
source "$opt_conf/flume-env.sh"
export JAVA_OPTS FLUME_JAVA_OPTS FLUME_CLASSPATH FLUME_HOME FLUME_JAVA_LIBRARY_PATH JAVA_HOME
export HADOOP_HOME HADOOP_PREFIX HBASE_HOME HIVE_HOME
exec -a "$0" "${flumen_command[@]}""#;

#[derive(clap::Args)]
#[command(next_help_heading = "Flume's installation")]
#[group(skip)]
pub struct Args {
    /// The folder of flume-env.sh and Hadoop's site files [default: $FLUME_CONF_DIR]
    #[arg(short, long, global = true, value_name = "DIR", overrides_with = "conf")]
    conf: Option<PathBuf>,
    /// A system property, as in -Dflume.monitoring.type=http
    #[arg(short = 'D', global = true, value_name = "NAME=VALUE")]
    properties: Vec<String>,
    /// Jars and folders of Java interceptors, parted by colons
    #[arg(short = 'C', long = "classpath", global = true, value_name = "PATHS")]
    class_path: Vec<OsString>,
    /// Folders of plug-ins, parted by colons [default: $FLUME_HOME/plugins.d]
    #[arg(long, global = true, value_name = "DIRS")]
    plugins_path: Vec<OsString>,
    /// Source flume-env.sh, show what it and these options come to, and stop
    #[arg(short = 'd', long = "dryrun", global = true)]
    pub dry_run: bool,
    #[arg(long = "jvm-option", global = true, hide = true)]
    jvm_options: Vec<String>,
    #[arg(long, global = true, hide = true)]
    sourced: Option<PathBuf>,
}

static LAUNCH: OnceLock<Arc<Launch>> = OnceLock::new();

pub fn get() -> Arc<Launch> {
    LAUNCH.get().expect("main has prepared it").clone()
}

/// For a component that runs outside an agent, and keeps no state.
pub fn context(role: Role, name: &str) -> Context {
    Context { env: Env::real(), stats: Stats::new(role, name), state_dir: PathBuf::new(), launch: get() }
}

/// The `flume-env.sh` that `agent` sources.
pub fn script(conf_dir: Option<&Path>) -> Option<PathBuf> {
    conf_dir.map(|folder| folder.join(SCRIPT)).filter(|script| script.is_file())
}

impl Args {
    /// Must run before any thread starts. Where there is a script to source, only the program's second run returns.
    pub fn prepare(&self, may_run_scripts: bool) -> Result<()> {
        let conf_dir =
            self.sourced.clone().or(self.conf.clone()).or_else(|| variable("FLUME_CONF_DIR").map(Into::into));
        let conf_dir = conf_dir.map(std::path::absolute).transpose()?;
        if let Some(script) = script(conf_dir.as_deref()).filter(|_| may_run_scripts && self.sourced.is_none()) {
            return source(&script);
        }
        crate::systemd::take_variables();
        let launch = self.launch(conf_dir)?;
        point_kerberos_at_configuration(LAUNCH.get_or_init(|| launch.into()));
        Ok(())
    }

    fn launch(&self, conf_dir: Option<PathBuf>) -> Result<Launch> {
        let as_text = |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
        let variables: BTreeMap<_, _> = std::env::vars_os().filter_map(as_text).collect();
        // The caller's JAVA_OPTS are meant for some other program.
        let lists = [self.sourced.as_ref().and(variables.get("JAVA_OPTS")), variables.get("FLUME_JAVA_OPTS")];
        let words = lists.into_iter().flatten().flat_map(|list| list.split_ascii_whitespace());
        let (defined, for_jvm): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with("-D"));
        let properties = defined.iter().map(|word| &word[2..]).chain(self.properties.iter().map(String::as_str));
        let properties = properties.map(|text| text.split_once('=').unwrap_or((text, "")));

        let flume_home = variable("FLUME_HOME").map(PathBuf::from).or_else(home_of_link);
        let mut plugin_dirs = paths(&self.plugins_path);
        if plugin_dirs.is_empty() {
            plugin_dirs.extend(flume_home.iter().map(|home| home.join("plugins.d")));
        }
        let properties: BTreeMap<String, String> =
            properties.map(|(name, value)| (name.into(), value.into())).collect();
        Ok(Launch {
            memory_bytes: properties.get(MEMORY_PROPERTY).map(|text| memory_bytes(text)).transpose()?,
            properties,
            jvm_options: for_jvm.into_iter().map(String::from).chain(self.jvm_options.clone()).collect(),
            class_path: paths(self.class_path.iter().chain(&variable("FLUME_CLASSPATH"))),
            conf_dir,
            variables,
            flume_home,
            plugin_dirs,
        })
    }
}

fn memory_bytes(text: &str) -> Result<usize> {
    let bytes = crate::quantity::bytes(text).ok().map(|bytes| bytes as usize).filter(|&bytes| bytes >= 16 * MIB);
    bytes.ok_or_else(|| {
        Error::retry(format_args!("-D{MEMORY_PROPERTY} must be a size of 16MiB or more, such as 512MiB or 2GB"))
    })
}

/// The Kerberos library reads only the environment.
#[expect(unsafe_code, reason = "sets an environment variable")]
fn point_kerberos_at_configuration(launch: &Launch) {
    if let Some(path) = launch.properties.get("java.security.krb5.conf") {
        // SAFETY: the process has one thread.
        unsafe { std::env::set_var("KRB5_CONFIG", path) };
    }
}

/// Returns only if it fails.
fn source(script: &Path) -> Result<()> {
    let name = script.display();
    if std::fs::read(script).doing(|| format!("cannot read {name}"))?.contains(&b'\r') {
        let fix = "save it with Unix line ends";
        return Err(Error::retry(format_args!("{name} has carriage returns, which bash puts into its values; {fix}")));
    }
    let (folder, mut arguments) = (script.parent().expect("it was joined to one"), std::env::args_os());
    let mut bash = Command::new("bash");
    bash.args(["--norc", "-c", SOURCE_AND_RETURN]).arg(arguments.next().unwrap_or_default());
    bash.arg(folder).arg(std::env::current_exe()?).arg(OsString::from_iter([SOURCED.as_ref(), folder.as_os_str()]));
    let error = bash.args(arguments).exec();
    Err(Error::retry(format_args!("cannot start bash to source {name}: {error}")))
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

fn paths<'a>(lists: impl IntoIterator<Item = &'a OsString>) -> Vec<PathBuf> {
    lists.into_iter().flat_map(std::env::split_paths).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// The folder above the `bin/flume-ng` by which the program was called.
fn home_of_link() -> Option<PathBuf> {
    let mut link = PathBuf::from(std::env::args_os().next()?);
    if link == Path::new("flume-ng") {
        link = paths(&variable("PATH")).into_iter().map(|folder| folder.join(&link)).find(|it| it.is_file())?;
    }
    link.ends_with("flume-ng").then(|| link.parent()?.join("..").canonicalize().ok())?
}

/// For `--dryrun`. The values of properties and options are left out, since they may be passwords.
pub fn describe() -> Result<ExitCode> {
    let launch = get();
    let shown = |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>();
    for (title, values) in [
        ("configuration folder", shown(launch.conf_dir.as_slice())),
        ("Flume's home", shown(launch.flume_home.as_slice())),
        ("Java's home", launch.variables.get("JAVA_HOME").into_iter().cloned().collect()),
        ("class path", shown(&launch.class_path)),
        ("plug-in folders", shown(&launch.plugin_dirs)),
        ("JVM options", launch.jvm_options.iter().flat_map(|it| it.split('=').next()).map(String::from).collect()),
        ("system properties", launch.properties.keys().cloned().collect()),
    ] {
        crate::output::print(|out| writeln!(out, "{title}: {}", Printable(&values.join(" "))))?;
    }
    Ok(ExitCode::SUCCESS)
}
