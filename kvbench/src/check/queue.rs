//! The sequential specification of one queue.
//!
//! Jobs wait in order of arrival until they are deleted under their current version. A claim takes
//! the first that has no running claim or delay, and on its way makes dead letters of those that have
//! had their attempts. It may find a job free whose [`Deadline`] may have passed, and must find it
//! free if the deadline has. A job is known by its value, which no other has.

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
    /// The end of its claim, or of its delay.
    claim: Option<Deadline>,
    is_dead: bool,
}

impl Queue {
    /// Every way in which a request may end, if it takes `version` when it writes.
    pub(super) fn outcomes(
        &self,
        request: QueueRequest,
        version: Option<u64>,
        span: Span,
    ) -> Vec<(Self, Answer)> {
        let find =
            |job, held| self.0.iter().position(|it| (it.value, it.version) == (job, Some(held)));
        let values = |dead| self.0.iter().filter(move |it| it.is_dead == dead).map(|it| it.value);
        let stored = Answer::Stored { version: version.unwrap_or_default() };
        let mut next = self.clone();
        let answer = match request {
            QueueRequest::Push { job, delay_ms } => {
                let claim = deadline(delay_ms, span);
                next.0.push(Job { value: job, version, attempts: 0, claim, is_dead: false });
                stored
            }
            QueueRequest::Claim { hold_ms, max_attempts } => {
                return self.claim(deadline(hold_ms, span), max_attempts, version, span);
            }
            QueueRequest::Extend { job, version: held, hold_ms } => match find(job, held) {
                Some(index) => {
                    (next.0[index].version, next.0[index].claim) =
                        (version, deadline(hold_ms, span));
                    stored
                }
                None => Answer::Refused,
            },
            QueueRequest::Finish { job, version } => match find(job, version) {
                Some(index) => {
                    next.0.remove(index);
                    Answer::Done
                }
                None => Answer::Refused,
            },
            QueueRequest::List => Answer::Jobs(values(false).collect()),
            QueueRequest::ListDead => Answer::Jobs(values(true).collect()),
        };
        vec![(next, answer)]
    }

    fn claim(
        &self,
        claim: Option<Deadline>,
        max_attempts: Option<u32>,
        version: Option<u64>,
        span: Span,
    ) -> Vec<(Self, Answer)> {
        // Each way in which the claim has found no job so far, with its number of dead letters.
        let (mut outcomes, mut searching) = (Vec::new(), vec![(self.clone(), 0)]);
        for (index, job) in self.0.iter().enumerate().filter(|(_, job)| !job.is_dead) {
            let finding_it_free = match job.claim {
                Some(end) if !end.may_have_passed(span) => continue,
                Some(end) if !end.has_passed(span) => searching.clone(),
                _ => std::mem::take(&mut searching),
            };
            for (mut next, dead) in finding_it_free {
                if max_attempts.is_some_and(|max| job.attempts >= max) {
                    next.0[index] = Job { version: None, claim: None, is_dead: true, ..*job };
                    searching.push((next, dead + 1));
                } else {
                    let attempts = job.attempts + 1;
                    next.0[index] = Job { version, claim, attempts, ..*job };
                    let version = version.unwrap_or_default();
                    outcomes
                        .push((next, Answer::Claimed { job: job.value, version, attempts, dead }));
                }
            }
        }
        let answer = |dead| if dead == 0 { Answer::Absent } else { Answer::OnlyDead(dead) };
        outcomes.extend(searching.into_iter().map(|(next, dead)| (next, answer(dead))));
        outcomes
    }
}

fn deadline(after_ms: u64, span: Span) -> Option<Deadline> {
    (after_ms > 0).then(|| Deadline::after(Duration::from_millis(after_ms), span))
}
