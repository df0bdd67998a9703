//! The sequential specification of one lock, and of the leases that hold it.
//!
//! The lock is a key that is put under a lease, only if it is absent. It is free again when it is
//! deleted, or its lease is revoked or expires. Nobody asks for an expiry, so one may come before
//! any request that ends after the lease's earliest [`Deadline`]. A second holder at any other time
//! is a violation.

use std::collections::BTreeMap;

use super::deadline::{Deadline, Span};
use super::history::{Answer, LEASE_TTL, LockRequest};

#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Lock {
    leases: BTreeMap<u64, Deadline>,
    /// Its lease, and its version unless the answer was lost.
    holder: Option<(u64, Option<u64>)>,
}

impl Lock {
    /// Every way in which a request may end, if it takes `version` when it writes.
    pub(super) fn outcomes(
        &self,
        request: LockRequest,
        version: Option<u64>,
        span: Span,
    ) -> Vec<(Self, Answer)> {
        let mut states = vec![self.clone()];
        if let Some((lease, _)) = self.holder
            && self.leases[&lease].may_have_passed(span)
        {
            states.push(self.clone());
            states[1].end(lease);
        }
        let mut outcomes = Vec::new();
        for mut state in states {
            if let Some(lease) = request.lease() {
                let deadline = state.leases.get(&lease);
                // This refusal does not end the lease: a restart may come before its end is logged.
                if deadline.is_none_or(|it| it.may_have_passed(span)) {
                    outcomes.push((state.clone(), Answer::NoLease));
                }
                // A start gives every lease its full time again.
                let fresh = Deadline::after(LEASE_TTL, span.of_start());
                if deadline.is_none_or(|it| it.has_passed(span) && fresh.has_passed(span)) {
                    // An acquisition has two reasons to fail, and may give either.
                    if matches!(request, LockRequest::Acquire { .. }) && state.holder.is_some() {
                        outcomes.push((state, Answer::Refused));
                    }
                    continue;
                }
            }
            let answer = state.execute(request, version, span);
            outcomes.push((state, answer));
        }
        outcomes
    }

    /// Carries out a request whose lease, if it names one, is alive.
    fn execute(&mut self, request: LockRequest, version: Option<u64>, span: Span) -> Answer {
        let deadline = Deadline::after(LEASE_TTL, span);
        match request {
            LockRequest::Grant => {
                // Nobody can use a lease whose id was lost.
                self.leases.extend(version.map(|id| (id, deadline)));
                Answer::Stored { version: version.unwrap_or_default() }
            }
            LockRequest::Renew { lease } => {
                self.leases.entry(lease).and_modify(|old| *old = old.or_later(deadline));
                Answer::Done
            }
            LockRequest::Revoke { lease } => {
                self.end(lease);
                Answer::Done
            }
            LockRequest::Acquire { .. } if self.holder.is_some() => Answer::Refused,
            LockRequest::Acquire { lease, .. } => {
                self.holder = Some((lease, version));
                Answer::Stored { version: version.unwrap_or_default() }
            }
            LockRequest::Release { version } => {
                let released = self.holder.take_if(|holder| holder.1 == Some(version));
                if released.is_some() { Answer::Done } else { Answer::Refused }
            }
            LockRequest::Holder => {
                self.holder.map_or(Answer::Absent, |(lease, _)| Answer::Held { lease })
            }
        }
    }

    fn end(&mut self, lease: u64) {
        self.leases.remove(&lease);
        self.holder.take_if(|holder| holder.0 == lease);
    }
}
