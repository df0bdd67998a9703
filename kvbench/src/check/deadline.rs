//! Time, as far as clients can know it.
//!
//! The server reads its clock somewhere between a call and its answer. So the end of a lease or a
//! claim is known only to lie in an interval, within which the model accepts both answers. A slow
//! machine widens the intervals, and never causes a violation.

use std::time::Duration;

/// The server rounds its times to milliseconds.
const ROUNDING_NS: i64 = 2_000_000;

/// When a request was called and answered, and by when its server had started.
#[derive(Debug, Clone, Copy, serde::Serialize)]
pub(super) struct Span {
    pub(super) started_ns: i64,
    pub(super) call_ns: i64,
    /// Without an answer, when the server was known to be dead or replaced.
    pub(super) return_ns: i64,
}

impl Span {
    pub(super) fn of_start(self) -> Self {
        Self { call_ns: 0, return_ns: self.started_ns, ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Deadline {
    earliest_ns: i64,
    latest_ns: i64,
}

impl Deadline {
    /// `time` after some moment of `span`.
    pub(super) fn after(time: Duration, span: Span) -> Self {
        let time_ns = time.as_nanos() as i64;
        Self {
            earliest_ns: span.call_ns + time_ns - ROUNDING_NS,
            latest_ns: span.return_ns.saturating_add(time_ns + ROUNDING_NS),
        }
    }

    pub(super) fn or_later(self, other: Self) -> Self {
        Self {
            earliest_ns: self.earliest_ns.max(other.earliest_ns),
            latest_ns: self.latest_ns.max(other.latest_ns),
        }
    }

    pub(super) fn may_have_passed(self, span: Span) -> bool {
        self.earliest_ns <= span.return_ns
    }

    pub(super) fn has_passed(self, span: Span) -> bool {
        self.latest_ns < span.call_ns
    }
}
