//! The store's errors in etcd's words.
//!
//! etcd's clients recognise an error by its exact text. One that etcd does not have names its cause.

use axum::http::{Method, StatusCode};
use kv::wire::Outcome;
use kv::{OpFailure, ReadError, Step, WriteError};
use tonic::{Code, Status};

use crate::service::{Denied, Error, Exhausted, LeaseError};

/// An error that etcd has too.
#[derive(Clone, Copy)]
pub(super) struct Known(Code, &'static str);

macro_rules! known {
    ($($name:ident: $code:ident, $text:literal;)*) => {
        $(pub(super) const $name: Known = Known(Code::$code, concat!("etcdserver: ", $text));)*
    };
}

known! {
    EMPTY_KEY: InvalidArgument, "key is not provided";
    KEY_NOT_FOUND: InvalidArgument, "key not found";
    VALUE_PROVIDED: InvalidArgument, "value is provided";
    LEASE_PROVIDED: InvalidArgument, "lease is provided";
    TOO_MANY_OPS: InvalidArgument, "too many operations in txn request";
    DUPLICATE_KEY: InvalidArgument, "duplicate key given in txn request";
    TOO_LARGE: InvalidArgument, "request is too large";
    INVALID_SORT: InvalidArgument, "invalid sort option";
    NO_USER: InvalidArgument, "user name is empty";
    WRONG_PASSWORD: InvalidArgument, "authentication failed, invalid user ID or password";
    COMPACTED: OutOfRange, "mvcc: required revision has been compacted";
    FUTURE_REVISION: OutOfRange, "mvcc: required revision is a future revision";
    TTL_TOO_LARGE: OutOfRange, "too large lease TTL";
    LEASE_NOT_FOUND: NotFound, "requested lease not found";
    LEASE_EXISTS: FailedPrecondition, "lease already exists";
    NO_AUTHENTICATION: FailedPrecondition, "authentication is not enabled";
    NO_SPACE: ResourceExhausted, "mvcc: database space exceeded";
    TOO_MANY_REQUESTS: ResourceExhausted, "too many requests";
    STOPPED: Unavailable, "server stopped";
    TIMED_OUT: Unavailable, "request timed out";
    PERMISSION_DENIED: PermissionDenied, "permission denied";
    INVALID_TOKEN: Unauthenticated, "invalid auth token";
}

impl From<Known> for Status {
    fn from(Known(code, text): Known) -> Self {
        Self::new(code, text)
    }
}

/// A step that fails its transaction, if its branch is taken.
#[derive(Clone, Copy)]
pub(super) enum Abort {
    LeaseNotFound,
    Compacted,
    FutureRevision,
}

/// By [`Abort`].
const ABORTS: [Known; 3] = [LEASE_NOT_FOUND, COMPACTED, FUTURE_REVISION];

impl From<Abort> for Step {
    fn from(abort: Abort) -> Self {
        Self::Abort(abort as u32)
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        match error {
            Error::Denied(Denied::NoGrant(..) | Denied::NoGrantAnywhere(_))
            | Error::Lease { error: LeaseError::Foreign(_), .. } => PERMISSION_DENIED.into(),
            Error::Denied(Denied::NoToken) => NO_USER.into(),
            Error::Denied(_) => INVALID_TOKEN.into(),
            Error::Lease { .. } => LEASE_NOT_FOUND.into(),
            Error::Overloaded(_) => TOO_MANY_REQUESTS.into(),
            Error::Stopping(Outcome::Unknown) | Error::NotOwner(_, Outcome::Unknown) => {
                TIMED_OUT.into()
            }
            // Not "no leader", on which the Go client gives its watches up instead of reconnecting.
            Error::Stopping(_) | Error::NotOwner(..) => STOPPED.into(),
            Error::Read(ReadError::Gone(_)) | Error::Skipped { .. } | Error::LogPastGone(_) => {
                COMPACTED.into()
            }
            Error::Read(ReadError::Future(_)) => FUTURE_REVISION.into(),
            Error::Read(error @ ReadError::TooLarge) => Self::resource_exhausted(error.to_string()),
            Error::Read(error) => Self::unavailable(error.to_string()),
            Error::Write(error) => of_write(error),
            Error::TouchesTooMuch { .. } | Error::TooLargeToWait => TOO_LARGE.into(),
            Error::LockHeld(_) => TIMED_OUT.into(),
            Error::Maintenance(error) => Self::unavailable(error.to_string()),
        }
    }
}

fn of_write(error: WriteError) -> Status {
    match error {
        WriteError::OpFailed { failure, .. } => match failure {
            OpFailure::Aborted(abort) => ABORTS[abort as usize].into(),
            OpFailure::KeyNotFound => KEY_NOT_FOUND.into(),
            OpFailure::LeaseNotFound(_) => LEASE_NOT_FOUND.into(),
            OpFailure::LeaseExists => LEASE_EXISTS.into(),
            limit => Status::resource_exhausted(limit.to_string()),
        },
        WriteError::MemoryFull | WriteError::DiskFull => NO_SPACE.into(),
        WriteError::OutcomeUnknown(_) => TIMED_OUT.into(),
        error => Status::unavailable(error.to_string()),
    }
}

impl From<Denied> for Status {
    fn from(denied: Denied) -> Self {
        Error::Denied(denied).into()
    }
}

impl From<Exhausted> for Status {
    fn from(_: Exhausted) -> Self {
        TOO_MANY_REQUESTS.into()
    }
}

pub(super) fn unimplemented(method: &Method, path: &str) -> Status {
    Status::unimplemented(match path {
        "/etcdserverpb.Maintenance/Snapshot" | "/v3/maintenance/snapshot" => {
            "kvgroup makes no etcd snapshots; use `kvctl backup`".to_owned()
        }
        _ => format!("kvgroup does not serve {:.20} {path:.200}", method.as_str()),
    })
}

/// What the gateway answers with, and what the metrics count.
pub(super) fn http_status(code: Code) -> StatusCode {
    match code {
        Code::Ok => StatusCode::OK,
        Code::InvalidArgument | Code::OutOfRange | Code::FailedPrecondition => {
            StatusCode::BAD_REQUEST
        }
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
