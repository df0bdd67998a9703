//! The owner in a real server: on real storage, by the real clock, with a thread for each task, so
//! that a long snapshot delays no frame and a stuck upload no check.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::Store;

use super::clock::{Backoff, SystemClock};
use super::shipping::MAX_BACKOFF;
use super::{Owner, Settings, Task, state_file};
use crate::archive::chain::Chain;
use crate::archive::error::{Error, Result};
use crate::archive::storage::Storage;

const SECOND: Duration = Duration::from_secs(1);
const TEN_MINUTES: Duration = Duration::from_secs(600);

/// Makes the store that `open` gives the owner of the archive at `url`, restoring it if need be.
pub fn start(
    url: &str,
    settings: Settings,
    open: impl FnOnce() -> Result<Store, crate::Error>,
) -> Result<(Store, Arc<Owner>)> {
    let storage = Storage::open(url)?;
    if let Some(directory) = &storage.directory {
        let (path, data) = (&directory.path, &settings.data);
        if directory.is_inside(data) {
            return Err(Error::Url(format!(
                "the archive {path:?} would be lost with the data directory {data:?}, which it is \
                 in; put it on another disk"
            )));
        }
        // A directory that was there before may be on a volume that is not mounted.
        if !state_file::names(data, &path.display().to_string()) {
            let failed = |cause| Error::Url(format!("cannot create the archive {path:?}: {cause}"));
            directory.create().map_err(failed)?;
        }
    }
    let Settings { every, keep, .. } = settings;
    let clock = Arc::new(SystemClock(Instant::now()));
    let (store, owner) = Owner::start(Chain::new(Arc::new(storage)), clock, settings, open)?;

    let retain_every = (keep / 8).clamp(SECOND, TEN_MINUTES);
    let tasks = [
        (Task::Shipping, every, MAX_BACKOFF),
        (Task::Checking, SECOND, SECOND),
        (Task::Snapshots, SECOND, TEN_MINUTES),
        (Task::Retention, retain_every, retain_every),
    ];
    for (task, period, max_backoff) in tasks {
        let owner = owner.clone();
        thread::Builder::new()
            .name(format!("{task:?}").to_lowercase())
            .spawn(move || repeat(&owner, task, period, max_backoff))
            .map_err(|cause| Error::Storage(format!("cannot start a thread: {cause}")))?;
    }
    Ok((store, owner))
}

fn repeat(owner: &Owner, task: Task, period: Duration, max_backoff: Duration) {
    let mut backoff = Backoff::up_to(max_backoff);
    while !owner.lease.has_ended() {
        let began = Instant::now();
        match owner.step(task) {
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
