//! The owner in a real server: on real storage, by the real clock, with a thread for each job, so
//! that a long snapshot delays no frame and a stuck upload no check.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use kv::Store;

use super::clock::{Backoff, SystemClock};
use super::shipping::MAX_BACKOFF;
use super::{Job, Owner, Settings, memo};
use crate::archive::chain::Chain;
use crate::archive::error::{Error, Result};
use crate::archive::storage::Storage;

const SECOND: Duration = Duration::from_secs(1);
const TEN_MINUTES: Duration = Duration::from_secs(600);

/// Makes the store that `open` gives the owner of the archive at `url`, restoring it if need be.
pub(crate) fn start(
    url: &str,
    settings: Settings,
    open: impl FnOnce() -> Result<Store, kv::Error>,
) -> Result<(Store, Arc<Owner>)> {
    let storage = Storage::open(url)?;
    // A directory that was there before may be on a volume that is not mounted.
    if let Some(path) = &storage.directory
        && !memo::names(&settings.data, &path.display().to_string())
    {
        let failed = |cause| Error::Url(format!("cannot create the archive {path:?}: {cause}"));
        create_directory(path).map_err(failed)?;
    }
    let Settings { every, keep, wait, .. } = settings;
    let clock = Arc::new(SystemClock(Instant::now()));
    let (store, owner) = Owner::start(Chain::new(Arc::new(storage)), clock, settings, open)?;

    let retain_every = (keep / 8).clamp(SECOND, TEN_MINUTES);
    let jobs = [
        (Job::Shipping, every, MAX_BACKOFF),
        (Job::Checking, SECOND, SECOND),
        (Job::Snapshots, SECOND, TEN_MINUTES),
        (Job::Retention, retain_every, retain_every),
    ];
    // With --archive-wait, the committer does the shipping.
    for (job, period, max_backoff) in jobs.into_iter().skip(wait.into()) {
        let owner = owner.clone();
        thread::Builder::new()
            .name(format!("{job:?}").to_lowercase())
            .spawn(move || repeat(&owner, job, period, max_backoff))
            .map_err(|cause| Error::Storage(format!("cannot start a thread: {cause}")))?;
    }
    Ok((store, owner))
}

fn repeat(owner: &Owner, job: Job, period: Duration, max_backoff: Duration) {
    let mut backoff = Backoff::up_to(max_backoff);
    while !owner.standing.has_ended() {
        let began = Instant::now();
        match owner.step(job) {
            Ok(is_due) => {
                backoff = Backoff::up_to(max_backoff);
                if !is_due {
                    thread::sleep(period.saturating_sub(began.elapsed()));
                }
            }
            Err(_) => thread::sleep(backoff.next()),
        }
    }
}

/// Makes it durable, and private to its owner as a data directory is.
fn create_directory(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|it| !it.exists()).count();
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())
}
