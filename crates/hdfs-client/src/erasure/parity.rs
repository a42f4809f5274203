//! Sums a stripe's parity as its data goes by, so that the data need not be kept.
//!
//! The sums are in GF(2^8) modulo x^8 + x^4 + x^3 + x^2 + 1. Reed-Solomon's factors are Hadoop's Cauchy matrix.

use super::{Codec, Policy};
use bytes::Bytes;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};

/// Added to every parity cell in turn, so that it stays in the first cache.
const STRETCH: usize = 8 << 10;

pub struct Parity {
    /// For each data block, its factor in each parity block.
    factors: Vec<Vec<Factor>>,
    /// As long as the stripe's first cell.
    cells: Vec<Vec<u8>>,
}

impl Parity {
    pub fn new(Policy { codec, data_blocks, parity_blocks, .. }: Policy) -> Self {
        let factor = |data: usize, parity: usize| match codec {
            Codec::Xor => Factor::new(1),
            Codec::ReedSolomon => Factor::new(inverse(((data_blocks + parity) ^ data) as u8)),
        };
        let factors = (0..data_blocks).map(|data| (0..parity_blocks).map(|parity| factor(data, parity)).collect());
        Self { factors: factors.collect(), cells: vec![Vec::new(); parity_blocks] }
    }

    /// Adds bytes that lie at `offset` in this block's cell.
    pub fn add(&mut self, block: usize, offset: usize, bytes: &[u8]) {
        let level = Level::new();
        self.cells.iter_mut().for_each(|cell| cell.reserve((offset + bytes.len()).saturating_sub(cell.len())));
        for (stretch, start) in bytes.chunks(STRETCH).zip((offset..).step_by(STRETCH)) {
            let end = start + stretch.len();
            for (cell, factor) in self.cells.iter_mut().zip(&self.factors[block]) {
                cell.resize(cell.len().max(end), 0);
                dispatch!(level, simd => factor.add_products(simd, stretch, &mut cell[start..end]));
            }
        }
    }

    /// The stripe's parity cells. The next stripe begins, and is likely to be as long.
    pub fn take(&mut self) -> Vec<Bytes> {
        self.cells.iter_mut().map(|cell| std::mem::replace(cell, Vec::with_capacity(cell.len())).into()).collect()
    }
}

/// Its products with each half of a byte. One instruction looks up a whole vector in a table of this size.
struct Factor {
    low: [u8; 16],
    high: [u8; 16],
}

impl Factor {
    fn new(factor: u8) -> Self {
        let products = |shift| std::array::from_fn(|half| multiply(factor, (half as u8) << shift));
        Self { low: products(0), high: products(4) }
    }

    /// Inlined, so that it is compiled for the caller's instruction set.
    #[inline(always)]
    fn add_products<S: Simd>(&self, simd: S, bytes: &[u8], sums: &mut [u8]) {
        let low = S::u8s::block_splat(u8x16::from_slice(simd, &self.low));
        let high = S::u8s::block_splat(u8x16::from_slice(simd, &self.high));
        let (mut bytes, mut sums) = (bytes.chunks_exact(S::u8s::LEN), sums.chunks_exact_mut(S::u8s::LEN));
        for (bytes, sums) in (&mut bytes).zip(&mut sums) {
            let bytes = S::u8s::from_slice(simd, bytes);
            let products = low.swizzle_dyn_within_blocks(bytes & 15) ^ high.swizzle_dyn_within_blocks(bytes >> 4);
            (S::u8s::from_slice(simd, sums) ^ products).store_slice(sums);
        }
        for (byte, sum) in bytes.remainder().iter().zip(sums.into_remainder()) {
            *sum ^= self.low[usize::from(byte & 15)] ^ self.high[usize::from(byte >> 4)];
        }
    }
}

fn multiply(one: u8, other: u8) -> u8 {
    let double = |byte: u8| (byte << 1) ^ ((byte >> 7) * 0x1d);
    (0..8).rev().fold(0, |sum, bit| double(sum) ^ ((other >> bit & 1) * one))
}

fn inverse(byte: u8) -> u8 {
    (1..=u8::MAX).find(|&other| multiply(byte, other) == 1).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_length_give_the_sums_of_single_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        let policy = Policy { codec: Codec::ReedSolomon, data_blocks: 3, parity_blocks: 2, cell_bytes: 3 * STRETCH };
        let (mut parity, mut expected) = (Parity::new(policy), vec![vec![0; policy.cell_bytes]; 2]);
        for block in 0..3 {
            let mut offset = 0;
            while offset < policy.cell_bytes {
                let longest = random.choice([10, 200, 2 * STRETCH]).unwrap().min(policy.cell_bytes - offset);
                let piece = Vec::from_iter((0..random.usize(1..=longest)).map(|_| random.u8(..)));
                parity.add(block, offset, &piece);
                for (number, cell) in expected.iter_mut().enumerate() {
                    let factor = inverse(((3 + number) ^ block) as u8);
                    cell[offset..].iter_mut().zip(&piece).for_each(|(sum, &byte)| *sum ^= multiply(factor, byte));
                }
                offset += piece.len();
            }
        }
        assert!(parity.take() == expected);
    }
}
