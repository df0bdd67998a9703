//! Whose a lease is.
//!
//! Ids are consecutive versions, so anyone can guess them, and ending a lease deletes its keys. The
//! store therefore keeps an owner with each, and only that token or an admin may use it. The owner
//! is the token's name, so that a token can be replaced while its leases live on, or else a
//! fingerprint of the token.
//!
//! An owner never changes and an id is never reused, so a check made before a write is queued still
//! holds when it is committed. That is not so for an id that is no lease yet, which is why an
//! unknown one is refused here and not left to the store.

use kv::{Key, Lease, Reader, Version};

use super::access::{Caller, Level};

/// No token's name can start with this, since it starts a comment in the tokens file.
const FINGERPRINT_MARK: char = '#';
/// How many leases one page looks through for those of its caller.
pub(crate) const LEASES_SCANNED_PER_PAGE: usize = 1000;

/// The leases as one caller sees them.
pub(crate) struct Leases<'a> {
    pub(super) reader: &'a Reader,
    pub(super) caller: Caller,
}

pub(crate) enum LeaseError {
    NotFound(Version),
    Foreign(Version),
}

impl Leases<'_> {
    /// The owner of the leases that the caller is granted; `None` on a server without tokens.
    pub(crate) fn owner(&self) -> Option<Key> {
        self.caller.name().or_else(|| self.fingerprint())
    }

    pub(crate) fn get(&self, id: Version) -> Result<Lease, LeaseError> {
        let lease = self.reader.lease(id).ok_or(LeaseError::NotFound(id))?;
        if self.may_use()(&lease) { Ok(lease) } else { Err(LeaseError::Foreign(id)) }
    }

    pub(crate) fn renew(&self, id: Version) -> Result<Lease, LeaseError> {
        self.get(id)?;
        self.reader.renew_lease(id).ok_or(LeaseError::NotFound(id))
    }

    /// A page, and the `after` of the next.
    pub(crate) fn list(&self, after: Version, limit: usize) -> (Vec<Lease>, Option<Version>) {
        let (mut leases, mut next_after) = self.reader.list_leases(after, LEASES_SCANNED_PER_PAGE);
        leases.retain(self.may_use());
        if leases.len() > limit {
            leases.truncate(limit);
            next_after = leases.last().map(|lease| lease.id);
        }
        (leases, next_after)
    }

    fn may_use(&self) -> impl Fn(&Lease) -> bool + use<> {
        let is_admin = self.caller.require([(Level::Admin, "")]).is_ok();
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
