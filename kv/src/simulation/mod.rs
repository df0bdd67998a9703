//! A store on a simulated disk, beside a model that says what it must answer.
//!
//! Everything follows from a seed. `KV_SEED=N` runs only that seed of a seeded test, and
//! `KV_SECONDS=N` gives each of them new seeds for that long.

mod actions;
mod audit;
mod disk;
mod image;
mod intervals;
mod machine;
mod model;
mod picture;
mod random_run;
mod shorthand;
mod trial;
mod workload;

use std::time::{Duration, Instant};

pub(crate) use disk::{Files, SimulatedDisk};
pub(crate) use machine::{Crash, Mishap, Purpose, Trigger};
pub(crate) use model::Model;
pub(crate) use random_run::random_run;
pub(crate) use shorthand::*;
pub(crate) use trial::{Trial, small_options};

/// Runs `test` with the seeds below `count`, unless the environment asks for others.
pub(crate) fn for_each_seed(count: u64, test: impl Fn(u64)) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let run = |seed| {
        let _note = OnFailure(format!("to repeat this failure, set KV_SEED={seed}"));
        test(seed);
    };
    match (setting("KV_SEED"), setting("KV_SECONDS")) {
        (Some(seed), _) => run(seed),
        (None, Some(seconds)) => {
            let (first, end) = (fastrand::u64(..1 << 48), Duration::from_secs(seconds));
            let start = Instant::now();
            let runs = (first..).take_while(|_| start.elapsed() < end).map(run).count();
            println!("{runs} runs passed, from seed {first} on");
        }
        (None, None) => (0..count).for_each(run),
    }
}

/// Prints its text if the test fails while it is in scope.
pub(crate) struct OnFailure(pub(crate) String);

impl Drop for OnFailure {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.0);
        }
    }
}
