//! Deleting what no restore within `--archive-keep` needs.
//!
//! It takes two steps. First an object of the chain names a newer snapshot as the oldest. Only then
//! is anything before that snapshot deleted. So the chain always has one whole path to a restore,
//! readers can tell retention from damage, and a replaced owner that goes on deleting does no harm.

use std::collections::HashSet;

use super::Owner;
use crate::archive::bucket::{SMALL_REQUESTS, pipeline};
use crate::archive::error::{Error, Result};
use crate::archive::object::{self, Header, Kind};
use crate::archive::snapshot;

impl Owner {
    pub(super) fn retain(&self) -> Result<()> {
        let Some(head) = self.head() else { return Ok(()) };
        self.require_restorable(&head)?;
        let keep_ms = u64::try_from(self.settings.keep.as_millis()).unwrap_or(u64::MAX);
        let cutoff_ms = self.candidate.clock.now().wall_ms.saturating_sub(keep_ms);
        let needed = self.candidate.chain.find_snapshot(&head, |it| it.created_ms <= cutoff_ms)?;
        self.progress.lock().new_oldest = needed;
        self.delete_through(head.oldest.after)
    }

    /// Someone else's deletes, such as a bucket's lifecycle rule, must not go unseen until a restore.
    fn require_restorable(&self, head: &Header) -> Result<()> {
        let (chain, snapshot) = (&self.candidate.chain, &head.snapshot);
        let log = chain.numbers(snapshot.after + 1..u64::MAX)?.into_iter().map(object::name);
        let present: HashSet<_> = log.chain(self.parts_in(&snapshot.folder())?).collect();
        let log = (snapshot.after + 1..=head.number).map(object::name);
        match snapshot.part_names().chain(log).find(|name| !present.contains(name)) {
            Some(name) => {
                self.progress.lock().lost_snapshot = Some(snapshot.after);
                Err(Error::Missing(name))
            }
            None => Ok(()),
        }
    }

    fn delete_through(&self, last: u64) -> Result<()> {
        let chain = &self.candidate.chain;
        let deleted_through = self.progress.lock().deleted_through;
        let numbers = match deleted_through {
            _ if last == deleted_through.unwrap_or(0) => return Ok(()),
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
        for (_, folder) in snapshot::folders(&*chain.bucket)?.iter().filter(|it| it.0 < last) {
            self.delete_folder(folder)?;
        }
        self.progress.lock().deleted_through = Some(last);
        Ok(())
    }

    pub(super) fn delete_folder(&self, folder: &str) -> Result<()> {
        let bucket = &self.candidate.chain.bucket;
        let deletes = self.parts_in(folder)?.into_iter().map(|name| bucket.delete(&name));
        pipeline(deletes, SMALL_REQUESTS).collect()
    }

    fn parts_in(&self, folder: &str) -> Result<Vec<String>> {
        let parts = self.candidate.chain.bucket.list(folder, "0".to_owned().."a".to_owned())?;
        Ok(parts.iter().map(|part| format!("{folder}/{part}")).collect())
    }
}
