//! Cuts a command's output into lines, as Java's `readLine` does: at LF, CR or CR LF.

use crate::pump::Block;
use crate::stream::{End, Framing, take_front};
use flumen_core::Batch;
use flumen_core::batch::Span;
use flumen_core::stats::{Metric, Stats};
use flumen_java::Charset;
use memchr::{memchr, memchr2_iter, memrchr2};

pub const LINES_SPLIT: Metric = Metric("LineSplitCount");

pub struct Lines {
    longest: usize,
    charset: Charset,
    /// Where splits are reported.
    stats: Option<Stats>,
    /// The start of the text that is known to hold no line end.
    searched: usize,
    /// The last line ended in a CR, whose LF may be yet to come.
    is_after_return: bool,
}

impl Lines {
    pub fn new(longest: usize, charset: Charset, stats: Option<Stats>) -> Self {
        Self { longest, charset, stats, searched: 0, is_after_return: false }
    }

    /// Adds the pieces that the line is too long by, and returns where the rest of it starts.
    fn split(&self, text: &[u8], mut start: usize, end: usize, spans: &mut Vec<Span>) -> usize {
        while end - start > self.longest {
            let len = self.charset.split_point(&text[start..], self.longest);
            spans.push((start..start + len).into());
            start += len;
            if let Some(stats) = &self.stats {
                stats.add(LINES_SPLIT, 1);
                log::warn!(target: stats.label(), "a line of over {} bytes is split into several events", self.longest);
            }
        }
        start
    }
}

impl Framing for Lines {
    fn cut(&mut self, text: &mut Vec<u8>, end: Option<End>) -> Block {
        if !text.is_empty() && std::mem::take(&mut self.is_after_return) && text[0] == b'\n' {
            text.remove(0);
        }
        if end.is_some() && text.last().is_some_and(|last| !b"\r\n".contains(last)) {
            text.push(b'\n');
        }
        let whole = memrchr2(b'\n', b'\r', &text[self.searched..]).map_or(0, |at| self.searched + at + 1);
        self.is_after_return |= text.last() == Some(&b'\r');
        let events = if text.len() <= self.longest && memchr(b'\r', &text[..whole]).is_none() {
            Batch::from_lines(take_front(text, whole))
        } else {
            let (mut spans, mut start) = (Vec::new(), 0);
            for at in memchr2_iter(b'\n', b'\r', &text[..whole]) {
                if !text[..=at].ends_with(b"\r\n") {
                    let rest = self.split(text, start, at, &mut spans);
                    spans.push((rest..at).into());
                }
                start = at + 1;
            }
            let used = self.split(text, start, text.len(), &mut spans);
            Batch::from_spans(take_front(text, used), spans)
        };
        self.searched = text.len();
        events.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{bodies, cut_anyhow};

    fn lines(text: &[u8], longest: usize) -> Vec<Vec<u8>> {
        bodies(&cut_anyhow(|| Lines::new(longest, Charset::default(), None), text, End::Closed))
    }

    #[test]
    fn lines_end_at_lf_cr_or_both_and_keep_their_bytes() {
        let expected = [&b"a"[..], b"b", b"c", b"", b"", b"\xff\0", b"", b"last"];
        assert_eq!(lines(b"a\nb\r\nc\r\r\n\n\xff\0\n\rlast", 100), expected);
        assert_eq!(lines(b"a\r\n", 100), [b"a"]);
    }

    #[test]
    fn an_overlong_line_is_split_between_characters() {
        let expected = ["12345678", "abcdefg", "\u{e9}hijklm", "n", "z"].map(str::as_bytes);
        assert_eq!(lines("12345678\nabcdefg\u{e9}hijklmn\r\nz".as_bytes(), 8), expected);
    }
}
