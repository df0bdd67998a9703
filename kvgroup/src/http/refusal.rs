//! Errors on their way to a client, as RFC 9457 problems.
//!
//! The store and the service fail with plain errors. This is the one place that gives each its status
//! and its wording.

use std::fmt::Display;

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use kv::{OpFailure, ReadError, Version, WriteError};

use super::{answer, fencing};
use crate::service::{Denied, Error, Exhausted, LeaseError, Level};
use kv::wire::{Outcome, Problem, ProblemKind};

/// A problem with the headers that go with it. Its detail names the cause and the cure.
pub(crate) struct Refusal(Box<(Problem, Vec<(HeaderName, HeaderValue)>)>);

impl Refusal {
    pub(crate) fn new(kind: ProblemKind, detail: impl Display) -> Self {
        let (status, title) = kind.status_and_title();
        let problem = Problem {
            kind,
            title: title.to_owned(),
            status,
            detail: detail.to_string(),
            outcome: matches!(status, 503 | 507).then_some(Outcome::NotApplied),
            current_version: None,
            head: None,
            oldest_version: None,
            check: None,
            op: None,
        };
        Self(Box::new((problem, Vec::new())))
    }

    pub(crate) fn invalid(detail: impl Display) -> Self {
        Self::new(ProblemKind::InvalidRequest, detail)
    }

    pub(crate) fn overloaded(cause: &str) -> Self {
        Self::new(ProblemKind::Overloaded, format_args!("{cause}; try again shortly"))
            .header(RETRY_AFTER, HeaderValue::from_static("1"))
    }

    pub(crate) fn condition_failed(current: Option<Version>) -> Self {
        let detail = match current {
            Some(version) => format!(
                "the condition does not hold: the key exists, at version {version}; read it, and \
                 compare its tag or its exact bytes with what the request expects"
            ),
            None => "the condition does not hold: the key does not exist; to ask for that, use \
                     If-None-Match: * or a check with \"exists\":false"
                .to_owned(),
        };
        Self::unmet(detail, current)
    }

    /// The usual advice, to read the key's tag, would have a worker take over another's claim.
    pub(crate) fn stale_claim(current: Version) -> Self {
        let detail = "this claim is stale: the job has been put, claimed or extended since; send \
                      the version of your last extension, or else leave the job to others";
        Self::unmet(detail, Some(current)).etag(current)
    }

    fn unmet(detail: impl Display, current: Option<Version>) -> Self {
        Self::new(ProblemKind::ConditionFailed, detail)
            .with(|problem| problem.current_version = Some(current.map(Version::get)))
    }

    pub(crate) fn history_gone(detail: impl Display, oldest: Version) -> Self {
        Self::new(ProblemKind::HistoryGone, detail)
            .with(|it| it.oldest_version = Some(oldest.get()))
    }

    /// For a transaction, which is also told which of its checks or ops failed.
    pub(crate) fn of_transaction(error: Error) -> Self {
        match error {
            Error::Write(WriteError::ConditionFailed { check, current, .. }) => {
                Self::condition_failed(current).with(|problem| {
                    problem.detail = format!("checks[{check}]: {}", problem.detail);
                    problem.check = Some(check);
                })
            }
            Error::Write(WriteError::OpFailed { op, .. })
            | Error::Lease { op: Some(op), .. }
            | Error::TouchesTooMuch { op, .. } => Self::from(error).at_op(op),
            _ => error.into(),
        }
    }

    fn of_op(failure: OpFailure) -> Self {
        let refuse = |kind, cure| Self::new(kind, format!("{failure}; {cure}"));
        match failure {
            OpFailure::NotNext(head) => {
                refuse(ProblemKind::ExpectationMismatch, "read the head and try again")
                    .with(|problem| problem.head = Some(head))
            }
            OpFailure::PastHead(head) => {
                refuse(ProblemKind::TruncatePastHead, "pass at most that as below")
                    .with(|problem| problem.head = Some(Some(head)))
            }
            OpFailure::LogNotFound => refuse(ProblemKind::LogNotFound, "entry 0 creates it"),
            OpFailure::LogClosed => {
                refuse(ProblemKind::LogClosed, "to use its name again, DELETE it with forget=true")
            }
            OpFailure::LeaseNotFound(id) => LeaseError::NotFound(id).into(),
            OpFailure::LeaseFull => refuse(ProblemKind::OperationFailed, "use another lease"),
            OpFailure::InvalidKey(_) => refuse(ProblemKind::InvalidKey, "use another prefix"),
            _ => refuse(ProblemKind::OperationFailed, "nothing was changed"),
        }
    }

