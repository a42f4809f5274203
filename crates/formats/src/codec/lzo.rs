//! A fast, greedy LZO1X compressor. The libraries that are as fast are under the GPL.
//!
//! The stream is a row of copies from earlier output, with literal bytes between them. Up to three literals are
//! counted in the two spare bits of the copy before them.

use bytes::BufMut;

const SHORTEST_COPY: usize = 4;
const NEAR: usize = 0x800;
const MIDDLE: usize = 0x4000;
const FAR: usize = 0xbfff;
/// A far copy from a distance of nothing.
const END: [u8; 3] = [0x11, 0, 0];
const TABLE_BITS: u32 = 14;

/// `plain` is not empty.
pub fn compress(plain: &[u8], out: &mut Vec<u8>) {
    // By the hash of four bytes, where they were last seen.
    let mut seen = vec![0u32; 1 << TABLE_BITS];
    let (mut at, mut literals) = (0, 0);
    while let Some(word) = plain.get(at..).and_then(<[u8]>::first_chunk::<SHORTEST_COPY>) {
        let slot = u32::from_le_bytes(*word).wrapping_mul(0x9e37_79b1) >> (32 - TABLE_BITS);
        let earlier = std::mem::replace(&mut seen[slot as usize], at as u32) as usize;
        if (1..=FAR).contains(&(at - earlier)) && plain[earlier..].starts_with(word) {
            let length = common_length(&plain[earlier..], &plain[at..]);
            put_literals(&plain[literals..at], literals == 0, out);
            put_copy(at - earlier, length, out);
            at += length;
            literals = at;
        } else {
            // Hurries through data that does not compress.
            at += 1 + (at - literals) / 32;
        }
    }
    put_literals(&plain[literals..], literals == 0, out);
    out.put_slice(&END);
}

fn common_length(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

fn put_literals(bytes: &[u8], is_first: bool, out: &mut Vec<u8>) {
    match bytes.len() {
        count @ ..=3 if is_first => out.push(17 + count as u8),
        count @ ..=3 => *out.iter_mut().nth_back(1).expect("a copy comes before") |= count as u8,
        count => put_length(0, 15, count - 3, out),
    }
    out.extend_from_slice(bytes);
}

fn put_copy(distance: usize, length: usize, out: &mut Vec<u8>) {
    if distance <= NEAR && length <= 8 {
        let back = distance - 1;
        out.extend([((length - 1) << 5 | (back & 7) << 2) as u8, (back >> 3) as u8]);
    } else if distance <= MIDDLE {
        put_length(0x20, 31, length - 2, out);
        out.put_u16_le(((distance - 1) << 2) as u16);
    } else {
        let back = distance - MIDDLE;
        put_length(0x10 | (back >> 11 & 8) as u8, 7, length - 2, out);
        out.put_u16_le((back << 2) as u16);
    }
}

/// A length up to `most` shares the instruction's byte. What is beyond follows: a zero for each 255, then the rest.
fn put_length(instruction: u8, most: usize, length: usize, out: &mut Vec<u8>) {
    let Some(beyond) = length.checked_sub(most + 1) else { return out.push(instruction | length as u8) };
    out.push(instruction);
    out.put_bytes(0, beyond / 255);
    out.push((beyond % 255 + 1) as u8);
}
