//! Looking for a successor's fence, which an idle owner would otherwise never meet.

use std::time::Duration;

use super::acquire::TAKEOVER_REQUEST;
use super::clock::Now;
use super::lease::WINDOW;
use super::start::CURE;
use super::{Owner, Task};
use crate::archive::error::{Error, Result};

/// How long uploads pause for a taker.
const YIELD: Duration = Duration::from_secs(2);
const MAX_REQUEST_BYTES: u64 = 64;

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
        if std::mem::replace(&mut self.progress.lock().checked_number, head.number) < head.number {
            self.yield_if_asked()?;
        }
        Ok(())
    }

    /// Renews the right to answer. Clients' leases run only while it lasts, since their holders can
    /// renew them only then.
    fn confirm(&self, sent_at: Now) {
        let left = WINDOW.saturating_sub(self.candidate.clock.now().since(sent_at));
        if self.settings.wait {
            self.reader.take_renewals_for(left);
        }
        self.lease.confirm(sent_at);
    }

    pub(super) fn taken_over(&self) -> Error {
        let (url, data) = (self.candidate.chain.bucket.url(), &self.settings.data);
        let cause = format!("another server has taken {url} over from {data:?}; {CURE}");
        self.fence(&cause);
        Error::NotOwner(cause)
    }

    fn yield_if_asked(&self) -> Result<()> {
        let request = self.candidate.chain.bucket.get(TAKEOVER_REQUEST, 0..MAX_REQUEST_BYTES)()?
            .unwrap_or_default();
        let mut progress = self.progress.lock();
        if request.starts_with(self.candidate.name.as_bytes()) && request != progress.request {
            tracing::warn!("another server is taking the archive over");
            (progress.request, progress.yield_until) =
                (request, self.candidate.clock.now().steady + YIELD);
        }
        Ok(())
    }
}
