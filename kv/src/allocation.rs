//! What the allocator really hands out, which is what the memory budgets count.

/// The size class that an allocation of `bytes` is rounded up to. Like jemalloc, most allocators have
/// four for each doubling.
pub(crate) fn allocated(bytes: usize) -> u64 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(16)) as u64
}

#[test]
fn sizes_round_up_to_their_class() {
    let sizes = [1, 17, 128, 129, 4097, 16_385, 1 << 20];
    assert_eq!(sizes.map(allocated), [16, 32, 128, 160, 5120, 20_480, 1 << 20]);
}
