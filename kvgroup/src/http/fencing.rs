//! What clients get from a server that cannot be sure of its archive: 503, or the end of a watch.

use axum::body::Body;
use axum::http::HeaderValue;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::response::Response;
use futures_util::{StreamExt, stream};

use super::console::PAGES;
use super::endpoint::LIVE_PATH;
use super::refusal::Refusal;
use crate::service::{NotOwner, Ownership};
use kv::wire::{Outcome, ProblemKind};

/// Serves a request for the route `path`, as far as `ownership` allows.
pub(super) async fn guard(
    ownership: &'static Ownership,
    path: &str,
    is_read: bool,
    serve: impl Future<Output = Result<Response, Refusal>>,
) -> Result<Response, Refusal> {
    // Operators must be able to see why the rest is refused.
    if matches!(path, LIVE_PATH | "/healthz" | "/metrics")
        || PAGES.iter().any(|page| page.path == path)
        || (path == "/v1/status" && ownership.check() != Err(NotOwner::Fenced))
    {
        return serve.await;
    }
    let response = ownership.guard(serve).await.map_err(|(not_owner, outcome)| {
        let outcome = if is_read { Outcome::NotApplied } else { outcome };
        // On a new connection, a client may reach the successor.
        Refusal::new(ProblemKind::StoreUnavailable, explain(not_owner))
            .outcome(outcome)
            .header(RETRY_AFTER, HeaderValue::from_static("1"))
            .closing()
    })??;
    // Any other body was decided by now, however long it takes to send.
    if response.headers().get(CONTENT_TYPE).is_none_or(|it| it != "text/event-stream") {
        return Ok(response);
    }
    Ok(response.map(|events| {
        Body::from_stream(stream::unfold(events.into_data_stream(), |mut events| async {
            Some((ownership.guard(events.next()).await.ok()??, events))
        }))
    }))
}

/// It names no file and no bucket, since anyone is told.
pub(super) fn explain(not_owner: NotOwner) -> &'static str {
    match not_owner {
        NotOwner::Fenced => {
            "this server is fenced: another has taken its archive over; stop this one, and send \
             requests to the other"
        }
        NotOwner::Unconfirmed => {
            "this server runs with --archive-wait and cannot reach its archive; it goes on by itself \
             once it can, and /v1/status shows the cause"
        }
    }
}
