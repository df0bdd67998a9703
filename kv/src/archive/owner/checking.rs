//! Looking for a successor's fence, which an idle owner would otherwise never meet.

use super::lease::WINDOW;
use super::start::CURE;
use super::{NotOwner, Owner, Task};
use crate::archive::clock::Now;
use crate::archive::error::{Error, Result};

impl Owner {
    /// Confirms that this process was the owner when the call began, or finds that it is fenced.
    pub(super) fn check(&self) -> Result<()> {
        let sent_at = self.candidate.clock.now();
        let Some(head) = self.head() else { return Ok(()) };
        // An upload that has had no answer may have succeeded, and then a fence would follow it. Its
        // own number proves nothing, since the successor's retention may have deleted it again.
        let numbers = head.number + 1..=self.progress.lock().attempted + 1;
        let answers: Vec<_> = numbers.map(|it| self.candidate.chain.find_header(it)).collect();
        for answer in answers {
            if let Some(found) = answer()?
                && found.owner != self.candidate.name
                && self.head().is_some_and(|head| head.number < found.number)
            {
                return Err(self.taken_over());
            }
        }
        // While a commit is stuck its writers must be told, and the store's clock stands still.
        if !self.lease.is_failing(Task::Shipping) {
            self.confirm(sent_at);
        }
        Ok(())
    }

    /// Renews the right to answer. Clients' leases run only while it lasts, since their holders can
    /// renew them only then.
    fn confirm(&self, sent_at: Now) {
        let left = WINDOW.saturating_sub(self.candidate.clock.now().since(sent_at));
        if self.candidate.settings.wait && self.may_answer() != Err(NotOwner::Leaving) {
            self.reader.take_renewals_for(left);
        }
        self.lease.confirm(sent_at);
    }

    pub(super) fn taken_over(&self) -> Error {
        let (url, settings) = (self.candidate.chain.bucket.url(), &self.candidate.settings);
        let cure = if settings.failover_after.is_some() { "this one will follow it" } else { CURE };
        let cause = format!("another server has taken {url} over from {:?}; {cure}", settings.data);
        self.fence(&cause);
        Error::NotOwner(cause)
    }
}
