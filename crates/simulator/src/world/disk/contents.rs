//! The bytes of one file: what readers see, what is on the platter, and what lies between.

use fastrand::Rng;

pub const SECTOR: usize = 512;

#[derive(Default)]
pub struct Contents {
    cached: Sparse,
    durable: Sparse,
    unsynced: Vec<Change>,
}

enum Change {
    /// Whole sectors, as they were after a write.
    Sectors {
        offset: usize,
        image: Sparse,
    },
    Grow(usize),
    Shrink(usize),
}

/// Zeros at the end take no memory, which makes space that was allocated beforehand cheap.
#[derive(Clone, Default)]
struct Sparse {
    head: Vec<u8>,
    len: usize,
}

/// Which unsynced changes reach the platter.
#[derive(Clone, Copy)]
pub struct Luck(u8);

impl Luck {
    pub fn draw(rng: &mut Rng) -> Self {
        Self([0, 0, 20, 50, 50, 85, 100][rng.usize(..7)])
    }

    pub fn keeps(self, rng: &mut Rng) -> bool {
        rng.u8(..100) < self.0
    }
}

impl Contents {
    pub fn len(&self) -> usize {
        self.cached.len
    }

    pub fn read(&self, offset: usize, len: usize, buffer: &mut Vec<u8>) -> usize {
        let (len, start) = (len.min(self.len().saturating_sub(offset)), buffer.len());
        buffer.extend_from_slice(self.cached.stored(offset, len));
        // Far quicker than `resize` in a build without optimisation.
        buffer.extend_from_slice(&vec![0; start + len - buffer.len()]);
        len
    }

    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        if bytes.is_empty() {
            return;
        }
        let end = offset + bytes.len();
        self.cached.put(offset, without_last_zeros(bytes), bytes.len());
        let first = offset - offset % SECTOR;
        let len = end.next_multiple_of(SECTOR) - first;
        let image = Sparse { head: self.cached.stored(first, len).to_vec(), len };
        self.unsynced.push(Change::Sectors { offset: first, image });
        if end > self.len() {
            self.set_len(end);
        }
    }

    pub fn set_len(&mut self, len: usize) {
        self.unsynced.push(if len < self.len() { Change::Shrink(len) } else { Change::Grow(len) });
        self.cached.set_len(len);
    }

    pub fn sync(&mut self) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Sectors { offset, image } => self.durable.put(offset, &image.head, image.len),
                Change::Grow(len) | Change::Shrink(len) => self.durable.set_len(len),
            }
        }
    }

    /// As Linux does after a failed sync: some sectors stay readable, but will never be written.
    pub fn forget_dirty_sectors(&mut self, rng: &mut Rng) {
        self.unsynced.retain(|change| !matches!(change, Change::Sectors { .. }) || rng.bool());
    }

    /// Leaves each sector, and the length, as it was at some moment since the last sync.
    pub fn cut_power(&mut self, rng: &mut Rng) {
        let luck = Luck::draw(rng);
        for change in self.unsynced.drain(..) {
            match change {
                Change::Sectors { offset, image } => {
                    let on_platter = self.durable.head.len().saturating_sub(offset);
                    // Beyond both, zeros would replace zeros.
                    let matters = image.head.len().max(on_platter).min(image.len);
                    for at in (0..matters).step_by(SECTOR).filter(|_| luck.keeps(rng)) {
                        self.durable.put(offset + at, image.stored(at, SECTOR), SECTOR);
                    }
                }
                // A long write grows its file step by step.
                Change::Grow(len) if len > self.durable.len && luck.keeps(rng) => {
                    let step = rng.usize(self.durable.len..=len).next_multiple_of(SECTOR).min(len);
                    self.durable.len = if rng.u8(..4) == 0 { step } else { len };
                }
                Change::Shrink(len) if luck.keeps(rng) => self.durable.set_len(len),
                Change::Grow(_) | Change::Shrink(_) => {}
            }
        }
        self.durable.set_len(self.durable.len);
        self.cached.clone_from(&self.durable);
    }

    pub fn flip_bit(&mut self, offset: usize, bit: u8) {
        for copy in [&mut self.cached, &mut self.durable].into_iter().filter(|copy| offset < copy.len) {
            let byte = copy.stored(offset, 1).first().unwrap_or(&0) ^ (1 << bit);
            copy.put(offset, &[byte], 1);
        }
    }
}

impl Sparse {
    /// The part of a range that is in memory. The rest of it is zeros.
    fn stored(&self, offset: usize, len: usize) -> &[u8] {
        &self.head[offset.min(self.head.len())..(offset + len).min(self.head.len())]
    }

    /// Overwrites `len` bytes with `bytes` and then zeros. The length stays.
    fn put(&mut self, offset: usize, bytes: &[u8], len: usize) {
        let end = offset + bytes.len();
        if !bytes.is_empty() {
            self.head.extend_from_slice(&vec![0; end.saturating_sub(self.head.len())]);
            self.head[offset..end].copy_from_slice(bytes);
        }
        let stored = self.head.len();
        self.head[end.min(stored)..(offset + len).min(stored)].fill(0);
    }

    fn set_len(&mut self, len: usize) {
        self.head.truncate(len);
        self.len = len;
    }
}

fn without_last_zeros(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_suffix(&[0; 8 * SECTOR]) {
        bytes = rest;
    }
    if bytes.len() < 8 * SECTOR && *bytes == [0; 8 * SECTOR][..bytes.len()] { &[] } else { bytes }
}
