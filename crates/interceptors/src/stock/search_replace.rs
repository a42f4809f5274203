use super::charset::Charset;
use crate::each::REJECTS;
use flumen_core::batch::Edit;
use flumen_core::component::{Context, Describe, Interceptor, InterceptorSettings, Parts, Rejects, Traits};
use flumen_core::limits::{MAX_BATCH_BYTES, MAX_EVENT_BYTES};
use flumen_core::settings::{Check, Section};
use flumen_core::{Batch, Error, Result, settings};
use flumen_java::{Matcher, Pattern, Replacement, TooHard};
use std::sync::Arc;

settings! {
    /// Replaces every match of a pattern in the body.
    pub struct SearchReplace as "search_replace" | "org.apache.flume.interceptor.SearchAndReplaceInterceptor$Builder" {
        /// What to replace.
        pattern: Pattern = "searchPattern",
        /// What takes its place. `$1` and `${name}` are groups, and a backslash quotes the next character. Without it,
        /// matches are removed.
        replacement: Option<String> = "replaceString",
        /// The character set of the bodies, before and after.
        charset: Charset = "charset" or "UTF-8",
    }
}

impl SearchReplace {
    fn replacement(&self) -> Result<Replacement, String> {
        Replacement::new(self.replacement.as_deref().unwrap_or_default(), &self.pattern)
    }
}

impl Check for SearchReplace {
    fn check(&self, section: &mut Section) {
        if let Err(cause) = self.replacement() {
            section.error("replaceString", format_args!("must be a Java replacement: {cause}"), "");
        }
    }
}

impl Describe for SearchReplace {}

impl InterceptorSettings for SearchReplace {
    fn start(&self, _: &Context) -> Result<Arc<dyn Interceptor>> {
        let replacement = self.replacement().map_err(Error::retry)?;
        Ok(Arc::new(Running { pattern: self.pattern.clone(), replacement, charset: self.charset }))
    }

    fn traits(&self) -> Traits {
        REJECTS
    }
}

struct Running {
    pattern: Pattern,
    replacement: Replacement,
    charset: Charset,
}

impl Interceptor for Running {
    fn intercept(&self, batch: Batch, rejects: &mut Rejects) -> Parts {
        let (mut edit, mut matcher) = (Edit::new(&batch), self.pattern.matcher());
        let (mut decoded, mut replaced) = (Vec::new(), Vec::new());
        // By how much the bodies may still grow.
        let mut room = MAX_BATCH_BYTES.saturating_sub(batch.body_bytes(0..batch.len()));
        for (event, body) in batch.bodies().enumerate() {
            let (text, is_whole) = self.charset.decode(body, &mut decoded);
            let limit = MAX_EVENT_BYTES.min(body.len() + room);
            let written = match matcher.find(text) {
                Ok(false) => {
                    edit.keep(event);
                    continue;
                }
                Ok(true) if is_whole => {
                    edit.try_write(event, |out| self.replace(&mut matcher, text, limit, &mut replaced, out))
                }
                Ok(true) => Err("is not text in the character set of search_replace"),
                Err(TooHard) => Err(TooHard::REASON),
            };
            match written {
                Ok(len) => room = room + body.len() - len,
                Err(reason) if rejects.add(event, reason) => edit.keep(event),
                Err(_) => {}
            }
        }
        edit.finish().into()
    }
}

impl Running {
    /// Returns the length of the new body.
    fn replace(
        &self,
        matcher: &mut Matcher,
        text: &[u8],
        limit: usize,
        scratch: &mut Vec<u8>,
        out: &mut Vec<u8>,
    ) -> Result<usize, &'static str> {
        let start = out.len();
        let fits = self.charset.encode(scratch, out, |utf8| self.replacement.apply(matcher, text, utf8, limit));
        match fits {
            Ok(true) if out.len() - start <= limit => Ok(out.len() - start),
            Ok(_) => Err("would grow past 64 MiB, or its batch past 128 MiB, by search_replace"),
            Err(TooHard) => Err(TooHard::REASON),
        }
    }
}
