//! The client of one request.

use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, HeaderValue};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::tokens::{self, Level, TokenHash, Tokens};
use crate::app::App;
use crate::refusal::Refusal;
use crate::wire::ProblemKind;

/// A level over a key, a log, or all names that start with some text.
pub(crate) type Need<'a> = (Level, &'a str);

#[derive(Clone, Copy)]
pub(crate) struct Caller {
    app: &'static App,
    /// `None` if the request has no token, or the server takes none.
    token: Option<TokenHash>,
}

impl Caller {
    pub(crate) fn new(app: &'static App, headers: &HeaderMap) -> Self {
        let token = app.tokens.as_ref().and_then(|_| presented_token(headers.get(AUTHORIZATION)?));
        Self { app, token }
    }

    /// What tells this caller's idempotency keys from those of others.
    pub(crate) fn identity(&self) -> &[u8] {
        self.token.as_ref().map_or(&[], |hash| hash)
    }

    /// Refuses unless the token is known, and has a grant for each of `needs`.
    pub(crate) fn require<'a>(
        &self,
        needs: impl IntoIterator<Item = Need<'a>>,
    ) -> Result<(), Refusal> {
        match &self.app.tokens {
            Some(tokens) => self.require_of(&tokens.borrow(), needs),
            None => Ok(()),
        }
    }

    /// For a request that lasts: resolves when the server stops, or with a refusal when a reload
    /// takes `need` away.
    pub(crate) async fn interrupted(&self, need: Need<'_>) -> Result<(), Refusal> {
        let revoked = async {
            let Some(tokens) = &self.app.tokens else { return std::future::pending().await };
            let mut reloads = tokens.subscribe();
            loop {
                self.require([need])?;
                let _ = reloads.changed().await;
            }
        };
        tokio::select! {
            () = self.app.stopped() => Ok(()),
            refusal = revoked => refusal,
        }
    }

    fn require_of<'a>(
        &self,
        tokens: &Tokens,
        needs: impl IntoIterator<Item = Need<'a>>,
    ) -> Result<(), Refusal> {
        let Some(token) = &self.token else {
            return Err(unauthorized("this needs a token; send Authorization: Bearer TOKEN"));
        };
        let grants = tokens.grants_of(token);
        if grants.is_empty() {
            return Err(unauthorized("the token is not in the server's tokens file"));
        }
        let granted = |(level, name): &Need| {
            grants.iter().any(|grant| grant.level >= *level && name.starts_with(&grant.prefix))
        };
        let detail = match needs.into_iter().find(|need| !granted(need)) {
            None => return Ok(()),
            Some((Level::Admin, _)) => "this needs an admin token".to_owned(),
            Some((Level::Write, name)) => format!("the token has no grant to write {name:?}"),
            Some((Level::Read, "")) => {
                "the token may not read everything; pass its prefix".to_owned()
            }
            Some((Level::Read, name)) => format!("the token has no grant to read {name:?}"),
        };
        Err(Refusal::new(ProblemKind::Forbidden, detail))
    }
}

fn presented_token(header: &HeaderValue) -> Option<TokenHash> {
    let (scheme, credentials) = header.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(tokens::hash(credentials.trim().as_bytes()));
    }
    let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
    let password = pair.splitn(2, |byte| *byte == b':').nth(1)?;
    scheme.eq_ignore_ascii_case("basic").then(|| tokens::hash(password))
}

fn unauthorized(detail: &str) -> Refusal {
    Refusal::new(ProblemKind::Unauthorized, detail)
        .header(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer realm=\"kv\""))
        .header(WWW_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"kv\""))
}
