//! Deleting what no restore within `--archive-keep` needs.
//!
//! It takes two steps. First an object of the chain names a newer snapshot as the oldest. Only then
//! is anything before that snapshot deleted. So the chain always has one whole path to a restore,
//! readers can tell retention from damage, and a replaced owner that goes on deleting does no harm.
//!
//! A full bucket takes no such object. So while uploads fail, what has expired is deleted first, and
//! the chain says so as soon as it can.

use std::collections::HashSet;
use std::time::Duration;

use super::candidate::Candidate;
use super::{Owner, Task};
use crate::archive::bucket::{SMALL_REQUESTS, pipeline};
use crate::archive::error::{Error, Result};
use crate::archive::object::{self, Header, Kind, Snapshot};
use crate::archive::snapshot::{self, parts_in};

impl Owner {
    pub(super) fn retain(&self) -> Result<()> {
        let deleted = self.delete_expired(self.lease.is_failing(Task::Shipping));
        self.head().map_or(Ok(()), |head| self.require_restorable(&head)).and(deleted)
    }

    pub(super) fn delete_expired(&self, uploads_fail: bool) -> Result<()> {
        let Some(head) = self.head() else { return Ok(()) };
        let (needed, is_gone) =
            self.candidate.oldest_needed(&head, self.candidate.settings.keep)?;
        let last = if uploads_fail { needed.after } else { head.oldest.after };
        let mut progress = self.progress.lock();
        progress.oldest_is_gone = is_gone || last > head.oldest.after;
        progress.new_oldest = Some(needed);
        let done = progress.deleted_through;
        drop(progress);
        if last > done.unwrap_or(0) {
            self.candidate.delete_through(last, done)?;
            self.progress.lock().deleted_through = Some(last);
        }
        Ok(())
    }

    /// Someone else's deletes, such as a bucket's lifecycle rule, must not go unseen until a restore.
    fn require_restorable(&self, head: &Header) -> Result<()> {
        let (chain, snapshot) = (&self.candidate.chain, &head.snapshot);
        let log = chain.numbers(snapshot.after + 1..u64::MAX)?.into_iter().map(object::name);
        let present: HashSet<_> =
            log.chain(parts_in(&*chain.bucket, &snapshot.folder())?).collect();
        let log = (snapshot.after + 1..=head.number).map(object::name);
        match snapshot.part_names().chain(log).find(|name| !present.contains(name)) {
            Some(name) => {
                self.progress.lock().lost_snapshot = Some(snapshot.after);
                Err(Error::Missing(name))
            }
            None => Ok(()),
        }
    }
}

impl Candidate {
    /// Deletes what has expired, in case an upload failed because the bucket is full. Its own
    /// `--archive-keep` counts only if it continues the owner of `head`.
    pub(super) fn free_room(&self, head: &Header) {
        self.go_on_from(head);
        let keep = match self.state_file().is_ok_and(|file| file.restarts_in_place(head)) {
            true => self.settings.keep,
            false => Duration::from_millis(head.keep_ms.unwrap_or(u64::MAX)),
        };
        if let Ok((needed, _)) = self.oldest_needed(head, keep)
            && needed.after > head.oldest.after
        {
            let _ = self.delete_through(needed.after, None);
        }
    }

    /// The oldest snapshot to keep, and whether the one that `head` keeps is gone already.
    fn oldest_needed(&self, head: &Header, keep: Duration) -> Result<(Snapshot, bool)> {
        let present = self.chain.oldest_present(head)?;
        // One from the future has the time of day of release 1.1.0's wrong clock.
        let is_old = |it: &Snapshot| {
            let age_ms = self.age_ms().checked_sub(it.age_ms);
            age_ms.is_none_or(|it| u128::from(it) >= keep.as_millis())
        };
        let found = self.chain.find_snapshot(head, |it| it.after <= present.after || is_old(it))?;
        let is_gone = present != head.oldest;
        Ok((found.unwrap_or(present), is_gone))
    }

    /// Deletes the snapshots before number `last`, and the log up to it, or only that after `done`.
    fn delete_through(&self, last: u64, done: Option<u64>) -> Result<()> {
        let chain = &self.chain;
        for (_, folder) in snapshot::folders(&*chain.bucket)?.iter().filter(|it| it.0 < last) {
            self.delete_folder(folder)?;
        }
        let numbers = match done {
            Some(done) => (done + 1..=last).collect(),
            None => chain.numbers(1..last + 1)?,
        };
        for numbers in numbers.chunks(SMALL_REQUESTS) {
            let headers = numbers.iter().map(|number| chain.find_header(*number));
            let mut deletes = Vec::new();
            for header in pipeline(headers, SMALL_REQUESTS) {
                match header {
                    Ok(Some(Header { kind: Kind::Log | Kind::Gap, number, .. })) => {
                        deletes.push(chain.bucket.delete(&object::name(number)));
                    }
                    // Without its fence, an owner that wakes would win that number. An object that
                    // cannot be read may be one.
                    Ok(_) | Err(Error::Damaged { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            deletes.into_iter().try_for_each(|answer| answer())?;
        }
        Ok(())
    }

    pub(super) fn delete_folder(&self, folder: &str) -> Result<()> {
        let bucket = &*self.chain.bucket;
        let deletes = parts_in(bucket, folder)?.into_iter().map(|name| bucket.delete(&name));
        pipeline(deletes, SMALL_REQUESTS).collect()
    }
}
