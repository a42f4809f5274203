//! The lines that container runtimes write, and the paths that Kubernetes gives their files.

use flumen_core::batch::Headers;
use flumen_fields::{JsonFinder, JsonPath, json_text};
use jiff::fmt::temporal::DateTimeParser;
use std::path::Path;
use std::sync::LazyLock;

/// Some of what a container wrote.
pub struct Record<'a> {
    pub text: &'a [u8],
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

/// Make one for each block: it reuses its memory from line to line.
pub struct Unwrapper {
    finder: JsonFinder<'static>,
    log: String,
    times: Times,
}

impl Unwrapper {
    pub fn new() -> Self {
        static FIELDS: LazyLock<[JsonPath; 3]> = LazyLock::new(|| ["log", "stream", "time"].map(JsonPath::member));
        Self { finder: JsonFinder::new(&*FIELDS), log: String::new(), times: Times::default() }
    }

    /// `None` if the line is in neither format.
    pub fn record<'a>(&'a mut self, line: &'a [u8]) -> Option<Record<'a>> {
        if line.starts_with(b"{") { self.docker(line) } else { self.cri(line) }
    }

    /// `{"log":"text\n","stream":"stdout","time":"2027-01-01T12:00:00.123456789Z"}`
    fn docker<'a>(&'a mut self, line: &'a [u8]) -> Option<Record<'a>> {
        let found: &[_; 3] = self.finder.find(line).ok()?.try_into().ok()?;
        let string = |path| {
            let field = found.iter().find(|field| field.path == path)?;
            Some(&line[field.range.clone()]).filter(|written| written.starts_with(b"\""))
        };
        let bare = |path| string(path).map(|written| &written[1..written.len() - 1]);
        let (log, origin) = (json_text(string(0)?, &mut self.log)?, self.times.origin(bare(2)?, bare(1)?)?);
        let whole = log.strip_suffix("\r\n").or(log.strip_suffix('\n'));
        Some(Record { text: whole.unwrap_or(log).as_bytes(), origin, is_partial: whole.is_none() })
    }

    /// `2027-01-01T12:00:00.123456789Z stdout F text`
    fn cri<'a>(&mut self, line: &'a [u8]) -> Option<Record<'a>> {
        let mut fields = line.splitn(4, |&byte| byte == b' ');
        let origin = self.times.origin(fields.next()?, fields.next()?)?;
        let is_partial = matches!(fields.next()?, [b'P'] | [b'P', b':', ..]);
        Some(Record { text: fields.next().unwrap_or_default(), origin, is_partial })
    }
}

/// The second that was read last, as text and in milliseconds. The lines of a busy log share it.
#[derive(Default)]
struct Times(Option<([u8; 19], i64)>);

impl Times {
    fn origin(&mut self, time: &[u8], stream: &[u8]) -> Option<Origin> {
        let stream = [Stream::Out, Stream::Err].into_iter().find(|known| known.name().as_bytes() == stream)?;
        Some(Origin { stream, time_ms: self.in_second(time).or_else(|| parse_time(time))? })
    }

    /// Of a time in UTC with a fraction of three to nine digits.
    fn in_second(&mut self, time: &[u8]) -> Option<i64> {
        let (second, [b'.', fraction @ .., b'Z']) = time.split_first_chunk()? else { return None };
        let millis = fraction.get(..3).filter(|_| fraction.len() <= 9 && fraction.iter().all(u8::is_ascii_digit))?;
        if self.0.is_none_or(|(known, _)| known != *second) {
            self.0 = Some((*second, parse_time(&[second, &b".0Z"[..]].concat())?));
        }
        Some(self.0?.1 + millis.iter().fold(0, |number, digit| 10 * number + i64::from(digit - b'0')))
    }
}

fn parse_time(time: &[u8]) -> Option<i64> {
    Some(DateTimeParser::new().parse_timestamp(time).ok()?.as_millisecond())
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_reads_the_same_whatever_came_before() {
        let (mut random, mut times) = (fastrand::Rng::with_seed(1), Times::default());
        for _ in 0..5000 {
            let seconds = ["2027-01-01T12:00:00", "2027-01-01T12:00:01", "2027-02-30T12:00:00", "2027-01-01T12:00+01"];
            let fraction = String::from_iter(
                (0..random.usize(..12)).filter_map(|_| random.choice(b"00159999x").map(|&it| char::from(it))),
            );
            let (second, zone) = (random.choice(seconds).unwrap(), random.choice(["Z", "Z", "+08:00", ""]).unwrap());
            let time = format!("{second}.{fraction}{zone}");
            let read = times.origin(time.as_bytes(), b"stdout").map(|origin| origin.time_ms);
            assert_eq!(read, parse_time(time.as_bytes()), "{time}");
        }
    }
}
