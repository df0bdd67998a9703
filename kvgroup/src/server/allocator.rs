//! The server's memory allocator.
//!
//! jemalloc fills the holes in its oldest slabs first, which the store's defragmentation relies on,
//! and a thread of its own gives free pages back to the system, also while the server is idle.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc reads this C string at its start. Its defaults keep more free memory than a small
/// container has, so:
///
/// - All threads share one arena. With several, each would keep the pages of its own busiest moment.
/// - A freed page is kept for one second and not ten.
/// - A thread caches nothing larger than a connection's buffer. But it caches a whole batch of small
///   values, so that those which one batch frees serve the next, which makes transactions a fifth
///   faster.
#[expect(unsafe_code, reason = "an exported symbol is the way to set jemalloc's defaults")]
#[used]
#[unsafe(export_name = "_rjem_malloc_conf")]
static SETTINGS: &[u8; 76] =
    b"narenas:1,dirty_decay_ms:1000,tcache_max:8192,tcache_ncached_max:1-256:2000\0";
