use flumen_core::batch::Edit;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::limits::BATCH_TARGET_BYTES;
use flumen_core::settings::Check;
use flumen_core::{Batch, Result, settings};
use flumen_fields::{BYTE_ORDER_MARK, Delimiter};
use memchr::memmem::Finder;
use std::sync::Arc;

settings! {
    /// Makes an event of each line of a body. Each has the headers of the event that it came from.
    pub struct Split as "split" {
        /// What ends a record, in place of LF or CR LF.
        delimiter: Option<Delimiter> = "delimiter",
        /// Make events of empty records too.
        keep_empty: bool = "keepEmpty" or "false",
    }
}

impl Check for Split {}
impl Describe for Split {}

impl InterceptorSettings for Split {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        Ok(Arc::new(self.clone()))
    }

    fn traits(&self) -> Traits {
        Traits { splits: true, ..Traits::PLAIN }
    }
}

impl Interceptor for Split {
    fn intercept(&self, batch: Batch, _: &mut Rejects) -> Parts {
        let delimiter = self.delimiter.as_ref().map(|delimiter| Finder::new(&delimiter.0).into_owned());
        let (keep_empty, mut event, mut start) = (self.keep_empty, 0, 0);
        Parts::lazy(move |_| {
            let (mut edit, mut bytes) = (Edit::new(&batch), 0);
            while event < batch.len() && bytes < BATCH_TARGET_BYTES {
                let body = batch.body(event);
                let rest = &body[start..];
                let (record, taken) = match &delimiter {
                    Some(finder) => finder.find(rest).map(|at| (&rest[..at], at + finder.needle().len())),
                    None => memchr::memchr(b'\n', rest).map(|at| (&rest[..at], at + 1)),
                }
                .unwrap_or((rest, rest.len()));
                // Files that were joined have a mark at the start of each.
                let from = if record.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
                let to = record.len() - usize::from(delimiter.is_none() && record.ends_with(b"\r"));
                if from < to || keep_empty {
                    edit.slice(event, start + from..start + to);
                    bytes += taken.max(1);
                }
                (event, start) = if taken == rest.len() { (event + 1, 0) } else { (event, start + taken) };
            }
            (!edit.is_empty()).then(|| edit.finish())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Rig, batch};

    #[test]
    fn lines_keep_the_headers_of_their_file_and_lose_what_editors_add() {
        let files = batch(&[(&[("file", "1")], "\u{feff}a\r\n\r\nb\r\n"), (&[], ""), (&[("file", "3")], "\nc")]);
        assert_eq!(Rig::of::<Split>("").run_batch(files).events(), ["{file=1} a", "{file=1} b", "{file=3} c"]);
    }

    #[test]
    fn another_delimiter_leaves_line_ends_alone() {
        let out = Rig::of::<Split>("delimiter = ;;\n keepEmpty = true").run(["a\r\nb\r;;;;c;;"]);
        assert_eq!(out.events(), ["a\r\nb\r", "", "c"]);
    }

    #[test]
    fn a_large_file_becomes_small_parts_and_a_long_record_stays_whole() {
        let (short, long) = ("x".repeat(999), "y".repeat(12_000_000));
        let out = Rig::of::<Split>("").run([format!("{}{long}\nz", format!("{short}\n").repeat(2000))]);
        assert_eq!(out.parts.iter().map(Batch::len).collect::<Vec<_>>(), [525, 525, 525, 426, 1]);
        assert!(out.bodies()[1999..] == [short.as_bytes(), long.as_bytes(), b"z"]);
    }
}
