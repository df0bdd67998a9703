//! A store that has a disk to itself can always be emptied by deletes, keeps its directory within
//! the manual's bound, and does not write much more than it is given.
//!
//! The sizes are the real ones divided by 256, but for the smallest segment. In some runs the
//! housekeeper keeps up, in some it lags, and in some there is none.

use fastrand::Rng;

use crate::simulation::*;
use crate::{Health, Op, Options, Store, Write, WriteError};

const KIB: u64 = 1 << 10;
/// What a key of these tests counts on the disk, besides its value.
const KEY_BYTES: u64 = 63;

struct Run {
    trial: Trial,
    store: Store,
    rng: Rng,
    /// How many steps the housekeeper may take after each batch.
    steps: usize,
    /// About the bytes of the records that were stored.
    stored_bytes: u64,
}

impl Run {
    fn new(seed: u64, capacity_bytes: u64) -> Self {
        let mut options = Options::default();
        options.sizes.min_segment_bytes = 16 * KIB;
        options.sizes.max_segment_bytes = 64 * KIB;
        options.sizes.frame_bytes = 64 * KIB;
        options.sizes.large_frame_bytes = 16 * KIB;
        options.sizes.snapshot_log_bytes = 256 * KIB;
        options.sizes.bound_extra_bytes = 800 * KIB;
        options.sizes.snapshot_frame_bytes = 2 * KIB;
        let (trial, mut rng) = (Trial::new(seed, options), Rng::with_seed(seed));
        trial.disk.machine().capacity_bytes = capacity_bytes;
        let (store, steps) = (trial.open_unchecked().unwrap(), [0, 1, 3, 10_000][rng.usize(..4)]);
        Self { trial, store, rng, steps, stored_bytes: 0 }
    }

    /// Commits `writes` in batches of random length, and gives the first refusal.
    fn commit(&mut self, mut writes: &[Write]) -> Result<(), WriteError> {
        let housekeeper = self.store.housekeeper();
        while let Some(batch) = writes.split_off(..self.rng.usize(1..40).min(writes.len()))
            && !batch.is_empty()
        {
            let answers = self.store.commit(batch);
            for (write, _) in batch.iter().zip(&answers).filter(|(_, answer)| answer.is_ok()) {
                let receipt_bytes = if write.idempotency.is_some() { 70 } else { 0 };
                self.stored_bytes += KEY_BYTES + write.value_bytes() + receipt_bytes;
            }
            (0..self.steps).take_while(|_| housekeeper.step().unwrap()).for_each(drop);
            answers.into_iter().try_for_each(|answer| answer.map(drop))?;
        }
        Ok(())
    }

    fn put(&mut self, names: impl Iterator<Item = u64>, length: usize) -> Result<(), WriteError> {
        self.commit(&Vec::from_iter(names.map(|n| put(&format!("k{n:05}"), vec![1; length]))))
    }

    fn restart(self) -> Self {
        let Self { trial, store, .. } = self;
        drop(store);
        Self { store: trial.open_unchecked().unwrap(), trial, ..self }
    }

    /// How many bytes the disk has taken for each that was stored.
    fn amplification(&self) -> f64 {
        self.trial.disk.machine().written_bytes as f64 / self.stored_bytes as f64
    }
}

