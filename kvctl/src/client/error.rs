//! What a failed call means for the store.
//!
//! The variants follow what the caller may conclude, not where the failure happened: a write is
//! either certainly not stored, or its outcome is unknown.

use kv::wire::{Problem, ProblemKind};

pub(super) type Cause = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. After any but [`Error::Unknown`], the call has changed nothing.
///
/// ```no_run
/// use kvctl::Error;
///
/// # let client = kvctl::Client::builder("127.0.0.1:7001").build()?;
/// match client.put("greeting", "hello") {
///     Ok(version) => println!("stored at version {version}"),
///     Err(Error::Unknown(_)) => println!("perhaps stored; read the key to find out"),
///     Err(error) => println!("not stored: {error}"),
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server said no, or a proxy refused to pass a write on.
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
