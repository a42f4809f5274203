//! Finds all line ends in one pass. A search for each would spend most of its time starting.

use super::Span;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// Room is made for lines of this length at first.
const USUAL_LINE_BYTES: usize = 64;

/// The lines that end in a line feed, without it. Gives up past `most`, since a span is larger than an empty line.
pub fn find(text: &[u8], most: usize) -> Option<Vec<Span>> {
    assert!(u32::try_from(text.len()).is_ok(), "a batch is far below 4 GiB");
    let mut spans = Vec::with_capacity(most.min(text.len() / USUAL_LINE_BYTES + 1));
    dispatch!(Level::new(), simd => add_lines(simd, text, most, &mut spans));
    spans.shrink_to_fit();
    (spans.len() <= most).then_some(spans)
}

/// Inlined, so that it is compiled for the caller's instruction set.
#[inline(always)]
fn add_lines<S: Simd>(simd: S, text: &[u8], most: usize, spans: &mut Vec<Span>) {
    let ((blocks, rest), mut last, mut start) = (text.as_chunks::<64>(), [0; 64], 0);
    last[..rest.len()].copy_from_slice(rest);
    for number in 0..=blocks.len() {
        let mut feeds = u8x64::from_slice(simd, blocks.get(number).unwrap_or(&last)).simd_eq(b'\n').to_bitmask();
        while feeds != 0 && spans.len() <= most {
            let end = 64 * number as u32 + feeds.trailing_zeros();
            spans.push(Span { start, end });
            (start, feeds) = (end + 1, feeds & (feeds - 1));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_of_any_length_are_found_wherever_they_end() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let longest = random.choice([1, 70, 300]).unwrap();
            let lines = Vec::from_iter((0..random.usize(1..20)).map(|_| "x".repeat(random.usize(..longest))));
            let text = lines.join("\n") + "\n";
            let found = find(text.as_bytes(), lines.len()).unwrap();
            assert!(found.iter().map(|span| &text[span.range()]).eq(&lines));
            assert_eq!(find(text.as_bytes(), lines.len() - 1), None);
        }
    }
}
