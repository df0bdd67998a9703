//! A request that has passed its route's access rule.
//!
//! A handler takes a [`Call`], and the only way to get one is [`Call::admit`], so no handler can
//! forget to check the token.

use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use kv::{Key, Topic};
use serde::Serialize;

use super::events::EventCache;
use super::json::{Encoder, Size, Values};
use super::refusal::Refusal;
use super::request::{
    Idempotency, Param, Query, Received, ends_in_slash, key_in_path, presented_token, read_body,
    reject_unsupported_write_headers,
};
use crate::service::{Caller, Charge, Level, Service};
use kv::wire::ProblemKind;

/// A request's head is held as it came, and as what was parsed from it: a list of tags is twice as
/// large as its text. The next read then needs a buffer of its own.
const COPIES_OF_HEAD: usize = 4;

/// What the handlers share.
pub(super) struct Context {
    pub(super) service: &'static Service,
    pub(super) stall_timeout: Duration,
    pub(super) openapi: Bytes,
    pub(super) events: EventCache,
}

impl Context {
    pub(super) fn encoder(&self) -> Encoder {
        Encoder { budget: &self.service.budget, pacer: &self.service.pacer }
    }
}

/// What a token must be granted.
#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// No token is needed.
    Open,
    Admin,
    Metrics,
    /// This level over the key in the path.
    Key(Level),
    /// This level over the log in the path.
    Log(Level),
    /// Writing the Terraform state in the path, or its lock, whose name starts with the state's.
    State,
    /// Reading all that the `key` or `prefix` parameter covers.
    Prefix,
    /// Writing under the prefix in the path, which ends in a slash.
    Push,
    /// Writing all that the `key` or `prefix` parameter covers.
    Claim,
    /// Writing anything at all. Whose a lease is, the handler checks.
    Lease,
    /// Whatever each name in the body needs, which the handler checks.
    EachName,
}

impl Rule {
    /// The key or log name in `path`, still percent-encoded.
    pub(super) fn name_in(self, path: &str) -> Option<&str> {
        let after_stem = || path.splitn(4, '/').nth(3);
        match self {
            Self::Key(_) | Self::State | Self::Push => after_stem(),
            Self::Log(_) => after_stem()?.split('/').next(),
            _ => None,
        }
    }

    /// Whether its endpoint exists at `path`, which is of its route.
    pub(super) fn applies_to(self, path: &str) -> bool {
        !matches!(self, Self::Push) || self.name_in(path).is_some_and(ends_in_slash)
    }

    /// Whether its endpoint honours `If-Match` and `If-None-Match`.
    pub(super) fn takes_tags(self) -> bool {
        matches!(self, Self::Key(_) | Self::Claim)
    }
}

pub(super) struct Call {
    pub(super) context: &'static Context,
    pub(super) service: &'static Service,
    pub(super) caller: Caller,
    pub(super) request: Parts,
    pub(super) query: Query,
    body: Body,
    name: Option<Key>,
    pub(super) idempotency: Option<Idempotency>,
    /// Empty unless the head is unusually long.
    _head_charge: Charge,
}

