//! Winning a number of the chain, and with a fence the archive itself.
//!
//! A create that is refused may be the retry of one that succeeded, so the object is read, and is
//! ours if its hash is. A fence that is accepted may have landed where retention had made room, so
//! it counts only if no later object exists.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Settings;
use super::lease::WINDOW;
use super::messages::{BEAT_EVERY, Heartbeat, Request, Want};
use crate::archive::bucket::{Pending, require_conditional_writes};
use crate::archive::chain::Chain;
use crate::archive::clock::Clock;
use crate::archive::error::{Error, Result};
use crate::archive::object::{self, Body, Header, Kind, Object};
use crate::archive::patient::Patience;

/// An owner that can reach the archive answers a request within this time.
pub(super) const ANSWER_WITHIN: Duration = Duration::from_secs(3);
/// The most that the time between two owners adds to the archive's age.
const MAX_PAUSE: Duration = Duration::from_secs(3600);

/// A process that wants the archive, or has it.
pub(super) struct Candidate {
    pub(super) chain: Chain,
    pub(super) clock: Arc<dyn Clock>,
    pub(super) settings: Settings,
    pub(super) name: String,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    has_probed: bool,
    /// The hash of the last head that it tried to follow with a fence, and that head's window.
    head_hash: String,
    window: Duration,
    /// The archive's age at some reading of the monotonic clock.
    age_ms: u64,
    aged_at: Duration,
}

pub(super) fn random() -> Result<u64> {
    getrandom::u64().map_err(|cause| Error::Storage(format!("no random number: {cause}")))
}

/// How long a new owner may be silent after `head`, since it waits out its predecessor's window.
pub(super) fn start_up(head: &Header) -> Duration {
    if head.kind == Kind::Fence { with_margin(head.window_ms) } else { Duration::ZERO }
}

/// A tenth more, for clocks that run at different rates.
fn with_margin(window_ms: u64) -> Duration {
    Duration::from_millis(window_ms + window_ms / 10)
}

impl Candidate {
    pub(super) fn new(chain: Chain, clock: Arc<dyn Clock>, settings: Settings) -> Result<Self> {
        let memory = Mutex::new(Memory { aged_at: clock.now().steady, ..Memory::default() });
        Ok(Self { chain, clock, settings, name: format!("{:016x}", random()?), memory })
    }

    pub(super) fn patience(&self) -> Patience {
        let on_wait = |cause: &Error| tracing::warn!(%cause, "waiting for the archive");
        Patience { clock: self.clock.clone(), on_wait }
    }

    pub(super) fn age_ms(&self) -> u64 {
        let memory = self.memory.lock();
        memory.age_ms + (self.clock.now().steady - memory.aged_at).as_millis() as u64
    }

    /// The header of an object of ours that follows `head`.
    pub(super) fn header_after(&self, head: &Header, kind: Kind) -> Header {
        Header {
            owner: self.name.clone(),
            age_ms: self.age_ms(),
            wall_ms: Some(self.clock.now().wall_ms),
            keep_ms: u64::try_from(self.settings.keep.as_millis()).ok(),
            has_heartbeat: self.settings.failover_after.is_some(),
            is_released: false,
            window_ms: if self.settings.wait { WINDOW.as_millis() as u64 } else { 0 },
            ..head.next(kind)
        }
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

    pub(super) fn probe(&self) -> Result<()> {
        if !self.memory.lock().has_probed {
            require_conditional_writes(&*self.chain.bucket)?;
            self.memory.lock().has_probed = true;
        }
        Ok(())
    }

    /// Tries to put a fence after `head`, and gives it if it won that number. After an error it may
    /// still win, so a caller that finds a fence of its own in the chain must [settle](Self::settle) it.
    pub(super) fn fence(&self, head: &Header, body: Body) -> Result<Option<Header>> {
        assert_ne!(head.owner, self.name, "a process puts one fence into the chain");
        self.go_on_from(head);
        let mut header = self.header_after(head, Kind::Fence);
        // If this process dies while it waits, its successor must wait in its place.
        header.window_ms = header.window_ms.max(head.window_ms);
        if head.is_from_old_release() {
            // That server must be able to read that it has been replaced.
            header.format = head.format;
        }
        let fence = Object::seal(header, body);
        let created = self.probe().and_then(|()| self.create(&fence)());
        Ok(created.inspect_err(|_| self.free_room(head))?.then_some(fence.header))
    }

    /// Says whether our `fence` is the head of the chain. If so, it returns once no earlier owner can
    /// answer.
    pub(super) fn settle(&self, fence: &Header) -> Result<bool> {
        assert!(fence.owner == self.name && fence.kind == Kind::Fence, "it is our fence");
        if !self.chain.numbers(fence.number + 1..u64::MAX)?.is_empty() {
            return Ok(false);
        }
        let window = self.memory.lock().window;
        self.clock.sleep(window);
        Ok(true)
    }

    /// Whether it has found that it may have the archive, so that it is worth waiting for.
    pub(super) fn has_tried(&self) -> bool {
        !self.memory.lock().head_hash.is_empty()
    }

    /// Takes over the archive's age from `head`. The time of day says how long ago that was written,
    /// but it may be wrong, so it counts only for a little.
    pub(super) fn go_on_from(&self, head: &Header) {
        let (now, mut memory) = (self.clock.now(), self.memory.lock());
        if memory.head_hash != head.hash {
            let pause_ms = now.wall_ms.saturating_sub(head.wall_ms.unwrap_or(head.age_ms));
            let max_pause_ms = MAX_PAUSE.min(self.settings.keep / 8).as_millis() as u64;
            (memory.age_ms, memory.aged_at) =
                (head.age_ms + pause_ms.min(max_pause_ms), now.steady);
            (memory.head_hash, memory.window) = (head.hash.clone(), with_margin(head.window_ms));
        }
    }

    pub(super) fn ask(&self, head: &Header, want: Want) -> Result<()> {
        let request = Request { owner: head.owner.clone(), want, nonce: random()? };
        request.write(&*self.chain.bucket)
    }

    /// Asks the owner of `head` for a sign of life, and says whether it gave one in time.
    pub(super) fn gets_answer(&self, head: &Header) -> Result<bool> {
        let beat = || -> Result<_> {
            let heartbeat = Heartbeat::read(&*self.chain.bucket)()?;
            Ok(heartbeat.filter(|it| it.owner == head.owner).map(|it| it.count))
        };
        let before = beat()?;
        for _ in 0..(ANSWER_WITHIN + start_up(head)).as_secs() {
            self.ask(head, Want::Answer).inspect_err(|_| self.free_room(head))?;
            self.clock.sleep(BEAT_EVERY);
            if beat()?.is_some_and(|count| Some(count) != before) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) fn contested(&self) -> Error {
        Error::NotOwner(format!(
            "another server has just acquired {}; run only one at a time, or all with --standby",
            self.chain.bucket.url()
        ))
    }
}
