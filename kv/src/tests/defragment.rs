//! After large deletes, values are moved together. How much memory that saves is for a benchmark
//! to show; the random runs show that readers see no difference.

use std::time::Duration;

use crate::simulation::*;
use crate::{Options, Store, Topic, Write};

fn address(store: &Store, name: &str) -> usize {
    store.reader().get(&key(name)).unwrap().value().as_ptr().addr()
}

#[test]
fn sweeps_move_the_values_of_a_size_that_has_become_sparse_and_no_others() {
    let trial = Trial::new(0, Options { history_bytes: 0, ..small_options() });
    let mut store = trial.open_unchecked().unwrap();
    let mut sweeper = store.reader().subscribe(Topic::Expiry);
    store.commit(&Vec::from_iter((0..100).map(|n| put(&n.to_string(), [1; 1000]))));
    store.commit(&[put("other size", [1; 100])]);
    assert!(!store.reader().is_fragmented());

    let survivors = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "other size"];
    let mut addresses = survivors.map(|name| address(&store, name));
    let mut has_moved = [false; 11];
    let mut writes = Vec::from_iter((10..100).map(|n| Write::delete(key(&n.to_string()))));
    for _ in 0..1000 {
        store.commit(&std::mem::replace(&mut writes, vec![Write::sweep()]));
        for (index, name) in survivors.iter().enumerate() {
            let now = address(&store, name);
            has_moved[index] |= std::mem::replace(&mut addresses[index], now) != now;
        }
        if !store.reader().is_fragmented() {
            break;
        }
        assert!(sweeper.wait(Duration::ZERO));
    }
    assert!(!store.reader().is_fragmented(), "the pass ends");
    assert_eq!(has_moved, std::array::from_fn(|index| index < 10));
    assert_eq!(store.reader().version(), version(191));
}
