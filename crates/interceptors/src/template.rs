use crate::each::{REJECTS, check_length};
use crate::input::{Input, Reader};
use flumen_core::batch::Edit;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Reason, Rejects, Traits};
use flumen_core::limits::BATCH_TARGET_BYTES;
use flumen_core::settings::{Check, Section, Value};
use flumen_core::{Batch, Result, settings};
use flumen_fields::{JsonPath, write_json_escaped};
use std::sync::Arc;

settings! {
    /// Makes a new body from text, headers, JSON fields and the old body.
    pub struct Template as "template" {
        /// `%{name}` is a header, `%{$.path}` a field and `%{$}` the body. Add `|json` or `|csv` to quote a value, and
        /// `|optional` if it may be absent.
        body: Layout = "body",
    }
}

#[derive(Clone, Debug)]
struct Layout(Arc<Steps>);

#[derive(Debug, Default)]
struct Steps {
    slots: Vec<Slot>,
    /// What follows the last slot.
    end: String,
    paths: Vec<JsonPath>,
}

#[derive(Debug)]
struct Slot {
    before: String,
    input: Input,
    quoting: Quoting,
    is_optional: bool,
}

#[derive(Clone, Copy, Debug)]
enum Quoting {
    None,
    Json,
    Csv,
}

impl Value for Layout {
    const EXPECTS: &'static str = "text with places such as %{host}, %{$.user.id} or %{$}";

    fn parse(mut text: &str, section: &Section) -> Result<Self, String> {
        let mut steps = Steps::default();
        while let Some((before, rest)) = text.split_once('%') {
            steps.end += before;
            let Some(rest) = rest.strip_prefix('{') else {
                steps.end.push('%');
                text = rest.strip_prefix('%').unwrap_or(rest);
                continue;
            };
            let (place, rest) = rest.split_once('}').ok_or("a %{ is not closed")?;
            let mut words = place.split('|').map(str::trim);
            let input = match words.next().unwrap_or_default() {
                "" => return Err("a %{} is empty".into()),
                "$" => Input::Body,
                path if path.starts_with('$') => {
                    let path = JsonPath::parse(path, section).map_err(|_| "a JSON path in it is malformed")?;
                    Input::new(None, Some(&path), &mut steps.paths)
                }
                name => Input::Header(name.into()),
            };
            let before = std::mem::take(&mut steps.end);
            let mut slot = Slot { before, input, quoting: Quoting::None, is_optional: false };
            for word in words {
                match word {
                    "json" => slot.quoting = Quoting::Json,
                    "csv" => slot.quoting = Quoting::Csv,
                    "optional" => slot.is_optional = true,
                    _ => return Err("only json, csv and optional may follow a |".into()),
                }
            }
            steps.slots.push(slot);
            text = rest;
        }
        steps.end += text;
        Ok(Self(Arc::new(steps)))
    }
}

impl Check for Template {}
impl Describe for Template {}

impl InterceptorSettings for Template {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(self.clone()))
    }

    fn traits(&self) -> Traits {
        Traits { splits: true, ..REJECTS }
    }
}

impl Interceptor for Template {
    /// In parts, since short events may grow a thousandfold.
    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        let (steps, mut events) = (self.body.0.clone(), 0..batch.len());
        Parts::lazy(move |rejects| {
            let (mut edit, mut reader, mut bytes) = (Edit::new(&batch), Reader::new(&batch, &steps.paths), 0);
            while bytes < 2 * BATCH_TARGET_BYTES
                && let Some(event) = events.next()
            {
                match edit.try_write(event, |out| steps.write(&mut reader, event, out)) {
                    Ok(written) => bytes += written,
                    Err(reason) => _ = rejects.add(event, reason).then(|| edit.keep(event)),
                }
            }
            (!edit.is_empty()).then(|| edit.finish())
        })
    }
}

impl Steps {
    fn write(&self, reader: &mut Reader, event: usize, out: &mut Vec<u8>) -> Result<usize, Reason> {
        let start = out.len();
        for slot in &self.slots {
            out.extend_from_slice(slot.before.as_bytes());
            let value = match slot.is_optional {
                true => reader.optional(&slot.input, event)?,
                false => Some(reader.required(&slot.input, event)?),
            };
            slot.quoting.write(value, out);
            check_length(out.len() - start + self.end.len())?;
        }
        out.extend_from_slice(self.end.as_bytes());
        Ok(out.len() - start)
    }
}

impl Quoting {
    fn write(self, value: Option<&[u8]>, out: &mut Vec<u8>) {
        match (self, value) {
            (Self::Json, None) => out.extend_from_slice(b"null"),
            (_, None) => {}
            (Self::None, Some(value)) => out.extend_from_slice(value),
            (Self::Json, Some(value)) => {
                out.push(b'"');
                write_json_escaped(value, out);
                out.push(b'"');
            }
            (Self::Csv, Some(value)) => flumen_fields::Quote(b'"').write(value, out),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Rig, batch, problems};

    #[test]
    fn a_line_is_wrapped_in_json_and_stays_text() {
        let rig = Rig::of::<Template>(r#"body = {"host":%{host|json|optional},"line":%{$|json}}"#);
        let out = rig.run_batch(batch(&[(&[("host", "a\"b")], "%{host}\n"), (&[], "")]));
        assert_eq!(out.bodies(), [&br#"{"host":"a\"b","line":"%{host}\n"}"#[..], br#"{"host":null,"line":""}"#]);
    }

    #[test]
    fn json_is_flattened_to_columns() {
        let rig = Rig::of::<Template>("body = %{$.id},%{$.user.name|csv},%{$.x|optional},5%%{ 5%");
        let out = rig.run([r#"{"id":1,"user":{"name":"A \"B\", C"}}"#, r#"{"id":2}"#, "text"]);
        assert_eq!(out.events(), [r#"1,"A ""B"", C",,5%{ 5%"#]);
        assert_eq!(out.rejects(), ["1 has no field user.name", "2 is not JSON"]);
    }

    #[test]
    fn no_body_or_part_grows_without_bound() {
        let rig = Rig::of::<Template>(&format!("body = {}", "%{$}".repeat(100)));
        let out = rig.run([10_000, 1_000_000, 10_000, 10_000].map(|len| "x".repeat(len)));
        assert_eq!(out.parts.iter().map(Batch::len).collect::<Vec<_>>(), [2, 1]);
        assert_eq!(out.rejects(), ["1 would be longer than 64 MiB"]);
    }

    #[test]
    fn mistakes_are_named() {
        for (body, mistake) in [("%{a", "not closed"), ("%{a|xml}", "may follow a |"), ("%{$.a[}", "malformed")] {
            assert!(problems::<Template>(&format!("body = {body}"))[0].ends_with(mistake));
        }
    }
}
