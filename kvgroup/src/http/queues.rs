//! Queues: a push names a key so that it sorts last, and a claim takes the first that nobody holds.
//!
//! A job is an ordinary key. A claim gives it a new version, which proves the claim: with
//! that in `If-Match`, a worker whose claim has gone to another can neither delete nor extend it.

use std::time::Duration;

use axum::http::header::ETAG;
use axum::response::Response;
use bytes::Bytes;
use kv::{Committed, Condition, DeadLetters, Key, Lifetime, Op, OpResult, Write, WriteError};

use super::call::{Call, Rule};
use super::endpoint::{Content, Endpoint, KEY_BASE64, LEASE, TTL, json, param};
use super::json::Size;
use super::refusal::Refusal;
use super::request::{Conditions, ParamKind, Query, Received, percent_encoded};
use super::{answer, keys};
use crate::service::{Charge, Error};
use kv::wire::{Claimed, Delay, ProblemKind, Pushed};

const DEFAULT_HOLD: Duration = Duration::from_secs(30);

pub(super) const PUSH_KEY: Endpoint = Endpoint {
    method: "POST",
    id: "pushKey",
    summary: "Store a value under a new key below this one, which must end in a slash",
    rule: Rule::Push,
    params: &[TTL, LEASE, param("delay", ParamKind::Duration, "No claim takes it before then.")],
    body: Content::Bytes,
    answers: &[(201, json::<Pushed>())],
    problems: &[404, 405, 413, 415],
    handler: |call| Box::pin(push(call)),
};

pub(super) const CLAIM: Endpoint = Endpoint {
    method: "POST",
    id: "claim",
    summary: "Claim the first free keys under a prefix, or extend the claim on one key",
    rule: Rule::Claim,
    params: &[
        param("prefix", ParamKind::Text, "The queue; it ends in a separator, such as `/`."),
        param("key", ParamKind::Key, "The job whose claim to extend; needs `If-Match`."),
        KEY_BASE64,
        param("for", ParamKind::Duration, "How long; 30s by default. 0 gives `key` back."),
        param("limit", ParamKind::Number, "The most jobs: 1 by default, and clamped to 1..=1000."),
        param("wait", ParamKind::Duration, "Wait this long for a job; at most 10m."),
        param("max_attempts", ParamKind::Number, "A job that has had this many goes to `dead`."),
        param("dead", ParamKind::Text, "The prefix of the dead letters, outside the queue."),
    ],
    body: Content::None,
    answers: &[(200, json::<Claimed>())],
    problems: &[404, 412],
    handler: |call| Box::pin(claim(call)),
};

pub(super) async fn push(mut call: Call) -> Result<Response, Refusal> {
    let lifetime = call.query.lifetime()?;
    let delay = call.query.text("delay").map(str::parse).transpose();
    let delay = delay.map_err(|cause| Refusal::invalid(format_args!("delay: {cause}")))?;
    let body = call.read_value().await?;
    let push = push_op(call.name().to_string(), body.bytes.clone(), lifetime, delay);
    let push = push.map_err(Refusal::invalid)?;
    let committed = call.submit(Write::new([push]), body).await?;
    let [OpResult::Pushed(key)] = &committed.results[..] else {
        unreachable!("a push names its key");
    };
    let location = format!("/v1/keys/{}", percent_encoded(key.as_bytes()));
    let mut response = answer::created(location, &Pushed { key: key.to_string() });
    response.headers_mut().insert(ETAG, answer::etag(committed.version));
    Ok(answer::of_write(&committed, response))
}

pub(super) fn push_op(
    prefix: String,
    value: Bytes,
    lifetime: Lifetime,
    delay: Option<Delay>,
) -> Result<Op, &'static str> {
    let delay = delay.map_or(Duration::ZERO, Delay::get);
    match lifetime {
        Lifetime::For(ttl) if ttl <= delay => {
            Err("the job would expire before its delay ends; ttl counts from the push too")
        }
        _ => Ok(Op::Push { prefix, value, lifetime, delay }),
    }
}

