//! Every decision about disk space: which writes may go on, how large the next segment is, and
//! when a snapshot is due. It does no I/O; the committer and the housekeeper keep it informed.
//!
//! The log can be dropped only once a new snapshot stands beside the old files, so a store that
//! spent the room for that snapshot could never shrink. Three rules prevent that, and bound the
//! directory on a large disk as well:
//!
//! 1. **The log gets only the [room](Space::room) that is left** after setting aside the next
//!    snapshot, both on the disk and within the bound of four times the live data plus a constant.
//!    A writer that finds no room waits for a compaction.
//! 2. **Users' data stops growing at a third of the disk.** The second third is for the snapshot.
//!    The last keeps compactions far enough apart.
//! 3. **Deletes are never refused for the sake of these rules,** since they shrink the snapshot.
//!    If others have taken the disk, the segments' unused ends are given back to make room for them.
//!
//! The files that are kept for the past count as free space, and are removed as the room is needed.
//!
//! A snapshot starts when it would free twice the room that is left. While it runs, writers
//! may use that room only as fast as the copy advances, so they slow down and do not hit a wall.

use crate::disk::{Directory, Name};
use crate::format::{FRAME_HEADER_BYTES, PAGE_BYTES};
use crate::options::Sizes;
use crate::state::LiveBytes;
use crate::wal::{Fill, Segment, Tail, Wal};

/// More than any disk has, and little enough that sums of it do not overflow.
const MAX_CAPACITY_BYTES: u64 = 1 << 60;
/// Records this large are replayed as fast as they are read, so a long log of them does no harm.
const LARGE_RECORD_BYTES: u64 = 4 << 10;

/// How far remembered answers may grow, given the store's files plus the disk's free space. They are
/// part of every snapshot, and no delete removes them.
pub(crate) fn share_for_receipts(capacity_bytes: u64, sizes: Sizes) -> u64 {
    (capacity_bytes / 16).max(3 * sizes.min_segment_bytes)
}

/// What a write does to the live data, from the mildest on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Effect {
    /// It stores no value.
    Removal,
    /// It stores a value, but frees at least as much.
    Overwrite,
    Growth,
}

/// What a write asks of the disk.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Need {
    pub(crate) effect: Effect,
    /// The length of the frame, with this write in it.
    pub(crate) frame_bytes: u64,
}

impl Need {
    /// For making a segment that no write is waiting for.
    pub(crate) const NOTHING: Self = Self { effect: Effect::Removal, frame_bytes: 0 };

    /// Whether a refusal of `other` means that this would be refused too.
    pub(crate) fn is_at_least(self, other: Self) -> bool {
        self.effect >= other.effect && self.frame_bytes >= other.frame_bytes
    }
}

/// How much a new segment may take, from the strictest on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Limit {
    /// What both the disk and the directory's bound allow, less the reserve for the next snapshot.
    SizeCap,
    /// What the disk allows, less that reserve: when compacting has failed, or would not help.
    DiskLessReserve,
    /// All that is free, the reserve too: for deletes, and for the snapshot itself.
    WholeDisk,
}

#[derive(Clone, Copy)]
pub(crate) struct Space {
    sizes: Sizes,
    /// The store's files plus the disk's free space, when that was last measured.
    pub(crate) capacity_bytes: u64,
    /// The store's files, without the snapshot in progress.
    used_bytes: u64,
    /// The part of that which lies before the present segment.
    closed_bytes: u64,
    live: LiveBytes,
    /// The most live data since the last snapshot began. The bound follows a large delete down
    /// only once a snapshot has, so that writers need not wait for that one.
    peak_live_bytes: u64,
    tail: Tail,
    pub(crate) has_next_segment: bool,
    /// The ends of segments, which can be given back when the disk has no other room.
    unused_bytes: u64,
    average_frame_bytes: u64,
    average_record_bytes: u64,
    last_snapshot: Installed,
    progress: Option<Progress>,
}

/// A snapshot that is on the disk.
#[derive(Clone, Copy)]
pub(crate) struct Installed {
    pub(crate) length: u64,
    /// It stands for the log up to this [`Tail::position`].
    pub(crate) position: u64,
}

/// The snapshot in progress.
#[derive(Clone, Copy)]
struct Progress {
    copied_bytes: u64,
    /// These three are as they were when it began.
    live_bytes: u64,
    position: u64,
    room_bytes: u64,
}

