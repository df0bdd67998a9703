//! A reader's place in the log, and the segments that compaction has removed before it got to them.
//!
//! Compaction never waits for the reader. It opens the segments that are still unread before it removes
//! their names, so their blocks live on until they have been read. The store *lets go* of them when
//! they grow too many or the disk needs the room, and the reader then finds frames missing.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::disk::Directory;
use crate::format::{FrameKind, FrameReader, HEADER_BYTES};
use crate::{Error, Fault};

#[derive(Default)]
pub(crate) struct Hold {
    /// `None` while there is no reader.
    reader: Mutex<Option<Reader>>,
    /// The length of the removed segments, for those who must not wait for a read.
    bytes: AtomicU64,
}

struct Reader {
    at: Place,
    removed: BTreeMap<u64, FrameReader>,
    /// Where the log that has names begins, if any segment is `removed`.
    after_removed: Place,
}

/// The end of a frame, or the start of a segment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Place {
    pub(crate) segment: u64,
    pub(crate) offset: u64,
    /// As [`Tail::position`](super::Tail::position).
    pub(crate) position: u64,
}

impl Place {
    pub(crate) fn start_of(segment: u64, position: u64) -> Self {
        Self { segment, offset: HEADER_BYTES, position }
    }
}

impl Hold {
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn has_reader(&self) -> bool {
        self.reader.lock().is_some()
    }

    /// Puts the reader at a place that compaction is being kept from, or does away with it.
    pub(crate) fn move_to(&self, place: Option<Place>) {
        let mut reader = self.reader.lock();
        *reader = place.map(|at| Reader { at, removed: BTreeMap::new(), after_removed: at });
        self.bytes.store(0, Relaxed);
    }

    /// Keeps what is unread before `kept`, which is about to be removed, unless that is over `max_bytes`.
    pub(crate) fn keep_before(&self, kept: Place, directory: &Directory, max_bytes: u64) {
        self.with_reader(|reader| {
            let first = reader.removed.last_key_value().map_or(reader.at.segment, |it| it.0 + 1);
            let is_needed = reader.at.position < kept.position;
            let is_open = is_needed
                && (first..kept.segment).all(|id| {
                    FrameReader::of_segment(directory, id)
                        .map(|it| reader.removed.insert(id, it))
                        .is_ok()
                });
            reader.after_removed = kept;
            if reader.at.segment < kept.segment && (!is_open || reader.removed_bytes() > max_bytes)
            {
                reader.let_go();
            }
        });
    }

    /// Gives the removed segments' blocks back, and says whether there were any.
    pub(crate) fn let_go(&self) -> bool {
        let let_go = |reader: &mut Reader| (!reader.removed.is_empty()).then(|| reader.let_go());
        self.bytes() > 0 && self.with_reader(let_go).flatten().is_some()
    }

    /// Passes the payload of each batch before the synced position `end` to `take`, and moves past
    /// those that it takes. It stops at the first that it does not.
    pub(crate) fn read(
        &self,
        directory: &Directory,
        end: u64,
        mut take: impl FnMut(&[u8]) -> bool,
    ) -> Result<(), Error> {
        let mut read = |Reader { at, removed, .. }: &mut Reader| {
            // Opened afresh, or its window could show the segment as it was before a write.
            let mut named = None;
            while at.position < end {
                let file = match (removed.get_mut(&at.segment), &mut named) {
                    (Some(file), _) | (None, Some(file)) => file,
                    (None, named) => named.insert(FrameReader::of_segment(directory, at.segment)?),
                };
                let frame = file.synced_frame_after(at.offset)?;
                at.offset = match frame.kind {
                    FrameKind::Batch if !take(file.payload(frame)?) => break,
                    FrameKind::Batch => {
                        at.position += frame.end - frame.start;
                        frame.end
                    }
                    FrameKind::Stop => frame.end,
                    FrameKind::Next => {
                        removed.remove(&at.segment);
                        (named, at.segment) = (None, at.segment + 1);
                        HEADER_BYTES
                    }
                    _ => return Err(file.file.damage(frame.start, Fault::Content)),
                };
            }
            Ok(())
        };
        let read_and_release = |reader: &mut Reader| {
            read(reader)?;
            if !reader.removed.is_empty() && reader.at.position == reader.after_removed.position {
                reader.let_go();
            }
            Ok(())
        };
        self.with_reader(read_and_release).unwrap_or(Ok(()))
    }

    fn with_reader<T>(&self, change: impl FnOnce(&mut Reader) -> T) -> Option<T> {
        let mut reader = self.reader.lock();
        let result = change(reader.as_mut()?);
        self.bytes.store(reader.as_ref()?.removed_bytes(), Relaxed);
        Some(result)
    }
}

impl Reader {
    fn removed_bytes(&self) -> u64 {
        self.removed.values().map(|file| file.length).sum()
    }

    fn let_go(&mut self) {
        self.removed.clear();
        self.at = self.after_removed;
    }
}
