//! A request that has passed its route's access rule.
//!
//! A handler takes a [`Call`]: the parts of the request, and the session through which it reaches the
//! store. The session checks grants too, but the rule refuses a request before its body is read.

use std::time::Duration;

use axum::body::Body;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::Method;
use axum::http::request::Parts;
use axum::response::Response;
use bytes::Bytes;
use kv::{Committed, Key, ReadError, Version, Write};
use serde::Serialize;

use super::events::EventCache;
use super::json::{Encoder, Size, Values};
use super::refusal::Refusal;
use super::request::{
    Idempotency, Moment, Param, Query, Received, ends_in_slash, key_in_path, parse_number,
    read_body, reject_unsupported_write_headers,
};
use crate::service::{Charge, Error, Level, Retry, Service, Session, Submission};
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
    /// Any token that the server knows.
    Known,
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
    /// Writing anything at all. The session checks who owns a lease.
    Lease,
    /// Whatever each name in the body needs, which the session checks.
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
    pub(super) session: Session,
    pub(super) request: Parts,
    pub(super) query: Query,
    body: Body,
    name: Option<Key>,
    idempotency: Option<Idempotency>,
    /// Empty unless the head is unusually long.
    _head_charge: Charge,
}

impl Call {
    pub(super) fn admit(
        context: &'static Context,
        session: Session,
        rule: Rule,
        params: &'static [Param],
        request: Request,
    ) -> Result<Self, Refusal> {
        let ((request, mut body), service) = (request.into_parts(), context.service);
        let read_target = || {
            let query = Query::parse(request.uri.query(), params)?;
            let place = if matches!(rule, Rule::Log(_)) { "the log name" } else { "the key" };
            let name = rule.name_in(request.uri.path()).map(|name| key_in_path(name, place));
            Ok::<_, Refusal>((query, name.transpose()?))
        };
        // A stranger is asked for a token before being told what else is wrong.
        let (query, name) = read_target().map_err(|refusal| match rule {
            Rule::Open => refusal,
            _ => session.authenticate().map_or_else(Refusal::from, |()| refusal),
        })?;

        let in_path = name.as_ref().map_or(&[][..], Key::as_bytes);
        match rule {
            Rule::Open => {}
            Rule::Known => session.authenticate()?,
            Rule::Admin => session.require(Level::Admin, "")?,
            Rule::Metrics => session.require(Level::Metrics, "")?,
            Rule::Key(level) | Rule::Log(level) => session.require(level, in_path)?,
            Rule::State | Rule::Push => session.require(Level::Write, in_path)?,
            Rule::Prefix | Rule::Claim => {
                let level = if matches!(rule, Rule::Claim) { Level::Write } else { Level::Read };
                session.authenticate()?;
                match query.key()? {
                    Some(key) => session.require(level, key.as_bytes())?,
                    None => session.require(level, query.text("prefix").unwrap_or_default())?,
                }
            }
            Rule::Lease => session.require_somewhere(Level::Write)?,
            Rule::EachName => session.require_somewhere(Level::Read)?,
        }
        let mut idempotency = None;
        if matches!(request.method, Method::GET | Method::HEAD) {
            // While the read waited, HTTP/2 would buffer a body that nobody counts.
            body = Body::empty();
        } else {
            reject_unsupported_write_headers(&request.headers, rule.takes_tags())?;
            idempotency = Idempotency::of(&request.headers)?;
        }
        let head_bytes = request.headers.values().map(|value| value.len()).sum::<usize>()
            + request.uri.query().map_or(0, str::len);
        let _head_charge = service.budget.admit_answer(COPIES_OF_HEAD * head_bytes)?;
        Ok(Self { context, session, request, query, body, name, idempotency, _head_charge })
    }

    /// The key or log that the path names.
    pub(super) fn name(&self) -> &Key {
        self.name.as_ref().expect("the route's rule reads a name from the path")
    }

    /// What the route's `{name}` stands for. It is empty if that is not UTF-8.
    pub(super) async fn path_param(&mut self, name: &str) -> String {
        let params = RawPathParams::from_request_parts(&mut self.request, &()).await;
        let param = params.iter().flatten().find(|(given, _)| *given == name);
        param.map(|(_, value)| value.to_owned()).unwrap_or_default()
    }

    pub(super) async fn path_number(&mut self, name: &str) -> Result<Version, Refusal> {
        parse_number(&self.path_param(name).await, name)
    }

    /// The version that `at` names, by its number or by a time.
    pub(super) async fn at(&mut self) -> Result<Option<Version>, Refusal> {
        let time = match self.query.at()? {
            None => return Ok(None),
            Some(Moment::Version(version)) => return Ok(Some(version)),
            Some(Moment::Time(time)) => time,
        };
        Box::pin(self.session.version_at(time)).await.map(Some).map_err(|error| match error {
            Error::Read(ReadError::Gone(oldest)) => {
                let detail = format!(
                    "the history does not go back to that time; pass a later one, or a version \
                     from {oldest} on"
                );
                Refusal::history_gone(detail, oldest)
            }
            _ => error.into(),
        })
    }

    pub(super) async fn read_value(&mut self) -> Result<Received, Refusal> {
        self.read_body("a value", self.context.service.limits.max_value_bytes).await
    }

    pub(super) async fn read_transaction(&mut self) -> Result<Received, Refusal> {
        self.read_body("a transaction", 2 * self.context.service.limits.max_value_bytes).await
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
        let Context { service, stall_timeout, .. } = self.context;
        read_body(&mut self.body, what, max_bytes, &service.budget, *stall_timeout)
    }

    /// Hands `write` to the session, and waits until it is durable or refused.
    pub(super) async fn submit(
        &mut self,
        write: Write,
        body: Received,
    ) -> Result<Committed, Error> {
        let submission = self.submission(write, body).await;
        self.session.write(submission).await
    }

    pub(super) async fn submission(&mut self, write: Write, body: Received) -> Submission {
        let retry = self.retry(&body.bytes).await;
        Submission { write, size_bytes: body.bytes.len(), charge: body.charge, retry }
    }

    /// `None` unless the request has an `Idempotency-Key`.
    pub(super) async fn retry(&mut self, body: &[u8]) -> Option<Retry> {
        let (idempotency, session, request) =
            (self.idempotency.as_ref()?, &self.session, &self.request);
        let retry = || idempotency.retry(session, request, body);
        Some(session.service.pacer.run(body.len(), retry).await)
    }

    /// Answers a read with the JSON of what `describe` returns, if the budget has room for it.
    pub(super) async fn respond<T: Serialize>(
        self,
        size: Size,
        describe: impl FnOnce(&mut Values) -> T,
    ) -> Result<Response, Refusal> {
        let room = self.context.service.budget.admit_answer(size.whole_bytes)?;
        Ok(self.context.encoder().respond(room, size, describe).await)
    }
}
