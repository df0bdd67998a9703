//! How long the owner has shown no sign of life.
//!
//! Time counts only while this process is looking and the bucket answers. So neither an outage of the
//! bucket nor a pause of this process passes for the owner's death.

use std::time::Duration;

/// How often a successor looks at the archive.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(500);
/// After an outage, the owner may need this long to give up on a request and send the next.
const RECOVERY: Duration = Duration::from_secs(10);

/// The number of the chain's last object, and the count of its owner's heartbeat.
pub(super) type Sign = (u64, Option<u64>);

#[derive(Default)]
pub(super) struct Silence {
    sign: Sign,
    looked_at: Duration,
    length: Duration,
    grace: Duration,
}

impl Silence {
    pub(super) fn note(&mut self, sign: Sign, now: Duration) {
        if sign == self.sign {
            self.length += (now - self.looked_at).min(2 * LOOK_EVERY);
        } else {
            (self.length, self.grace) = (Duration::ZERO, Duration::ZERO);
        }
        (self.sign, self.looked_at) = (sign, now);
    }

    pub(super) fn note_outage(&mut self) {
        (self.length, self.grace) = (Duration::ZERO, RECOVERY);
    }

    pub(super) fn restart(&mut self) {
        self.length = Duration::ZERO;
    }

    pub(super) fn has_lasted(&self, time: Duration) -> bool {
        self.length >= time + self.grace
    }
}
