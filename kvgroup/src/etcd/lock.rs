//! The lock service, and the queue that it shares with elections.
//!
//! This is the recipe that etcd's Go client runs by itself, so the two exclude each other. Each
//! contender puts a key `name/LEASE` under its lease, and the oldest key holds the lock. The others
//! wait for the key just before their own to go.

use std::time::Duration;

use bytes::Bytes;
use kv::wire::etcd::{
    HeaderResponse, LeaderKey, LeaseGrantRequest, LockRequest, LockResponse, PutRequest,
    UnlockRequest,
};
use kv::{
    Change, Compare, Entry, Field, Interval, Key, Operand, Range, ReadError, Relation, Step,
    StepResult, Topic, Txn, Version,
};
use tokio::time::Instant;
use tonic::Status;

use super::call::{Call, header, only_header, revision};
use super::{lease, put, range};
use crate::service::{Error, Level, Session, Watch};

/// The lease of a contender that brings none, in seconds. Nobody renews it.
const DEFAULT_TTL: i64 = 60;

pub(super) async fn lock(call: &mut Call, request: LockRequest) -> Result<LockResponse, Status> {
    let (version, LeaderKey { key, .. }) =
        contend(call, &request.name, request.lease, Bytes::new()).await?;
    Ok(LockResponse { header: header(version), key })
}

pub(super) async fn unlock(
    call: &mut Call,
    request: UnlockRequest,
) -> Result<HeaderResponse, Status> {
    let interval = range::interval(&request.key, &Bytes::new())?;
    let (version, _) = call.step(Step::Delete { interval, with_previous: false }).await?;
    Ok(only_header(version))
}

/// The contenders for `name`, oldest first, cut to one.
pub(super) fn first_contender(name: &[u8]) -> Range {
    let mut range = Range::new(Interval::prefix([name, b"/"].concat()));
    (range.sort_by, range.limit) = (Field::Created, 1);
    range
}

/// Runs `step` if the key was created at this revision, or with 0 if it is absent.
pub(super) fn if_created(key: &Bytes, at: i64, step: Step) -> Txn {
    let (interval, operand) = (Interval::key(key.clone()), Operand::Created(at));
    Txn {
        compares: vec![Compare { interval, relation: Relation::Equal, operand }],
        ..Txn::of(step)
    }
}

pub(super) fn withdraw(key: &Bytes, created: i64) -> Txn {
    let delete = Step::Delete { interval: Interval::key(key.clone()), with_previous: false };
    if_created(key, created, delete)
}

/// Joins the queue for `name`, or keeps the lease's place in it, and waits to be first.
pub(super) async fn contend(
    call: &mut Call,
    name: &[u8],
    lease: i64,
    value: Bytes,
) -> Result<(Version, LeaderKey), Status> {
    let (session, prefix) = (call.session, Bytes::from([name, b"/"].concat()));
    session.require(Level::Write, &prefix)?;
    let lease = match lease {
        0 => lease::grant(call, LeaseGrantRequest { ttl: DEFAULT_TTL, id: 0 }).await?.id,
        lease => lease,
    };
    let hex = format!("{}{:x}", if lease < 0 { "-" } else { "" }, lease.unsigned_abs());
    let key = Bytes::from([&prefix, hex.as_bytes()].concat());
    let put = PutRequest { key: key.clone(), value, lease, ..PutRequest::default() };
    let put = put::translate(call, &{ put })?;

    // A key from before this call may hold the lock, and must not be withdrawn.
    let mut withdrawal = withdraw(&key, revision(session.version()));
    withdrawal.compares[0].relation = Relation::Greater;
    let mut contender = Contender { session, withdrawal: Some(withdrawal) };
    let won = async {
        let (version, result) = call.step(put).await?;
        let created = if let StepResult::Put(Some(old)) = result { old.created() } else { version };
        let version = contender.wait_to_be_first(name, &key, created).await?;
        Ok((
            version,
            LeaderKey { name: Bytes::copy_from_slice(name), key, rev: revision(created), lease },
        ))
    };
    let won = won.await;
    // After an error the client may ask again, and then keeps its place.
    contender.withdrawal = None;
    won
}

/// It leaves the queue if its client hangs up, which drops the call.
struct Contender {
    session: Session,
    withdrawal: Option<Txn>,
}

impl Contender {
    async fn wait_to_be_first(
        &mut self,
        name: &[u8],
        key: &Bytes,
        created: Version,
    ) -> Result<Version, Status> {
        // Its own key, and the one before it.
        let mut ahead = first_contender(name);
        (ahead.created, ahead.descending, ahead.limit) = (0..=created.get(), true, 2);
        let is_own = |it: &(Key, Entry)| it.0.as_bytes() == key && it.1.created() == created;
        loop {
            let (found, _) = self.session.range(ahead.clone(), None).await?;
            if !found.entries.iter().any(is_own) {
                return Err(Status::unknown("mutex: session is expired"));
            }
            let other = found.entries.into_iter().find(|it| !is_own(it)).map(|(other, _)| other);
            let Some(other) = other else { return Ok(found.version) };
            self.withdrawal = Some(withdraw(key, revision(created)));
            match self.wait_for_removal(other, found.version).await {
                Ok(()) | Err(Error::Read(ReadError::Gone(_))) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn wait_for_removal(&self, key: Key, after: Version) -> Result<(), Error> {
        let mut watch = self.session.watch(Topic::Key(key), Some(after)).await?;
        let is_put = |(_, change): &(Key, Change)| matches!(change, Change::Put(_));
        while next_changes(&mut watch).await?.iter().all(is_put) {}
        Ok(())
    }
}

impl Drop for Contender {
    fn drop(&mut self) {
        if let (session, Some(withdrawal)) = (self.session, self.withdrawal.take()) {
            tokio::spawn(async move {
                session.while_owner(session.txn(withdrawal, 0, None)).await.is_ok()
            });
        }
    }
}

/// Waits for the watch's next changes, which may be none.
pub(super) async fn next_changes(watch: &mut Watch) -> Result<Vec<(Key, Change)>, Error> {
    let changes = watch.next(Instant::now() + Duration::from_secs(3600)).await?;
    Ok(changes.events.into_iter().flat_map(|event| event.changes).collect())
}
