//! The writing end of the write-ahead log (WAL).
//!
//! The log is a run of numbered [`Segment`]s. A batch is one frame: one write and one sync. When a
//! segment is full, a *next* frame closes it and the log switches to a segment that the housekeeper
//! has preallocated. The log itself never makes a file.
//!
//! Two rules let recovery tell a torn tail from damage: only the last frame is ever unsynced, and
//! nothing is written after a failure. A third keeps acknowledged writes from going nowhere: a
//! frame counts only if, after its sync, the segment's name still leads to the open file, which
//! shows that it has not been deleted or replaced.
//!
//! A segment that an older release made only ever gets records of its own format, or that release
//! would take it for damaged. The log leaves it as soon as there is a next one. Until then, which on
//! a full disk may be long, it takes only deletes.

mod hold;
mod mirror;
mod segment;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

pub(crate) use hold::{Hold, Place};
pub use mirror::Mirror;
pub(crate) use segment::{Fill, Segment};

use crate::disk::Directory;
use crate::format::{FrameBuilder, FrameKind, HEADER_BYTES, PAGE_BYTES};
use crate::{Error, FORMAT, Version, WriteError};

/// A frame this large is worth a sync of its own, so it stays in the segment that it fits and the
/// rest of its batch follows in another. Moving it would leave that much of the segment unused.
const SPLIT_FRAME_BYTES: u64 = 256 << 10;

/// What ended all writing, if anything has. The kernel may have dropped the data of a failed sync,
/// so a retry that succeeded would prove nothing.
pub(crate) type Failure = Arc<OnceLock<Arc<Error>>>;

/// By segment, the whole pages after its last frame.
pub(crate) type UnusedEnds = BTreeMap<u64, Range<u64>>;

pub(crate) fn unused_end(frames_end: u64, length: u64) -> Range<u64> {
    frames_end.next_multiple_of(PAGE_BYTES).min(length)..length
}

pub(crate) struct Wal {
    directory: Directory,
    segment: Segment,
    /// The preallocated segment that follows.
    pub(crate) next: Option<Segment>,
    pub(crate) tail: Tail,
    /// The [`Tail::position`] at which each segment starts.
    pub(crate) start_positions: BTreeMap<u64, u64>,
    /// The closed segments whose unused ends still have their blocks.
    pub(crate) unused_ends: UnusedEnds,
    pub(crate) failure: Failure,
}

/// Where the synced log ends.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tail {
    pub(crate) segment: u64,
    /// The offset in that segment.
    pub(crate) end: u64,
    /// A position across segments: the bytes of all batches, from the first that recovery read.
    pub(crate) position: u64,
    /// The store's version there.
    pub(crate) version: Version,
    /// The store's version at the start of that segment.
    pub(crate) version_before_segment: Version,
    /// Whether the last frame is a batch. Until a closing frame follows, recovery would take
    /// corruption in it for a torn write.
    pub(crate) ends_with_batch: bool,
}

impl Tail {
    /// The tail of a segment that has no frame yet.
    pub(crate) fn start_of(segment: u64, position: u64, version: Version) -> Self {
        let (end, version_before_segment) = (HEADER_BYTES, version);
        Self { segment, end, position, version, version_before_segment, ends_with_batch: false }
    }

    pub(crate) fn segment_is_empty(&self) -> bool {
        self.end == HEADER_BYTES
    }
}

impl Wal {
    pub(crate) fn new(
        directory: Directory,
        segment: Segment,
        tail: Tail,
        start_positions: BTreeMap<u64, u64>,
        unused_ends: UnusedEnds,
    ) -> Self {
        assert_eq!(segment.id, tail.segment);
        Self {
            directory,
            segment,
            next: None,
            tail,
            start_positions,
            unused_ends,
            failure: Failure::default(),
        }
    }

    /// The format in which the next frame must be written.
    pub(crate) fn format(&self) -> u32 {
        self.segment.format
    }

    /// Takes over the preallocated segment that follows, if there is one.
    pub(crate) fn set_next(&mut self, next: Option<Segment>) -> Result<(), Error> {
        self.next = next;
        if self.next.is_some() && self.format() < FORMAT {
            self.check()?;
            self.switch_segment().map_err(Error::Failed)?;
        }
        Ok(())
    }

    /// Whether a frame of this length fits in the present segment or in the next.
    pub(crate) fn has_room(&self, length: u64) -> bool {
        self.fits_in_present(length) || self.fits_in_next(length)
    }

    /// Whether a frame of this length fits in the present segment, counting its *margin*: the space
    /// at its end that is kept for deletes on a full disk.
    pub(crate) fn has_room_using_margin(&self, length: u64) -> bool {
        self.segment.fits(self.tail.end + length)
    }

    /// What the unused ends take, with the one that [`Self::roll`] would leave.
    pub(crate) fn unused_bytes(&self) -> u64 {
        let can_roll = self.next.is_some() && !self.tail.segment_is_empty();
        let present = can_roll.then(|| unused_end(self.tail.end + PAGE_BYTES, self.segment.length));
        self.unused_ends.values().chain(&present).map(|range| range.end - range.start).sum()
    }

