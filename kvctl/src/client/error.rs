//! What a failed call means for the store.

use kvd::wire::{Problem, ProblemKind};

pub(super) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. After any but [`Error::Unknown`], the call has changed nothing.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server said no.
    #[error(transparent)]
    Refused(Box<Problem>),
    /// The request never left, usually because no connection could be made.
    #[error("could not reach the server: {0}")]
    NotSent(Cause),
    /// A read was sent, but no usable answer came.
    #[error("no usable answer from the server: {0}")]
    NoAnswer(Cause),
    /// A write was sent, and may or may not have been stored.
    #[error("the outcome is unknown, the write may or may not have been stored: {0}")]
    Unknown(Cause),
}

impl Error {
    /// The server's reason, if it refused.
    pub fn problem(&self) -> Option<&Problem> {
        match self {
            Self::Refused(problem) => Some(problem),
            _ => None,
        }
    }

    /// Whether the server refused for this reason.
    pub fn is(&self, kind: ProblemKind) -> bool {
        self.problem().is_some_and(|problem| problem.kind == kind)
    }
}

/// Turns the refusal that means "there is none" into `None`.
pub(super) fn none_if<T>(
    absent: ProblemKind,
    result: Result<T, Error>,
) -> Result<Option<T>, Error> {
    match result {
        Err(error) if error.is(absent) => Ok(None),
        result => result.map(Some),
    }
}