pub(super) async fn claim(mut call: Call) -> Result<Response, Refusal> {
    call.reject_body().await?;
    let taken = match (call.query.key()?, call.query.text("prefix")) {
        (Some(key), None) => Some(extend(&mut call, key).await?),
        (None, Some("")) => return Err(Refusal::invalid("an empty prefix would claim any key")),
        (None, Some(prefix)) if prefix.ends_with(char::is_alphanumeric) => {
            return Err(Refusal::invalid(format_args!(
                "a prefix that ends in a letter or digit would also claim keys like \
                 {prefix}-settings; end it with a separator, such as {prefix}/"
            )));
        }
        (None, Some(_)) => take(&mut call).await?,
        _ => {
            return Err(Refusal::invalid(
                "pass either prefix, to claim, or key, to extend a claim",
            ));
        }
    };
    let counts_dead = call.query.text("dead").is_some();
    let Some((committed, room)) = taken else {
        return Ok(answer::json(&Claimed { keys: Vec::new(), dead: counts_dead.then_some(0) }));
    };
    let [OpResult::Claimed { jobs, dead }] = &committed.results[..] else {
        unreachable!("a claim lists its jobs");
    };
    let size = Size::of(jobs.iter().map(|(key, job)| (key.as_bytes().len(), job.value().len())));
    let response = call.context.encoder().respond(room, size, |values| Claimed {
        keys: jobs.iter().map(|(key, job)| values.key_info(key, job, true)).collect(),
        dead: counts_dead.then_some(*dead),
    });
    Ok(answer::of_write(&committed, response.await))
}

/// Returns the claim with the room for its answer, unless it found no job in time.
async fn take(call: &mut Call) -> Result<Option<(Committed, Charge)>, Refusal> {
    let Call { query, request, .. } = &*call;
    let Conditions { if_match: None, if_none_match: None } = Conditions::of(&request.headers)?
    else {
        let detail = "a claim by prefix takes no condition; to extend a claim, pass its key";
        return Err(Refusal::new(ProblemKind::InvalidHeader, detail));
    };
    let (prefix, wait) = (query.prefix("prefix")?.to_owned(), query.wait()?.unwrap_or_default());
    let limit = if query.text("limit").is_some() { query.limit()? } else { 1 };
    let hold = query.hold()?.unwrap_or(DEFAULT_HOLD);
    if hold.is_zero() {
        return Err(Refusal::invalid("for must be above zero; for=0 gives back one key"));
    }
    let dead_letters = dead_letters(query, &prefix)?;
    let write = Write::new([Op::Claim { prefix, limit, hold, dead_letters }]);
    let retry = call.retry(&[]).await;
    Ok(call.session.claim(write, retry, wait).await?)
}

fn dead_letters(query: &Query, queue: &str) -> Result<Option<DeadLetters>, Refusal> {
    let (max_attempts, prefix) = match (query.text("max_attempts"), query.text("dead")) {
        (None, None) => return Ok(None),
        (Some(max_attempts), Some(_)) => (max_attempts, query.prefix("dead")?),
        _ => return Err(Refusal::invalid("pass both max_attempts and dead, or neither")),
    };
    let Ok(max_attempts @ 1..) = max_attempts.parse() else {
        return Err(Refusal::invalid("max_attempts must be a whole number, from 1 to 4294967295"));
    };
    if prefix.starts_with(queue) || queue.starts_with(prefix) {
        return Err(Refusal::invalid(format_args!(
            "dead overlaps the queue, so its jobs could be claimed again; use a prefix beside \
             the queue, such as dead/{queue}"
        )));
    }
    Ok(Some(DeadLetters { max_attempts, prefix: prefix.to_owned() }))
}

async fn extend(call: &mut Call, key: Key) -> Result<(Committed, Charge), Refusal> {
    let Call { query, request, .. } = &*call;
    let of_prefix = ["limit", "wait", "max_attempts", "dead"];
    if let Some(name) = of_prefix.into_iter().find(|name| query.text(name).is_some()) {
        return Err(Refusal::invalid(format_args!("{name} goes with prefix, and not with key")));
    }
    let hold = query.hold()?;
    let hold = hold.ok_or_else(|| Refusal::invalid("pass for; for=0 gives the job back"))?;
    let conditions = Conditions::of(&request.headers)?;
    if !matches!(conditions.if_match, Some(Condition::VersionIn(_))) {
        let detail = "send the version that the claim gave in If-Match, or it could be another's";
        return Err(Refusal::new(ProblemKind::InvalidHeader, detail));
    }
    let write = conditions.guard(Write::new([Op::ExtendClaim { key: key.clone(), hold }]), &key);
    let submission = call.submission(write, Received::default()).await;
    call.session.transact(submission).await.map_err(|error| match error {
        Error::Write(WriteError::ConditionFailed { current, .. }) => {
            current.map_or_else(|| keys::not_found(&key), Refusal::stale_claim)
        }
        _ => error.into(),
    })
}
