//! Run-time errors. Each says what the agent should do next.

use std::fmt::{self, Display};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// How much of a peer's text is repeated in a message.
const QUOTED_BYTES: usize = 500;

/// A peer's text, made short and safe for a message.
pub fn printable(text: impl AsRef<[u8]>) -> String {
    let text = text.as_ref();
    String::from_utf8_lossy(&text[..text.len().min(QUOTED_BYTES)]).replace(char::is_control, " ")
}

/// A failure, in words for an operator: what was being done, to what, and why it failed.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Try again after a pause. While the agent starts, any error stops it instead.
    Retry,
    /// Try again, here or elsewhere: the far end certainly did not take the batch.
    Declined,
    /// Try again, but only one folder is at fault (its owner, its quota). Others may work.
    Folder,
    /// These events can never be delivered.
    Rejected,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn retry(message: impl Display) -> Self {
        Self::new(ErrorKind::Retry, message)
    }

    /// Puts what was being done in front of the message.
    pub fn doing(self, what: impl Display) -> Self {
        Self::new(self.kind, format_args!("{what}: {}", self.message))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::retry(error)
    }
}

/// `file.sync().doing(|| format!("cannot sync {path}"))?`
pub trait Doing<T> {
    fn doing<D: Display>(self, what: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Into<Error>> Doing<T> for Result<T, E> {
    fn doing<D: Display>(self, what: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| error.into().doing(what()))
    }
}
