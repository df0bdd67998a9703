//! The owner's side of the [`messages`](super::messages): showing that it is alive, answering a
//! server that starts, and hearing from its standbys.
//!
//! With `--standby` it writes a heartbeat each second, and otherwise only when it is asked. It falls
//! silent when it cannot store writes. A full store is no reason, since a standby would be full too.

use std::collections::BTreeMap;
use std::time::Duration;

use super::messages::{BEAT_EVERY, Heartbeat, REPORT_EVERY, Report, Request, Want, machine_name};
use super::{Owner, Task};
use crate::Health;
use crate::archive::error::Result;

/// A standby whose report has not changed for this long is gone.
const FORGET_AFTER: Duration = REPORT_EVERY.saturating_mul(3);

#[derive(Default)]
pub(super) struct Pulse {
    count: u64,
    answered: Option<Request>,
    next_roll_call: Duration,
    /// Each standby's last report, and when that was new.
    reports: BTreeMap<String, (Option<Report>, Duration)>,
}

impl Owner {
    pub(super) fn beat(&self) -> Result<()> {
        let Some(head) = self.head() else { return Ok(()) };
        let (bucket, mut pulse) = (&*self.candidate.chain.bucket, self.pulse.lock());
        let request = Request::read(bucket)?
            .filter(|it| it.owner == head.owner && pulse.answered.as_ref() != Some(it));
        if request.as_ref().is_some_and(|it| it.want == Want::Handover) {
            self.hand_over();
        }
        if (head.has_heartbeat || request.is_some()) && !head.is_released && self.can_store() {
            let stats = self.reader.stats();
            pulse.count += 1;
            let heartbeat = Heartbeat {
                owner: head.owner,
                count: pulse.count,
                machine: machine_name(),
                number: head.number,
                memory_bytes: stats.memory_bytes,
                is_disk_full: stats.health == Health::DiskFull,
                flags: self.candidate.settings.flags.clone(),
            };
            heartbeat.write(bucket)?;
        }
        pulse.answered = request.or(pulse.answered.take());
        if head.has_heartbeat && pulse.next_roll_call <= self.candidate.clock.now().steady {
            self.call_roll(&mut pulse)?;
        }
        Ok(())
    }

    /// On a disk that hangs, so does this.
    fn can_store(&self) -> bool {
        let syncing_since = self.progress.lock().syncing_since;
        syncing_since.is_none_or(|since| self.candidate.clock.now().steady < since + BEAT_EVERY)
            && !matches!(self.reader.stats().health, Health::Failed | Health::Unavailable)
            && !self.lease.is_failing(Task::Shipping)
            && !self.lease.is_failing(Task::Checking)
            && self.state_file.disk_works()
    }

    fn call_roll(&self, pulse: &mut Pulse) -> Result<()> {
        let (bucket, now) = (&*self.candidate.chain.bucket, self.candidate.clock.now().steady);
        pulse.next_roll_call = now + REPORT_EVERY;
        let mut reports = BTreeMap::new();
        for name in Report::names(bucket)? {
            let report = Report::read(bucket, &name)?;
            let unchanged = pulse.reports.get(&name).filter(|(last, _)| *last == report);
            let changed_at = unchanged.map_or(now, |(_, at)| *at);
            if name == self.candidate.name || now >= changed_at + FORGET_AFTER {
                Report::delete(bucket, &name)?;
            } else {
                reports.insert(name, (report, changed_at));
            }
        }
        let standbys = reports.values().filter_map(|(it, _)| Some(it.as_ref()?.status.clone()));
        self.progress.lock().standbys = standbys.collect();
        pulse.reports = reports;
        Ok(())
    }
}
