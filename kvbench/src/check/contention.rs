//! The requests of the [script](super::script) for a lock and for a queue.
//!
//! Each remembers what any client last saw, and hands that to all of them. So several act as the
//! same holder or worker at once, and some with a lease or a claim that has just ended.

use fastrand::Rng;

use super::history::{Answer, LEASE_TTL, LockRequest, QueueRequest, Value};

/// One that lapses at once, one that lapses among other requests, and one that outlives a restart.
const HOLDS_MS: [u64; 3] = [5, 50, 10_000];
/// Claims beyond this many are forgotten, as by a worker that died.
const REMEMBERED_CLAIMS: usize = 4;

#[derive(Default)]
pub(super) struct Contenders {
    newest_lease: Option<u64>,
    holders_lease: Option<u64>,
    holders_version: u64,
    /// Until then the holder plays dead, so that what it does next races with its expiry.
    silent_until_ns: i64,
}

impl Contenders {
    pub(super) fn next(&mut self, random: &mut Rng, now_ns: i64) -> LockRequest {
        let Some(lease) = self.newest_lease else { return LockRequest::Grant };
        if now_ns >= self.silent_until_ns && self.holders_lease.is_some() && random.u8(..50) == 0 {
            self.silent_until_ns = now_ns + LEASE_TTL.as_nanos() as i64 * random.i64(90..120) / 100;
        }
        let holder = self.holders_lease.unwrap_or(lease);
        match random.u8(..if now_ns < self.silent_until_ns { 60 } else { 100 }) {
            0..8 => LockRequest::Grant,
            8..40 => LockRequest::Acquire { lease, wait: random.u8(..4) == 0 },
            40..60 => LockRequest::Holder,
            60..80 => LockRequest::Renew { lease: holder },
            80..90 => LockRequest::Revoke { lease: holder },
            _ => LockRequest::Release { version: self.holders_version },
        }
    }

    pub(super) fn learn(&mut self, request: LockRequest, answer: &Answer) {
        match (request, answer) {
            (LockRequest::Grant, &Answer::Stored { version }) => self.newest_lease = Some(version),
            (LockRequest::Acquire { lease, .. }, &Answer::Stored { version }) => {
                (self.holders_lease, self.holders_version) = (Some(lease), version);
            }
            (_, &Answer::Held { lease }) => self.holders_lease = Some(lease),
            (LockRequest::Revoke { .. } | LockRequest::Release { .. }, Answer::Done) => {
                self.holders_lease = None;
            }
            (_, Answer::NoLease) if request.lease() == self.newest_lease => {
                self.newest_lease = None;
            }
            _ => {}
        }
    }
}

/// The latest claims, each as its job and version.
#[derive(Default)]
pub(super) struct Workers(Vec<(Value, u64)>);

impl Workers {
    /// A push is of `value`. Pushes are the rarest, so that the queue stays short.
    pub(super) fn next(&self, random: &mut Rng, value: Value) -> QueueRequest {
        let hold_ms = HOLDS_MS[random.usize(..HOLDS_MS.len())];
        match (random.u8(..100), random.choice(&self.0)) {
            (0..8, _) => QueueRequest::Push { job: value, delay_ms: 0 },
            (8..12, _) => QueueRequest::Push { job: value, delay_ms: hold_ms },
            (12..17, _) => QueueRequest::List,
            (17..20, _) => QueueRequest::ListDead,
            (20..32, Some(&(job, version))) => QueueRequest::Extend { job, version, hold_ms },
            (32..42, Some(&(job, version))) => QueueRequest::Extend { job, version, hold_ms: 0 },
            (42..70, Some(&(job, version))) => QueueRequest::Finish { job, version },
            _ => QueueRequest::Claim { hold_ms, max_attempts: random.bool().then_some(2) },
        }
    }

    pub(super) fn learn(&mut self, request: QueueRequest, answer: &Answer) {
        if let QueueRequest::Extend { job, version, .. } | QueueRequest::Finish { job, version } =
            request
        {
            self.0.retain(|&claim| claim != (job, version));
        }
        if let (_, &Answer::Claimed { job, version, .. })
        | (QueueRequest::Extend { job, .. }, &Answer::Stored { version }) = (request, answer)
        {
            self.0.insert(0, (job, version));
            self.0.truncate(REMEMBERED_CLAIMS);
        }
    }
}