    pub(crate) fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.0.1.push((name, value));
        self
    }

    /// Tells the client not to use this connection again.
    pub(crate) fn closing(self) -> Self {
        self.header(axum::http::header::CONNECTION, HeaderValue::from_static("close"))
    }

    pub(crate) fn outcome(self, outcome: Outcome) -> Self {
        self.with(|problem| problem.outcome = Some(outcome))
    }

    pub(crate) fn etag(self, version: Version) -> Self {
        self.header(axum::http::header::ETAG, answer::etag(version))
    }

    /// Says which op of a transaction failed.
    fn at_op(self, op: usize) -> Self {
        self.with(|problem| {
            problem.detail = format!("ops[{op}]: {}", problem.detail);
            problem.op = Some(op);
            // A 404 would say that the route is missing.
            if problem.status == 404 {
                problem.status = 409;
            }
        })
    }

    /// Adds advice to the detail.
    pub(crate) fn hint(self, hint: impl Display) -> Self {
        self.with(|problem| problem.detail = format!("{}; {hint}", problem.detail))
    }

    pub(crate) fn problem(&self) -> &Problem {
        &self.0.0
    }

    fn with(mut self, edit: impl FnOnce(&mut Problem)) -> Self {
        edit(&mut self.0.0);
        self
    }

    pub(crate) fn into_response(self) -> Response {
        let (problem, more_headers) = *self.0;
        let mut response = answer::typed("application/problem+json", answer::json_line(&problem));
        *response.status_mut() = StatusCode::from_u16(problem.status).expect("a known status");
        for (name, value) in more_headers {
            response.headers_mut().append(name, value);
        }
        response
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        match error {
            Error::Denied(denied) => denied.into(),
            Error::Overloaded(cause) => Self::overloaded(cause),
            Error::Stopping(outcome) => {
                let detail = "the server is shutting down; try again once it is back";
                Self::new(ProblemKind::StoreUnavailable, detail).outcome(outcome)
            }
            Error::NotOwner(not_owner, outcome) => fencing::refusal(not_owner, outcome),
            Error::Read(error) => error.into(),
            Error::Skipped { next, oldest } => {
                let detail = format!("a takeover skipped that version; the next one is {next}");
                Self::history_gone(detail, oldest)
            }
            Error::LogPastGone(start) => {
                let detail = format!(
                    "this log's past goes back only to version {start}, since it ends at a \
                     truncation and is kept only in memory; ask for that one or a later one"
                );
                Self::history_gone(detail, start)
            }
            Error::Write(error) => error.into(),
            Error::Lease { error, .. } => error.into(),
            Error::TouchesTooMuch { max_bytes, .. } => {
                let detail = format!(
                    "one transaction may touch at most {max_bytes} bytes of values, and never \
                     over 64 MiB; split it, or raise --queue-memory"
                );
                Self::new(ProblemKind::OperationFailed, detail)
            }
            Error::TooLargeToWait => Self::new(
                ProblemKind::TooLarge,
                "a write that waits may have at most 64 KiB; store the rest in another key",
            ),
            Error::LockHeld(current) => {
                let detail =
                    "the wait ended while the key was held or others were ahead; ask again";
                current.into_iter().fold(Self::unmet(detail, current), Self::etag)
            }
            Error::Maintenance(error) if error.is_disk_full() => {
                Self::new(ProblemKind::StoreFull, format_args!("{error}; free some space"))
            }
            Error::Maintenance(error) => Self::new(ProblemKind::StoreUnavailable, error),
        }
    }
}

