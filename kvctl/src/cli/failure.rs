//! How a command fails: a message and an exit code.
//!
//! Scripts branch on the code, so it is chosen where the cause is known, and the callers above add
//! only context. This module prints nothing; `report` does that, once, at the end of `main`.

use std::ffi::OsStr;
use std::fmt::Display;
use std::io::{self, ErrorKind};

use crate::Error;
use crate::wire::ProblemKind;

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

pub(crate) const DONE: u8 = 0;
pub(crate) const NO: u8 = 1;
const USAGE: u8 = 2;
const UNFINISHED: u8 = 3;

#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) code: u8,
    pub(crate) message: String,
    /// The separate faults that the message sums up, if there are several.
    pub(crate) faults: Vec<String>,
    /// The failed request behind it, if there is one.
    pub(crate) request: Option<Error>,
}

impl Failure {
    pub(crate) fn with_code(code: u8, message: impl Display) -> Self {
        Self { code, message: message.to_string(), faults: Vec::new(), request: None }
    }

    /// The command worked, and the answer is no.
    pub(crate) fn no(message: impl Display) -> Self {
        Self::with_code(NO, message)
    }

    /// An argument, or a file that it names, cannot be used.
    pub(crate) fn usage(message: impl Display) -> Self {
        Self::with_code(USAGE, message)
    }

    pub(crate) fn unfinished(message: impl Display) -> Self {
        Self::with_code(UNFINISHED, message)
    }

    /// Another program could not be started. The codes are a shell's.
    pub(crate) fn cannot_run(program: &OsStr, error: &io::Error) -> Self {
        let code = if error.kind() == ErrorKind::NotFound { 127 } else { 126 };
        Self::with_code(code, format!("cannot run {}: {error}", program.display()))
    }

    /// Whoever read the output has had enough, as `head` does.
    pub(crate) fn closed_pipe() -> Self {
        Self::with_code(DONE, "")
    }

    /// Says what was going on, or how far it got.
    pub(crate) fn context(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// The same failure, in the command's own terms.
    pub(crate) fn reworded(self, message: impl Display) -> Self {
        Self { message: message.to_string(), ..self }
    }

    /// The same failure, in a command that had done part of its work.
    pub(crate) fn midway(self, context: impl Display) -> Self {
        Self { code: UNFINISHED, ..self.context(context) }
    }

    /// Whether the server refused for this reason.
    pub(crate) fn is(&self, kind: ProblemKind) -> bool {
        self.request.as_ref().is_some_and(|error| error.is(kind))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ProblemKind::*;
        let code = match error.problem().map(|problem| problem.kind) {
            Some(KeyNotFound | LogNotFound | LogClosed | LeaseNotFound | ConditionFailed) => NO,
            Some(ExpectationMismatch | TruncatePastHead | OperationFailed) => NO,
            Some(InvalidKey | InvalidHeader | InvalidRequest | TooLarge) => USAGE,
            _ => UNFINISHED,
        };
        let failure = Self::with_code(code, &error);
        Self { request: Some(error), ..failure }
    }
}

impl From<kv::Error> for Failure {
    fn from(error: kv::Error) -> Self {
        let code = match &error {
            kv::Error::Damaged(_) => NO,
            kv::Error::NoStore(_) | kv::Error::NotEmpty(_) => USAGE,
            kv::Error::Io { source, .. } => match source.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory => USAGE,
                _ => UNFINISHED,
            },
            _ => UNFINISHED,
        };
        Self::with_code(code, error)
    }
}

impl From<kv::archive::Error> for Failure {
    fn from(error: kv::archive::Error) -> Self {
        use kv::archive::Error::*;
        match error {
            Store(error) => error.into(),
            Url(_) | Empty(_) => Self::usage(error),
            NotKept(_) | Missing(_) | Damaged { .. } => Self::no(error),
            _ => Self::unfinished(error),
        }
    }
}
