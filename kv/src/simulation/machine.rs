//! A simulated directory, and what can befall the process that uses it.

use std::collections::BTreeMap;
use std::io;

use fastrand::Rng;

use super::image::Image;

/// How a process ends without closing its store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Crash {
    /// The page cache lives on.
    Kill,
    /// Any part of what was not synced is lost.
    PowerCut,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mishap {
    /// The call fails, with all, part or none of its effect.
    Error,
    /// The process ends inside the call, and no later call has any effect.
    Death,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trigger {
    /// The call after this many more.
    Call(u64),
    /// The next sync with this purpose.
    Sync(Purpose),
}

/// What a sync is for, as the disk can tell from the calls before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Batch,
    StopFrame,
    NextFrame,
    SegmentContent,
    SegmentName,
    SnapshotContent,
    SnapshotName,
    /// Of the directory's parents.
    Parents,
    /// In recovery: of the last frame, written again.
    RewrittenFrame,
    /// In recovery: of the zeros over a torn tail.
    ErasedTail,
    /// In recovery: of the names that an earlier process made.
    InheritedNames,
    /// After a failed restore: of the removal of its snapshot.
    Removal,
}

type Names = BTreeMap<String, usize>;
/// Names with the file that each now stands for, if any. They change together or not at all.
type NameChange = Vec<(String, Option<usize>)>;

pub(crate) struct Machine {
    pub(super) rng: Rng,
    pub(super) images: Vec<Image>,
    pub(super) names: Names,
    durable_names: Names,
    unsynced_names: Vec<NameChange>,
    /// Whether the directory's own entry in its parent is durable.
    pub(super) exists_durably: bool,
    /// What a sync of the directory would be for.
    pub(super) directory_purpose: Purpose,
    pub(crate) plan: Option<(Trigger, Mishap)>,
    pub(crate) is_dead: bool,
    /// Whether the cache may drop what a failed sync left in it at any call, or only at a crash.
    pub(crate) evicts_any_time: bool,
    pub(crate) capacity_bytes: u64,
    /// Whether a full disk shows only by failing writes.
    pub(crate) hides_free_bytes: bool,
    /// Syncs with this purpose return at once, and do nothing.
    pub(crate) skipped: Option<Purpose>,
    pub(crate) calls: u64,
    pub(crate) written_bytes: u64,
    /// The most that [`Self::used_bytes`] has been.
    pub(crate) peak_bytes: u64,
    /// How many faults the running process has met.
    pub(crate) faults: u64,
}

impl Machine {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            rng: Rng::with_seed(seed),
            images: Vec::new(),
            names: Names::new(),
            durable_names: Names::new(),
            unsynced_names: Vec::new(),
            exists_durably: false,
            directory_purpose: Purpose::InheritedNames,
            plan: None,
            is_dead: false,
            evicts_any_time: false,
            capacity_bytes: u64::MAX,
            hides_free_bytes: false,
            skipped: None,
            calls: 0,
            written_bytes: 0,
            peak_bytes: 0,
            faults: 0,
        }
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        self.names
            .values()
            .map(|&file| self.images[file].cached.len() as u64 - self.images[file].hole_bytes)
            .sum()
    }

    /// Flips a bit of a file for good, unless the file is gone.
    pub(crate) fn damage(&mut self, name: &str) {
        let Some(image) = self.names.get(name).map(|file| &mut self.images[*file]) else { return };
        let used = image.cached.iter().rposition(|byte| *byte != 0).unwrap_or(0);
        image.flip(self.rng.usize(..=used));
    }

    /// Starts a call, and says what befalls it.
    pub(super) fn call(&mut self, sync: Option<Purpose>) -> io::Result<Option<Mishap>> {
        if self.is_dead {
            return Err(io::Error::other("the process has ended"));
        }
        self.calls += 1;
        if self.evicts_any_time && self.rng.u8(..16) == 0 {
            for image in &mut self.images {
                self.faults += u64::from(image.evict_some(&mut self.rng));
            }
        }
        let strikes = match &mut self.plan {
            None => false,
            Some((Trigger::Call(0), _)) => true,
            Some((Trigger::Call(left), _)) => {
                *left -= 1;
                false
            }
            Some((Trigger::Sync(purpose), _)) => sync == Some(*purpose),
        };
        let mishap = self.plan.take_if(|_| strikes).map(|(_, mishap)| mishap);
        self.faults += u64::from(strikes);
        self.is_dead = mishap == Some(Mishap::Death);
        Ok(mishap)
    }

    pub(super) fn change_names(&mut self, change: NameChange) {
        apply(&mut self.names, &change);
        self.unsynced_names.push(change);
    }

    pub(super) fn sync_names(&mut self) {
        self.durable_names = self.names.clone();
        self.unsynced_names.clear();
    }

    /// Ends the running process, and readies the machine for the next.
    pub(crate) fn crash(&mut self, crash: Crash) {
        (self.plan, self.is_dead, self.faults) = (None, false, 0);
        self.directory_purpose = Purpose::InheritedNames;
        for image in &mut self.images {
            match crash {
                Crash::PowerCut => image.cut_power(&mut self.rng),
                Crash::Kill if self.rng.u8(..4) == 0 => {
                    image.land_some(&mut self.rng);
                    image.evict_some(&mut self.rng);
                }
                Crash::Kill => {}
            }
        }
        if crash == Crash::PowerCut {
            for change in self.unsynced_names.iter().filter(|_| self.rng.bool()) {
                apply(&mut self.durable_names, change);
            }
            if !self.exists_durably && self.rng.bool() {
                self.durable_names.clear();
            }
            self.names = self.durable_names.clone();
            self.unsynced_names.clear();
        }
    }
}

fn apply(names: &mut Names, change: &NameChange) {
    for (name, file) in change {
        match file {
            Some(file) => names.insert(name.clone(), *file),
            None => names.remove(name),
        };
    }
}
