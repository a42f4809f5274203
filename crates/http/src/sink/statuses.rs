//! What a status means for the event.

use super::HttpSink;
use flumen_core::settings::{Prefixed, Section};
use hyper::StatusCode;

/// They speak of the body, not of the server or the endpoint.
const BAD_BODY: [StatusCode; 3] =
    [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Delivered,
    Again,
    /// Refused, if a few more tries end alike.
    BadBody,
    Refused,
}

/// The setting for the status, or else for its class.
fn look_up(Prefixed(settings): &Prefixed<bool>, status: StatusCode) -> Option<bool> {
    let digits = status.as_str();
    let of_class = || settings.iter().find(|(name, _)| name.strip_suffix("XX") == Some(&digits[..1]));
    settings.get(digits).or_else(|| of_class().map(|(_, value)| value)).copied()
}

impl HttpSink {
    /// With whether to pause. The defaults do not bind a success, or the first event would be sent for ever.
    pub(super) fn verdict(&self, status: StatusCode) -> (Verdict, bool) {
        // "See other" is how a server says that it has dealt with a POST.
        let is_success = status.is_success() || status == StatusCode::SEE_OTHER;
        let verdict = match look_up(&self.rollback, status) {
            Some(true) => Verdict::Again,
            _ if is_success => Verdict::Delivered,
            None if self.default_rollback && BAD_BODY.contains(&status) => Verdict::BadBody,
            None if self.default_rollback => Verdict::Again,
            _ if look_up(&self.counts, status).unwrap_or(self.default_counts) => Verdict::Delivered,
            _ => Verdict::Refused,
        };
        let pauses_by_default = self.default_backoff && !(is_success && verdict == Verdict::Delivered);
        (verdict, look_up(&self.backoff, status).unwrap_or(pauses_by_default))
    }

    pub(super) fn check_statuses(&self, section: &mut Section) {
        for (prefix, settings) in
            [("rollback", &self.rollback), ("backoff", &self.backoff), ("incrementMetrics", &self.counts)]
        {
            for name in settings.0.keys() {
                if !matches!(name.as_bytes(), [b'1'..=b'9', b'X', b'X'] | [b'1'..=b'9', b'0'..=b'9', b'0'..=b'9']) {
                    let fix = "write a status such as 404, or a class such as 4XX, in capitals";
                    section.warn(&format!("{prefix}.{name}"), "is ignored, as it names no status", fix);
                }
            }
        }
    }
}
