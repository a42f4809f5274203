//! Finds the bytes that cannot stand for themselves in a JSON string: quotes, backslashes and control characters.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

/// A bit for each byte of a text. Most strings are short, so a search for each would spend most of its time starting.
#[derive(Default)]
pub struct Specials(Vec<u64>);

impl Specials {
    pub fn mark(&mut self, text: &[u8]) {
        // With a push, the compiler builds the masks of AVX2 a byte at a time, which takes nine times as long.
        self.0.resize(text.len() / 64 + 1, 0);
        let words = &mut self.0[..];
        each_block(text, |start, bits| words[start / 64] = bits);
    }

    /// The first from this place on, or else the end of the text.
    #[inline]
    pub fn next(&self, mut at: usize) -> usize {
        loop {
            match self.0[at / 64] >> (at % 64) {
                0 => at = (at | 63) + 1,
                bits => return at + bits.trailing_zeros() as usize,
            }
        }
    }
}

/// Calls `each` with the place of every one, in order.
pub fn each_special(text: &[u8], mut each: impl FnMut(usize)) {
    each_block(text, |start, mut bits| {
        while let at = start + bits.trailing_zeros() as usize
            && bits != 0
            && at < text.len()
        {
            each(at);
            bits &= bits - 1;
        }
    });
}

/// Calls `each` with the start and the bits of every 64 bytes. At least one set bit follows the text.
fn each_block(text: &[u8], each: impl FnMut(usize, u64)) {
    dispatch!(Level::new(), simd => each_block_with(simd, text, each));
}

/// Inlined, so that it is compiled for the caller's instruction set.
#[inline(always)]
fn each_block_with<S: Simd>(simd: S, text: &[u8], mut each: impl FnMut(usize, u64)) {
    let ((blocks, rest), mut last) = (text.as_chunks::<64>(), [0; 64]);
    last[..rest.len()].copy_from_slice(rest);
    for number in 0..=blocks.len() {
        let block = u8x64::from_slice(simd, blocks.get(number).unwrap_or(&last));
        each(64 * number, (block.simd_eq(b'"') | block.simd_eq(b'\\') | block.simd_lt(b' ')).to_bitmask());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_is_found_wherever_it_lies_in_a_text_of_any_length() {
        let (mut random, mut specials) = (fastrand::Rng::with_seed(1), Specials::default());
        for len in 0..300 {
            let share = random.choice([2, 100]).unwrap();
            let text = Vec::from_iter((0..len).map(|_| if random.u8(..share) == 0 { random.u8(..) } else { 0xa2 }));
            let expected = Vec::from_iter((0..len).filter(|&at| matches!(text[at], b'"' | b'\\' | ..b' ')));
            let mut found = Vec::new();
            each_special(&text, |at| found.push(at));
            assert_eq!(found, expected);
            specials.mark(&text);
            for from in 0..=len {
                assert_eq!(specials.next(from), expected.iter().copied().find(|&at| at >= from).unwrap_or(len));
            }
        }
    }
}
