//! Looking for a successor's fence, which an idle owner would otherwise never meet.

use std::time::Duration;

use super::claim::KNOCK;
use super::start::CURE;
use super::{Job, Owner};
use crate::archive::error::{Error, Result};

/// How long uploads pause for a taker.
const YIELD: Duration = Duration::from_secs(2);
const MAX_KNOCK_BYTES: u64 = 64;

impl Owner {
    /// Confirms that this process was the owner when the call began, or finds that it is fenced.
    pub(super) fn check(&self) -> Result<()> {
        let sent_at = self.claimant.clock.now();
        let Some(head) = self.head() else { return Ok(()) };
        // An upload that has had no answer may have succeeded, and then a fence would follow it. Its
        // own number proves nothing, since the successor's retention may have deleted it again.
        let numbers = head.number + 1..=self.progress.lock().attempted + 1;
        let answers: Vec<_> = numbers.map(|it| self.claimant.chain.find_header(it)).collect();
        for answer in answers {
            if let Some(found) = answer()?
                && found.owner != self.claimant.name
                && self.head().is_some_and(|head| head.number < found.number)
            {
                return Err(self.taken_over());
            }
        }
        // While a commit is stuck its writers must be told, and the store's clock stands still.
        if !self.standing.is_failing(Job::Shipping) {
            self.standing.confirm(sent_at);
        }
        if std::mem::replace(&mut self.progress.lock().checked_number, head.number) < head.number {
            self.listen_for_knock()?;
        }
        Ok(())
    }

    pub(super) fn taken_over(&self) -> Error {
        let (url, data) = (self.claimant.chain.bucket.url(), &self.settings.data);
        let cause = format!("another server has taken {url} over from {data:?}; {CURE}");
        self.fence(&cause);
        Error::NotOwner(cause)
    }

    fn listen_for_knock(&self) -> Result<()> {
        let knock =
            self.claimant.chain.bucket.get(KNOCK, 0..MAX_KNOCK_BYTES)()?.unwrap_or_default();
        let mut progress = self.progress.lock();
        if knock.starts_with(self.claimant.name.as_bytes()) && knock != progress.knock {
            tracing::warn!("another server is taking the archive over");
            (progress.knock, progress.yield_until) =
                (knock, self.claimant.clock.now().steady + YIELD);
        }
        Ok(())
    }
}
