//! What clients get from a server that cannot be sure of its archive: 503, on all but a few routes.

use axum::http::HeaderValue;
use axum::http::header::RETRY_AFTER;

use super::call::Rule;
use super::refusal::Refusal;
use crate::service::{NotOwner, Service};
use kv::wire::{Outcome, ProblemKind};

/// Whether a route is served whoever owns the archive. Operators must be able to see why the rest is
/// refused.
pub(super) fn is_exempt(service: &Service, path: &str, rule: Rule) -> bool {
    matches!(rule, Rule::Open | Rule::Known)
        || path == "/metrics"
        || (path == "/v1/status" && service.not_owner() != Some(NotOwner::Fenced))
}

pub(super) fn refusal(not_owner: NotOwner, outcome: Outcome) -> Refusal {
    // On a new connection, a client may reach the successor.
    Refusal::new(ProblemKind::StoreUnavailable, explain(not_owner))
        .outcome(outcome)
        .header(RETRY_AFTER, HeaderValue::from_static("1"))
        .closing()
}

/// It names no file and no bucket, since anyone is told.
pub(super) fn explain(not_owner: NotOwner) -> &'static str {
    match not_owner {
        NotOwner::Fenced => {
            "this server is fenced: another has taken its archive over; stop this one, and send \
             requests to the other"
        }
        NotOwner::Leaving => "this server is handing its archive over; send requests to the next",
        NotOwner::Unconfirmed => {
            "this server runs with --archive-wait and cannot reach its archive; it goes on by itself \
             once it can, and /v1/status shows the cause"
        }
    }
}
