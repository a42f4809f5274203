//! What S3 and STS answer.

use bytes::Bytes;
use flumen_core::{Error, ErrorKind, Result};
use hyper::{HeaderMap, Response, StatusCode};
use roxmltree::{Document, Node};
use std::collections::BTreeMap;

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// The texts of an element's children, by their names.
pub type Fields = BTreeMap<String, String>;

impl Reply {
    pub fn new(response: Response<Option<Bytes>>) -> Result<Self> {
        let (head, body) = response.into_parts();
        let body = body.ok_or_else(|| Error::retry("its answer was cut short"))?;
        Ok(Self { status: head.status, headers: head.headers, body })
    }

    /// Every element of this name. An answer that is no XML has none.
    pub fn all(&self, name: &str) -> Vec<Fields> {
        // S3 sends blanks while it completes an upload.
        let text = String::from_utf8_lossy(self.body.trim_ascii_start());
        let Ok(document) = Document::parse(&text) else { return Vec::new() };
        let field = |child: Node| (child.tag_name().name().into(), child.text().unwrap_or_default().into());
        let named = document.descendants().filter(|node| node.tag_name().name() == name);
        named.map(|node| node.children().filter(Node::is_element).map(field).collect()).collect()
    }

    /// The element that a success has.
    pub fn result(&self, name: &str) -> Result<Fields> {
        self.all(name).pop().filter(|_| self.status.is_success()).ok_or_else(|| self.refusal())
    }

    /// That of the error, which may come with a status of 200.
    pub fn code(&self) -> String {
        self.error().remove("Code").unwrap_or_default()
    }

    fn error(&self) -> Fields {
        self.all("Error").pop().unwrap_or_default()
    }

    pub fn says_no_upload(&self) -> bool {
        matches!(&*self.code(), "NoSuchUpload" | "NoSuchBucket")
    }

    pub fn is_passing_failure(&self) -> bool {
        matches!(self.status.as_u16(), 429 | 500 | 502..=504)
            || matches!(&*self.code(), "InternalError" | "SlowDown" | "RequestTimeout")
    }

    pub fn refusal(&self) -> Error {
        let (mut error, status) = (self.error(), self.status);
        let Some(code) = error.remove("Code") else {
            let kind = if status == StatusCode::FORBIDDEN { ErrorKind::Folder } else { ErrorKind::Retry };
            let remark = if status.is_success() { ", but not as S3 does" } else { "" };
            return Error::new(kind, format_args!("it answers {status}{remark}"));
        };
        let (kind, cause) = match &*code {
            "NoSuchBucket" => (ErrorKind::Retry, "the bucket does not exist: "),
            "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "InvalidTokenId" | "ExpiredToken" => {
                (ErrorKind::Retry, "the login is refused: ")
            }
            "PermanentRedirect" | "AuthorizationHeaderMalformed" => {
                (ErrorKind::Retry, "check fs.s3a.endpoint and fs.s3a.endpoint.region: ")
            }
            "AccessDenied" => (ErrorKind::Folder, ""),
            "KeyTooLongError" | "XMinioInvalidObjectName" => (ErrorKind::Rejected, ""),
            _ => (ErrorKind::Retry, ""),
        };
        let said = format!("{code}: {}", error.remove("Message").unwrap_or_default());
        let said: String = said.replace(char::is_control, " ").chars().take(400).collect();
        Error::new(kind, format_args!("{cause}{}", said.trim_end_matches('.')))
    }
}

pub fn field<'a>(fields: &'a Fields, name: &str) -> Result<&'a str> {
    fields.get(name).map(String::as_str).ok_or_else(|| Error::retry(format_args!("its answer has no {name}")))
}
