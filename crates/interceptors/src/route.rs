use crate::each::{REJECTS, edit_each};
use crate::input::{Input, Reader};
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::{Check, Section, Setting, Words};
use flumen_core::{Batch, Result, settings};
use flumen_fields::JsonPath;
use flumen_java::{Pattern, TooHard};
use memchr::memmem::Finder;
use std::sync::Arc;

settings! {
    /// Sets a header by the first rule that matches, for the multiplexing selector or a path.
    pub struct Route as "route" {
        /// The header to set.
        to_header: String = "toHeader",
        /// The rules' names, in the order in which they are tried.
        _names: Words = "rules",
        /// Each rule has one of `NAME.contains`, `NAME.equals`, `NAME.startsWith` and `NAME.regex`. It tests the body,
        /// or else `NAME.header` or `NAME.field`. It sets the header to its name, or else to `NAME.value`.
        rules: Rules = "rules.*",
        /// The header's value if no rule matches. Without this, such an event stays as it is.
        default: Option<String> = "default",
    }
}

#[derive(Clone, Debug, Default)]
struct Rules {
    rules: Vec<Rule>,
    paths: Vec<JsonPath>,
}

#[derive(Clone, Debug)]
struct Rule {
    input: Input,
    test: Test,
    value: String,
}

#[derive(Clone, Debug)]
enum Test {
    Contains(String),
    Equals(String),
    StartsWith(String),
    Regex(Pattern),
}

impl Setting for Rules {
    const EXPECTS: &'static str = "text";

    fn read(section: &mut Section, _: &str, _: Option<&str>) -> Option<Self> {
        let (names, mut paths) = (section.take("rules")?, Vec::new());
        let rules: Vec<_> = names.split_ascii_whitespace().map(|name| Rule::read(section, name, &mut paths)).collect();
        Some(Self { rules: rules.into_iter().collect::<Option<_>>()?, paths })
    }
}

impl Rule {
    fn read(section: &mut Section, name: &str, paths: &mut Vec<JsonPath>) -> Option<Self> {
        let key = |last: &str| format!("rules.{name}.{last}");
        Input::check(section, &key(""));
        let [header, value, contains, equals, starts_with] =
            ["header", "value", "contains", "equals", "startsWith"].map(|last| section.take(&key(last)));
        let (field, regex) = (Option::read(section, &key("field"), None), Option::read(section, &key("regex"), None));
        let tests = [contains.map(Test::Contains), equals.map(Test::Equals), starts_with.map(Test::StartsWith)];
        let tests: Vec<_> = tests.into_iter().chain([regex?.map(Test::Regex)]).flatten().collect();
        let Ok([test]) = <[_; 1]>::try_from(tests) else {
            let fix = format!("set one of {}, equals, startsWith and regex", key("contains"));
            section.error("rules", format_args!("names {name}, which must have exactly one test"), fix);
            return None;
        };
        let input = Input::new(header.as_deref(), field?.as_ref(), paths);
        Some(Self { input, test, value: value.unwrap_or(name.into()) })
    }
}

impl Check for Route {}
impl Describe for Route {}

impl InterceptorSettings for Route {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(self.clone()))
    }

    fn traits(&self) -> Traits {
        let may_give_up = |rule: &Rule| matches!(&rule.test, Test::Regex(pattern) if pattern.may_give_up());
        if self.rules.rules.iter().any(may_give_up) { REJECTS } else { Traits::PLAIN }
    }
}

type Tester<'a> = Box<dyn FnMut(&[u8]) -> Result<bool, TooHard> + 'a>;

impl Test {
    fn tester(&self) -> Tester<'_> {
        match self {
            Self::Contains(part) => {
                let finder = Finder::new(part);
                Box::new(move |text| Ok(finder.find(text).is_some()))
            }
            Self::Equals(whole) => Box::new(|text| Ok(text == whole.as_bytes())),
            Self::StartsWith(start) => Box::new(|text| Ok(text.starts_with(start.as_bytes()))),
            Self::Regex(pattern) => {
                let mut matcher = pattern.matcher();
                Box::new(move |text| matcher.is_match(text))
            }
        }
    }
}

impl Interceptor for Route {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        let mut reader = Reader::new(&batch, &self.rules.paths);
        let mut rules: Vec<_> = self.rules.rules.iter().map(|rule| (rule, rule.test.tester())).collect();
        let routed = edit_each(&batch, rejects, |edit, event, _| {
            let mut value = self.default.as_ref();
            for (rule, matches) in &mut rules {
                // A body that is not JSON has no fields, and may still match a later rule.
                if let Ok(Some(text)) = reader.optional(&rule.input, event)
                    && matches(text).map_err(|_| TooHard::REASON)?
                {
                    value = Some(&rule.value);
                    break;
                }
            }
            edit.keep(event);
            value.inspect(|value| edit.set_header(&self.to_header, value));
            Ok(())
        });
        routed.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Rig, batch, problems};

    #[test]
    fn the_first_rule_that_matches_sets_the_header() {
        let rig = Rig::of::<Route>(
            r"toHeader = topic
              rules = start errors web slow
              rules.start.field = en
              rules.start.equals = start
              rules.errors.contains = ERROR
              rules.web.header = host
              rules.web.startsWith = www
              rules.slow.regex = \d{4} ms
              rules.slow.value = errors
              default = rest",
        );
        let out = rig.run_batch(batch(&[
            (&[], r#"{"en":"start","text":"ERROR"}"#),
            (&[], r#"{"en":"click","text":"start"}"#),
            (&[("host", "www1")], "an ERROR"),
            (&[("host", "www1")], "1200 ms"),
            (&[("topic", "old")], "1200 ms"),
        ]));
        let topics: Vec<_> = (0..5).map(|event| out.parts[0].header(event, "topic").unwrap()).collect();
        assert_eq!(topics, ["start", "rest", "errors", "web", "errors"]);
    }

    #[test]
    fn without_a_default_other_events_stay_as_they_are() {
        let out = Rig::of::<Route>("toHeader = to\n rules = a\n rules.a.equals = x").run(["x", "xy"]);
        assert_eq!(out.events(), ["{to=a} x", "xy"]);
    }

    #[test]
    fn a_rule_has_one_test() {
        let found = problems::<Route>("toHeader = to\n rules = a b\n rules.b.equals = x\n rules.b.regex = x");
        assert_eq!(found, ["a", "b"].map(|name| format!("rules names {name}, which must have exactly one test")));
    }
}
