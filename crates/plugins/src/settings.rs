//! The keys of a Java interceptor, and all that can be checked without a JVM.

use crate::class_path::ClassPath;
use crate::interceptor::Running;
use crate::java::{Java, Lack};
use crate::replacement;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Launch, Traits};
use flumen_core::settings::{Check, Prefixed, Secret, Section, Settings};
use flumen_core::{Result, settings};
use std::num::NonZeroU64;
use std::sync::Arc;

const FLUME_CLASSES: [&str; 3] =
    ["org.apache.flume.interceptor.Interceptor", "org.apache.flume.Context", "org.apache.flume.Event"];

settings! {
    /// A Flume interceptor of your own, run in a JVM beside the agent. See [java-interceptors.md](java-interceptors.md).
    pub struct JavaInterceptor as "java" {
        /// The class of its builder, as in `com.example.Clean$Builder`.
        pub(crate) class: String = "type",
        /// The seconds after which a call counts as hung, and the JVM is replaced.
        pub(crate) timeout: NonZeroU64 = "flumen.timeout" or "30",
        /// The most events in one list. Where the source has a `batchSize` in Flume, that is the default.
        pub(crate) list_size: NonZeroU64 = "flumen.batchSize" or "1000",
        /// Calls `intercept(Event)` in place of `intercept(List)`. It is on by default where Flume does so: for netcat,
        /// netcatudp, syslogtcp and syslogudp, and for seq and stress with a batch size of 1.
        pub(crate) each_event: bool = "flumen.eachEvent" or "false",
        /// Every other key goes to the builder's `configure`.
        keys: Prefixed<Secret> = "*",
    }
}

impl JavaInterceptor {
    /// What Flume would put in its `Context`.
    pub(crate) fn context(&self) -> impl Iterator<Item = (&str, &str)> {
        self.keys.0.iter().filter(|(key, _)| !key.starts_with("flumen.")).map(|(key, value)| (&**key, value.text()))
    }

    fn replacement(&self) -> Option<String> {
        replacement::suggest(&self.class, self.context().map(|(key, _)| key).filter(|key| *key != "type"))
    }

    /// Whether the machine has all that the class needs.
    pub(crate) fn find(&self, launch: &Arc<Launch>) -> Result<(), Lack> {
        let (class, class_path) = (&self.class, ClassPath::of(launch));
        let plugins = launch.plugin_dirs.iter().map(|dir| dir.join("*/{lib,libext}/*"));
        let given = class_path.0.iter().filter(|entry| !launch.plugin_dirs.iter().any(|it| entry.starts_with(it)));
        let places: Vec<_> = given.cloned().chain(plugins).map(|place| place.display().to_string()).collect();
        let missing = |what: &str| match places.is_empty() {
            true => format!("{what} cannot be found, as there is no FLUME_HOME, --plugins-path or -C"),
            false => format!("{what} is not in {}", places.join(", ")),
        };
        if !class_path.has(class) {
            let nested = class.rsplit_once('.').map(|(outer, inner)| format!("{outer}${inner}"));
            let fix = match nested.filter(|nested| class_path.has(nested)) {
                Some(nested) => format!("did you mean {nested}?"),
                None => "put its jar in plugins.d/NAME/lib, or name it with -C".into(),
            };
            let fix = [fix].into_iter().chain(self.replacement()).collect::<Vec<_>>().join("; ");
            return Err(Lack(missing(&format!("the Java class {class:.200}")), fix));
        }
        if let Some(lacking) = FLUME_CLASSES.iter().find(|needed| !class_path.has(needed)) {
            let fix = "set FLUME_HOME to the Flume that the interceptor ran in";
            return Err(Lack(missing(&format!("Flume's own class {lacking}")), fix.into()));
        }
        Java::new(launch).check()
    }
}

impl Check for JavaInterceptor {
    fn check(&self, section: &mut Section) {
        if self.class.eq_ignore_ascii_case(Self::SPEC.alias) {
            section.error("type", "must name a class", "write its builder's, as in com.example.Clean$Builder");
        } else if let Err(Lack(what, fix)) = self.find(&section.launch) {
            match is_installation_known(&section.launch) {
                true => section.error("type", what, fix),
                false => section.warn("type", what, fix),
            }
        }
        for key in section.keys_matching("flumen.*") {
            if Self::SPEC.names().all(|name| name != key) {
                section.warn(&key, "is ignored", "flumen's own keys are flumen.timeout, .batchSize and .eachEvent");
            }
        }
    }
}

/// Else the agent may well find a class that this command does not: plain `check` does not source `flume-env.sh`.
fn is_installation_known(launch: &Launch) -> bool {
    let has_script = launch.conf_dir.as_ref().is_some_and(|dir| dir.join("flume-env.sh").exists());
    !(has_script || launch.plugin_dirs.is_empty() && launch.class_path.is_empty())
}

impl Describe for JavaInterceptor {
    fn place(&self) -> String {
        [self.class.clone()].into_iter().chain(self.replacement()).collect::<Vec<_>>().join("; ")
    }
}

impl InterceptorSettings for JavaInterceptor {
    fn start(&self, context: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(Running::new(self, context)))
    }

    fn traits(&self) -> Traits {
        Traits { may_reject: true, splits: false, repeatable: false }
    }
}
