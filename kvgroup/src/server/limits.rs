//! The limits in force: the flags, or defaults that together fit the machine's memory.
//!
//! The kernel kills a process that outgrows its container, so the server must refuse work first.
//! Each default is a fixed share of the memory, up to a cap that it reaches by 4 GiB. Keys and logs
//! get what is then left, less room for the allocator, and at most half. A flag replaces its own
//! default and changes no other.

use super::args::Args;
use super::machine;
use kv::wire::Limits;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
/// The program, its threads, and the buffers that the store keeps between batches.
const FIXED_BYTES: u64 = 12 * MIB;
/// A busy connection's task and buffers.
const CONNECTION_BYTES: u64 = 64 * KIB;
/// The store ends a frame with the write that takes it past this.
const FRAME_BYTES: u64 = 16 * MIB;
/// So that a server with too little memory for any sum to work still stores something.
const MIN_DATA_BYTES: u64 = 4 * MIB;

pub(super) fn in_force(args: &Args) -> Limits {
    let default = Defaults::for_memory(machine::memory_bytes());
    let connections = args.max_connections.map_or(default.connections, u64::from);
    Limits {
        max_value_bytes: args.max_value.unwrap_or(default.value_bytes),
        batch: args.batch.get() as u64,
        queue: args.queue.into(),
        queue_memory_bytes: args.queue_memory.unwrap_or(default.queue_bytes),
        max_memory_bytes: args.max_memory.unwrap_or(default.data_bytes),
        history_memory_bytes: args.history_memory.unwrap_or(default.history_bytes),
        idempotency_memory_bytes: args.idempotency_memory.unwrap_or(default.idempotency_bytes),
        max_connections: machine::connections(connections),
    }
}

struct Defaults {
    data_bytes: u64,
    value_bytes: u64,
    queue_bytes: u64,
    history_bytes: u64,
    idempotency_bytes: u64,
    connections: u64,
}

impl Defaults {
    fn for_memory(memory_bytes: u64) -> Self {
        let share = |divisor: u64, cap: u64| (memory_bytes / divisor).min(cap);
        let value_bytes = share(64, 8 * MIB);
        let queue_bytes = share(16, 256 * MIB);
        let history_bytes = share(64, 64 * MIB);
        let idempotency_bytes = share(32, 128 * MIB);
        let connections = share(400 * KIB, 10_000);

        // The bodies of a batch are copied twice on their way: into entries, and into the frame.
        let batch_bytes = queue_bytes.min(FRAME_BYTES + 2 * value_bytes);
        // Reads of the past on disk keep what they have found.
        let scans_bytes = (history_bytes / 2).max(4 * MIB);
        let others_bytes = FIXED_BYTES
            + queue_bytes
            + 2 * batch_bytes
            + history_bytes
            + scans_bytes
            + idempotency_bytes
            + connections * CONNECTION_BYTES;
        // A third of the rest is for freed memory that the allocator has yet to use again.
        let data_bytes = memory_bytes.saturating_sub(others_bytes) / 3 * 2;
        let data_bytes = data_bytes.max(MIN_DATA_BYTES).min(memory_bytes / 2);
        Self { data_bytes, value_bytes, queue_bytes, history_bytes, idempotency_bytes, connections }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_defaults_are_those_in_the_manual() {
        for (memory_mib, expected) in [
            (64, [15, 1, 4, 1, 2, 163]),
            (1024, [442, 8, 64, 16, 32, 2621]),
            (5120, [2560, 8, 256, 64, 128, 10_000]),
        ] {
            let it = Defaults::for_memory(memory_mib * MIB);
            let sizes = [
                it.data_bytes,
                it.value_bytes,
                it.queue_bytes,
                it.history_bytes,
                it.idempotency_bytes,
            ];
            assert_eq!([&sizes.map(|bytes| bytes / MIB)[..], &[it.connections]].concat(), expected);
        }
    }
}
