//! Giving the archive up without losing a write, at a stop or because a successor asks.
//!
//! The owner first stops answering clients. It then ships all that it has acknowledged, and says so in
//! an object that is *released*. A successor that follows such an object need not wait.
//!
//! If the successor never comes, the owner takes the release back with another object. Winning that
//! number proves that nobody has put a fence there.

use std::time::Duration;

use super::Owner;
use super::messages::Report;
use super::shipping::MAX_BACKOFF;
use crate::archive::clock::Backoff;
use crate::archive::object::Header;

/// How long after its last request a successor is given up on.
const RETURN_AFTER: Duration = Duration::from_secs(10);

#[derive(Default, Clone, Copy)]
pub(super) enum Stage {
    #[default]
    Serving,
    /// No frame after `serial` has been shown to a client.
    Leaving { serial: u64, returns_at: Duration },
    /// The release is to be taken back.
    Returning,
}

impl Owner {
    /// Ships what is left when the server stops, and tries until `time` is up. Call it before the
    /// store is closed.
    pub fn flush(&self, time: Duration) {
        let (clock, mut backoff) = (&self.candidate.clock, Backoff::up_to(MAX_BACKOFF / 20));
        let end = clock.now().steady + time;
        while !self.has_shipped_all() && !self.lease.has_ended() {
            match self.ship() {
                Ok(_) => {}
                Err(_) if clock.now().steady < end => clock.sleep(backoff.next()),
                Err(cause) => return tracing::warn!(%cause, "the archive failed"),
            }
        }
    }

    /// Whether the archive has every write that was acknowledged.
    pub fn has_shipped_all(&self) -> bool {
        let serial = self.serial();
        self.candidate.settings.wait || self.head().is_some_and(|head| head.to.serial >= serial)
    }

    /// Gives up the right to answer for good, and tells the next owner that it need not wait.
    pub fn release(&self) {
        self.leave(Duration::MAX);
        let has_standby =
            || Report::names(&*self.candidate.chain.bucket).is_ok_and(|it| !it.is_empty());
        if !self.candidate.settings.wait && self.has_shipped_all() && has_standby() {
            // That will take over, so the next start must ask the archive who owns it.
            self.state_file.note(|content| content.wait = true);
        }
        while self.has_shipped_all() && self.head().is_some_and(|head| !head.is_released) {
            let before = self.progress.lock().attempted;
            if self.ship().is_err() || self.progress.lock().attempted == before {
                break;
            }
        }
        self.stop();
    }

    pub(super) fn hand_over(&self) {
        if self.leave(self.candidate.clock.now().steady + RETURN_AFTER) {
            tracing::warn!("another server has asked for the archive; handing it over");
            // If this process ends now, its next start must ask the archive who owns it.
            self.state_file.note(|content| content.wait = true);
        }
        self.shipping_due.notify_all();
    }

    /// Says whether it was serving.
    fn leave(&self, at_least_until: Duration) -> bool {
        let mut progress = self.progress.lock();
        // In this order, so that every write that was acknowledged is counted.
        let was_serving = self.lease.set_leaving(true);
        progress.stage = match progress.stage {
            Stage::Leaving { serial, returns_at } => {
                Stage::Leaving { serial, returns_at: returns_at.max(at_least_until) }
            }
            _ => Stage::Leaving { serial: self.serial(), returns_at: at_least_until },
        };
        was_serving
    }

    /// Moves on from a release that nobody has used. Only shipping calls it, between two uploads.
    pub(super) fn perhaps_return(&self, head: &Header) {
        let (now, mut progress) = (self.candidate.clock.now().steady, self.progress.lock());
        match progress.stage {
            Stage::Leaving { returns_at, .. } if head.is_released && returns_at <= now => {
                progress.stage = Stage::Returning;
            }
            Stage::Returning if !head.is_released => {
                tracing::warn!("no successor came, so this server answers again");
                progress.stage = Stage::Serving;
                self.lease.set_leaving(false);
            }
            _ => {}
        }
    }
}
