//! Telling the user of a [`Failure`]: as lines with advice on what to do next, or with `--json` as
//! one object, whose `outcome` tells a script whether a write may have been stored.

use std::process::ExitCode;

use crate::Error;
use crate::wire::ProblemKind;
use serde_json::json;

use crate::cli::failure::{DONE, Failure};
use crate::cli::output;

/// Prints `failure` to standard error, and gives its exit code.
pub(crate) fn failure(failure: Failure, as_json: bool, server: &str) -> ExitCode {
    let Failure { code, message, faults, request } = failure;
    if code == DONE {
        return ExitCode::SUCCESS;
    }
    if as_json {
        let mut report = match &request {
            Some(Error::Refused(problem)) => json!(problem),
            Some(Error::Unknown(_)) => json!({"outcome": "unknown"}),
            Some(Error::NotSent(_)) => json!({"outcome": "not-applied"}),
            _ => json!({}),
        };
        report["detail"] = json!(message);
        if !faults.is_empty() {
            report["faults"] = json!(faults);
        }
        output::to_stderr(report);
    } else {
        let advice = request.and_then(|error| advice(&error, server));
        faults.into_iter().chain([message]).chain(advice).for_each(output::note);
    }
    ExitCode::from(code)
}

/// How rustls words a server's refusal of our certificate.
const CERTIFICATE_ALERTS: [&str; 5] = [
    "alert: UnknownCA",
    "alert: BadCertificate",
    "alert: Certificate",
    "alert: DecryptError",
    "alert: UnsupportedCertificate",
];

/// What to do next, where the server's own words cannot say it in kvctl's terms.
fn advice(error: &Error, server: &str) -> Option<String> {
    Some(match error {
        // In TLS 1.3 this alert comes only after the request has been sent.
        _ if CERTIFICATE_ALERTS.iter().any(|alert| error.to_string().contains(alert)) => {
            "the server does not accept the client certificate; pass one that is in date, and \
             signed by the server's --tls-client-ca"
                .to_owned()
        }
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
