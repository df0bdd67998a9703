//! How a command fails: its message, what to do next, and its exit code.

use std::fmt::Display;
use std::io::ErrorKind;
use std::process::ExitCode;

use kvctl::Error;
use kvctl::wire::ProblemKind;
use serde_json::json;

use crate::output;
use crate::settings::Settings;

pub(crate) type Result<T = (), E = Failure> = std::result::Result<T, E>;

const DONE: u8 = 0;
const NO: u8 = 1;
const USAGE: u8 = 2;
const UNFINISHED: u8 = 3;

#[derive(Debug)]
pub(crate) struct Failure {
    code: u8,
    message: String,
    request: Option<Error>,
}

impl Failure {
    pub(crate) fn with_code(code: u8, message: impl Display) -> Self {
        Self { code, message: message.to_string(), request: None }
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

    pub(crate) fn report(self, settings: &Settings) -> ExitCode {
        if self.code == DONE {
            return ExitCode::SUCCESS;
        }
        if settings.json {
            let mut report = match &self.request {
                Some(Error::Refused(problem)) => json!(problem),
                Some(Error::Unknown(_)) => json!({"outcome": "unknown"}),
                Some(Error::NotSent(_)) => json!({"outcome": "not-applied"}),
                _ => json!({}),
            };
            report["detail"] = json!(self.message);
            output::to_stderr(report);
        } else {
            output::note(&self.message);
            if let Some(advice) = self.request.and_then(|error| advice(&error, &settings.server)) {
                output::note(advice);
            }
        }
        ExitCode::from(self.code)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ProblemKind::*;
        let code = match error.problem().map(|problem| problem.kind) {
            Some(KeyNotFound | LogNotFound | ConditionFailed) => NO,
            Some(ExpectationMismatch | TruncatePastHead | OperationFailed) => NO,
            Some(InvalidKey | InvalidHeader | InvalidRequest | TooLarge) => USAGE,
            _ => UNFINISHED,
        };
        Self { code, message: error.to_string(), request: Some(error) }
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

/// What to do next, where the server's own words cannot say it in kvctl's terms.
fn advice(error: &Error, server: &str) -> Option<String> {
    Some(match error {
        Error::NotSent(cause) if cause.to_string().contains("CaUsedAsEndEntity") => {
            "the server's certificate is marked as an authority; make a self-signed one with \
             `openssl req -x509 -addext basicConstraints=CA:FALSE -addext subjectAltName=...`"
                .to_owned()
        }
        Error::NoAnswer(_) if !server.to_lowercase().starts_with("https:") => {
            format!(
                "is kvgroup running at {server}? If it has TLS, its address starts with https://"
            )
        }
        Error::NotSent(cause) if cause.to_string().contains("certificate") => {
            "pass the authority that signed the server's certificate with --ca-cert, and use a \
             host name that the certificate lists"
                .to_owned()
        }
        Error::NotSent(cause) if cause.to_string().contains("InvalidContentType") => {
            format!(
                "{server} does not answer in TLS; if it has none, its address starts with http://"
            )
        }
        Error::NotSent(_) | Error::NoAnswer(_) => {
            format!(
                "is kvgroup running at {server}? Set another address with --server or KV_SERVER"
            )
        }
        Error::Unknown(_) => {
            "once the server answers, read what is there before you write again".to_owned()
        }
        _ if error.is(ProblemKind::Unauthorized) => "set a valid token in KV_TOKEN".to_owned(),
        _ if error.is(ProblemKind::NoSuchRoute) => {
            format!("the address {server} should name the server alone, without /v1")
        }
        _ => return None,
    })
}
