//! The lines that container runtimes write, and the paths that Kubernetes gives their files.

use flumen_core::batch::Headers;
use serde::Deserialize;
use std::borrow::Cow;
use std::path::Path;

/// Some of what a container wrote.
pub struct Record<'a> {
    pub text: Cow<'a, [u8]>,
    pub origin: Origin,
    /// The next record of the stream continues this line.
    pub is_partial: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Origin {
    pub stream: Stream,
    pub time_ms: i64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

impl Stream {
    pub fn name(self) -> &'static str {
        match self {
            Self::Out => "stdout",
            Self::Err => "stderr",
        }
    }
}

impl<'a> Record<'a> {
    /// `None` if the line is in neither format.
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        if line.starts_with(b"{") { Self::docker(line) } else { Self::cri(line) }
    }

    /// `2027-01-01T12:00:00.123456789Z stdout F text`
    fn cri(line: &'a [u8]) -> Option<Self> {
        let mut fields = line.splitn(4, |&byte| byte == b' ');
        let mut word = || str::from_utf8(fields.next()?).ok();
        let origin = origin(word()?, word()?)?;
        let is_partial = word()?.split(':').next() == Some("P");
        Some(Self { text: fields.next().unwrap_or_default().into(), origin, is_partial })
    }

    /// `{"log":"text\n","stream":"stdout","time":"2027-01-01T12:00:00.123456789Z"}`
    fn docker(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Line<'a> {
            log: String,
            stream: &'a str,
            time: &'a str,
        }
        let Line { log, stream, time } = serde_json::from_slice(line).ok()?;
        let whole = log.strip_suffix("\r\n").or(log.strip_suffix('\n')).map(str::len);
        let mut text = log.into_bytes();
        text.truncate(whole.unwrap_or(text.len()));
        Some(Self { text: text.into(), origin: origin(time, stream)?, is_partial: whole.is_none() })
    }
}

fn origin(time: &str, stream: &str) -> Option<Origin> {
    let stream = [Stream::Out, Stream::Err].into_iter().find(|known| known.name() == stream)?;
    Some(Origin { stream, time_ms: time.parse::<jiff::Timestamp>().ok()?.as_millisecond() })
}

/// Adds what a path says of its pod, if it is one of the kubelet's.
pub fn add_pod_headers(path: &Path, headers: &mut Headers) {
    if let Some(names) = path.to_str().and_then(|path| in_containers(path).or_else(|| in_pods(path))) {
        ["namespace", "pod", "container"].into_iter().zip(names).for_each(|(key, name)| headers.set(key, name));
    }
}

/// `<pod>_<namespace>_<container>-<id>.log`
fn in_containers(path: &str) -> Option<[&str; 3]> {
    let (names, _id) = path.rsplit('/').next()?.rsplit_once('-')?;
    let [pod, namespace, container] = three_names(names)?;
    Some([namespace, pod, container])
}

/// `<namespace>_<pod>_<uid>/<container>/<restarts>.log`
fn in_pods(path: &str) -> Option<[&str; 3]> {
    let mut folders = path.rsplit('/').skip(1);
    let container = folders.next()?;
    let [namespace, pod, _uid] = three_names(folders.next()?)?;
    Some([namespace, pod, container])
}

fn three_names(text: &str) -> Option<[&str; 3]> {
    text.split('_').collect::<Vec<_>>().try_into().ok()
}
