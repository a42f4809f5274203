use crate::each::{REJECTS, edit_each};
use crate::input::{Reader, lacks};
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::settings::{Check, Prefixed, Section, Words};
use flumen_core::{Batch, Result, settings};
use flumen_fields::JsonPath;
use std::sync::Arc;

settings! {
    /// Rejects a body that is not JSON, and copies fields to headers.
    pub struct Json as "json" {
        /// The field that sets this header. An event in which it is absent or null is rejected.
        headers: Prefixed<JsonPath> = "headers.*",
        /// The headers whose fields may be absent or null.
        optional: Words = "optional" or "",
        /// Also reject JSON that is not an object, such as a bare number.
        require_object: bool = "requireObject" or "false",
    }
}

impl Check for Json {
    fn check(&self, section: &mut Section) {
        for name in self.optional.0.iter().filter(|&name| !self.headers.0.contains_key(name)) {
            section.error("optional", format_args!("names {name}, and headers.{name} is not set"), "");
        }
    }
}

impl Describe for Json {}

impl InterceptorSettings for Json {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        let (names, paths): (Vec<_>, _) = self.headers.0.clone().into_iter().unzip();
        let required = (0..names.len()).filter(|&at| !self.optional.0.contains(&names[at])).collect();
        Ok(Arc::new(Checker { names, paths, required, require_object: self.require_object }))
    }

    fn traits(&self) -> Traits {
        REJECTS
    }
}

struct Checker {
    names: Vec<String>,
    paths: Vec<JsonPath>,
    /// Places in `paths`.
    required: Vec<usize>,
    require_object: bool,
}

impl Interceptor for Checker {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        let mut reader = Reader::new(&batch, &self.paths);
        let checked = edit_each(&batch, rejects, |edit, event, body| {
            reader.parse(event)?;
            if self.require_object && !body.trim_ascii_end().ends_with(b"}") {
                return Err("is not a JSON object".into());
            } else if let Some(&path) = self.required.iter().find(|&&path| !reader.has_field(path, event)) {
                return Err(lacks(&self.paths[path]));
            }
            edit.keep(event);
            for (path, name) in self.names.iter().enumerate() {
                if let Ok(Some(value)) = reader.field(path, event) {
                    edit.set_header(name, value);
                }
            }
            Ok(())
        });
        checked.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Rig, problems};

    #[test]
    fn only_json_flows() {
        let bodies = ["{}", "{\"cut\": ", "\u{feff} [1]\r", "", "12"];
        assert_eq!(Rig::of::<Json>("").run(bodies).rejects(), ["1 is not JSON", "3 is not JSON"]);
        assert_eq!(Rig::of::<Json>("requireObject = true").run(bodies).events(), ["{}"]);
    }

    #[test]
    fn fields_become_headers_as_text() {
        let rig = Rig::of::<Json>("headers.t = table\n headers.id = data.ids[1]\n optional = id");
        let bodies =
            [r#"{"table":"\u4e2d","data":{"ids":[1,2.50]}}"#, r#"{"table":1,"table":[2]}"#, r#"{"table":null}"#];
        let out = rig.run(bodies);
        assert_eq!(out.events(), [format!("{{id=2.50, t=中}} {}", bodies[0]), format!("{{t=[2]}} {}", bodies[1])]);
        assert_eq!(out.rejects(), ["2 has no field table"]);
        assert_eq!(problems::<Json>("optional = id"), ["optional names id, and headers.id is not set"]);
    }
}
