//! Defragmentation: moving values together, so that freed memory can be used again.
//!
//! An allocator keeps allocations of about one size in slabs of their own. After nine in ten values
//! of a size are deleted, the rest still pin every slab, and values of another size cannot use the
//! holes. So the store counts the bytes in each size class, and when they have fallen far below
//! their peak it copies that class's values. The copies fill the holes in some slabs, which empties
//! the others.
//!
//! The committer makes the copies, since it allocated the originals and so owns the holes. Another
//! thread frees the originals. If the committer did, they would enter the allocator's cache for its
//! thread, and be handed right back for the next copy.

use super::{Garbage, State};
use crate::Entry;

/// Four for each doubling, as allocators have them.
const CLASSES: usize = 4 * 20;
/// What looking at an entry costs, as a number of bytes copied.
const VISIT_BYTES: u64 = 256;

pub(super) struct Fragmentation {
    /// For each size class: the bytes of the values in the map, and the most since the last pass.
    classes: [(u64, u64); CLASSES],
    /// The estimated holes: each class's peak less its bytes, summed.
    hole_bytes: u64,
    min_hole_bytes: u64,
    pass: Option<Pass>,
}

/// One walk over the map and then the history.
#[derive(Clone, Copy)]
struct Pass {
    sparse_classes: [bool; CLASSES],
    place: Progress,
}

#[derive(Clone, Copy)]
enum Progress {
    /// At this shard of the index, and this bucket in it.
    Map((usize, usize)),
    /// After this many changes.
    History(usize),
}

/// The size's power of two, and the two bits after its leading one. A tombstone has no class, nor
/// has a value that is too large for a slab.
fn class_of(entry: &Entry) -> Option<usize> {
    // From three and a half pages on, a value has whole pages to itself, which are freed with it.
    let (bytes, max_bytes) = (entry.heap_bytes(), rustix::param::page_size() as u64 * 7 / 2);
    let doublings = bytes.ilog2();
    let class = 4 * doublings as usize + (bytes >> (doublings - 2)) as usize % 4;
    (bytes <= max_bytes && class < CLASSES && !entry.is_tombstone()).then_some(class)
}

impl Fragmentation {
    pub(super) fn new(min_hole_bytes: u64) -> Self {
        Self { classes: [(0, 0); CLASSES], hole_bytes: 0, min_hole_bytes, pass: None }
    }

    pub(super) fn note_stored(&mut self, entry: &Entry) {
        let Some((bytes, peak)) = class_of(entry).map(|it| &mut self.classes[it]) else { return };
        self.hole_bytes -= entry.heap_bytes().min(*peak - *bytes);
        *bytes += entry.heap_bytes();
        *peak = (*peak).max(*bytes);
    }

    pub(super) fn note_removed(&mut self, entry: &Entry) {
        let Some((bytes, _)) = class_of(entry).map(|it| &mut self.classes[it]) else { return };
        *bytes -= entry.heap_bytes();
        self.hole_bytes += entry.heap_bytes();
    }

    fn start_pass(&mut self) -> Pass {
        let sparse_classes = self.classes.map(|(bytes, peak)| peak > bytes + bytes / 8);
        self.classes.iter_mut().for_each(|(bytes, peak)| *peak = *bytes);
        self.hole_bytes = 0;
        Pass { sparse_classes, place: Progress::Map((0, 0)) }
    }
}

impl State {
    /// Whether a pass is due or under way. One is due when the holes are a quarter of the data,
    /// so that its cost is in proportion to the deletes that caused it.
    pub(crate) fn is_fragmented(&self) -> bool {
        let Fragmentation { hole_bytes, min_hole_bytes, pass, .. } = &self.fragmentation;
        pass.is_some() || *hole_bytes > (self.keys.memory_bytes() / 4).max(*min_hole_bytes)
    }

    /// Does about as much work as copying `step_bytes`. Readers see no difference.
    pub(crate) fn defragment(&mut self, step_bytes: u64, garbage: &mut Garbage) {
        if !self.is_fragmented() {
            return;
        }
        let Pass { sparse_classes, place } =
            self.fragmentation.pass.unwrap_or_else(|| self.fragmentation.start_pass());
        let (mut originals, mut spent_bytes) = (Vec::new(), 0);
        let visit = |entry: &mut Entry| {
            spent_bytes += VISIT_BYTES;
            if class_of(entry).is_some_and(|class| sparse_classes[class]) {
                spent_bytes += entry.heap_bytes();
                originals.extend(entry.reallocate());
            }
            spent_bytes < step_bytes
        };
        let place = match place {
            Progress::Map(place) => Some(
                self.keys.index.visit(place, visit).map_or(Progress::History(0), Progress::Map),
            ),
            Progress::History(place) => {
                self.history.visit_newest_first(place, visit).map(Progress::History)
            }
        };
        self.fragmentation.pass = place.map(|place| Pass { sparse_classes, place });
        // As bulk garbage, so that another thread frees them.
        garbage.bulk.push(originals);
    }
}