    /// Whether a frame had better be written at the length `before` than grow to `after`.
    pub(crate) fn should_split(&self, before: u64, after: u64) -> bool {
        before >= SPLIT_FRAME_BYTES && self.fits_in_present(before) && !self.fits_in_present(after)
    }

    /// Writes and syncs the frame of a batch that ends at `version`, and says how long the sync
    /// took, or the `mirror` if that was slower. There must be room for it, if only in the margin.
    pub(crate) fn append(
        &mut self,
        frame: &mut FrameBuilder,
        version: Version,
        mirror: Option<&dyn Mirror>,
    ) -> Result<Duration, WriteError> {
        assert!(version >= self.tail.version, "versions only rise");
        let length = frame.length();
        if !self.fits_in_present(length) && self.fits_in_next(length) {
            self.switch_segment().map_err(WriteError::Unavailable)?;
        }
        assert!(self.has_room_using_margin(length), "a batch has its room before it is decided");
        frame.set_marked_version(version);
        let copy = mirror.and_then(|mirror| Some((Instant::now(), mirror.send(frame.marked()?))));
        let synced = self.write(frame, FrameKind::Batch, self.tail.end);
        let mut sync_time = synced.map_err(WriteError::OutcomeUnknown)?;
        if let Some((start, wait)) = copy {
            let failed = |cause| self.fail(Error::io("mirror", self.segment.file.path(), cause));
            wait().map_err(failed).map_err(WriteError::OutcomeUnknown)?;
            sync_time = start.elapsed();
        }
        self.tail.version = version;
        self.tail.position += length;
        Ok(sync_time)
    }

    /// Ends this segment early, if it has frames and its successor is ready.
    pub(crate) fn roll(&mut self) -> Result<(), Error> {
        self.check()?;
        if !self.tail.segment_is_empty() && self.next.is_some() {
            self.switch_segment().map_err(Error::Failed)?;
        }
        Ok(())
    }

    /// Marks a clean shutdown, after which corruption in the last batch cannot pass for a torn tail.
    pub(crate) fn stop(&mut self) -> Result<(), Error> {
        self.check()?;
        if self.tail.ends_with_batch {
            self.write_closing(FrameKind::Stop).map_err(Error::Failed)?;
        }
        Ok(())
    }

    /// Finds out without a write whether the segments still have their names. The loss of the
    /// present one ends all writing; the next one holds nothing yet, and is let go.
    pub(crate) fn verify_names(&mut self) -> Result<(), Error> {
        self.next.take_if(|next| next.verify_name(&self.directory).is_err());
        match self.segment.verify_name(&self.directory) {
            Err(lost @ Error::Lost(_)) => Err(Error::Failed(self.fail(lost))),
            verified => verified,
        }
    }

    /// Fails if writing has ended.
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.failure.get().map_or(Ok(()), |failure| Err(Error::Failed(failure.clone())))
    }

    /// Ends all writing, and returns the first cause of that.
    pub(crate) fn fail(&self, error: Error) -> Arc<Error> {
        self.failure.get_or_init(|| Arc::new(error)).clone()
    }

    fn fits_in_present(&self, length: u64) -> bool {
        self.segment.fits_before_margin(self.tail.end + length)
    }

    fn fits_in_next(&self, length: u64) -> bool {
        self.next.as_ref().is_some_and(|next| next.fits_before_margin(HEADER_BYTES + length))
    }

    fn switch_segment(&mut self) -> Result<(), Arc<Error>> {
        let next = self.next.take().expect("the next segment is ready");
        assert_eq!(next.id, self.segment.id + 1, "segments are numbered without gaps");
        // A *next* frame that led to no file would be damage.
        next.verify_name(&self.directory).map_err(|error| self.fail(error))?;
        self.write_closing(FrameKind::Next)?;
        self.unused_ends.insert(self.segment.id, unused_end(self.tail.end, self.segment.length));
        self.tail = Tail::start_of(next.id, self.tail.position, self.tail.version);
        self.start_positions.insert(next.id, self.tail.position);
        self.segment = next;
        Ok(())
    }

    fn write_closing(&mut self, kind: FrameKind) -> Result<Duration, Arc<Error>> {
        self.write(&mut FrameBuilder::default(), kind, self.tail.end.next_multiple_of(PAGE_BYTES))
    }

    fn write(
        &mut self,
        frame: &mut FrameBuilder,
        kind: FrameKind,
        offset: u64,
    ) -> Result<Duration, Arc<Error>> {
        assert!(self.failure.get().is_none(), "nothing is written after a failure");
        let segment = &self.segment;
        // Only a closing frame has a gap before it, of less than a page.
        let gap_bytes = (offset - self.tail.end) as u16;
        let bytes = frame.seal(kind, segment.salt, offset, gap_bytes);
        let write_and_sync = || {
            segment.file.write_at(bytes, offset)?;
            let start = Instant::now();
            segment.file.sync()?;
            let sync_time = start.elapsed();
            segment.verify_name(&self.directory).map(|()| sync_time)
        };
        let sync_time = write_and_sync().map_err(|error| self.fail(error))?;
        self.tail.end = offset + bytes.len() as u64;
        self.tail.ends_with_batch = kind == FrameKind::Batch;
        Ok(sync_time)
    }
}