#[test]
fn a_store_that_has_filled_its_disk_can_be_overwritten_emptied_and_filled_again() {
    for_each_seed(16, |seed| {
        // On the smaller disk, half of each segment goes to its margin and its closing frames.
        let (capacity_bytes, budget) = [(384 * KIB, 20.0), (1024 * KIB, 11.0)][seed as usize % 2];
        let mut run = Run::new(seed, capacity_bytes);
        let length = [0, 100, 1300, 9000][run.rng.usize(..4)];
        for round in 0..2 {
            // As a client would, it tries again after each refusal.
            for _ in 0..3 {
                let keys = run.store.reader().stats().keys;
                let refusal =
                    run.put(keys..keys + capacity_bytes / (KEY_BYTES + length as u64), length);
                assert!(matches!(refusal, Err(WriteError::DiskFull)), "{refusal:?}");
                assert_eq!(run.store.reader().stats().health, Health::DiskFull);
            }
            let keys = run.store.reader().stats().keys;
            assert!(
                keys * (KEY_BYTES + length as u64) > capacity_bytes / 4,
                "only {keys} keys fit"
            );
            run.put((0..keys).chain(0..keys), length).unwrap();
            run.store.housekeeper().compact().unwrap();
            run = run.restart();

            // An idempotency key makes the delete of a small value take more room than it frees.
            let delete = |n: u64| {
                let id = u128::from(2 * n + round).to_le_bytes();
                let delete = Write::delete(key(&format!("k{n:05}")));
                if seed % 3 == 0 { delete.idempotent(id, id) } else { delete }
            };
            run.commit(&Vec::from_iter((0..keys).map(delete))).unwrap();
            assert_eq!(run.store.reader().stats().keys, 0);
        }
        assert!(run.amplification() < budget, "{}", run.amplification());
    });
}

#[test]
fn remembered_answers_do_not_fill_a_disk_that_has_shrunk_since_the_start() {
    let mut run = Run::new(0, u64::MAX);
    run.trial.disk.machine().capacity_bytes = 512 * KIB;
    let keyed = |n: u128| put("a", "1").idempotent(n.to_le_bytes(), [0; 16]);
    run.commit(&Vec::from_iter((0..10_000).map(keyed))).unwrap();
}

#[test]
fn a_write_that_no_store_on_this_disk_could_take_leaves_health_alone() {
    let mut run = Run::new(0, 512 * KIB);
    assert!(matches!(run.put(0..1, 200 << 10), Err(WriteError::DiskFull)));
    assert_eq!(run.store.reader().stats().health, Health::Ok);
}

#[test]
fn the_directory_keeps_to_its_bound_however_far_writes_outrun_the_housekeeper() {
    for_each_seed(12, |seed| {
        let mut run = Run::new(seed, u64::MAX);
        let (live_bytes, length) =
            ([40, 400, 1600][seed as usize % 3] * KIB, run.rng.u64(150..9000));
        let keys = live_bytes / (KEY_BYTES + length);
        for _ in 0..(8000 * KIB / live_bytes) {
            run.put(0..keys, length as usize).unwrap();
        }
        let peak_bytes = run.trial.disk.machine().peak_bytes;
        assert!(peak_bytes <= 4 * live_bytes + 800 * KIB, "{peak_bytes} for {live_bytes}");
        assert!(run.amplification() < 4.0, "{}", run.amplification());

        run.commit(&[Write::new([Op::DeletePrefix("k".to_owned())])]).unwrap();
        while run.store.housekeeper().step().unwrap() {}
        assert!(run.trial.disk.machine().used_bytes() <= 800 * KIB);
    });
}

#[test]
fn a_large_batch_on_a_new_store_writes_a_few_times_its_size_at_most() {
    let trial = Trial::new(0, Options::default());
    let mut store = trial.open_unchecked().unwrap();
    let writes = Vec::from_iter((0..96).map(|n| put(&n.to_string(), [1; 16 << 10])));
    assert!(store.commit(&writes).iter().all(Result::is_ok));
    let machine = trial.disk.machine();
    assert!(machine.written_bytes < 3 << 20, "{}", machine.written_bytes);
    assert!(machine.peak_bytes < 4 << 20, "{}", machine.peak_bytes);
}

#[test]
fn large_values_are_written_once() {
    let trial = Trial::new(0, Options::default());
    let mut store = trial.open_unchecked().unwrap();
    for _ in 0..20 {
        assert!(store.commit(&[put("a", vec![1; 512 << 10])])[0].is_ok());
        while store.housekeeper().step().unwrap() {}
    }
    assert!(trial.disk.machine().written_bytes < 11 << 20);
}
