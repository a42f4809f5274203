//! Flume's options that say where a configuration is, with their defaults from `flume.opts`.

use super::backup;
use super::http::Login;
use super::place::{Place, read_properties};
use super::zookeeper::Node;
use crate::launch;
use flumen_config::Diagnostic;
use flumen_core::{Error, Result};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

const DEFAULTS_FILE: &str = "flume.opts";
const DEFAULTS_FOLDER: &str = "/etc/flume";

#[derive(clap::Args)]
pub struct FileArgs {
    /// The agent's name in the configuration. Without it, `check` takes all, and `test` the only one
    #[arg(short, long, value_name = "AGENT")]
    name: Option<String>,
    /// A Flume properties file. With several, a later one's keys replace an earlier one's
    #[arg(short = 'f', long, value_name = "FILE")]
    conf_file: Vec<PathBuf>,
    /// The same as a file:, classpath:, http: or https: URI. With it, -f is ignored
    #[arg(short = 'u', long, value_name = "URI")]
    conf_uri: Vec<String>,
    /// For HTTP Basic authentication
    #[arg(long, alias = "user", value_name = "USER")]
    conf_user: Option<String>,
    /// That user's password
    #[arg(long, alias = "pwd", value_name = "PASSWORD", allow_hyphen_values = true)]
    conf_password: Option<String>,
    /// ZooKeeper's servers, as in zk1:2181,zk2:2181. The configuration is then the node <BASE>/<AGENT>
    #[arg(short = 'z', long = "zkConnString", value_name = "SERVERS")]
    zookeeper: Option<String>,
    /// The node above the agents' configurations [default: /flume]
    #[arg(short = 'p', long = "zkBasePath", value_name = "BASE")]
    zookeeper_base: Option<String>,
    /// Where the agent keeps its last good configuration [default: the state folder, if it comes from a server]
    #[arg(short, long, value_name = "DIR")]
    backup_directory: Option<PathBuf>,
    /// Between looks for a changed configuration. An edit of a local file is noticed without one [default: 30]
    #[arg(short = 'i', long, value_name = "SECONDS")]
    poll_interval: Option<String>,
    /// Reload on SIGHUP only
    #[arg(long)]
    no_reload_conf: bool,

    // Flume's, which are answered with what to do instead.
    #[arg(short, long, hide = true)]
    auth_provider: Option<String>,
    #[arg(long, alias = "prov", hide = true)]
    conf_provider: Option<String>,
}

/// Checked, and with their defaults.
pub struct Options {
    pub agent: Option<String>,
    pub places: Vec<Place>,
    pub login: Option<Login>,
    /// The file of the last good copy.
    pub backup: Option<PathBuf>,
    /// Whether a change is noticed without SIGHUP.
    pub reloads: bool,
    pub poll_interval: Option<Duration>,
    /// In these options and the system properties.
    pub problems: Vec<Diagnostic>,
}