impl Space {
    pub(crate) fn new(sizes: Sizes, tail: Tail, live: LiveBytes, snapshot_bytes: u64) -> Self {
        Self {
            sizes,
            capacity_bytes: MAX_CAPACITY_BYTES,
            used_bytes: 0,
            closed_bytes: 0,
            live,
            peak_live_bytes: live.total(),
            tail,
            has_next_segment: false,
            unused_bytes: 0,
            average_frame_bytes: 0,
            average_record_bytes: 0,
            last_snapshot: Installed { length: snapshot_bytes, position: 0 },
            progress: None,
        }
    }

    // What happens.

    /// No file may be made or removed between reading `free_bytes` and this call.
    pub(crate) fn note_free(&mut self, free_bytes: u64, directory: &Directory) {
        self.note_files(directory);
        self.capacity_bytes =
            self.taken_bytes() + directory.retired_bytes() + free_bytes.min(MAX_CAPACITY_BYTES);
    }

    pub(crate) fn note_wal(&mut self, wal: &Wal, directory: &Directory) {
        (self.tail, self.has_next_segment) = (wal.tail, wal.next.is_some());
        self.unused_bytes = wal.unused_bytes();
        self.note_files(directory);
    }

    pub(crate) fn note_batch(&mut self, frame_bytes: u64, records: u64, live: LiveBytes) {
        self.average_record_bytes =
            (15 * self.average_record_bytes + frame_bytes / records.max(1)) / 16;
        self.average_frame_bytes = (3 * self.average_frame_bytes + frame_bytes) / 4;
        self.live = live;
        self.peak_live_bytes = self.peak_live_bytes.max(live.total());
    }

    pub(crate) fn note_snapshot_started(&mut self) {
        let (live_bytes, position) = (self.live.total(), self.tail.position);
        let room_bytes = self.room(Limit::SizeCap);
        self.progress = Some(Progress { copied_bytes: 0, live_bytes, position, room_bytes });
    }

    pub(crate) fn note_snapshot_copied(&mut self, bytes: u64) {
        self.progress.as_mut().expect("a snapshot is in progress").copied_bytes = bytes;
    }

    /// `installed` is `None` if it was abandoned.
    pub(crate) fn note_snapshot_ended(
        &mut self,
        installed: Option<Installed>,
        directory: &Directory,
    ) {
        if let (Some(snapshot), Some(progress)) = (installed, self.progress) {
            self.last_snapshot = snapshot;
            self.peak_live_bytes = progress.live_bytes.max(self.live.total());
        }
        self.progress = None;
        self.note_files(directory);
    }

    pub(crate) fn note_files(&mut self, directory: &Directory) {
        self.used_bytes = directory.used_bytes();
        self.closed_bytes = directory.bytes_before(Name::Segment(self.tail.segment));
    }

    // What follows from it.

    /// Whether rules 1 and 2 let a write into a segment that is already there.
    pub(crate) fn admits(&self, need: Need) -> bool {
        match need.effect {
            Effect::Removal => true,
            Effect::Growth if !self.admits_growth(need.frame_bytes) => false,
            Effect::Growth | Effect::Overwrite => {
                need.frame_bytes <= self.room(Limit::DiskLessReserve)
            }
        }
    }

    pub(crate) fn admits_growth(&self, bytes: u64) -> bool {
        self.live.data + bytes <= self.capacity_bytes / 3
    }

    /// Whether an empty store would refuse it too, so that its refusal says nothing of health.
    pub(crate) fn could_never_admit(&self, need: Need) -> bool {
        need.frame_bytes > self.capacity_bytes / 3
    }

    /// The segment to make for `need`, unless it would exceed `limit`. Segments start small and
    /// grow with the log, and stay a small share of a small disk.
    pub(crate) fn plan_segment(&self, need: Need, limit: Limit) -> Option<(u64, Fill)> {
        let Sizes { min_segment_bytes, max_segment_bytes, large_frame_bytes, .. } = self.sizes;
        let length = (2 * self.tail.position)
            .min(max_segment_bytes.max(self.used_bytes / 32))
            .min(self.capacity_bytes / 32)
            .min(self.room(Limit::SizeCap) / 4)
            .max(min_segment_bytes)
            .max(Segment::length_for(need.frame_bytes))
            .next_multiple_of(PAGE_BYTES);
        let stored_bytes = if need.effect == Effect::Removal { 0 } else { need.frame_bytes };
        let is_large = self.average_frame_bytes.max(need.frame_bytes) >= large_frame_bytes;
        let fill = if is_large { Fill::Allocate } else { Fill::WriteZeros };
        (length + stored_bytes <= self.room(limit)).then_some((length, fill))
    }

