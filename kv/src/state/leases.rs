//! Leases: one deadline for many keys.
//!
//! A lease's grant and its end are writes, but its deadline is only in memory, on the monotonic
//! clock. So a renewal needs neither the committer nor the disk, and opening the store gives every
//! lease its full time again, which is never less than its holder was promised.
//!
//! A lease is dead once its deadline has passed, and no mark is needed to keep it so: a renewal reads
//! the clock while it holds the lock on the deadlines. Whoever saw the deadline pass did so under the
//! same lock and by an earlier reading, so the renewal sees it passed too.
//!
//! A server that may take renewals only until some instant lets the leases' time stop there. When it
//! may again, the deadlines that were still ahead move by the length of the pause.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::Version;
use crate::clock::{Clock, Now};
use crate::format::Grant;

/// The fields of a grant's record besides its owner.
const RECORD_BYTES: u64 = 27;

#[derive(Default)]
pub(crate) struct Leases {
    grants: BTreeMap<Version, Grant>,
    aliases: HashMap<i64, Version>,
    /// Renewals change them under the read lock on the state.
    deadlines: Mutex<Deadlines>,
    snapshot_bytes: u64,
}

/// As [`Now::steady_millis`].
#[derive(Default)]
struct Deadlines {
    by_id: HashMap<Version, u64>,
    soonest_first: BTreeSet<(u64, Version)>,
    /// Time after this does not count against a lease.
    stops_at: Option<u64>,
}

impl Deadlines {
    fn counted(&self, now: Now) -> u64 {
        now.steady_millis.min(self.stops_at.unwrap_or(u64::MAX))
    }

    fn remaining(&self, id: Version, now: Now) -> Option<Duration> {
        let millis = self.by_id.get(&id)?.saturating_sub(self.counted(now));
        (millis > 0).then(|| Duration::from_millis(millis))
    }

    fn restart(&mut self, grant: &Grant, now: Now) {
        self.set(grant.id, self.counted(now) + grant.ttl_millis);
    }

    fn set(&mut self, id: Version, deadline: u64) {
        self.remove(id);
        self.by_id.insert(id, deadline);
        self.soonest_first.insert((deadline, id));
    }

    fn remove(&mut self, id: Version) {
        if let Some(deadline) = self.by_id.remove(&id) {
            self.soonest_first.remove(&(deadline, id));
        }
    }
}

impl Leases {
    /// The memory that a lease takes, with its owner's name and the start of its list of keys.
    pub(crate) const COST_BYTES: u64 = 512;

    pub(crate) fn len(&self) -> u64 {
        self.grants.len() as u64
    }

    /// The lease, dead or not, unless its end has been logged.
    pub(crate) fn get(&self, id: Version) -> Option<&Grant> {
        self.grants.get(&id)
    }

    /// The id of the lease that goes by `alias`. One that was given none goes by its id.
    pub(crate) fn with_alias(&self, alias: i64) -> Option<Version> {
        let by_id = || self.get(Version::new(alias.cast_unsigned())?).filter(|it| it.alias == 0);
        self.aliases.get(&alias).copied().or_else(|| Some(by_id()?.id))
    }

    /// The leases with an id above `id`, in order.
    pub(crate) fn after(&self, id: Version) -> impl Iterator<Item = &Grant> {
        self.grants.range((Bound::Excluded(id), Bound::Unbounded)).map(|(_, grant)| grant)
    }

    /// How long it has left, unless it is unknown or dead.
    pub(crate) fn remaining(&self, id: Version, now: Now) -> Option<Duration> {
        self.deadlines.lock().remaining(id, now)
    }

    /// Gives a lease its full time again and returns that, unless it is unknown or dead.
    pub(crate) fn renew(&self, id: Version, clock: &Clock) -> Option<Duration> {
        let (grant, mut deadlines) = (self.get(id)?, self.deadlines.lock());
        let now = clock.running();
        deadlines.remaining(id, now)?;
        deadlines.restart(grant, now);
        deadlines.remaining(id, now)
    }

    /// Gives the leases with an id above `id` their full time, from now.
    pub(crate) fn start_after(&self, id: Version, clock: &Clock) {
        self.after(id).for_each(|grant| self.deadlines.lock().restart(grant, clock.running()));
    }

    /// Lets time count against the leases for `time` from now, and no longer.
    pub(crate) fn count_for(&self, time: Duration, clock: &Clock) {
        let mut deadlines = self.deadlines.lock();
        let now = clock.running();
        let counted = deadlines.counted(now);
        if counted < now.steady_millis {
            let live = deadlines.soonest_first.split_off(&(counted + 1, Version::default()));
            for (deadline, id) in live {
                deadlines.by_id.remove(&id);
                deadlines.set(id, deadline + (now.steady_millis - counted));
            }
        }
        deadlines.stops_at = Some(now.steady_millis + time.as_millis() as u64);
    }

    /// How long it is until the first lease is dead: zero if one is.
    pub(crate) fn next_expiry(&self, now: Now) -> Option<Duration> {
        let deadlines = self.deadlines.lock();
        let (deadline, _) = *deadlines.soonest_first.first()?;
        Some(Duration::from_millis(deadline.saturating_sub(deadlines.counted(now))))
    }

    /// Up to `count` dead leases that `wanted` accepts, the longest dead first.
    pub(crate) fn dead(
        &self,
        now: Now,
        count: usize,
        wanted: impl Fn(&Version) -> bool,
    ) -> Vec<Version> {
        let deadlines = self.deadlines.lock();
        let counted = deadlines.counted(now);
        let dead = deadlines.soonest_first.iter().take_while(|(at, _)| *at <= counted);
        dead.map(|(_, id)| *id).filter(wanted).take(count).collect()
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        self.len() * Self::COST_BYTES
    }

    pub(super) fn snapshot_bytes(&self) -> u64 {
        self.snapshot_bytes
    }

    /// It has no deadline until it is [started](Self::start_after).
    pub(crate) fn grant(&mut self, grant: Grant) {
        // The snapshot that is being replayed over may hold it already.
        self.end(grant.id);
        self.snapshot_bytes += record_bytes(&grant);
        if grant.alias != 0 {
            self.aliases.insert(grant.alias, grant.id);
        }
        self.grants.insert(grant.id, grant);
    }

    pub(super) fn end(&mut self, id: Version) {
        let Some(grant) = self.grants.remove(&id) else { return };
        self.snapshot_bytes -= record_bytes(&grant);
        // Replayed over a snapshot, the alias may belong to a later lease already.
        if self.aliases.get(&grant.alias) == Some(&id) {
            self.aliases.remove(&grant.alias);
        }
        self.deadlines.get_mut().remove(id);
    }
}

fn record_bytes(grant: &Grant) -> u64 {
    RECORD_BYTES + grant.owner.as_ref().map_or(0, |owner| owner.as_bytes().len() as u64)
}
