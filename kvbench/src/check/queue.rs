//! The sequential specification of one queue.
//!
//! Jobs wait in order of arrival until they are deleted under their current version. A claim takes
//! the first that has no running claim. It may take one whose [`Deadline`] may have passed, and must
//! not skip one whose deadline has. A job is known by its value, which no other has.

use std::time::Duration;

use super::deadline::{Deadline, Span};
use super::history::{Answer, QueueRequest, Value};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Queue(Vec<Job>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Job {
    value: Value,
    /// Unless the answer was lost.
    version: Option<u64>,
    attempts: u32,
    claim: Option<Deadline>,
}

impl Queue {
    /// Every way in which a request may end, if it takes `version` when it writes.
    pub(super) fn outcomes(
        &self,
        request: QueueRequest,
        version: Option<u64>,
        span: Span,
    ) -> Vec<(Self, Answer)> {
        let claim = |index: usize, hold_ms: u64, attempts: u32| {
            let mut next = self.clone();
            let job = &mut next.0[index];
            job.version = version;
            job.attempts += attempts;
            job.claim =
                (hold_ms > 0).then(|| Deadline::after(Duration::from_millis(hold_ms), span));
            let (job, attempts) = (job.value, job.attempts);
            (next, Answer::Claimed { job, version: version.unwrap_or_default(), attempts })
        };
        let find =
            |job, held| self.0.iter().position(|it| (it.value, it.version) == (job, Some(held)));
        let stored = Answer::Stored { version: version.unwrap_or_default() };
        let mut next = self.clone();
        let answer = match request {
            QueueRequest::Push { job } => {
                next.0.push(Job { value: job, version, attempts: 0, claim: None });
                stored
            }
            QueueRequest::Claim { hold_ms } => {
                let mut outcomes = Vec::new();
                for (index, job) in self.0.iter().enumerate() {
                    if job.claim.is_none_or(|it| it.may_have_passed(span)) {
                        outcomes.push(claim(index, hold_ms, 1));
                    }
                    if job.claim.is_none_or(|it| it.has_passed(span)) {
                        return outcomes;
                    }
                }
                outcomes.push((next, Answer::Absent));
                return outcomes;
            }
            QueueRequest::Extend { job, version, hold_ms } => match find(job, version) {
                Some(index) => return vec![(claim(index, hold_ms, 0).0, stored)],
                None => Answer::Refused,
            },
            QueueRequest::Finish { job, version } => match find(job, version) {
                Some(index) => {
                    next.0.remove(index);
                    Answer::Done
                }
                None => Answer::Refused,
            },
            QueueRequest::List => Answer::Jobs(self.0.iter().map(|job| job.value).collect()),
        };
        vec![(next, answer)]
    }
}