impl From<WriteError> for Refusal {
    fn from(error: WriteError) -> Self {
        let unavailable =
            |cure| Self::new(ProblemKind::StoreUnavailable, format!("{error}; {cure}"));
        let full = |cure| Self::new(ProblemKind::StoreFull, format!("{error}; {cure}"));
        match error {
            WriteError::ConditionFailed { current: Some(version), .. } => {
                Self::condition_failed(Some(version)).etag(version)
            }
            WriteError::ConditionFailed { current: None, .. } => Self::condition_failed(None),
            WriteError::OpFailed { failure, .. } => Self::of_op(failure),
            WriteError::IdempotencyMismatch => {
                let detail = format!("{error}; use a new Idempotency-Key for each request");
                Self::new(ProblemKind::IdempotencyMismatch, detail)
            }
            WriteError::Forgotten => {
                let detail = format!(
                    "{error}; look whether it is there, and raise --idempotency-memory to keep \
                     answers for longer"
                );
                Self::new(ProblemKind::RetryTooOld, detail)
                    .with(|problem| problem.outcome = Some(Outcome::Unknown))
            }
            WriteError::MemoryFull => full("delete keys, or restart with a larger --max-memory"),
            WriteError::DiskFull => {
                full("delete keys or free some space, and writes resume by themselves")
            }
            WriteError::OutcomeUnknown(_) => {
                unavailable("check the disk, restart the server, and look whether it is there")
                    .with(|problem| problem.outcome = Some(Outcome::Unknown))
            }
            _ => unavailable(
                "remove that cause, and restart the server only if /healthz says failed",
            ),
        }
    }
}

impl From<ReadError> for Refusal {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::Gone(oldest) => {
                Self::history_gone(format_args!("{error}; ask for that one or a later one"), oldest)
            }
            ReadError::LogDeleted => {
                let detail = format!("{error}; a new log of that name starts again at entry 0");
                Self::new(ProblemKind::LogDeleted, detail)
            }
            _ => Self::invalid(format_args!("at is in the future: {error}")),
        }
    }
}

impl From<Denied> for Refusal {
    fn from(denied: Denied) -> Self {
        let unauthorized = |detail| {
            Self::new(ProblemKind::Unauthorized, detail)
                .header(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"kv\""))
                .header(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"kv\""))
        };
        let forbidden = |detail: &str| Self::new(ProblemKind::Forbidden, detail);
        match denied {
            Denied::NoToken => unauthorized("this needs a token; send Authorization: Bearer TOKEN"),
            Denied::UnknownToken => unauthorized("the token is not in the server's tokens file"),
            Denied::UnknownCertificate => unauthorized(
                "no token in the server's tokens file has the common name of the client certificate",
            ),
            Denied::NoCertificate => {
                forbidden("this needs a client certificate from the server's --tls-client-ca")
            }
            Denied::NoGrantAnywhere(Level::Read) => forbidden("the token has no grant to read"),
            Denied::NoGrantAnywhere(_) => forbidden("the token has no grant to write"),
            Denied::NoGrant(level, name) => match (level, name.as_str()) {
                (Level::Admin, _) => forbidden("this needs an admin token"),
                (Level::Metrics, _) => forbidden("this needs a metrics or an admin token"),
                (Level::Write, _) => {
                    forbidden(&format!("the token has no grant to write {name:?}"))
                }
                (Level::Read, "") => {
                    forbidden("the token may not read everything; pass its prefix")
                }
                (Level::Read, _) => forbidden(&format!("the token has no grant to read {name:?}")),
            },
        }
    }
}

impl From<LeaseError> for Refusal {
    fn from(error: LeaseError) -> Self {
        match error {
            LeaseError::NotFound(id) => Self::new(
                ProblemKind::LeaseNotFound,
                format_args!("lease {id} has ended, or never was; get a new one from /v1/leases"),
            ),
            LeaseError::Foreign(id) => Self::new(
                ProblemKind::Forbidden,
                format_args!("lease {id} belongs to another token; get your own from /v1/leases"),
            ),
        }
    }
}

impl From<Exhausted> for Refusal {
    fn from(exhausted: Exhausted) -> Self {
        Error::from(exhausted).into()
    }
}
