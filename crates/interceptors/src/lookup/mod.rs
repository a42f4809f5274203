mod table;

use crate::each::{REJECTS, edit_each};
use crate::input::{Input, Reader};
use encoding_rs::Encoding;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::env::{Disk, FileKind, Metadata};
use flumen_core::limits::MAX_LOOKUP_BYTES;
use flumen_core::settings::{Check, Prefixed, Seconds, Section, Value};
use flumen_core::{Batch, Doing, Env, Error, Result, settings};
use flumen_fields::JsonPath;
use parking_lot::Mutex;
use std::path::PathBuf;
use std::sync::Arc;
use table::Table;

settings! {
    /// Sets headers from the row of a table that has the event's key.
    pub struct Lookup as "lookup" {
        /// The table: CSV with a row of titles. Edits are picked up.
        file: PathBuf = "file",
        /// The file's encoding, unless it starts with a byte order mark.
        charset: Charset = "charset" or "UTF-8",
        /// The header that holds the key. Without this or `field`, the key is the body.
        header: Option<String> = "header",
        /// The JSON field that holds the key.
        field: Option<JsonPath> = "field",
        /// The title of the column of keys.
        key_column: String = "keyColumn",
        /// The title of the column that sets this header.
        headers: Prefixed<String> = "headers.*",
        /// The header's value if the key is not in the table, or its cell is empty. With no default at all, an event
        /// whose key is not in the table is rejected.
        defaults: Prefixed<String> = "defaults.*",
        /// How often the file is looked at. 0 is never.
        reload_interval: Seconds = "reloadInterval" or "5",
    }
}

/// A file that changed more recently than this may be half written.
const SETTLING_MS: u64 = 1000;

