//! Writes that go straight to the disk. Filling pages of the cache, writing them back and freeing them again costs the
//! kernel three times the CPU.

use crate::env::File;
use crate::limits::MIB;
use rustix::fs::{AtFlags, OFlags, StatxFlags, fcntl_getfl, fcntl_setfl, fstatfs, statx};
use rustix::io::{Errno, pwrite, retry_on_intr};
use std::{fs, io};

/// What `statfs` calls ext4 and XFS. Over a network each such write would be a sync, and Btrfs would not compress it.
const FILE_SYSTEMS: [u32; 2] = [0xEF53, 0x5846_5342];
const MOST_BYTES_AT_ONCE: usize = 8 * MIB;

pub fn write_at(file: &fs::File, mut offset: u64, pieces: &[&[u8]]) -> io::Result<()> {
    let page = rustix::param::page_size();
    if !takes_whole_pages(file, page) {
        return file.write_at(offset, pieces);
    }
    let total: usize = pieces.iter().map(|piece| piece.len()).sum();
    let mut buffer = Vec::<u8>::with_capacity(page + total.min(MOST_BYTES_AT_ONCE));
    let mut pieces = pieces.iter().flat_map(|piece| piece.chunks(MIB)).peekable();
    while pieces.peek().is_some() {
        // Each byte gets the same place in a page of memory as in a page of the file.
        let padding = (offset as usize).wrapping_sub(buffer.as_ptr().addr()) % page;
        buffer.resize(padding, 0);
        while let Some(piece) = pieces.next_if(|piece| buffer.len() + piece.len() <= buffer.capacity()) {
            buffer.extend_from_slice(piece);
        }
        write_placed(file, offset, &buffer[padding..], page)?;
        offset += (buffer.len() - padding) as u64;
    }
    Ok(())
}

/// The parts of a page at either end go through the cache, so that no page is written in both ways.
fn write_placed(file: &fs::File, offset: u64, bytes: &[u8], page: usize) -> io::Result<()> {
    let (head, rest) = bytes.split_at(bytes.len().min(bytes.as_ptr().align_offset(page)));
    file.write_at(offset, &[head])?;
    let (offset, flags) = (offset + head.len() as u64, fcntl_getfl(file)?);
    let written = fcntl_setfl(file, flags | OFlags::DIRECT)
        .and_then(|()| retry_on_intr(|| pwrite(file, &rest[..rest.len() / page * page], offset)));
    fcntl_setfl(file, flags)?;
    // The flag is refused, or a limit on the file's size cuts the write within a page. The cache then takes it, or
    // gives the true cause.
    let written = if written == Err(Errno::INVAL) { 0 } else { written? };
    file.write_at(offset + written as u64, &[&rest[written..]])
}

/// Linux tells since 6.1.
fn takes_whole_pages(file: &fs::File, page: usize) -> bool {
    let fits = |alignment: u32| (1..=page).contains(&(alignment as usize));
    fstatfs(file).is_ok_and(|system| FILE_SYSTEMS.contains(&(system.f_type as u32)))
        && statx(file, "", AtFlags::EMPTY_PATH, StatxFlags::DIOALIGN)
            .is_ok_and(|it| fits(it.stx_dio_mem_align) && fits(it.stx_dio_offset_align))
}

#[cfg(test)]
mod tests {
    use crate::Env;
    use crate::env::Open;

    #[test]
    fn a_follower_reads_just_what_was_written_in_either_way() {
        let folder = tempfile::tempdir().unwrap();
        let (disk, path, mut random) = (Env::real().disk, folder.path().join("out"), fastrand::Rng::with_seed(1));
        let lengths = [0, 1, 511, 4095, 4096, 4097, 8192, 70_000, 300_001];
        let mut writes =
            Vec::from_iter((0..300).map(|_| [(); 3].map(|()| vec![random.u8(1..); random.choice(lengths).unwrap()])));
        writes[150][1] = Vec::from_iter((0..20_000_003).map(|at| (at % 251) as u8));
        let (file, expected) = (disk.open(&path, Open::Create).unwrap(), writes.concat().concat());
        let mut followed = Vec::new();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for pieces in &writes {
                    let (end, pieces) = (file.metadata().unwrap().len, pieces.each_ref().map(Vec::as_slice));
                    if pieces[1].len() < 1 << 20 && random.bool() {
                        file.write_at(end, &pieces)
                    } else {
                        file.write_past_cache(end, &pieces)
                    }
                    .unwrap();
                }
            });
            let mut follower = std::fs::File::open(&path).unwrap();
            let mut is_last = false;
            while !is_last {
                is_last = writer.is_finished();
                std::io::Read::read_to_end(&mut follower, &mut followed).unwrap();
            }
        });
        assert!(followed == expected);
        assert!(std::fs::read(&path).unwrap() == expected);
    }
}
