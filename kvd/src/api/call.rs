//! A request that has passed its route's access rule.

use std::future::poll_fn;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use kv::{Committed, Key, Topic, Write, WriteError};

use super::routes::{Endpoint, Rule};
use crate::access::{Caller, Level};
use crate::app::App;
use crate::metrics::Counted;
use crate::refusal::Refusal;
use crate::request::{
    Query, Received, idempotency_key, key_in_path, make_idempotent, read_body,
    refuse_limits_on_write,
};

pub(super) struct Call {
    pub(super) app: &'static App,
    pub(super) caller: Caller,
    pub(super) request: Parts,
    pub(super) query: Query,
    body: Body,
    name: Option<Key>,
}

impl Call {
    pub(super) fn admit(
        app: &'static App,
        endpoint: &Endpoint,
        request: Request,
    ) -> Result<Self, Refusal> {
        let (request, body) = request.into_parts();
        let caller = Caller::new(app, &request.headers);
        let read_target = || {
            let query = Query::parse(request.uri.query(), endpoint.params)?;
            // What follows `/v1/keys/` or `/v1/logs/`.
            let rest = || request.uri.path().splitn(4, '/').nth(3).unwrap_or_default();
            let name = match endpoint.rule {
                Rule::Key(_) => Some(key_in_path(rest(), "the key")?),
                Rule::Log(_) => {
                    Some(key_in_path(rest().split('/').next().unwrap_or_default(), "the log name")?)
                }
                _ => None,
            };
            Ok((query, name))
        };
        // A stranger is asked for a token before being told what else is wrong.
        let (query, name) = read_target().or_else(|refusal| match endpoint.rule {
            Rule::Open => Err(refusal),
            _ => caller.require([]).and(Err(refusal)),
        })?;

        match endpoint.rule {
            Rule::Open => {}
            Rule::Admin => caller.require([(Level::Admin, "")])?,
            Rule::Key(level) | Rule::Log(level) => {
                caller.require(name.iter().map(|name| (level, name.as_str())))?;
            }
            Rule::Prefix => {
                let scope = query.text("key").or(query.text("prefix")).unwrap_or_default();
                caller.require([(Level::Read, scope)])?;
            }
            Rule::EachName => caller.require([])?,
        }
        if endpoint.method != "GET" {
            refuse_limits_on_write(&request.headers, matches!(endpoint.rule, Rule::Key(_)))?;
            idempotency_key(&request.headers)?;
        }
        Ok(Self { app, caller, request, query, body, name })
    }

    /// The key or log that the path names.
    pub(super) fn name(&self) -> &Key {
        self.name.as_ref().expect("the route's rule reads a name from the path")
    }

    pub(super) async fn read_value(&mut self) -> Result<Received, Refusal> {
        let body = read_body(self.app, &mut self.body, "a value", self.app.args.max_value).await?;
        // The token may have been revoked while the body trickled in.
        self.caller.require([(Level::Write, self.name().as_str())])?;
        Ok(body)
    }

    pub(super) async fn read_transaction(&mut self) -> Result<Received, Refusal> {
        read_body(self.app, &mut self.body, "a transaction", 2 * self.app.args.max_value).await
    }

    /// Hands `write` to the committer, and waits until it is durable or refused.
    pub(super) async fn submit(
        &mut self,
        write: Write,
        body: Received,
    ) -> Result<Result<Committed, WriteError>, Refusal> {
        let Received { bytes, charge } = body;
        let write = make_idempotent(write, &self.request, &bytes, &self.caller)?;
        let size_bytes = bytes.len() as u64;
        drop(bytes);
        self.app.queue.submit(write, size_bytes, charge).await
    }

    /// Gives what `read` does. With `wait`, while that is not yet `wanted`, it reads again after
    /// each change of the path's key or log, until the time is up or the server stops.
    pub(super) async fn read_until<T>(
        &mut self,
        topic: fn(Key) -> Topic,
        wait: Option<Duration>,
        read: impl Fn(&Self) -> Result<T, Refusal>,
        mut wanted: impl FnMut(&T) -> bool,
    ) -> Result<T, Refusal> {
        let Some(wait) = wait else { return read(self) };
        let (app, caller, name) = (self.app, self.caller, self.name().clone());
        let mut changes = app.reader.subscribe(topic(name.clone()));
        let _counted = Counted::new(&app.metrics.watchers);
        let deadline = tokio::time::Instant::now() + wait;
        loop {
            let found = read(self)?;
            if wanted(&found) {
                return Ok(found);
            }
            drop(found);
            tokio::select! {
                biased;
                ended = caller.interrupted((Level::Read, name.as_str())) => break ended?,
                () = tokio::time::sleep_until(deadline) => break,
                () = poll_fn(|context| changes.poll_changed(context)) => {}
            }
        }
        read(self)
    }
}
