//! Which old version a time stands for, and the time of each base.

use super::files::Visitor;
use crate::clock::Timestamp;
use crate::format::Stamp;
use crate::shared::Shared;
use crate::{ReadError, Version};

use super::{Base, Failure};

/// Looks at the stamps of the versions after one.
struct Stamps<F> {
    after: Version,
    /// Says whether to go on.
    visit: F,
}

impl<F: FnMut(Version, Option<Timestamp>) -> bool> Visitor for Stamps<F> {
    fn wants(&self, _: &[u8]) -> bool {
        false
    }

    fn version(&mut self, version: Version, stamp: Option<&Stamp>) -> bool {
        version <= self.after || (self.visit)(version, stamp.map(|stamp| stamp.time))
    }
}

impl Shared {
    /// The newest version up to `last` that was stamped no later than `time`.
    pub(crate) fn version_on_disk_at(
        &self,
        time: Timestamp,
        last: Version,
    ) -> Result<Version, ReadError> {
        self.scan(|| {
            let gone = || Failure::Gone(Version::default());
            let oldest = self.past.oldest().ok_or_else(gone)?;
            let (mut last, mut all_have_times) = (last, true);
            for start in self.starts(last)? {
                let mut found = None;
                let visit = |version, made: Option<Timestamp>| {
                    found = made.filter(|made| *made <= time).map(|_| version).or(found);
                    all_have_times &= made.is_some();
                    true
                };
                self.skim_log(start, last, &mut Stamps { after: oldest.ended.previous(), visit })?;
                if let Some(version) = found {
                    return Ok(version);
                }
                last = start.1;
            }
            let was_there = !oldest.has_snapshot || oldest.time.is_some_and(|since| since <= time);
            (was_there && all_have_times).then_some(oldest.ended).ok_or_else(gone)
        })
    }

    /// Gives the bases that were found at the start the time of the first write after them. One with no
    /// such write gets the present, if an older one is waiting to age out.
    pub(crate) fn date_bases(&self) {
        let (bases, last) = (self.past.bases.lock().clone(), self.state.read().version);
        let can_be_dated = |base: &&Base| base.ended < last || base.id > bases[0].id;
        for base in bases.iter().filter(|base| base.time.is_none()).filter(can_be_dated) {
            let mut time = self.clock.running().time;
            let mut visit = |_, made: Option<Timestamp>| made.map(|made| time = made).is_none();
            let dated = self.scan(|| {
                let start = self.starts(base.ended.next())?.next().expect("the oldest base is one");
                self.skim_log(start, last, &mut Stamps { after: base.ended, visit: &mut visit })
            });
            let mut bases = self.past.bases.lock();
            if let Some(base) =
                bases.iter_mut().find(|it| it.id == base.id).filter(|_| dated.is_ok())
            {
                base.time.get_or_insert(time);
            }
        }
    }
}
