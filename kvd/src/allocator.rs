//! The memory allocator of both servers. It is part of each program and not of the library, whose
//! users choose their own.
//!
//! jemalloc fills the holes in its oldest slabs first, which the store's defragmentation relies on,
//! and a thread of its own gives free pages back to the system, also while the server is idle.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc reads this C string at its start. By default it keeps a freed page for ten seconds,
/// which a small container has no room for: under churn the peak is an eighth higher.
#[expect(unsafe_code, reason = "an exported symbol is the way to set jemalloc's defaults")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static SETTINGS: &[u8; 20] = b"dirty_decay_ms:1000\0";
