//! The sequential specification: what one group does when its requests come one at a time.
//!
//! It shares no code with the store. It is nondeterministic in two ways: an unanswered write may or
//! may not have happened, and other groups use up versions, so a version is only known to rise.
//! A group that is a [`Lock`] or a [`Queue`] also depends on time.

use super::deadline::Span;
use super::history::{Answer, Condition, KEYS_PER_GROUP, Request, Step, StepResult, Value};
use super::lock::Lock;
use super::queue::Queue;

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Group {
    keys: [Option<(Value, Version)>; KEYS_PER_GROUP],
    first: u64,
    log: Vec<Value>,
    lock: Lock,
    queue: Queue,
    /// The highest version that has been seen here.
    newest: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Version {
    Known(u64),
    /// Of a write whose answer was lost, until some other answer reveals it.
    Above(u64),
}

impl Group {
    /// Every state that the group may be in after this exchange; none if it cannot have happened.
    pub(super) fn after(&self, request: &Request, answer: &Answer, span: Span) -> Vec<Self> {
        if !matches!(request, Request::Lock(_) | Request::Queue(_)) {
            return self.after_keys_or_log(request, answer);
        }
        let version = match *answer {
            Answer::Stored { version } | Answer::Claimed { version, .. } => Some(version),
            _ => None,
        };
        if version.is_some_and(|version| version <= self.newest) {
            return Vec::new();
        }
        let unknown = *answer == Answer::Unknown;
        let outcomes = self.outcomes(request, version, span).into_iter();
        let fitting = outcomes.filter(|(_, expected)| unknown || expected == answer);
        let newest = version.unwrap_or(self.newest);
        let states = fitting.map(|(next, _)| Self { newest, ..next });
        states.chain(unknown.then(|| self.clone())).collect()
    }

    /// Every way in which a request may end, if it takes `version` when it writes.
    pub(super) fn outcomes(
        &self,
        request: &Request,
        version: Option<u64>,
        span: Span,
    ) -> Vec<(Self, Answer)> {
        match *request {
            Request::Lock(request) => (self.lock.outcomes(request, version, span).into_iter())
                .map(|(lock, answer)| (Self { lock, ..Self::default() }, answer))
                .collect(),
            Request::Queue(request) => (self.queue.outcomes(request, version, span).into_iter())
                .map(|(queue, answer)| (Self { queue, ..Self::default() }, answer))
                .collect(),
            _ => {
                let mut next = self.clone();
                let answer = next
                    .execute(request, version.map_or(Version::Above(self.newest), Version::Known));
                vec![(next, answer)]
            }
        }
    }

    fn after_keys_or_log(&self, request: &Request, answer: &Answer) -> Vec<Self> {
        let mut next = self.clone();
        let mut version = Version::Above(self.newest);
        match *answer {
            Answer::Unknown => {
                next.execute(request, version);
                return vec![self.clone(), next];
            }
            Answer::Stored { version: taken } | Answer::Committed { version: taken, .. } => {
                version = Version::Known(taken);
                next.newest = taken;
            }
            Answer::Found { version: seen, .. }
            | Answer::ConditionFailed { version: Some(seen) } => next.reveal(request, seen),
            _ => {}
        }
        let expected = next.execute(request, version);
        // A transaction that changes nothing reports the version that it read at.
        let took_version = matches!(answer, Answer::Stored { .. } | Answer::Committed { .. })
            && (next.keys != self.keys || next.log != self.log);
        let rises = next.newest >= self.newest + u64::from(took_version);
        if expected == *answer && rises { vec![next] } else { Vec::new() }
    }

    /// Learns a key's hidden version from an answer, if the key can have that one.
    fn reveal(&mut self, request: &Request, seen: u64) {
        if let Some(key) = request.key()
            && let Some((_, version)) = &mut self.keys[key]
            && matches!(*version, Version::Above(floor) if seen > floor)
        {
            *version = Version::Known(seen);
            self.newest = self.newest.max(seen);
        }
    }

    /// Carries out a request, which takes `version` if it writes.
    fn execute(&mut self, request: &Request, version: Version) -> Answer {
        match *request {
            Request::Get { key } => self.keys[key].map_or(Answer::Absent, |(value, version)| {
                Answer::Found { value, version: version.number() }
            }),
            Request::Delete { key, .. } if self.keys[key].is_none() => Answer::Absent,
            Request::Put { key, only_if: Some(condition), .. } if !self.holds(key, condition) => {
                self.condition_failed(key)
            }
            Request::Delete { key, if_version: Some(wanted) }
                if !self.holds(key, Condition::Version(wanted)) =>
            {
                self.condition_failed(key)
            }
            Request::Put { key, value, .. } => {
                self.keys[key] = Some((value, version));
                Answer::Stored { version: version.number() }
            }
            Request::Delete { key, .. } => Answer::Deleted(self.delete(key)),
            Request::Txn { ref checks, ref steps } => self.transact(checks, steps, version),
            Request::Head => match self.head().zip(self.log.last()) {
                Some((seqno, &value)) => Answer::Head { seqno, value },
                None => Answer::Absent,
            },
            Request::Scan => {
                let entries = (self.first..).zip(self.log.iter().copied()).collect();
                Answer::Entries { first: self.first, entries }
            }
            Request::Append { seqno, value } => match self.append(seqno, value) {
                Ok(()) => Answer::Appended,
                Err(conflict) => conflict,
            },
            Request::Truncate { below } => match self.head() {
                None => Answer::Absent,
                Some(head) if below > head => Answer::Conflict { head: Some(head) },
                Some(_) => {
                    let count = below.saturating_sub(self.first);
                    self.log.drain(..count as usize);
                    self.first += count;
                    Answer::Deleted(count)
                }
            },
            Request::Lock(_) | Request::Queue(_) => unreachable!("these have several outcomes"),
        }
    }

    fn transact(
        &mut self,
        checks: &[(usize, Condition)],
        steps: &[Step],
        version: Version,
    ) -> Answer {
        if let Some(check) = checks.iter().position(|&(key, wanted)| !self.holds(key, wanted)) {
            return Answer::CheckFailed { check };
        }
        let mut draft = self.clone();
        match steps.iter().map(|&step| draft.step(step, version)).collect() {
            Ok(results) => {
                *self = draft;
                Answer::Committed { version: version.number(), results }
            }
            Err(conflict) => conflict,
        }
    }

    fn step(&mut self, step: Step, version: Version) -> Result<StepResult, Answer> {
        Ok(match step {
            Step::Get { key } => StepResult::Value(self.keys[key].map(|(value, _)| value)),
            Step::Put { key, value } => {
                StepResult::Created(self.keys[key].replace((value, version)).is_none())
            }
            Step::Delete { key } => StepResult::Deleted(self.delete(key)),
            Step::DeleteAll => {
                StepResult::Deleted((0..KEYS_PER_GROUP).map(|key| self.delete(key)).sum())
            }
            Step::Increment { key } => {
                let sum = self.keys[key].map_or(0, |(value, _)| value) + 1;
                self.keys[key] = Some((sum, version));
                StepResult::Value(Some(sum))
            }
            Step::Append { seqno, value } => {
                self.append(seqno, value).map(|()| StepResult::Appended)?
            }
        })
    }

    /// A client names only versions that it has been told, so never one that is still hidden.
    fn holds(&self, key: usize, condition: Condition) -> bool {
        let version = self.keys[key].map(|(_, version)| version);
        match condition {
            Condition::Absent => version.is_none(),
            Condition::Version(wanted) => version == Some(Version::Known(wanted)),
        }
    }

    fn condition_failed(&self, key: usize) -> Answer {
        Answer::ConditionFailed { version: self.keys[key].map(|(_, version)| version.number()) }
    }

    fn delete(&mut self, key: usize) -> u64 {
        self.keys[key].take().is_some().into()
    }

    fn head(&self) -> Option<u64> {
        (self.first + self.log.len() as u64).checked_sub(1)
    }

    fn append(&mut self, seqno: u64, value: Value) -> Result<(), Answer> {
        if seqno != self.first + self.log.len() as u64 {
            return Err(Answer::Conflict { head: self.head() });
        }
        self.log.push(value);
        Ok(())
    }
}

impl Version {
    /// For a hidden one, a number that no version reaches, so that no answer matches it.
    fn number(self) -> u64 {
        match self {
            Self::Known(number) => number,
            Self::Above(_) => u64::MAX,
        }
    }
}
