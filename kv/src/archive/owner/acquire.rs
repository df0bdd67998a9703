//! Winning a number of the chain, and with a fence the archive itself.
//!
//! A create that is refused may be the retry of one that succeeded, so the object is read, and is
//! ours if its hash is. A fence that is accepted may have landed where retention had made room, so
//! it counts only if no later object exists.

use std::sync::Arc;
use std::time::Duration;

use crate::shipping::{EmptyDirectory, Keep};
use bytes::Bytes;

use super::clock::Clock;
use super::lease::WINDOW;
use crate::archive::bucket::{PROBE, Pending};
use crate::archive::chain::Chain;
use crate::archive::error::{Error, Result};
use crate::archive::object::{self, Body, Header, Kind, Object};
use crate::archive::restore::{self, At, Replica};

/// A busy owner starts each upload as the last one ends, and would win every number. So a taker that
/// has lost one writes this object, and the owner pauses.
pub(super) const TAKEOVER_REQUEST: &str = "takeover-request";
const RETRY_AFTER: Duration = Duration::from_millis(100);
pub(super) const MAX_ATTEMPTS: usize = 200;

/// A process that wants the archive.
pub(super) struct Candidate {
    pub(super) chain: Chain,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) name: String,
    /// What a successor of this process must wait out.
    pub(super) window_ms: u64,
}

pub(super) struct TakenOver {
    pub(super) fence: Header,
    /// What is wrong with the newest snapshot.
    pub(super) damage: Option<Error>,
}

pub(super) fn random() -> Result<u64> {
    getrandom::u64().map_err(|cause| Error::Storage(format!("no random number: {cause}")))
}

impl Candidate {
    pub(super) fn new(chain: Chain, clock: Arc<dyn Clock>, wait: bool) -> Result<Self> {
        let window_ms = if wait { WINDOW.as_millis() as u64 } else { 0 };
        Ok(Self { chain, clock, name: format!("{:016x}", random()?), window_ms })
    }

    /// Some services take `If-None-Match` and ignore it.
    pub(super) fn require_conditional_writes(&self) -> Result<()> {
        let bucket = &self.chain.bucket;
        let create = || bucket.create(PROBE, vec![Bytes::from_static(b"kvgroup archive\n")])();
        if create()? && create()? {
            return Err(Error::Storage(format!(
                "{} let an object be created twice, so it cannot keep a replaced server out; use a \
                 service that honours If-None-Match on uploads",
                bucket.url()
            )));
        }
        Ok(())
    }

    /// Starts to upload `object`. The answer says whether its number is ours.
    pub(super) fn create(&self, object: &Object) -> Pending<bool> {
        let (chain, number, hash) =
            (self.chain.clone(), object.header.number, object.header.hash.clone());
        let created = chain.bucket.create(&object::name(number), object.chunks());
        Box::new(move || {
            if created()? {
                return Ok(true);
            }
            let undecided = || format!("{} was taken, and is gone again", object::name(number));
            let winner = chain.find_header(number)()?.ok_or_else(|| Error::Storage(undecided()))?;
            Ok(winner.hash == hash)
        })
    }

    /// Tries to put a fence after `head`. If that wins, it returns once no earlier owner can answer.
    pub(super) fn fence(&self, head: &Header, body: Body) -> Result<Option<Header>> {
        let mut header = head.next(Kind::Fence, self.clock.now().wall_ms);
        // If this process dies while it waits, its successor must wait in its place.
        (header.owner, header.window_ms) = (self.name.clone(), self.window_ms.max(head.window_ms));
        let fence = Object::seal(header, body);
        let later = fence.header.number + 1..u64::MAX;
        if !self.create(&fence)()? || !self.chain.numbers(later)?.is_empty() {
            return Ok(None);
        }
        // A tenth more, for clocks that run at different rates.
        self.clock.sleep(Duration::from_millis(head.window_ms + head.window_ms / 10));
        Ok(Some(fence.header))
    }

    /// Restores the store into `target`, and takes the archive from `predecessor`. The restore comes
    /// first, so that an archive that cannot be restored keeps the owner that it has.
    pub(super) fn take_over(&self, predecessor: &str, target: EmptyDirectory) -> Result<TakenOver> {
        self.require_conditional_writes()?;
        let mut replica = restore::rebuild(&self.chain, At::Latest, &Keep::Everything)?;
        for _ in 0..MAX_ATTEMPTS {
            if replica.last.owner != predecessor {
                break;
            }
            let jump = replica.rebuild.takeover(&target, self.clock.now().wall_ms)?;
            if let Some(fence) = self.fence(&replica.last, Body::of(jump.frame()))? {
                replica.rebuild.install_as_successor(target, &jump)?;
                return Ok(TakenOver { fence, damage: replica.damage });
            }
            let request = format!("{predecessor} {}", replica.last.number);
            self.chain.bucket.put(TAKEOVER_REQUEST, vec![request.into()])()?;
            self.clock.sleep(RETRY_AFTER);
            replica = self.catch_up(replica)?;
        }
        Err(self.contested())
    }

    pub(super) fn contested(&self) -> Error {
        Error::NotOwner(format!(
            "another server has just acquired {}; run only one at a time",
            self.chain.bucket.url()
        ))
    }

    fn catch_up(&self, mut replica: Replica) -> Result<Replica> {
        let (head, after) = (self.chain.head()?, replica.last.number);
        if head.oldest.after.max(head.last_gap) <= after {
            let last = (after, Some(replica.last.clone()));
            match restore::replay(&self.chain, &mut replica.rebuild, last, &head, At::Latest) {
                Err(error) if error.is_damage() => {}
                last => return Ok(Replica { last: last?, ..replica }),
            }
        }
        // First, or there would be two stores in memory.
        drop(replica);
        restore::rebuild(&self.chain, At::Latest, &Keep::Everything)
    }
}