impl Call {
    pub(super) fn admit(
        context: &'static Context,
        rule: Rule,
        params: &'static [Param],
        request: Request,
    ) -> Result<Self, Refusal> {
        let ((request, body), service) = (request.into_parts(), context.service);
        let caller = service.access.caller(|| presented_token(&request.headers));
        let read_target = || {
            let query = Query::parse(request.uri.query(), params)?;
            let place = if matches!(rule, Rule::Log(_)) { "the log name" } else { "the key" };
            let name = rule.name_in(request.uri.path()).map(|name| key_in_path(name, place));
            Ok::<_, Refusal>((query, name.transpose()?))
        };
        // A stranger is asked for a token before being told what else is wrong.
        let (query, name) = read_target().map_err(|refusal| match rule {
            Rule::Open => refusal,
            _ => caller.require([]).map_or_else(Refusal::from, |()| refusal),
        })?;

        match rule {
            Rule::Open => {}
            Rule::Admin => caller.require([(Level::Admin, "")])?,
            Rule::Metrics => caller.require([(Level::Metrics, "")])?,
            Rule::Key(level) | Rule::Log(level) => {
                caller.require(name.iter().map(|name| (level, name.as_str())))?;
            }
            Rule::State | Rule::Push => {
                caller.require(name.iter().map(|name| (Level::Write, name.as_str())))?
            }
            Rule::Prefix | Rule::Claim => {
                let level = if matches!(rule, Rule::Claim) { Level::Write } else { Level::Read };
                let scope = query.text("key").or(query.text("prefix")).unwrap_or_default();
                caller.require([(level, scope)])?;
            }
            Rule::Lease => caller.require_somewhere(Level::Write)?,
            Rule::EachName => caller.require_somewhere(Level::Read)?,
        }
        let mut idempotency = None;
        if !matches!(request.method, Method::GET | Method::HEAD) {
            reject_unsupported_write_headers(&request.headers, rule.takes_tags())?;
            idempotency = Idempotency::of(&request.headers, &caller, &service.reader)?;
        }
        let head_bytes = request.headers.values().map(|value| value.len()).sum::<usize>()
            + request.uri.query().map_or(0, str::len);
        let _head_charge = service.budget.admit_answer(COPIES_OF_HEAD * head_bytes)?;
        Ok(Self { context, service, caller, request, query, body, name, idempotency, _head_charge })
    }

    /// The key or log that the path names.
    pub(super) fn name(&self) -> &Key {
        self.name.as_ref().expect("the route's rule reads a name from the path")
    }

    pub(super) async fn read_value(&mut self) -> Result<Received, Refusal> {
        let body = self.read_body("a value", self.service.limits.max_value_bytes).await?;
        // The token may have been revoked while the body trickled in.
        self.caller.require([(Level::Write, self.name().as_str())])?;
        Ok(body)
    }

    pub(super) async fn read_transaction(&mut self) -> Result<Received, Refusal> {
        self.read_body("a transaction", 2 * self.service.limits.max_value_bytes).await
    }

    /// For a POST whose parameters are all in the query, where `curl -d for=5m` must not be ignored.
    pub(super) async fn reject_body(&mut self) -> Result<(), Refusal> {
        match self.read_body("a body", 0).await {
            Err(refusal) if refusal.problem().kind == ProblemKind::TooLarge => {
                Err(Refusal::invalid("this request takes no body; put parameters in the query"))
            }
            read => read.map(drop),
        }
    }

    fn read_body(
        &mut self,
        what: &str,
        max_bytes: u64,
    ) -> impl Future<Output = Result<Received, Refusal>> {
        read_body(&mut self.body, what, max_bytes, &self.service.budget, self.context.stall_timeout)
    }

    /// Gives what `read` does with the path's key or log. With `wait`, it first waits for that to
    /// be `wanted`.
    pub(super) async fn read_until<T>(
        &mut self,
        topic: fn(Key) -> Topic,
        wait: Option<Duration>,
        read: impl Fn(&Key) -> Result<T, Refusal>,
        wanted: impl FnMut(&T) -> bool,
    ) -> Result<T, Refusal> {
        let name = self.name();
        let Some(wait) = wait else { return read(name) };
        let (waiting, reader) =
            (self.service.waiting(), (self.caller, (Level::Read, name.as_str())));
        // Boxed, or every read would carry the room for it.
        Box::pin(waiting.read_until(reader, topic(name.clone()), wait, || read(name), wanted)).await
    }

    /// Answers a read with the JSON of what `describe` returns, if the budget has room for it.
    pub(super) async fn respond<T: Serialize>(
        self,
        size: Size,
        describe: impl FnOnce(&mut Values) -> T,
    ) -> Result<Response, Refusal> {
        let room = self.service.budget.admit_answer(size.whole_bytes)?;
        Ok(self.context.encoder().respond(room, size, describe).await)
    }
}
