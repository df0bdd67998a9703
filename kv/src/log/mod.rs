//! The writing end of the log.
//!
//! Only the last frame is ever unsynced, and nothing is written after a failure. Recovery leans
//! on both to tell a torn tail from damage.

mod headroom;
mod segment;
mod spares;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use headroom::{Claim, Headroom};
pub(crate) use segment::Segment;
pub(crate) use spares::Spares;

use crate::format::{FrameBuilder, FrameKind, HEADER_BYTES, PAGE_BYTES};
use crate::{Error, Version, WriteError};

pub(crate) struct Log {
    spares: Arc<Spares>,
    segment: Segment,
    pub(crate) tail: Tail,
    /// What ended all writing. The kernel may have dropped the data of a failed sync, so a retry
    /// that succeeded would prove nothing.
    failure: Option<Arc<Error>>,
    /// Why this batch could not get another segment, so that it asks only once.
    no_spare: Option<(u64, WriteError)>,
}

/// Where the synced log ends.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Tail {
    pub(crate) segment: u64,
    pub(crate) end: u64,
    /// The store's version there.
    pub(crate) version: Version,
    /// The store's version at the start of that segment.
    pub(crate) version_before_segment: Version,
    /// Whether the last frame is a batch, which no closing frame vouches for yet.
    pub(crate) ends_with_batch: bool,
}

impl Tail {
    /// The tail of a segment that has no frame yet.
    pub(crate) fn start_of(segment: u64, version: Version) -> Self {
        let version_before_segment = version;
        Self { segment, end: HEADER_BYTES, version, version_before_segment, ends_with_batch: false }
    }

    pub(crate) fn bytes_in_segment(&self) -> u64 {
        self.end - HEADER_BYTES
    }
}

impl Log {
    pub(crate) fn new(spares: Arc<Spares>, segment: Segment, tail: Tail) -> Self {
        Self { spares, segment, tail, failure: None, no_spare: None }
    }

    pub(crate) fn failure(&self) -> Option<&Arc<Error>> {
        self.failure.as_ref()
    }

    pub(crate) fn start_batch(&mut self) {
        self.no_spare = None;
    }

    /// Makes sure that a frame of this length can be appended. When there is no next segment,
    /// the margin at the end of this one is left to writes that store no value.
    pub(crate) fn reserve(&mut self, length: u64, stores_a_value: bool) -> Result<(), WriteError> {
        if self.segment.fits_before_margin(self.tail.end + length) {
            return Ok(());
        }
        let spare = match &self.no_spare {
            Some((refused_length, refusal)) if length >= *refused_length => Err(refusal.clone()),
            _ => self.spares.prepare(length).map_err(WriteError::no_room),
        };
        match spare {
            Ok(()) => Ok(()),
            Err(refusal) => {
                self.no_spare = Some((length, refusal.clone()));
                let in_margin = !stores_a_value && self.segment.fits(self.tail.end + length);
                if in_margin { Ok(()) } else { Err(refusal) }
            }
        }
    }

    /// Writes and syncs the frame of a batch that ends at `version`, and says how long the sync
    /// took. Its room must have been reserved.
    pub(crate) fn append(
        &mut self,
        frame: &mut FrameBuilder,
        version: Version,
    ) -> Result<Duration, WriteError> {
        let length = frame.length();
        if !self.segment.fits_before_margin(self.tail.end + length)
            && let Some(spare) = self.spares.take(length)
        {
            self.go_on_in(spare).map_err(WriteError::Unavailable)?;
        }
        if !self.segment.fits(self.tail.end + length) {
            // The spare was lost in a failed try to replace it with a larger one.
            return Err(self.no_spare.take().map_or(WriteError::DiskFull, |(_, refusal)| refusal));
        }
        let synced = self.write(frame, FrameKind::Batch, self.tail.end);
        let sync_time = synced.map_err(WriteError::OutcomeUnknown)?;
        self.tail.version = version;
        self.spares.note_written(length);
        Ok(sync_time)
    }

    /// Ends this segment early, if it has frames and its successor is ready.
    pub(crate) fn roll(&mut self) -> Result<(), Error> {
        self.check()?;
        if self.tail.bytes_in_segment() > 0
            && let Some(spare) = self.spares.take(0)
        {
            self.go_on_in(spare).map_err(Error::Failed)?;
        }
        Ok(())
    }

    /// Marks a clean shutdown, after which rot in the last batch cannot pass for a torn tail.
    pub(crate) fn stop(&mut self) -> Result<(), Error> {
        self.check()?;
        if self.tail.ends_with_batch {
            self.write_closing(FrameKind::Stop).map_err(Error::Failed)?;
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Error> {
        self.failure.clone().map_or(Ok(()), |failure| Err(Error::Failed(failure)))
    }

    fn go_on_in(&mut self, spare: Segment) -> Result<(), Arc<Error>> {
        self.write_closing(FrameKind::Next)?;
        self.tail = Tail::start_of(spare.id, self.tail.version);
        self.segment = spare;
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
        let Segment { file, salt, .. } = &self.segment;
        let bytes = frame.seal(kind, *salt, offset, (offset - self.tail.end) as u16);
        let synced = file.write_at(bytes, offset).and_then(|()| {
            let start = Instant::now();
            file.sync().map(|()| start.elapsed())
        });
        let sync_time = synced.map_err(|error| self.failure.insert(Arc::new(error)).clone())?;
        self.tail.end = offset + bytes.len() as u64;
        self.tail.ends_with_batch = kind == FrameKind::Batch;
        Ok(sync_time)
    }
}