impl FileArgs {
    pub fn options(&self) -> Result<Options> {
        let defaults = Defaults::read()?;
        for (given, names, lacking) in [
            (&self.conf_provider, ["prov", "conf-provider"], "Java configuration providers; use -f or -u"),
            (&self.auth_provider, ["a", "auth-provider"], "Java authorization providers; use -user and -pwd"),
        ] {
            if defaults.fill(given, names).is_some() {
                return Err(Error::retry(format_args!("--{}: flumen does not have {lacking}", names[1])));
            }
        }

        let mut problems = launch::report(&launch::get());
        let agent = defaults.fill(&self.name, ["n", "name"]);
        let places = self.places(agent.as_deref(), &defaults, &mut problems)?;
        for proxy in ["http.proxyHost", "https.proxyHost"] {
            if places.iter().any(Place::is_url) && launch::get().properties.contains_key(proxy) {
                problems.push(Diagnostic::warning(0, &format!("-D{proxy}"), "is ignored for --conf-uri", ""));
            }
        }
        let seconds = defaults.fill(&self.poll_interval, ["i", "poll-interval"]).map(|text| text.parse::<u32>());
        let seconds = seconds.transpose().map_err(|_| Error::retry("--poll-interval: must be a number of seconds"))?;
        // A pipe, such as standard input, can be read only once.
        let is_pipe = |file: &PathBuf| file.metadata().is_ok_and(|found| !found.is_file());
        let has_pipe = places.iter().filter_map(Place::file).any(is_pipe);
        let backup_dir = defaults.fill(&self.backup_directory, ["b", "backup-directory"]);
        let user = defaults.fill(&self.conf_user, ["user", "conf-user"]);
        let password = defaults.fill(&self.conf_password, ["pwd", "conf-password"]);
        if user.is_some() != password.is_some() {
            problems.push(Diagnostic::warning(0, "--conf-user", "works only together with --conf-password", ""));
        }
        Ok(Options {
            login: user.zip(password).map(|(user, password)| Login::new(&user, &password)),
            backup: backup_dir.zip(agent.as_ref()).map(|(folder, agent)| backup::path(&folder, agent)),
            reloads: !(self.no_reload_conf || defaults.0.contains_key("no-reload-conf") || has_pipe),
            poll_interval: seconds.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.into())),
            agent,
            places,
            problems,
        })
    }

    fn places(&self, agent: Option<&str>, defaults: &Defaults, problems: &mut Vec<Diagnostic>) -> Result<Vec<Place>> {
        let files = defaults.fill_list(&self.conf_file, ["f", "conf-file"]);
        let uris = defaults.fill_list(&self.conf_uri, ["u", "conf-uri"]);
        if let Some(servers) = defaults.fill(&self.zookeeper, ["z", "zkConnString"]) {
            if !(files.is_empty() && uris.is_empty()) {
                let message = "is used in place of --conf-file and --conf-uri, as in Flume";
                problems.push(Diagnostic::warning(0, "--zkConnString", message, "remove them"));
            }
            let base = defaults.fill(&self.zookeeper_base, ["p", "zkBasePath"]);
            let agent = agent.unwrap_or_else(|| exit_for_want_of("--name <AGENT>"));
            return Ok(vec![Place::ZooKeeper(Node::new(&servers, base.as_deref(), agent)?)]);
        }
        match (files.is_empty(), uris.is_empty()) {
            (true, true) => exit_for_want_of("--conf-file <FILE> or --conf-uri <URI>"),
            (false, true) => return Ok(files.into_iter().map(Place::File).collect()),
            (true, false) => {}
            (false, false) => {
                let message = "is ignored beside --conf-uri, as in Flume";
                problems.push(Diagnostic::warning(0, "--conf-file", message, "give it as -u file:PATH"));
            }
        }
        uris.iter().map(|uri| Place::of_uri(uri)).collect()
    }
}

/// As for any wrong option. The parser cannot tell, since `flume.opts` may give it.
pub fn exit_for_want_of(option: &str) -> ! {
    clap::Error::raw(clap::error::ErrorKind::MissingRequiredArgument, format!("{option} is required\n")).exit()
}

struct Defaults(BTreeMap<String, String>);

impl Defaults {
    fn read() -> Result<Self> {
        let of_machine = Some(PathBuf::from(DEFAULTS_FOLDER).join(DEFAULTS_FILE)).filter(|path| path.is_file());
        let path = of_machine.or_else(|| launch::get().resource(DEFAULTS_FILE).ok());
        Ok(Self(path.map(|path| read_properties(&path)).transpose()?.unwrap_or_default()))
    }

    fn fill<T: Clone + From<String>>(&self, given: &Option<T>, names: [&str; 2]) -> Option<T> {
        self.fill_list(given.as_slice(), names).pop()
    }

    fn fill_list<T: Clone + From<String>>(&self, given: &[T], names: [&str; 2]) -> Vec<T> {
        let default = names.iter().find_map(|name| self.0.get(*name)).map(|value| value.trim().to_string().into());
        if given.is_empty() { default.into_iter().collect() } else { given.to_vec() }
    }
}
