//! `${...}` in values.

use crate::Diagnostic;
use crate::properties::{Entries, shown, trim};
use flumen_core::component::Launch;
use flumen_core::limits::{MAX_INSERTED_BYTES, MAX_REFERENCE_DEPTH};
use flumen_java::HostFact;
use std::collections::{BTreeMap, BTreeSet};

const TOO_MUCH: &str = "the file's ${...} references expand to more than 4 MiB";

/// Expands and trims every value. Keys may refer to each other in any order.
pub fn expand_all(entries: &mut Entries, launch: &Launch, diagnostics: &mut Vec<Diagnostic>) {
    let mut expander = Expander {
        entries,
        launch,
        diagnostics,
        now: jiff::ZonedDateTime::now(),
        values: BTreeMap::new(),
        variables: BTreeSet::new(),
        bytes_inserted: 0,
    };
    for key in expander.entries.keys() {
        expander.expand_key(key, 0);
    }
    let Expander { values, variables, .. } = expander;
    for ((key, entry), value) in entries.iter_mut().zip(values.into_values()) {
        entry.is_variable = variables.contains(key);
        match value {
            Ok(value) => entry.value = value,
            Err(message) => diagnostics.push(Diagnostic::error(entry.line, shown(key), message, "")),
        }
    }
}

type Expanded = Result<String, &'static str>;

struct Expander<'a> {
    entries: &'a Entries,
    launch: &'a Launch,
    diagnostics: &'a mut Vec<Diagnostic>,
    now: jiff::ZonedDateTime,
    values: BTreeMap<String, Expanded>,
    variables: BTreeSet<String>,
    bytes_inserted: usize,
}

impl Expander<'_> {
    fn expand_key(&mut self, key: &str, depth: usize) -> &Expanded {
        if !self.values.contains_key(key) {
            // Whatever meets this while the key is being expanded is part of a cycle.
            self.values.insert(key.into(), Err("its ${...} references form a cycle"));
            let value = self.expand(&self.entries[key].value, key, depth).map(|value| trim(&value).into());
            self.values.insert(key.into(), value);
        }
        &self.values[key]
    }

    fn expand(&mut self, mut text: &str, key: &str, depth: usize) -> Expanded {
        if depth > MAX_REFERENCE_DEPTH {
            return Err("its ${...} references nest more than 64 deep");
        }
        let mut result = String::new();
        while let Some((before, after)) = text.split_once("${") {
            if before.ends_with('$') {
                result.extend([before, "{"]);
                text = after;
                continue;
            }
            let Some(end) = closing_brace(after) else { break };
            result.push_str(before);
            let inside = self.expand(&after[..end], key, depth + 1)?;
            let (name, default) = inside.split_once(":-").map_or((&*inside, None), |(name, text)| (name, Some(text)));
            match self.look_up(name, depth)?.as_deref().or(default) {
                Some(value) if self.bytes_inserted + value.len() > MAX_INSERTED_BYTES => return Err(TOO_MUCH),
                Some(value) => {
                    self.bytes_inserted += value.len();
                    result.push_str(value);
                }
                None => {
                    self.report_unset(key, &after[..end]);
                    result.extend(["${", &after[..=end]]);
                }
            }
            text = &after[end + 1..];
        }
        Ok(result + text)
    }

    fn look_up(&mut self, name: &str, depth: usize) -> Result<Option<String>, &'static str> {
        let Launch { variables, properties, .. } = self.launch;
        let (prefix, rest) = name.split_once(':').unwrap_or_default();
        Ok(match prefix.to_ascii_lowercase().as_str() {
            "env" => variables.get(rest).cloned(),
            "sys" => properties.get(rest).cloned().or_else(|| jvm_property(rest, self.launch)),
            "host" => host_value(rest)?,
            "date" => Some(self.now.strftime(&date_format(rest)?).to_string()),
            _ if self.entries.contains_key(name) => {
                self.variables.insert(name.into());
                let room = MAX_INSERTED_BYTES - self.bytes_inserted;
                match self.expand_key(name, depth + 1) {
                    // Before the copy, or each of many keys would make one in vain.
                    Ok(value) if value.len() > room => return Err(TOO_MUCH),
                    value => Some(value.clone()?),
                }
            }
            _ => {
                let resolver = properties.get("propertiesImplementation").map(String::as_str);
                variables
                    .get(name)
                    .filter(|_| resolver == Some("org.apache.flume.node.EnvVarResolverProperties"))
                    .cloned()
            }
        })
    }

    fn report_unset(&mut self, key: &str, name: &str) {
        if crate::filters::reference(name).is_some() {
            return;
        }
        let lower_key = key.to_ascii_lowercase();
        let is_secret = ["password", "secret", "token", "jaas", "credential", "apikey", "authparams"]
            .iter()
            .any(|word| lower_key.contains(word));
        let name = if is_secret { "..." } else { name };
        let fix = match self.launch.variables.contains_key(name) {
            true => format!("write ${{env:{name}}} for the environment variable"),
            false => "set it, or give a default as in ${env:NAME:-text}".into(),
        };
        let message = format_args!("${{{name:.100}}} is not set, and stays as it is written");
        self.diagnostics.push(Diagnostic::warning(self.entries[key].line, shown(key), message, fix));
    }
}

/// Where the reference that was opened just before this text ends.
fn closing_brace(text: &str) -> Option<usize> {
    let mut open = 1;
    let closes = |&(at, brace): &(usize, &str)| {
        open += if brace == "}" { -1 } else { i32::from(text[..at].ends_with('$')) };
        open == 0
    };
    text.match_indices(['{', '}']).find(closes).map(|(at, _)| at)
}

