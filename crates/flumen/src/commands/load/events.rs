//! The events of a run: `TIME flumen-load RUN NUMBER TEXT CHECKSUM`, all of one length.

use fastrand::Rng;
use flumen_core::limits::MIB;
use std::fmt::{self, Display};
use std::io::Write;
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;

pub const SIZES: RangeInclusive<usize> = 80..=MIB;
pub const MOST_EVENTS: u64 = 10u64.pow(NUMBER.end as u32 - NUMBER.start as u32);
/// Where the [`Run::mark`] begins, after the time.
pub const MARK_AT: usize = 25;
const NUMBER: Range<usize> = 52..64;
const CHECKSUM_DIGITS: usize = 8;
/// The texts come round again only beyond what a codec remembers.
const POOL_BYTES: usize = 4 * MIB;

const LEVELS: [&str; 6] = ["INFO", "INFO", "INFO", "INFO", "DEBUG", "WARN"];
const MESSAGES: [(&str, &str); 8] = [
    ("web.RequestLogger", "finished the request and returned the connection to the pool, status 200, bytes"),
    ("web.SessionFilter", "found a valid session for the caller and extended its lifetime, user"),
    ("store.QueryRunner", "ran the prepared statement on a replica without waiting for a lock, rows"),
    ("store.EntryCache", "did not find the entry in memory and fetched it from the backing store, key"),
    ("queue.JobWorker", "took the next job from the default queue and marked it as running, job"),
    ("mail.Dispatcher", "handed the notification to the relay, which accepted it for delivery, message"),
    ("billing.Ledger", "booked the payment against the open invoice and updated the balance, invoice"),
    ("search.Indexer", "added the changed document to the pending segment of the index, document"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Run {
    /// Its start in seconds since 1970, and 24 random bits.
    id: u64,
    pub event_bytes: usize,
}

impl Run {
    pub fn new(now_ms: i64, event_bytes: usize) -> Self {
        Self { id: (now_ms as u64 / 1000) << 24 | fastrand::u64(..1 << 24), event_bytes }
    }

    pub fn start_ms(self) -> i64 {
        (self.id >> 24) as i64 * 1000
    }

    pub fn mark(self) -> String {
        format!("flumen-load {self}")
    }

    /// `None` unless the event is whole.
    pub fn number_of(self, event: &[u8]) -> Option<u64> {
        let (text, sum) = event.split_last_chunk().filter(|_| event.len() == self.event_bytes)?;
        let number = || event[NUMBER].iter().fold(0, |number, digit| number * 10 + u64::from(digit & 15));
        (*sum == checksum(text)).then(number)
    }
}

impl Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:014x}", self.id)
    }
}

/// All that a later check must know of a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ticket {
    pub run: Run,
    pub events: u64,
}

impl Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.run, self.run.event_bytes, self.events)
    }
}

impl FromStr for Ticket {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let [id, bytes, events] = text.trim().split('-').collect::<Vec<_>>()[..] else { return None };
            let id = u64::from_str_radix(id, 16).ok().filter(|_| id.len() == 14)?;
            let run = Run { id, event_bytes: bytes.parse().ok().filter(|it| SIZES.contains(it))? };
            Some(Self { run, events: events.parse().ok().filter(|&it| it <= MOST_EVENTS)? })
        };
        parse().ok_or("give the ticket that the run printed, such as 6b3759ef41c07a-200-50000")
    }
}

/// Copies lines that were made beforehand, and fills in only their time, number and checksum.
pub struct Generator {
    line_bytes: usize,
    pool: Vec<u8>,
}

