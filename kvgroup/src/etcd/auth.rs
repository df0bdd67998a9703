//! Logging in. The password is one of the server's tokens, and the user's name is ignored.

use axum::body::Body;
use kv::wire::etcd::{AuthStatusResponse, AuthenticateRequest, AuthenticateResponse, Empty};
use tonic::Status;

use super::call::Call;
use super::errors::{NO_AUTHENTICATION, WRONG_PASSWORD};
use super::receive::Size;
use super::send::Answer;

/// The client gets its token back to send with each call, so the server remembers no logins.
pub(super) async fn authenticate(mut call: Call, body: Body) -> Result<Body, Status> {
    let AuthenticateRequest { password: token, .. } = call.receive(body, Size::Small).await?;
    let service = call.session.service;
    if !service.access.needs_tokens() {
        return Err(NO_AUTHENTICATION.into());
    }
    call.session = service.session(None, || Some(&token));
    call.session.authenticate().map_err(|_| WRONG_PASSWORD)?;
    call.begin().await?;
    AuthenticateResponse { header: call.header(), token }.send(call).await
}

pub(super) async fn status(call: &mut Call, _: Empty) -> Result<AuthStatusResponse, Status> {
    let enabled = call.session.service.access.needs_tokens();
    Ok(AuthStatusResponse { header: call.header(), enabled, auth_revision: 1 })
}
