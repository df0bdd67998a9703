//! The `http` backend of Terraform and OpenTofu: a state under a key, and its lock under `{key}.lock`.
//!
//! Both are ordinary keys. The lock's value is the JSON that its holder sent, whose `ID` says who
//! may write. The store cannot look inside a value, so each write reads the lock, compares the ID here,
//! and is committed with a check that the lock is still that one. A run that was force-unlocked
//! therefore cannot overwrite its successor's state, however late its request arrives.
//!
//! The clients take only a 200 for success, and repeat a request whose answer was lost. So what is
//! already done is a 200 too: taking one's own lock, releasing a free one, deleting no state.
//!
//! Users bring settings from other backends, which lock with POST and unlock with DELETE, or at another
//! address. Those are refused at the lock, before a run has changed anything.

use axum::http::StatusCode;
use axum::response::Response;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kv::{Committed, Condition, Entry, Key, Op, Write, WriteError};
use md5::{Digest, Md5};
use schemars::JsonSchema;
use serde::Deserialize;

use super::call::{Call, Rule};
use super::endpoint::{Content, Endpoint, json, param};
use super::refusal::Refusal;
use super::request::{ParamKind, Received, key_from};
use super::{answer, keys};
use crate::service::{Error, Level, Submission};
use kv::wire::ProblemKind;

const LOCK_SUFFIX: &str = ".lock";
const CHECKSUM: &str = "content-md5";
const MAX_LOCK_BYTES: usize = 16 << 10;
/// How often a write is decided again because the lock changed hands on its way to the committer.
const MAX_ATTEMPTS: usize = 8;

pub(super) const GET_TERRAFORM_STATE: Endpoint = Endpoint {
    method: "GET",
    id: "getTerraformState",
    summary: "Read a Terraform state",
    rule: Rule::Key(Level::Read),
    params: &[],
    body: Content::None,
    answers: &[(200, Content::Bytes), (206, Content::Bytes), (304, Content::None)],
    problems: &[404, 412, 416],
    handler: |call| Box::pin(get(call)),
};

pub(super) const STORE_TERRAFORM_STATE: Endpoint = Endpoint {
    method: "POST",
    id: "storeTerraformState",
    summary: "Store a Terraform state",
    rule: Rule::State,
    params: &[param("ID", ParamKind::Text, "The lock that the writer holds.")],
    body: Content::Bytes,
    answers: &[(200, Content::None), (423, json::<TerraformLock>())],
    problems: &[413, 415],
    handler: |call| Box::pin(post(call)),
};

pub(super) const PUT_TERRAFORM_STATE: Endpoint = Endpoint {
    method: "PUT",
    id: "putTerraformState",
    summary: "Store a Terraform state, for clients that are set to use PUT",
    ..STORE_TERRAFORM_STATE
};

pub(super) const DELETE_TERRAFORM_STATE: Endpoint = Endpoint {
    method: "DELETE",
    id: "deleteTerraformState",
    summary: "Remove a Terraform state",
    body: Content::None,
    problems: &[],
    handler: |call| Box::pin(delete(call)),
    ..STORE_TERRAFORM_STATE
};

pub(super) const LOCK_TERRAFORM_STATE: Endpoint = Endpoint {
    method: "LOCK",
    id: "lockTerraformState",
    summary: "Take a state's lock",
    params: &[],
    body: json::<TerraformLock>(),
    handler: |call| Box::pin(lock(call)),
    ..STORE_TERRAFORM_STATE
};

pub(super) const UNLOCK_TERRAFORM_STATE: Endpoint = Endpoint {
    method: "UNLOCK",
    id: "unlockTerraformState",
    summary: "Release the lock in the body, or with no body any lock",
    params: &[],
    handler: |call| Box::pin(unlock(call)),
    ..STORE_TERRAFORM_STATE
};

