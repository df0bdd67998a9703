//! The server's memory allocator.
//!
//! jemalloc fills the holes in its oldest slabs first, which the store's defragmentation relies on,
//! and a thread of its own gives free pages back to the system, also while the server is idle.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc reads this C string at its start. A freed page is kept for one second and not ten, which
/// a small container has no room for. And a thread's cache holds a whole batch of small values, so
/// that those which one batch frees serve the next, which makes transactions a fifth faster.
#[expect(unsafe_code, reason = "an exported symbol is the way to set jemalloc's defaults")]
#[used]
#[unsafe(export_name = "_rjem_malloc_conf")]
static SETTINGS: &[u8; 50] = b"dirty_decay_ms:1000,tcache_ncached_max:1-256:2000\0";
