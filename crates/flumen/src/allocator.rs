//! Fits the C library's allocator to large buffers that pass from thread to thread.

use flumen_core::limits::MIB;

/// With a heap for each thread, every one of them keeps its own spare buffers, which doubles the agent's memory. We
/// allocate for each batch and not for each event, so one heap is not fought over.
#[allow(unsafe_code)]
pub fn tune() {
    #[cfg(target_env = "gnu")]
    for (option, value) in [
        (libc::M_ARENA_MAX, 1),
        // A buffer that is returned to the system costs a fault for each page when the next batch needs it.
        (libc::M_MMAP_THRESHOLD, 8 * MIB),
        (libc::M_TRIM_THRESHOLD, 16 * MIB),
    ] {
        // SAFETY: it takes no pointers, and no other thread exists yet.
        unsafe { libc::mallopt(option, value as libc::c_int) };
    }
}