    /// Whether the log has used up two thirds of the room between two snapshots, or has outgrown
    /// the last one with small records, which would make a restart slow.
    pub(crate) fn snapshot_is_due(&self) -> bool {
        let Installed { length: snapshot_bytes, position } = self.last_snapshot;
        let log_bytes = self.tail.position - position;
        let has_outgrown = log_bytes > self.sizes.snapshot_log_bytes.max(snapshot_bytes)
            && self.average_record_bytes < LARGE_RECORD_BYTES;
        let room = Self { peak_live_bytes: self.live.total(), ..*self }.room(Limit::SizeCap);
        let is_short = self.is_worth_compacting(Effect::Overwrite) && self.waste_bytes() > 2 * room;
        self.progress.is_none() && self.snapshot_fits() && (has_outgrown || is_short)
    }

    /// Whether a snapshot would free enough to be worth writing for a write with this effect.
    pub(crate) fn is_worth_compacting(&self, effect: Effect) -> bool {
        let least_bytes = match effect {
            Effect::Removal => 0,
            _ => (self.live.total() / 16).max(self.sizes.min_segment_bytes / 2),
        };
        self.has_log() && self.waste_bytes() > least_bytes
    }

    pub(crate) fn snapshot_fits(&self) -> bool {
        self.uncopied_bytes() <= self.room(Limit::WholeDisk) + self.unused_bytes
    }

    /// Whether the reserve for a snapshot is gone, which only someone else can have done.
    pub(crate) fn has_lost_its_reserve(&self) -> bool {
        self.uncopied_bytes() + self.sizes.min_segment_bytes > self.room(Limit::WholeDisk)
    }

    /// What the files of the past may take, and leave room for the next snapshot.
    pub(crate) fn spare_bytes(&self) -> u64 {
        self.room(Limit::DiskLessReserve)
    }

    /// Whether anything has been logged that the newest snapshot does not stand for.
    pub(crate) fn has_log(&self) -> bool {
        self.tail.position > self.last_snapshot.position
    }

    pub(crate) fn live_bytes(&self) -> u64 {
        self.live.total()
    }

    /// What has been logged since the snapshot in progress began, as a fraction of the writers'
    /// allowance. Above 1 they must wait for it. The allowance grows with the copy, from 1/8 to 7/16
    /// of the room that there was. It stays below half, since their writes may be copied too.
    pub(crate) fn write_allowance_used(&self) -> f64 {
        let Some(progress) = self.progress else { return 0.0 };
        let done = (progress.copied_bytes as f64 / progress.live_bytes.max(1) as f64).min(1.0);
        let room_bytes = progress.room_bytes.max(self.sizes.min_segment_bytes);
        (self.tail.position - progress.position) as f64
            / (room_bytes as f64 * (1.0 + 2.5 * done) / 8.0)
    }

    /// What the log may still take. Two small segments are set aside with the snapshot: the one
    /// that it starts, and one to spare.
    fn room(&self, limit: Limit) -> u64 {
        let bound_bytes = 4 * self.peak_live_bytes + self.sizes.bound_extra_bytes;
        let set_aside_bytes = self.uncopied_bytes() + 2 * self.sizes.min_segment_bytes;
        let available_bytes = match limit {
            Limit::SizeCap => self.capacity_bytes.min(bound_bytes).saturating_sub(set_aside_bytes),
            Limit::DiskLessReserve => self.capacity_bytes.saturating_sub(set_aside_bytes),
            Limit::WholeDisk => self.capacity_bytes,
        };
        available_bytes.saturating_sub(self.taken_bytes())
    }

    fn taken_bytes(&self) -> u64 {
        self.used_bytes + self.progress.map_or(0, |progress| progress.copied_bytes)
    }

    /// The most that the snapshot in progress, or else the next, has yet to write.
    fn uncopied_bytes(&self) -> u64 {
        let whole_bytes = self.snapshot_bytes(self.live.total());
        self.progress.map_or(
            whole_bytes,
            |Progress { copied_bytes, live_bytes, position, .. }| {
                let at_most = self.snapshot_bytes(live_bytes + self.tail.position - position);
                whole_bytes.min(at_most.saturating_sub(copied_bytes))
            },
        )
    }

    /// What a snapshot would free.
    fn waste_bytes(&self) -> u64 {
        (self.closed_bytes + self.tail.end).saturating_sub(self.snapshot_bytes(self.live.total()))
    }

    /// The length of a snapshot of this much data, with its frames' headers and its own.
    fn snapshot_bytes(&self, live_bytes: u64) -> u64 {
        live_bytes + (live_bytes / self.sizes.snapshot_frame_bytes + 8) * FRAME_HEADER_BYTES
    }
}
