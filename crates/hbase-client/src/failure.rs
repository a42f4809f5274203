//! What a server's exception means for the rows that met it.

use crate::messages::Exception;
use flumen_core::Error;
use flumen_core::error::printable;

/// From here on, a server's text has a row's key, which may be part of an event.
const BEFORE_A_KEY: [&str; 3] = [" row: ", " row=", " row '"];

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub error: Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The region may be elsewhere by now.
    Moved,
    /// The server has too much to do.
    Busy,
    /// Somebody must change the table, the login or a setting.
    Setup,
    Permission,
    /// One of the rows can never be taken. The server gives this answer for its neighbours too.
    Row,
}

impl Failure {
    pub fn setup(error: Error) -> Self {
        Self { cause: Cause::Setup, error }
    }

    pub fn doing(self, what: impl std::fmt::Display) -> Self {
        Self { error: self.error.doing(what), ..self }
    }
}

/// A server that cannot be reached, or makes no sense, may have lost its regions.
impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { cause: Cause::Moved, error: error.into() }
    }
}

impl Exception {
    pub fn failure(&self) -> Failure {
        let line = String::from_utf8_lossy(self.trace.split(|&byte| byte == b'\n').next().unwrap_or_default());
        let words = line.strip_prefix(&self.class).unwrap_or(&line).trim_start_matches([':', ' ']);
        let words = &words[..BEFORE_A_KEY.iter().filter_map(|mark| words.find(mark)).min().unwrap_or(words.len())];
        let class = self.class.rsplit('.').next().unwrap_or_default();
        let (cause, words) = match class {
            // The row's key comes before the size, and may be long.
            "DoNotRetryIOException" if let Some(size) = too_large(&self.trace) => (Cause::Row, format!("a cell{size}")),
            "ConstraintException" | "RequestTooBigException" => (Cause::Row, words.into()),
            "AccessDeniedException" => (Cause::Permission, words.into()),
            "NoSuchColumnFamilyException"
            | "DoNotRetryIOException"
            | "SpaceLimitingException"
            | "SaslException"
            | "FatalConnectionException"
            | "BadAuthException" => (Cause::Setup, words.into()),
            "RegionTooBusyException"
            | "CallQueueTooBigException"
            | "CallDroppedException"
            | "RpcThrottlingException" => (Cause::Busy, words.into()),
            _ => (Cause::Moved, words.into()),
        };
        Failure { cause, error: Error::retry(printable(format!("{class}: {words}"))) }
    }
}

/// " with size 11 exceeds limit of 10 bytes"
fn too_large(trace: &[u8]) -> Option<String> {
    let trace = String::from_utf8_lossy(trace);
    let limit = trace.rfind(" exceeds limit of ")?;
    Some(trace[trace[..limit].rfind(" with size ")?..].lines().next()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rows_own_fault_condemns_it() {
        let meaning = |class: &str, words: &str| {
            let class = format!("org.apache.hadoop.hbase.{class}");
            let failure = Exception { trace: format!("{class}: {words}\n\tat there").into(), class }.failure();
            (failure.cause, failure.error.to_string())
        };
        assert_eq!(
            meaning("DoNotRetryIOException", "Cell[secret/f:q] with size 11 exceeds limit of 10 bytes"),
            (Cause::Row, "DoNotRetryIOException: a cell with size 11 exceeds limit of 10 bytes".into())
        );
        assert_eq!(meaning("DoNotRetryIOException", "region is read only").0, Cause::Setup);
        assert_eq!(meaning("RegionTooBusyException", "Over memstore limit").0, Cause::Busy);
        for words in ["Timed out waiting for lock for row: secret in region 1", "out of range, row='secret'"] {
            assert!(!meaning("WrongRegionException", words).1.contains("secret"));
        }
        assert_eq!(meaning("NewException", "\x1b[2J"), (Cause::Moved, "NewException:  [2J".into()));
    }
}
