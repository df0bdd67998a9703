//! Reading and renewing leases, neither of which involves the committer or the disk.

use std::time::Duration;

use super::Reader;
use crate::state::State;
use crate::{Key, Version};

/// The most leases in one page, which is read under one lock.
const MAX_PAGE_LEASES: usize = 1000;

/// A lease that has not reached its deadline.
///
/// ```
/// use std::time::Duration;
/// use kv::{Key, Op, Options, Store, Write};
///
/// # let directory = tempfile::tempdir()?;
/// let mut store = Store::open(&directory, Options::default())?;
/// let grant = Write::new([Op::GrantLease { ttl: Duration::from_secs(600), owner: None }]);
/// let lease = store.commit(&[grant]).remove(0)?.version;
/// let key = Key::new("workers/ada")?;
/// store.commit(&[Write::new([Op::PutLeased { key: key.clone(), value: "up".into(), lease }])]);
/// assert_eq!(store.reader().renew_lease(lease).unwrap().keys, 1);
///
/// store.commit(&[Write::new([Op::RevokeLease(lease)])]);
/// assert_eq!(store.reader().get(&key), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lease {
    /// The version that its grant took.
    pub id: Version,
    /// The client's own name for it, or else its id. That name is free again once the lease has ended.
    pub alias: i64,
    /// How long a renewal makes it live.
    pub ttl: Duration,
    /// How long it has left.
    pub remaining: Duration,
    /// How many keys live as long as it does.
    pub keys: u64,
    /// The name that it was granted with.
    pub owner: Option<Key>,
}

impl Reader {
    /// The lease, unless it is unknown or past its deadline.
    pub fn lease(&self, id: Version) -> Option<Lease> {
        let state = self.shared.state.read();
        describe(&state, id, state.leases.remaining(id, self.shared.clock.running())?)
    }

    /// The id of the lease that goes by `alias`. It may be past its deadline.
    pub fn lease_id(&self, alias: i64) -> Option<Version> {
        self.shared.state.read().leases.with_alias(alias)
    }

    /// The keys of a lease, in order.
    pub fn lease_keys(&self, id: Version) -> Vec<Key> {
        self.shared.state.read().keys.attached(id).cloned().collect()
    }

    /// Gives the lease its full time again, unless it is unknown or past its deadline. That takes no
    /// version and writes nothing.
    pub fn renew_lease(&self, id: Version) -> Option<Lease> {
        let state = self.shared.state.read();
        describe(&state, id, state.leases.renew(id, &self.shared.clock)?)
    }

    /// Says that renewals will be taken for `time` from now. Whatever time passes between then and
    /// the next call does not count against any lease.
    #[doc(hidden)]
    pub fn take_renewals_for(&self, time: Duration) {
        self.shared.state.read().leases.count_for(time, &self.shared.clock);
    }

    /// Up to `limit` leases, from 1 to 1,000, with an id above `after`; and the `after` of the next
    /// page. Only `None` ends the list, since a page may be short.
    pub fn list_leases(&self, after: Version, limit: usize) -> (Vec<Lease>, Option<Version>) {
        let (state, now) = (self.shared.state.read(), self.shared.clock.running());
        let mut ids = state.leases.after(after).map(|grant| grant.id);
        let page = Vec::from_iter(ids.by_ref().take(limit.clamp(1, MAX_PAGE_LEASES)));
        let live = |id: &Version| describe(&state, *id, state.leases.remaining(*id, now)?);
        (page.iter().filter_map(live).collect(), ids.next().and(page.last().copied()))
    }
}

fn describe(state: &State, id: Version, remaining: Duration) -> Option<Lease> {
    let (grant, keys) = (state.leases.get(id)?, state.keys.attached(id).len() as u64);
    let (ttl, owner) = (Duration::from_millis(grant.ttl_millis), grant.owner.clone());
    let alias = if grant.alias == 0 { id.get().cast_signed() } else { grant.alias };
    Some(Lease { id, alias, ttl, remaining, keys, owner })
}
