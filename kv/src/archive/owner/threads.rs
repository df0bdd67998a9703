//! The owner in a real server: on real storage, by the real clock, with a thread for each task, so
//! that a long snapshot delays no frame and a stuck upload no check.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crate::Store;
use crate::shipping::EmptyDirectory;

use super::messages::BEAT_EVERY;
use super::shipping::MAX_BACKOFF;
use super::state_file::StateFile;
use super::successor::unmarked;
use super::{Following, Open, Owner, Settings, Task};
use crate::archive::chain::Chain;
use crate::archive::clock::{Backoff, SystemClock};
use crate::archive::directory::Directory;
use crate::archive::error::{Error, Result};
use crate::archive::storage::Storage;

const SECOND: Duration = Duration::from_secs(1);
const TEN_MINUTES: Duration = Duration::from_secs(600);

/// Makes the store that `open` gives the owner of the archive at `url`, restoring it if need be. A
/// standby waits here for its turn, and calls `tell` after each look at the archive.
pub fn start(
    url: &str,
    settings: Settings,
    open: Open,
    tell: impl Fn(Following),
) -> Result<(Store, Arc<Owner>)> {
    assert!(settings.wait || settings.failover_after.is_none(), "a failover loses no write");
    let storage = Storage::open(url)?;
    if let Some(directory) = &storage.directory {
        prepare(directory, &settings)?;
    }
    let Settings { every, keep, .. } = settings;
    let clock = Arc::new(SystemClock(Instant::now()));
    let chain = Chain::new(Arc::new(storage));
    let (store, owner) = Owner::start(chain, clock, settings, open, tell)?;

    let retain_every = (keep / 8).clamp(SECOND, TEN_MINUTES);
    let tasks = [
        (Task::Shipping, every, MAX_BACKOFF),
        (Task::Checking, SECOND, SECOND),
        (Task::Snapshots, SECOND, TEN_MINUTES),
        (Task::Retention, retain_every, retain_every),
        (Task::Heartbeat, BEAT_EVERY, BEAT_EVERY),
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

fn prepare(directory: &Directory, settings: &Settings) -> Result<()> {
    let (path, data) = (&directory.path, &settings.data);
    if directory.is_inside(data) {
        return Err(Error::Url(format!(
            "the archive {path:?} would be lost with the data directory {data:?}, which it is in; \
             put it on another disk"
        )));
    }
    if settings.wait {
        directory.require_fresh_lookups()?;
    }
    // A directory that should be there already may be on a volume that is not mounted.
    let url = path.display().to_string();
    let is_known = StateFile::open(data, &url).is_ok_and(|file| file.read().is_some());
    let would_restore = settings.restore || settings.failover_after.is_some();
    if is_known || path.exists() {
        Ok(())
    } else if would_restore && EmptyDirectory::check(data).is_ok() {
        Err(unmarked(&url))
    } else {
        directory.create()
    }
}

fn repeat(owner: &Owner, task: Task, period: Duration, max_backoff: Duration) {
    let mut backoff = Backoff::up_to(max_backoff);
    while !owner.lease.has_ended() {
        let began = Instant::now();
        let pause = match owner.step(task) {
            Ok(is_due) => {
                backoff = Backoff::up_to(max_backoff);
                if is_due { Duration::ZERO } else { period.saturating_sub(began.elapsed()) }
            }
            Err(_) => backoff.next(),
        };
        match task {
            // A handover must not wait for a long `--archive-every`.
            Task::Shipping => {
                let pause = if owner.may_answer().is_ok() { pause } else { pause.min(SECOND) };
                owner.shipping_due.wait_for(&mut owner.progress.lock(), pause);
            }
            _ => thread::sleep(pause),
        }
    }
}