/// Who holds a state's lock. Other members are kept as they were sent.
#[derive(Deserialize, JsonSchema)]
struct TerraformLock {
    /// What the holder passes as `ID` when it writes.
    #[serde(rename = "ID")]
    id: String,
}

/// The lock, as one request sees it.
enum Lock {
    Free,
    /// Held under the request's ID.
    Ours,
    Theirs(Entry),
}

enum Action {
    Apply,
    AlreadyDone,
}

enum Conflict {
    LockedBy(Entry),
    NotHeld,
}

async fn get(call: Call) -> Result<Response, Refusal> {
    lock_key(call.name())?;
    keys::get(call).await
}

async fn post(mut call: Call) -> Result<Response, Refusal> {
    let body = read_checked(&mut call).await?;
    // The clients put `ID` first, which also shows a lock that is too large to be parsed as one.
    if body.bytes.starts_with(br#"{"ID":"#) || lock_id(&body.bytes).is_ok() {
        return Err(Refusal::invalid("this is a lock and not a state; remove lock_method"));
    }
    let put = Op::Put { key: call.name().clone(), value: body.bytes.clone(), ttl: None };
    change_state(call, put, body).await
}

async fn delete(mut call: Call) -> Result<Response, Refusal> {
    // A `force-unlock` may send no lock, but then it sends the checksum of its empty body.
    if !call.read_value().await?.bytes.is_empty() || call.request.headers.contains_key(CHECKSUM) {
        let detail = "a DELETE removes the state, and takes no body; remove unlock_method";
        return Err(Refusal::invalid(detail));
    }
    let delete = Op::Delete(call.name().clone());
    change_state(call, delete, Received::default()).await
}

async fn change_state(call: Call, op: Op, body: Received) -> Result<Response, Refusal> {
    let id = call.query.text("ID").map(str::to_owned);
    let decide = |lock| match (&id, lock) {
        (None, Lock::Free) | (_, Lock::Ours) => Ok(Action::Apply),
        (None, Lock::Theirs(holder)) => Err(Conflict::LockedBy(holder)),
        (Some(_), _) => Err(Conflict::NotHeld),
    };
    commit(call, op, body, id.as_deref(), decide).await
}

async fn lock(mut call: Call) -> Result<Response, Refusal> {
    let body = read_lock(&mut call).await?;
    let id = lock_id(&body.bytes)?;
    let put = Op::Put { key: lock_key(call.name())?, value: body.bytes.clone(), ttl: None };
    let decide = |lock| match lock {
        Lock::Free => Ok(Action::Apply),
        Lock::Ours => Ok(Action::AlreadyDone),
        Lock::Theirs(holder) => Err(Conflict::LockedBy(holder)),
    };
    commit(call, put, body, Some(&id), decide).await
}

async fn unlock(mut call: Call) -> Result<Response, Refusal> {
    let body = read_lock(&mut call).await?;
    // Some versions of `force-unlock` send no body, whatever ID they were given.
    let id = (!body.bytes.is_empty()).then(|| lock_id(&body.bytes)).transpose()?;
    let delete = Op::Delete(lock_key(call.name())?);
    let decide = |lock| match lock {
        Lock::Free => Ok(Action::AlreadyDone),
        Lock::Theirs(holder) if id.is_some() => Err(Conflict::LockedBy(holder)),
        Lock::Ours | Lock::Theirs(_) => Ok(Action::Apply),
    };
    commit(call, delete, body, id.as_deref(), decide).await
}

