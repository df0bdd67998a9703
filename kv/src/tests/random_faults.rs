//! The store against its model, under every fault that the disk can simulate.

use crate::simulation::{for_each_seed, random_run};

#[test]
fn no_run_of_faults_loses_an_acknowledged_write_or_shows_a_refused_one() {
    for_each_seed(2000, |seed| random_run(seed, None));
}
