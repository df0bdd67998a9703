//! Which token owns a lease, and who else may use it.
//!
//! Ids are consecutive versions, so anyone can guess them, and ending a lease deletes its keys. The
//! store therefore keeps an owner with each, and only that token or an admin may use it. The owner
//! is the token's name, so that a token can be replaced while its leases live on, or else a
//! fingerprint of the token.
//!
//! An owner never changes and an id is never reused, so a check made before a write is queued still
//! holds when it is committed. That is not so for an id that is no lease yet, which is why an
//! unknown one is refused here and not left to the store.

use kv::{Key, Lease, LeaseId};

use super::read::ITEM_WORK_BYTES;
use super::{Charge, Error, Level, Session, answer_bytes};

/// No token's name can start with this, since it starts a comment in the tokens file.
const FINGERPRINT_MARK: char = '#';
/// How many leases one page looks through for those of its caller.
const LEASES_SCANNED_PER_PAGE: usize = 1000;

pub(crate) enum LeaseError {
    NotFound(LeaseId),
    Foreign(LeaseId),
}

impl Session {
    /// The owner to grant the caller's leases with. It is `None` on a server without tokens.
    pub(crate) fn lease_owner(&self) -> Option<Key> {
        self.caller.name().or_else(|| self.fingerprint())
    }

    pub(crate) fn lease(&self, id: LeaseId) -> Result<Lease, Error> {
        self.require_somewhere(Level::Write)?;
        Ok(self.own_lease(id)?)
    }

    /// The id of the lease that goes by `alias`, whoever owns it.
    pub(crate) fn lease_id(&self, alias: i64) -> Option<LeaseId> {
        self.service.reader.lease_id(alias)
    }

    /// The keys of a lease that the caller may read, and the room for an answer with them.
    pub(crate) async fn lease_keys(&self, lease: &Lease) -> Result<(Vec<Key>, Charge), Error> {
        self.service.pacer.turn(lease.keys as usize * ITEM_WORK_BYTES).await;
        let mut keys = self.service.reader.lease_keys(lease.id);
        keys.retain(|key| self.require(Level::Read, key.as_bytes()).is_ok());
        let bytes = answer_bytes(keys.len(), keys.iter().map(|key| key.as_bytes().len()).sum());
        Ok((keys, self.service.budget.admit_answer(bytes)?))
    }

    /// Gives a lease its full time again. That writes nothing, so it works while the disk is stuck.
    pub(crate) fn renew_lease(&self, id: LeaseId) -> Result<Lease, Error> {
        self.lease(id)?;
        Ok(self.service.reader.renew_lease(id).ok_or(LeaseError::NotFound(id))?)
    }

    /// A page of the leases that the caller may use, and the `after` of the next page.
    pub(crate) async fn list_leases(
        &self,
        after: LeaseId,
        limit: usize,
    ) -> Result<(Vec<Lease>, Option<LeaseId>), Error> {
        self.require_somewhere(Level::Write)?;
        self.service.pacer.turn(LEASES_SCANNED_PER_PAGE * ITEM_WORK_BYTES).await;
        let (mut leases, mut next_after) =
            self.service.reader.list_leases(after, LEASES_SCANNED_PER_PAGE);
        leases.retain(self.may_use());
        if leases.len() > limit {
            leases.truncate(limit);
            next_after = leases.last().map(|lease| lease.id);
        }
        Ok((leases, next_after))
    }

    pub(super) fn own_lease(&self, id: LeaseId) -> Result<Lease, LeaseError> {
        let lease = self.service.reader.lease(id).ok_or(LeaseError::NotFound(id))?;
        if self.may_use()(&lease) { Ok(lease) } else { Err(LeaseError::Foreign(id)) }
    }

    fn may_use(&self) -> impl Fn(&Lease) -> bool + use<> {
        let is_admin = self.is_admin();
        // A token may have got its name after it made the lease.
        let owners = [self.caller.name(), self.fingerprint()];
        move |lease| is_admin || (lease.owner.is_some() && owners.contains(&lease.owner))
    }

    fn fingerprint(&self) -> Option<Key> {
        Key::new(format!("{FINGERPRINT_MARK}{:032x}", self.caller.fingerprint()?)).ok()
    }
}

/// The name of the token that owns `lease`, if it has one.
pub(crate) fn owner_name(lease: &Lease) -> Option<&str> {
    lease.owner.as_ref().map(Key::as_str).filter(|owner| !owner.starts_with(FINGERPRINT_MARK))
}
