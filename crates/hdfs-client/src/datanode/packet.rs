//! Cuts a block's data into packets, without copying it.
//!
//! A packet is: its length, its header's length, the header, a CRC-32C for each chunk, and the data.
//! Every packet starts on a chunk boundary, which spares the DataNode from reading back what it wrote. So the bytes
//! after the last boundary wait for more; a sync sends them, and the next packet sends them again.

use crate::messages::PacketHeader;
use bytes::Bytes;
use prost::Message;
use std::collections::VecDeque;

pub const CHUNK: usize = 512;
/// A DataNode pays for each packet with an ack and several system calls, and keeps a buffer of this size for the block.
const LARGEST_PACKET: usize = 512 << 10;
pub const HEARTBEAT: i64 = -1;

#[derive(Default)]
pub struct Packer {
    /// The last chunk boundary.
    offset: u64,
    /// What follows it. A copy, so that an idle file pins no batch.
    rest: Bytes,
    packets: i64,
}

pub struct Packet {
    pub number: i64,
    pub last: bool,
    pub head: Vec<u8>,
    pub data: Vec<Bytes>,
}

impl Packer {
    pub fn length(&self) -> u64 {
        self.offset + self.rest.len() as u64
    }

    /// Takes a packet's worth from the front of `pieces`. `None` if they do not fill a chunk, or the block is full.
    pub fn pack(&mut self, pieces: &mut VecDeque<Bytes>, block_size: u64) -> Option<Packet> {
        let room = (block_size - self.offset).min(LARGEST_PACKET as u64) as usize;
        let mut length = self.rest.len();
        let mut data = vec![std::mem::take(&mut self.rest)];
        while length < room
            && let Some(mut piece) = pieces.pop_front()
        {
            if piece.len() > room - length {
                pieces.push_front(piece.split_off(room - length));
            }
            length += piece.len();
            data.push(piece);
        }
        self.rest = cut_end(&mut data, length % CHUNK);
        let whole = length - self.rest.len();
        let packet = (whole > 0).then(|| self.numbered(self.offset, data, false, false));
        self.offset += whole as u64;
        packet
    }

    /// Carries what follows the last chunk boundary, if anything does.
    pub fn flush(&mut self, sync: bool) -> Packet {
        self.numbered(self.offset, vec![self.rest.clone()], sync, false)
    }

    /// The last data, if any is waiting, and the empty packet that ends the block and syncs it.
    pub fn end(&mut self) -> (Option<Packet>, Packet) {
        let rest = (!self.rest.is_empty()).then(|| self.flush(false));
        (rest, self.numbered(self.length(), Vec::new(), true, true))
    }

    fn numbered(&mut self, offset: u64, data: Vec<Bytes>, sync: bool, last: bool) -> Packet {
        self.packets += 1;
        Packet::new(PacketHeader { offset: offset as i64, number: self.packets - 1, last, length: 0, sync }, data)
    }
}

impl Packet {
    pub fn heartbeat() -> Self {
        Self::new(PacketHeader { number: HEARTBEAT, ..PacketHeader::default() }, Vec::new())
    }

    fn new(mut header: PacketHeader, data: Vec<Bytes>) -> Self {
        let length: usize = data.iter().map(Bytes::len).sum();
        let checksums = 4 * length.div_ceil(CHUNK);
        header.length = length as i32;
        let mut head = Vec::with_capacity(6 + header.encoded_len() + checksums);
        head.extend(((4 + checksums + length) as u32).to_be_bytes());
        head.extend((header.encoded_len() as u16).to_be_bytes());
        header.encode(&mut head).expect("a vector grows");
        append_checksums(&data, &mut head);
        Self { number: header.number, last: header.last, head, data }
    }
}

/// Removes the last `length` bytes, and returns a copy of them.
fn cut_end(data: &mut Vec<Bytes>, mut length: usize) -> Bytes {
    let mut end = vec![0; length];
    while length > 0
        && let Some(mut piece) = data.pop()
    {
        let cut = piece.split_off(piece.len().saturating_sub(length));
        end[length - cut.len()..length].copy_from_slice(&cut);
        length -= cut.len();
        if !piece.is_empty() {
            data.push(piece);
        }
    }
    end.into()
}

fn append_checksums(data: &[Bytes], out: &mut Vec<u8>) {
    let mut append = |chunk: &[u8]| out.extend_from_slice(&crc_fast::crc32_iscsi(chunk).to_be_bytes());
    // Only a chunk that spans pieces is gathered here.
    let mut gathered = [0; CHUNK];
    let mut filled = 0;
    for piece in data {
        let (front, piece) = piece.split_at(((CHUNK - filled) % CHUNK).min(piece.len()));
        gathered[filled..][..front.len()].copy_from_slice(front);
        filled += front.len();
        if filled == CHUNK {
            append(&gathered);
            filled = 0;
        }
        let (chunks, back) = piece.as_chunks::<CHUNK>();
        chunks.iter().for_each(|chunk| append(chunk));
        gathered[filled..][..back.len()].copy_from_slice(back);
        filled += back.len();
    }
    if filled > 0 {
        append(&gathered[..filled]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Checks a packet as a DataNode does, and writes it to `block`.
    fn receive(packet: Packet, block: &mut Vec<u8>) {
        let (header, checksums) = packet.head[6..].split_at(packet.head[5].into());
        let header = PacketHeader::decode(header).unwrap();
        let data = packet.data.concat();
        assert_eq!(packet.head[..4], ((4 + checksums.len() + data.len()) as u32).to_be_bytes());
        assert_eq!(header.length as usize, data.len());
        let expected = data.chunks(CHUNK).flat_map(|chunk| flumen_core::checksum(&[chunk]).to_be_bytes());
        assert_eq!(checksums, expected.collect::<Vec<_>>());
        let start = if header.last { block.len() } else { block.len() / CHUNK * CHUNK };
        assert_eq!(header.offset as usize, start);
        assert!(data.starts_with(&block[start..]));
        block.truncate(start);
        block.extend(data);
    }

    #[test]
    fn any_pieces_and_syncs_give_the_same_block() {
        let text = Bytes::from_iter((0..3 * LARGEST_PACKET).map(|n| (n % 251) as u8));
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let block_size = CHUNK * random.usize(1..4000);
            let (mut packer, mut block, mut written) = (Packer::default(), Vec::new(), 0);
            for _ in 0..20 {
                let mut pieces = VecDeque::new();
                for _ in 0..random.usize(..5) {
                    let longest = random.choice([1, 300, CHUNK, 5000, LARGEST_PACKET]).unwrap();
                    let end = text.len().min(written + random.usize(longest / 2..=longest));
                    pieces.push_back(text.slice(written..end));
                    written = end;
                }
                while let Some(packet) = packer.pack(&mut pieces, block_size as u64) {
                    receive(packet, &mut block);
                }
                if random.bool() {
                    receive(packer.flush(true), &mut block);
                    assert_eq!(block.len(), written.min(block_size), "seed {seed}");
                }
            }
            let (rest, last) = packer.end();
            rest.into_iter().chain([last]).for_each(|packet| receive(packet, &mut block));
            assert!(block == text[..written.min(block_size)], "seed {seed}");
        }
    }
}