/// Commits `op` if `decide` allows it for the present lock, and that lock is still in place.
async fn commit(
    mut call: Call,
    op: Op,
    body: Received,
    id: Option<&str>,
    decide: impl Fn(Lock) -> Result<Action, Conflict>,
) -> Result<Response, Refusal> {
    let (key, Received { bytes, mut charge }) = (lock_key(call.name())?, body);
    let (session, retry) = (call.session, call.retry(&bytes).await);
    for _ in 0..MAX_ATTEMPTS {
        let holder = session.get(&key, None).await?;
        let lock = match &holder {
            None => Lock::Free,
            Some(it) if lock_id(it.value()).is_ok_and(|held| Some(&*held) == id) => Lock::Ours,
            Some(it) => Lock::Theirs(it.clone()),
        };
        let write = match decide(lock) {
            Ok(Action::Apply) => Write::new([op.clone()]),
            // It is committed all the same, so that its `Idempotency-Key` is remembered.
            Ok(Action::AlreadyDone) => Write::default(),
            Err(conflict) => {
                return match session.recall(retry).await? {
                    Some(first_attempt) => Ok(success(&first_attempt)),
                    None => refuse(&call, conflict),
                };
            }
        };
        let unchanged = holder.map_or(Condition::Absent, |it| Condition::Version(it.version()));
        let (write, charge) = (write.check(key.clone(), unchanged), charge.take());
        match session.write(Submission { write, size_bytes: bytes.len(), charge, retry }).await {
            Err(Error::Write(WriteError::ConditionFailed { .. })) => {}
            result => return Ok(success(&result?)),
        }
    }
    Err(Refusal::overloaded("the lock keeps changing hands"))
}

fn success(committed: &Committed) -> Response {
    answer::of_write(committed, answer::empty(StatusCode::OK))
}

fn refuse(call: &Call, conflict: Conflict) -> Result<Response, Refusal> {
    let Conflict::LockedBy(holder) = conflict else {
        let detail = "the lock with this ID is not held, so another run may have changed the \
                      state; lock it again, and compare before you write";
        return Err(Refusal::new(ProblemKind::LockNotHeld, detail));
    };
    let mut response =
        answer::typed("application/json", call.context.service.budget.admit_value(holder)?);
    *response.status_mut() = StatusCode::LOCKED;
    Ok(response)
}

fn lock_key(state: &Key) -> Result<Key, Refusal> {
    if state.as_str().ends_with(LOCK_SUFFIX) {
        let detail = "a key that ends in .lock holds another state's lock; leave that ending out, \
                      also in lock_address and unlock_address";
        return Err(Refusal::new(ProblemKind::InvalidKey, detail));
    }
    key_from([state.as_str(), LOCK_SUFFIX].concat().as_bytes(), "the key with .lock added")
}

fn lock_id(json: &[u8]) -> Result<String, Refusal> {
    if json.len() > MAX_LOCK_BYTES {
        let detail = format!("a lock may have at most {MAX_LOCK_BYTES} bytes");
        return Err(Refusal::new(ProblemKind::TooLarge, detail));
    }
    match serde_json::from_slice(json) {
        Ok(TerraformLock { id }) if !id.is_empty() => Ok(id),
        _ => Err(Refusal::invalid(r#"send the lock as JSON with an ID, like {"ID":"run-7"}"#)),
    }
}

/// The body of a LOCK or an UNLOCK. Sent to `ADDRESS/lock`, it would be about another state's lock.
async fn read_lock(call: &mut Call) -> Result<Received, Refusal> {
    let body = read_checked(call).await?;
    if let Some((_, "lock" | "unlock")) = call.name().as_str().rsplit_once('/') {
        let detail = "a state is locked at its own address, which may not end in /lock or \
                      /unlock; set lock_address and unlock_address to the same as address";
        return Err(Refusal::new(ProblemKind::InvalidKey, detail));
    }
    Ok(body)
}

/// The body, which must match the `Content-MD5` that the clients send with it.
async fn read_checked(call: &mut Call) -> Result<Received, Refusal> {
    let body = call.read_value().await?;
    let Some(expected) = call.request.headers.get(CHECKSUM) else { return Ok(body) };
    let digest = || BASE64_STANDARD.encode(Md5::digest(&body.bytes));
    if call.context.service.pacer.run(body.bytes.len(), digest).await != *expected {
        let detail = "the body does not match its Content-MD5, which is in base64; send it again";
        return Err(Refusal::invalid(detail));
    }
    Ok(body)
}
