//! Why a call failed, and what that means for the caller.

use crate::security::{FALL_BACK, RPC_PROTECTION};
use flumen_core::{Error, ErrorKind};
use hadoop_native::HadoopError;
use std::fmt::Display;

pub const ENCRYPTION_ZONE: &str = "the folder is in an encryption zone, which is not supported";
const LONGEST_MESSAGE: usize = 500;

#[derive(Clone, Debug)]
pub struct Failure {
    /// The Java exception, without its package. Empty if the server did not answer.
    class: String,
    message: String,
}

impl Failure {
    pub fn unanswered(reason: impl Display) -> Self {
        Self { class: String::new(), message: reason.to_string() }
    }

    /// The login failed, and no other server would take it either.
    pub fn refused(reason: impl Display) -> Self {
        Self { class: "Refused".into(), message: reason.to_string() }
    }

    pub fn is(&self, classes: &[&str]) -> bool {
        classes.contains(&self.class.as_str())
    }

    pub fn says(&self, words: &str) -> bool {
        self.message.contains(words)
    }

    /// Whether this server serves nobody at present, so that another should be asked.
    pub fn is_out_of_service(&self) -> bool {
        self.is(&["", "StandbyException", "ObserverRetryOnActiveException", "NoNamenodesAvailableException"])
    }

    /// Whether the server asks to be called again in a moment.
    pub fn is_passing(&self) -> bool {
        self.is(&["RetriableException", "NotReplicatedYetException"])
    }

    /// Whether it shows that no file has the path.
    pub fn is_no_file(&self) -> bool {
        self.is(&["FileNotFoundException", "ParentNotDirectoryException"])
            || self.is(&["AccessControlException"]) && self.says("is not a directory")
            || self.kind() == ErrorKind::Rejected
    }

    pub fn naming(mut self, address: &str) -> Self {
        if self.is_out_of_service() {
            let reason = if self.says("in state standby") { "it is the standby" } else { &self.message };
            self.message = format!("{address}: {reason}");
        }
        self
    }

    pub fn message(&self) -> &str {
        &self.message
    }

    fn kind(&self) -> ErrorKind {
        match self.class.as_str() {
            "AccessControlException"
            | "SnapshotAccessControlException"
            | "QuotaExceededException"
            | "DSQuotaExceededException"
            | "NSQuotaExceededException"
            | "QuotaByStorageTypeExceededException"
            | "MaxDirectoryItemsExceededException"
            | "ParentNotDirectoryException"
            | "NoLocationException"
            | "UnknownCryptoProtocolVersionException" => ErrorKind::Folder,
            "InvalidPathException" | "PathComponentTooLongException" => ErrorKind::Rejected,
            "HadoopIllegalArgumentException" if self.says("reserved") => ErrorKind::Rejected,
            "IOException" if self.message.starts_with("create: Pathname too long") => ErrorKind::Rejected,
            _ => ErrorKind::Retry,
        }
    }
}

impl From<HadoopError> for Failure {
    fn from(error: HadoopError) -> Self {
        match error {
            HadoopError::RPCError(class, trace) => {
                Self { class: class.rsplit(['.', '$']).next().unwrap_or_default().into(), message: one_line(&trace) }
            }
            HadoopError::FatalRPCError(class, trace) => turned_away(&class, one_line(&trace)),
            HadoopError::GSSAPIError(_, _, words) => {
                let cause = words.split_once("more information: ").map_or(&*words, |(_, cause)| cause);
                Self::unanswered(format_args!("cannot get a ticket for it: {}", one_line(cause)))
            }
            HadoopError::SASLError(words) if words.starts_with("SIMPLE authentication is disabled") => {
                Self::refused(format_args!("the cluster has no Kerberos; see {FALL_BACK}"))
            }
            HadoopError::SASLError(words) if words.starts_with("No supported security layer") => {
                Self::refused(format_args!("the cluster has another {RPC_PROTECTION} than the site files"))
            }
            HadoopError::IOError(error) => Self::unanswered(error),
            other => Self::unanswered(other),
        }
    }
}

/// The server has closed the connection, with these words.
fn turned_away(class: &str, words: String) -> Failure {
    if words.contains("SIMPLE authentication is not enabled") {
        Failure::refused("the cluster requires Kerberos; set hdfs.kerberosPrincipal and hdfs.kerberosKeytab")
    } else if words.contains("impersonate") || words.contains("for super-user") {
        Failure::refused(format_args!("impersonation refused: {words}; see hadoop.proxyuser.* on the NameNode"))
    } else if class.ends_with("AuthorizationException") {
        Failure::refused(words)
    } else if words.contains("GSS initiate failed") {
        Failure::unanswered("it refused our ticket: clock skew between it and the KDC, or its own keytab is old")
    } else {
        Failure::unanswered(words)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        if failure.is(&["UnknownCryptoProtocolVersionException"]) {
            return Self::new(failure.kind(), ENCRYPTION_ZONE);
        }
        Self::new(failure.kind(), failure.message)
    }
}

/// A server's message without its stack trace.
pub fn one_line(trace: &str) -> String {
    let message = trace.split("\n\tat ").next().unwrap_or_default().trim().trim_end_matches('.');
    message.chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST_MESSAGE).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(class: &str, trace: &str) -> Error {
        Failure::from(HadoopError::RPCError(format!("org.apache.hadoop.{class}"), trace.into())).into()
    }

    #[test]
    fn a_stack_trace_becomes_one_line() {
        let error = error("SafeModeException", "Safe mode.\nWait.\n\tat org.apache.A.b(A.java:1)\n\tat c\n");
        assert_eq!((error.kind, error.to_string().as_str()), (ErrorKind::Retry, "Safe mode. Wait"));
    }

    #[test]
    fn an_encryption_zone_is_named() {
        let error = error("hdfs.UnknownCryptoProtocolVersionException", "No crypto protocol versions provided");
        assert_eq!(error.kind, ErrorKind::Folder);
        assert!(error.to_string().contains("encryption zone"));
    }
}