#[derive(Clone, Copy, Debug)]
struct Charset(&'static Encoding);

impl Value for Charset {
    const EXPECTS: &'static str = "a character set, such as GBK or windows-1252";

    fn parse(text: &str, _: &Section) -> Result<Self, String> {
        Encoding::for_label_no_replacement(text.as_bytes()).map(Self).ok_or_else(String::new)
    }
}

impl Lookup {
    fn load(&self, disk: &dyn Disk) -> Result<(Metadata, Table)> {
        let read = || {
            let metadata = disk.metadata(&self.file)?;
            if metadata.kind != FileKind::File || metadata.len > MAX_LOOKUP_BYTES {
                return Err(Error::retry("it must be a file of 128 MiB at most"));
            }
            let titles: Vec<_> =
                [&self.key_column].into_iter().chain(self.headers.0.values()).map(|it| &**it).collect();
            Ok((metadata, Table::parse(&disk.read(&self.file)?, self.charset.0, &titles).map_err(Error::retry)?))
        };
        read().doing(|| format!("cannot use the table {}", self.file.display()))
    }
}

impl Check for Lookup {
    fn check(&self, section: &mut Section) {
        Input::check(section, "");
        for name in self.defaults.0.keys().filter(|&name| !self.headers.0.contains_key(name)) {
            section.error(&format!("defaults.{name}"), format_args!("has no headers.{name}"), "");
        }
        if self.headers.0.is_empty() {
            section.error("headers.*", "is required", "set headers.NAME to the title of a column");
        } else if let Err(error) = self.load(&*Env::real().disk) {
            section.error("file", error, "");
        }
    }
}

impl Describe for Lookup {}

impl InterceptorSettings for Lookup {
    fn start(&self, context: &Context) -> Result<Arc<dyn Interceptor>> {
        let (seen, table) = self.load(&*context.env.disk)?;
        let mut paths = Vec::new();
        Ok(Arc::new(Joiner {
            input: Input::new(self.header.as_deref(), self.field.as_ref(), &mut paths),
            paths,
            headers: self.headers.0.keys().map(|name| (name.clone(), self.defaults.0.get(name).cloned())).collect(),
            loaded: Mutex::new(Loaded { table: table.into(), seen: Some(seen), looked_ms: context.env.now_ms() }),
            settings: self.clone(),
            context: context.clone(),
        }))
    }

    fn traits(&self) -> Traits {
        Traits { repeatable: false, ..REJECTS }
    }
}

struct Joiner {
    settings: Lookup,
    context: Context,
    input: Input,
    paths: Vec<JsonPath>,
    /// Each name and its default, in the order of a row's cells.
    headers: Vec<(String, Option<String>)>,
    loaded: Mutex<Loaded>,
}

struct Loaded {
    table: Arc<Table>,
    /// The file as it was last read, well or not. `None` if it was missing.
    seen: Option<Metadata>,
    looked_ms: i64,
}

impl Joiner {
    /// A file that has become unusable leaves the last good table in force.
    fn table(&self) -> Arc<Table> {
        let (env, label) = (&self.context.env, self.context.stats.label());
        let (now, mut loaded) = (env.now_ms(), self.loaded.lock());
        let interval = self.settings.reload_interval.unless_zero();
        if interval.is_none_or(|interval| u128::from(now.abs_diff(loaded.looked_ms)) < interval.as_millis()) {
            return loaded.table.clone();
        }
        let found = env.disk.metadata(&self.settings.file).ok();
        if found.is_some_and(|file| now.abs_diff(file.modified_ns / 1_000_000) < SETTLING_MS) {
            return loaded.table.clone();
        }
        loaded.looked_ms = now;
        if std::mem::replace(&mut loaded.seen, found) != found {
            match self.settings.load(&*env.disk) {
                Ok((_, table)) => {
                    log::info!(target: label, "read {} keys from {}", table.keys(), self.settings.file.display());
                    loaded.table = table.into();
                }
                Err(error) => log::warn!(target: label, "{error}; the table as it was stays in use"),
            }
        }
        loaded.table.clone()
    }
}

impl Interceptor for Joiner {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        let (table, mut reader) = (self.table(), Reader::new(&batch, &self.paths));
        let joined = edit_each(&batch, rejects, |edit, event, _| {
            let row = match self.settings.defaults.0.is_empty() {
                true => table.get(reader.required(&self.input, event)?).ok_or("has a key that is not in the table")?,
                false => reader.optional(&self.input, event)?.and_then(|key| table.get(key)).unwrap_or_default(),
            };
            edit.keep(event);
            for (place, (name, default)) in self.headers.iter().enumerate() {
                let cell = row.get(place).map(|cell| &**cell).filter(|cell| !cell.is_empty());
                cell.or(default.as_deref()).inspect(|value| edit.set_header(name, value));
            }
            Ok(())
        });
        joined.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Rig, batch, problems};
    use flumen_core::env::Machine;
    use std::fs;
    use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

    fn table(text: &str) -> (tempfile::NamedTempFile, String) {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let properties = format!("file = {}\n keyColumn = code\n headers.city = city\n", file.path().display());
        (file, properties)
    }

    #[test]
    fn an_unknown_key_is_rejected_unless_there_is_a_default() {
        let (_file, properties) = table("code,city\n0755,Shenzhen\n010,\n");
        let events =
            || batch(&[(&[("area", "0755")], "a"), (&[("area", "010")], "b"), (&[("area", "755")], "c"), (&[], "d")]);
        let out = Rig::of::<Lookup>(&format!("{properties} header = area")).run_batch(events());
        assert_eq!(out.events(), ["{area=0755, city=Shenzhen} a", "{area=010} b"]);
        assert_eq!(out.rejects(), ["2 has a key that is not in the table", "3 has no header area"]);
        let out = Rig::of::<Lookup>(&format!("{properties} header = area\n defaults.city = ?")).run_batch(events());
        assert_eq!(out.events()[1..], ["{area=010, city=?} b", "{area=755, city=?} c", "{city=?} d"]);
    }

    #[test]
    fn check_reads_the_table() {
        assert!(problems::<Lookup>(&table("code,town\n").1)[0].contains("has the titles code, city"));
    }

    /// A clock that runs ahead.
    struct Ahead(AtomicI64);

    #[async_trait::async_trait]
    impl Machine for Ahead {
        fn now_ms(&self) -> i64 {
            Env::real().now_ms() + self.0.load(Relaxed)
        }
        fn random(&self) -> u64 {
            unreachable!()
        }
        async fn run_blocking(&self, _: Box<dyn FnOnce() + Send>) {
            unreachable!()
        }
    }

    #[test]
    fn edits_are_picked_up_and_a_broken_one_changes_nothing() {
        let ((file, properties), clock) = (table("code,city\n1,old\n"), Arc::new(Ahead(0.into())));
        let env = Env { machine: clock.clone(), ..Env::real() };
        let rig = Rig::start::<Lookup>(&format!("{properties} reloadInterval = 100"), env).unwrap();
        let after = |text: &str, seconds: i64| {
            fs::write(&file, text).unwrap();
            clock.0.fetch_add(seconds * 1000, Relaxed);
            rig.run(["1"]).events().remove(0)
        };
        assert_eq!(after("code,city\n1,newer\n", 10), "{city=old} 1");
        assert_eq!(after("code,city\n1,newer\n", 100), "{city=newer} 1");
        assert_eq!(after("", 100), "{city=newer} 1");
        assert_eq!(after("code,city\n1,newest\n", 100), "{city=newest} 1");
    }
}