impl Generator {
    pub fn new(run: Run) -> Self {
        let (line_bytes, mark, mut rng) = (run.event_bytes + 1, run.mark(), Rng::with_seed(run.id));
        let mut pool = Vec::new();
        while pool.len() < POOL_BYTES {
            let text_end = pool.len() + run.event_bytes - CHECKSUM_DIGITS - 1;
            let _ = write!(pool, "{:MARK_AT$}{mark} {:2$}", "", "", NUMBER.len());
            let _ = write!(pool, " {} [worker-{}]", LEVELS[rng.usize(..LEVELS.len())], rng.u8(1..=16));
            while pool.len() < text_end {
                let (logger, message) = MESSAGES[rng.usize(..MESSAGES.len())];
                let _ = write!(pool, " {} ms {logger} {message} {:x};", rng.u16(..400), rng.u64(..));
            }
            pool.truncate(text_end);
            let _ = writeln!(pool, " {:CHECKSUM_DIGITS$}", "");
        }
        Self { line_bytes, pool }
    }

    /// Each with its line end.
    pub fn lines(&self, numbers: Range<u64>, now_ms: i64) -> Vec<u8> {
        let time = format!("{:.3}", jiff::Timestamp::from_millisecond(now_ms).unwrap_or_default());
        let mut lines = Vec::with_capacity((numbers.end - numbers.start) as usize * self.line_bytes);
        let in_pool = (self.pool.len() / self.line_bytes) as u64;
        let first = (numbers.start % in_pool) as usize * self.line_bytes;
        let patterns = self.pool[first..].chunks_exact(self.line_bytes);
        let patterns = patterns.chain(self.pool.chunks_exact(self.line_bytes).cycle());
        let mut digits = format!("{:01$}", numbers.start, NUMBER.len()).into_bytes();
        for (_, pattern) in numbers.zip(patterns) {
            let start = lines.len();
            lines.extend_from_slice(pattern);
            let (text, end) = lines[start..].split_at_mut(self.line_bytes - CHECKSUM_DIGITS - 1);
            text[..MARK_AT - 1].copy_from_slice(&time.as_bytes()[..MARK_AT - 1]);
            text[NUMBER].copy_from_slice(&digits);
            end[..CHECKSUM_DIGITS].copy_from_slice(&checksum(text));
            count_up(&mut digits);
        }
        lines
    }
}

fn count_up(digits: &mut [u8]) {
    for digit in digits.iter_mut().rev() {
        *digit = if *digit == b'9' { b'0' } else { *digit + 1 };
        if *digit != b'0' {
            break;
        }
    }
}

fn checksum(text: &[u8]) -> [u8; CHECKSUM_DIGITS] {
    let hash = twox_hash::XxHash3_64::oneshot(text);
    std::array::from_fn(|digit| b"0123456789abcdef"[(hash >> (4 * digit) & 15) as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_have_their_size_and_number_and_compress_like_logs() {
        for bytes in [200, 1000] {
            let run = Run::new(1_800_000_000_000, bytes);
            let lines = Generator::new(run).lines(99_000..104_000, 1_800_000_000_000);
            let numbers = lines.chunks(bytes + 1).map(|line| run.number_of(line.strip_suffix(b"\n")?));
            assert!(numbers.eq((99_000..104_000).map(Some)));
            assert!(lines.starts_with(format!("2027-01-15T08:00:00.000Z flumen-load {run} 000000099000 ").as_bytes()));
            let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(6));
            gzip.write_all(&lines).unwrap();
            let ratio = lines.len() as f64 / gzip.finish().unwrap().len() as f64;
            assert!((5.5..10.0).contains(&ratio), "{bytes}: {ratio}");
        }
    }

    #[test]
    fn a_ticket_is_read_back_and_a_damaged_one_is_refused() {
        let ticket = Ticket { run: Run::new(1_800_000_000_000, 80), events: 7 };
        assert_eq!(format!(" {ticket}\r\n").parse(), Ok(ticket));
        for wrong in ["", "6b3759ef41c07a", "b3759ef41c07a-200-5", "6b3759ef41c07a-9-5", "6b3759ef41c07a-200-5-1"] {
            assert!(wrong.parse::<Ticket>().is_err(), "{wrong}");
        }
    }
}
