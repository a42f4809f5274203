//! Fits the C library's allocator to large buffers that pass from thread to thread.
#![allow(unsafe_code)]

use flumen_core::limits::MIB;
use std::convert::Infallible;
use std::time::Duration;

/// Taking the pages back costs a busy agent next to nothing at this pace.
const RELEASE_PERIOD: Duration = Duration::from_secs(10);

/// With a heap for each thread, every one of them keeps its own spare buffers, which doubles the agent's memory. We
/// allocate for each batch and not for each event, so one heap is not fought over.
pub fn tune() {
    #[cfg(target_env = "gnu")]
    for (option, value) in [
        (libc::M_ARENA_MAX, 1),
        // A buffer that is returned to the system costs a fault for each page when the next batch needs it.
        (libc::M_MMAP_THRESHOLD, 32 * MIB),
        (libc::M_TRIM_THRESHOLD, 1024 * MIB),
    ] {
        // SAFETY: it takes no pointers, and no other thread exists yet.
        unsafe { libc::mallopt(option, value as libc::c_int) };
    }
}

/// Returns spare pages to the system now and then, wherever in the heap they lie.
pub async fn release_spare_pages() -> Infallible {
    loop {
        tokio::time::sleep(RELEASE_PERIOD).await;
        #[cfg(target_env = "gnu")]
        // SAFETY: it takes no pointers.
        unsafe {
            libc::malloc_trim(0)
        };
    }
}
