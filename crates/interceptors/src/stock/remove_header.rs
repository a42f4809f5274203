use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::{Check, Section};
use flumen_core::{Batch, Result, settings};
use flumen_java::Pattern;
use std::collections::BTreeSet;
use std::sync::Arc;

settings! {
    /// Removes the headers that any of its keys names.
    pub struct RemoveHeader as "remove_header" | "org.apache.flume.interceptor.RemoveHeaderInterceptor$Builder" {
        /// One header's name.
        name: Option<String> = "withName",
        /// The names of several.
        list: Option<String> = "fromList",
        /// What stands between the names of `fromList`.
        separator: Pattern = "fromListSeparator" or r"\s*,\s*",
        /// Remove each header whose whole name matches this.
        matching: Option<Pattern> = "matching",
    }
}

impl Check for RemoveHeader {
    fn check(&self, section: &mut Section) {
        if self.name.is_none() && self.list.is_none() && self.matching.is_none() {
            section.warn("withName", "is not set, so no header is removed", "set withName, fromList or matching");
        }
    }
}

impl Describe for RemoveHeader {}

impl InterceptorSettings for RemoveHeader {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        let listed = self.list.iter().flat_map(|list| split(list, &self.separator));
        let names = listed.chain(self.name.as_deref()).filter(|name| !name.is_empty()).map(String::from).collect();
        Ok(Arc::new(Running { names, matching: self.matching.as_ref().map(Pattern::whole) }))
    }

    fn traits(&self) -> Traits {
        Traits::PLAIN
    }
}

fn split<'a>(list: &'a str, separator: &Pattern) -> Vec<&'a str> {
    let (mut names, mut start, mut matcher) = (Vec::new(), 0, separator.matcher());
    let mut found = matcher.find(list.as_bytes());
    while found == Ok(true) {
        names.push(&list[start..matcher.matched().start]);
        start = matcher.matched().end;
        found = matcher.find_next(list.as_bytes());
    }
    names.push(&list[start..]);
    names
}

struct Running {
    names: BTreeSet<String>,
    matching: Option<Pattern>,
}

impl Interceptor for Running {
    fn is_light(&self) -> bool {
        true
    }

    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        let mut matcher = self.matching.as_ref().map(Pattern::matcher);
        let mut matches = |name: &str| matcher.as_mut().is_some_and(|it| it.is_match(name.as_bytes()) == Ok(true));
        // Events repeat their names, and a look-up is far cheaper than a match.
        let mut verdicts = foldhash::HashMap::<String, bool>::default();
        let is_removed = |name: &str| {
            verdicts
                .get(name)
                .copied()
                .unwrap_or_else(|| *verdicts.entry(name.into()).or_insert(self.names.contains(name) || matches(name)))
        };
        batch.without_headers(is_removed).into()
    }
}