/// `None` if this machine's name does not resolve.
fn host_value(name: &str) -> Result<Option<String>, &'static str> {
    Ok(match name {
        "name" => HostFact::Name.look_up().ok(),
        "short" => HostFact::Name.look_up().ok().and_then(|name| name.split('.').next().map(String::from)),
        "fqdn" => HostFact::FullName.look_up().ok(),
        "ip" => HostFact::Address.look_up().ok(),
        _ => return Err("${host:...} knows only name, short, fqdn and ip"),
    })
}

/// What a JVM sets by itself and configurations use for paths.
fn jvm_property(name: &str, launch: &Launch) -> Option<String> {
    match name {
        "user.home" => launch.variables.get("HOME").cloned(),
        "user.name" => launch.variables.get("USER").cloned(),
        "user.dir" => std::env::current_dir().ok()?.into_os_string().into_string().ok(),
        "java.io.tmpdir" => Some("/tmp".into()),
        _ => None,
    }
}

/// From a pattern of Java's `SimpleDateFormat` to one of `strftime`.
fn date_format(pattern: &str) -> Expanded {
    let characters: Vec<char> = pattern.chars().collect();
    let mut is_quoted = false;
    let translate = |run: &[char]| {
        Ok(match (run[0], run.len()) {
            ('\'', quotes) => {
                is_quoted ^= quotes % 2 == 1;
                "'".repeat(quotes / 2)
            }
            (other, _) if is_quoted || !other.is_ascii_alphabetic() => String::from_iter(run).replace('%', "%%"),
            ('y', 2) => "%y".into(),
            ('y', 4) => "%Y".into(),
            ('M', 2) => "%m".into(),
            ('d', 2) => "%d".into(),
            ('H', 2) => "%H".into(),
            ('m', 2) => "%M".into(),
            ('s', 2) => "%S".into(),
            ('S', 3) => "%3f".into(),
            _ => return Err("${date:...} knows only yyyy, yy, MM, dd, HH, mm, ss and SSS"),
        })
    };
    characters.chunk_by(char::eq).map(translate).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value of `a.x`, and all diagnostics.
    fn expand(text: &str, properties: &[(&str, &str)]) -> (String, String) {
        let map = |pairs: &[(&str, &str)]| pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let launch = Launch { variables: map(&[("DIR", "/logs")]), properties: map(properties), ..Launch::default() };
        let mut diagnostics = Vec::new();
        let mut entries = crate::properties::parse(text.as_bytes(), &mut diagnostics);
        expand_all(&mut entries, &launch, &mut diagnostics);
        (entries["a.x"].value.clone(), diagnostics.iter().map(|found| format!("{found}\n")).collect())
    }

    #[test]
    fn every_form_expands() {
        for (text, expected) in [
            ("${env:DIR}/a ${ENV:DIR}", "/logs/a /logs"),
            ("${env:NONE:-b} ${env:DIR:-b} ${env:NONE:-}", "b /logs"),
            ("${env:${sys:which}}", "/logs"),
            ("${env:NONE:-${env:DIR}}", "/logs"),
            ("$${env:DIR} $DIR %{host} ${open", "${env:DIR} $DIR %{host} ${open"),
            ("${z}\nz = ${A}!\nA = first", "first!"),
        ] {
            assert_eq!(expand(&format!("a.x = {text}"), &[("which", "DIR")]), (expected.into(), "".into()));
        }
    }

    #[test]
    fn the_hosts_own_name_is_filled_in() {
        let name = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
        let expected = format!("{} {}", name.trim(), name.trim().split('.').next().unwrap());
        assert_eq!(expand("a.x = ${host:name} ${HOST:short}", &[]), (expected, "".into()));
        assert!(expand("a.x = ${host:rack}", &[]).1.contains("error: a.x: ${host:...} knows only"));
    }

    #[test]
    fn dates_use_javas_letters() {
        assert_eq!(date_format("yyyy-MM-dd'T'HH%''"), Ok("%Y-%m-%dT%H%%'".into()));
        let (day, _) = expand("a.x = ${date:yyyy-MM-dd}", &[]);
        assert!(day.parse::<jiff::civil::Date>().is_ok(), "{day}");
        assert!(expand("a.x = ${date:EEE}", &[]).1.contains("error: a.x: ${date:...} knows only"));
    }

    #[test]
    fn a_bare_name_reads_the_environment_only_when_asked() {
        let (value, diagnostics) = expand("a.x = ${DIR}", &[]);
        assert_eq!(value, "${DIR}");
        assert!(diagnostics.contains("warning: a.x: ${DIR} is not set") && diagnostics.contains("write ${env:DIR}"));
        let resolver = ("propertiesImplementation", "org.apache.flume.node.EnvVarResolverProperties");
        assert_eq!(expand("a.x = ${DIR}", &[resolver]).0, "/logs");
    }

    #[test]
    fn no_part_of_a_password_is_shown() {
        let (_, diagnostics) = expand("a.x = 1\na.keystore-password = s${3cret}", &[]);
        assert!(diagnostics.contains("is not set") && !diagnostics.contains("3cret"), "{diagnostics}");
    }

    #[test]
    fn cycles_and_explosions_are_errors() {
        assert!(
            expand("a.x = ${b}\nb = ${a.x}", &[]).1.contains("line 1: error: a.x: its ${...} references form a cycle")
        );
        let doubling: String = (0..50).map(|n| format!("v{n} = ${{v{0}}}${{v{0}}}\n", n + 1)).collect();
        assert!(expand(&format!("a.x = ${{v0}}\n{doubling}v50 = text"), &[]).1.contains("more than 4 MiB"));
        assert!(expand(&format!("a.x = {}{}", "${".repeat(9999), "}".repeat(9999)), &[]).1.contains("64 deep"));
    }
}
