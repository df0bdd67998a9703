//! The crate `kvd`, without `wire`.

use kvd::*;

use crate::promise::*;

implement!(Job: Plain);
implement!(Synced: Plain + Clone + Copy);
implement!(Args: Plain + Clone + clap::Args + clap::Parser);
implement!(Engine: Shared);

fields!(Args { batch: NonZeroUsize });

functions!(Engine {
    fn commit(it: &mut Engine, jobs: impl IntoIterator<Item = Job>) -> Option<Synced>;
});

functions!(Job {
    fn size_bytes(it: &Job) -> u64;
    fn arrived_at(it: &Job) -> Instant;
});

fields!(Synced { took: Duration, at: Instant });

functions!(kvd {
    fn serve(args: Args, committer: impl FnOnce(Receiver<Job>, &mut Engine)) -> ExitCode;
});
