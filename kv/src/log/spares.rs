//! The segment that the log goes on in next.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Headroom, Segment};
use crate::Error;
use crate::disk::{Directory, Name};
use crate::format::{HEADER_BYTES, PAGE_BYTES};
use crate::options::Sizes;

/// The housekeeper prepares the spare ahead of time. If it has not, the committer does.
pub(crate) struct Spares {
    directory: Directory,
    sizes: Sizes,
    pub(crate) headroom: Arc<Headroom>,
    /// Held while a spare is being made, so that only one is.
    slot: Mutex<Slot>,
    /// Bytes of batches since the store was opened. Segments start small and grow with it.
    written_bytes: AtomicU64,
    /// Whether the slot is empty, for those who must not wait for it.
    wanted: AtomicBool,
    /// Whether the last try to fill the empty slot failed.
    failing: AtomicBool,
}

struct Slot {
    id: u64,
    spare: Option<Segment>,
}

impl Spares {
    pub(crate) fn new(directory: Directory, sizes: Sizes, id: u64) -> Self {
        Self {
            directory,
            sizes,
            headroom: Arc::default(),
            slot: Mutex::new(Slot { id, spare: None }),
            written_bytes: AtomicU64::new(0),
            wanted: AtomicBool::new(true),
            failing: AtomicBool::new(false),
        }
    }

    pub(crate) fn is_wanted(&self) -> bool {
        self.wanted.load(Relaxed)
    }

    pub(crate) fn is_failing(&self) -> bool {
        self.failing.load(Relaxed)
    }

    pub(super) fn note_written(&self, bytes: u64) {
        self.written_bytes.fetch_add(bytes, Relaxed);
    }

    /// Makes sure of a durable spare that can take a frame of this length.
    pub(crate) fn prepare(&self, frame_bytes: u64) -> Result<(), Error> {
        let mut slot = self.slot.lock();
        if slot.spare.as_ref().is_some_and(|spare| takes(spare, frame_bytes)) {
            return Ok(());
        }
        let made = self.make(&mut slot, frame_bytes);
        self.wanted.store(slot.spare.is_none(), Relaxed);
        self.failing.store(slot.spare.is_none(), Relaxed);
        made
    }

    /// Hands over the spare, if there is one that can take a frame of this length.
    pub(super) fn take(&self, frame_bytes: u64) -> Option<Segment> {
        let mut slot = self.slot.lock();
        let spare = slot.spare.take_if(|spare| takes(spare, frame_bytes))?;
        slot.id += 1;
        self.wanted.store(true, Relaxed);
        Some(spare)
    }

    fn make(&self, slot: &mut Slot, frame_bytes: u64) -> Result<(), Error> {
        let Sizes { min_segment_bytes, max_segment_bytes, .. } = self.sizes;
        let free_bytes = self.directory.free_bytes()?;
        let length = (2 * self.written_bytes.load(Relaxed))
            .min(max_segment_bytes.max(self.directory.used_bytes() / 32))
            // On a small disk, leave room for the snapshot that frees the log.
            .min(free_bytes / 32)
            .max(min_segment_bytes)
            .max(Segment::length_for(frame_bytes))
            .next_multiple_of(PAGE_BYTES);
        if length > self.headroom.available(free_bytes) {
            return Err(self.directory.no_room_for(Name::Segment(slot.id)));
        }
        let filled = Segment::fill(&self.directory, slot.id, length)?;
        // It takes the name of any smaller spare, even if it then fails to become durable.
        slot.spare = None;
        slot.spare = Some(filled.install()?);
        Ok(())
    }
}

fn takes(spare: &Segment, frame_bytes: u64) -> bool {
    spare.fits_before_margin(HEADER_BYTES + frame_bytes)
}
