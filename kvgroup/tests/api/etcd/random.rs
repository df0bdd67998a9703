//! Random requests on a few odd keys, so that they often meet.

use fastrand::Rng;

use super::*;

/// Twelve at most: up to that many, etcd's sort leaves ties in the order of their keys.
const KEYS: [&[u8]; 10] =
    [b"\0\0", b"\x01", b"a", b"a\0", b"a/", b"a/../b", b"a/\xff", b"b", b"\xc3\x28", b"\xff\xff"];
const OTHER_BOUNDS: [&[u8]; 4] = [b"a0", b"a/\xff\0", b"c", b"\xff"];
const VALUES: [&[u8]; 4] = [b"", b"1", b"2", b"\0\xff"];
/// No lease from our own API has one of these ids.
pub(super) const LEASES: [i64; 3] = [-5, 1 << 60, i64::MAX];

pub(super) struct Random {
    pub(super) rng: Rng,
    /// The store's revision.
    pub(super) now: i64,
}

impl Random {
    pub(super) fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn pick(&mut self, from: &[&'static [u8]]) -> Bytes {
        from[self.rng.usize(..from.len())].into()
    }

    fn bounds(&mut self) -> (Bytes, Bytes) {
        let key = if self.one_in(8) { self.pick(&OTHER_BOUNDS) } else { self.pick(&KEYS) };
        match self.rng.u8(..8) {
            0..3 => (key, Bytes::new()),
            3 => (KEYS[0].into(), bytes("\0")),
            4 => (key, bytes("\0")),
            5 => (key, self.pick(&OTHER_BOUNDS)),
            _ => (key, self.pick(&KEYS)),
        }
    }

    pub(super) fn revision(&mut self) -> i64 {
        (self.now + self.rng.i64(-25..=1)).max(0)
    }

    fn rarely<T: Default>(&mut self, one_in: u8, make: impl FnOnce(&mut Self) -> T) -> T {
        if self.one_in(one_in) { make(self) } else { T::default() }
    }

    pub(super) fn lease(&mut self) -> i64 {
        LEASES[self.rng.usize(..LEASES.len())]
    }

    pub(super) fn range(&mut self) -> RangeRequest {
        let ((key, range_end), limit) = (self.bounds(), self.rarely(2, |it| it.rng.i64(-1..4)));
        RangeRequest {
            key,
            range_end,
            limit,
            revision: self.rarely(4, Self::revision),
            // Given a limit and no order, etcd cuts before it sorts.
            sort_order: self.rng.i32(i32::from(limit > 0)..3),
            sort_target: self.rng.i32(0..5),
            serializable: self.rng.bool(),
            keys_only: self.one_in(5),
            count_only: self.one_in(10),
            min_mod_revision: self.rarely(8, Self::revision),
            max_mod_revision: self.rarely(8, Self::revision),
            min_create_revision: self.rarely(8, Self::revision),
            max_create_revision: self.rarely(8, Self::revision),
        }
    }

    pub(super) fn put(&mut self) -> PutRequest {
        let (ignore_value, ignore_lease) = (self.one_in(12), self.one_in(12));
        PutRequest {
            key: self.pick(&KEYS),
            value: if ignore_value { Bytes::new() } else { self.pick(&VALUES) },
            lease: if ignore_lease { 0 } else { self.rarely(5, Self::lease) },
            prev_kv: self.rng.bool(),
            ignore_value,
            ignore_lease,
        }
    }

    pub(super) fn delete(&mut self) -> DeleteRangeRequest {
        let (key, range_end) =
            if self.one_in(3) { self.bounds() } else { (self.pick(&KEYS), Bytes::new()) };
        DeleteRangeRequest { key, range_end, prev_kv: self.rng.bool() }
    }

    fn compare(&mut self) -> Compare {
        let ((key, range_end), result, target) =
            (self.bounds(), self.rng.i32(0..4), self.rng.i32(0..5));
        let mut compare = Compare { key, range_end, result, target, ..Default::default() };
        match target {
            _ if self.one_in(4) => {}
            compare_target::VERSION => compare.version = Some(self.rng.i64(0..3)),
            compare_target::CREATE => compare.create_revision = Some(self.revision()),
            compare_target::MOD => compare.mod_revision = Some(self.revision()),
            compare_target::VALUE => compare.value = Some(self.pick(&VALUES)),
            _ => compare.lease = Some(self.lease()),
        }
        compare
    }

    pub(super) fn txn(&mut self, depth: u8) -> TxnRequest {
        let op = |it: &mut Self| match it.rng.u8(..8) {
            0..3 => it.put().op(),
            3 => it.delete().op(),
            4 | 5 if depth > 1 => it.txn(depth - 1).op(),
            _ => it.range().op(),
        };
        let compare = (0..self.rng.u8(..3)).map(|_| self.compare()).collect();
        let [success, failure] =
            [(); 2].map(|()| (0..self.rng.u8(..4)).map(|_| op(self)).collect());
        TxnRequest { compare, success, failure }
    }

    /// Of several faults, etcd and kvgroup may each name another.
    pub(super) fn txn_with_one_kind_of_fault(&mut self) -> TxnRequest {
        fn keep_only(kind: u8, txn: &mut TxnRequest) {
            for op in txn.success.iter_mut().chain(&mut txn.failure) {
                op.request_txn.iter_mut().for_each(|nested| keep_only(kind, nested));
                op.request_range.iter_mut().for_each(|it| it.revision *= i64::from(kind == 0));
                // etcd panics if a put needs a key that its transaction has deleted.
                op.request_delete_range
                    .iter_mut()
                    .filter(|_| kind == 2)
                    .for_each(|it| it.range_end.clear());
                if let Some(put) = &mut op.request_put {
                    put.lease *= i64::from(kind == 1);
                    put.ignore_value &= kind == 2;
                    put.ignore_lease &= kind == 2;
                }
            }
        }
        let mut txn = self.txn(3);
        keep_only(self.rng.u8(..3), &mut txn);
        txn
    }

    pub(super) fn watch(&mut self) -> WatchCreateRequest {
        let (key, range_end) = self.bounds();
        WatchCreateRequest {
            key,
            range_end,
            start_revision: self.rarely(2, |it| it.revision() + it.rng.i64(0..5)),
            filters: self.rarely(3, |it| vec![it.rng.i32(0..2)]),
            prev_kv: self.rng.bool(),
            watch_id: self.rarely(3, |it| it.rng.i64(1..5)),
            ..Default::default()
        }
    }
}
