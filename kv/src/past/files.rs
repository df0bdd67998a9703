//! Skimming snapshots and the log for the records of some keys.

use super::{Base, Failure};
use crate::disk::{Directory, Name};
use crate::format::{
    FileKind, FrameKind, FrameReader, HEADER_BYTES, Mark, Record, SNAPSHOT_END_BYTES, Skimmed,
    Stamp, decode_versions, skim_record,
};
use crate::shared::Shared;
use crate::{Entry, Error, Fault, Key, Version};

/// What a scan of the log tells of, in order.
pub(super) trait Visitor {
    fn wants(&self, key: &[u8]) -> bool;

    /// Comes before the changes of each version. Says whether to go on.
    fn version(&mut self, _version: Version, _stamp: Option<&Stamp>) -> bool {
        true
    }

    /// An amended entry lacks its value, which is the one that the key had.
    fn change(&mut self, _key: Key, _entry: Entry, _is_amended: bool) {}

    /// A takeover has left out the versions between these two.
    fn jump(&mut self, _from: Version, _to: Version) {}
}

/// A segment, and the version before it.
pub(super) type Start = (u64, Version);

pub(super) fn open_snapshot(directory: &Directory, id: u64) -> Result<(FrameReader, Base), Error> {
    let mut reader =
        FrameReader::open(directory.read(Name::Snapshot(id))?, FileKind::Snapshot, id)?;
    let start = reader.length.saturating_sub(SNAPSHOT_END_BYTES);
    let frame = reader.synced_frame_after(start)?;
    match (frame.kind, decode_versions(reader.payload(frame)?)) {
        (FrameKind::SnapshotEnd, Some([began, ended])) => {
            Ok((reader, Base { id, has_snapshot: true, began, ended, time: None }))
        }
        _ => Err(reader.file.damage(start, Fault::Content)),
    }
}

/// The base before segment 1, if the store began there empty. A restored one began with a snapshot.
pub(super) fn empty_base(directory: &Directory, newest_id: u64) -> Result<Option<Base>, Error> {
    let zero = Version::default();
    // A segment stays empty if the write after it is too large for it.
    let first = (1..=newest_id).find_map(|id| version_before(directory, id).transpose());
    let began_empty = newest_id == 1 || first.transpose()? == Some(zero);
    Ok(began_empty.then_some(Base {
        id: 1,
        has_snapshot: false,
        began: zero,
        ended: zero,
        time: None,
    }))
}

/// The version before the first that segment `id` has, if it has one.
fn version_before(directory: &Directory, id: u64) -> Result<Option<Version>, Error> {
    let (mut reader, mut end) = (FrameReader::of_segment(directory, id)?, HEADER_BYTES);
    while let Some(frame) = reader.frame_after(end)? {
        let mut payload = reader.payload(frame)?;
        Mark::take(&mut payload);
        while let Some(skimmed) = skim_record(&mut payload, |_| false) {
            if let Some(version) = skimmed.version() {
                return Ok(Some(version.previous()));
            }
        }
        end = frame.end;
    }
    Ok(None)
}

impl Shared {
    /// Where scans can start that are to see `version`, from the nearest back to the oldest base.
    pub(super) fn starts(&self, version: Version) -> Result<impl Iterator<Item = Start>, Failure> {
        let bases = self.past.bases.lock().clone();
        let oldest = bases.first().filter(|base| base.began < version);
        let oldest = *oldest.ok_or(Failure::Gone(Version::default()))?;
        let newest = match bases.iter().find(|base| base.began >= version) {
            Some(later) => later.id - 1,
            None => self.directory.segments_from(0).last().copied().unwrap_or(0),
        };
        // A segment that cannot be read is passed over here, and met by the scan that starts before it.
        let start = |id| Some((id, version_before(&self.directory, id).ok()??));
        let later = (oldest.id + 1..=newest).rev().filter_map(start);
        Ok(later.filter(move |(_, before)| *before < version).chain([(oldest.id, oldest.began)]))
    }

    /// Tells `visitor` of what gives its keys their state at `version`: a snapshot, up to the first key
    /// that `is_done` accepts, and then the log.
    pub(super) fn replay<V: Visitor>(
        &self,
        version: Version,
        visitor: &mut V,
        is_done: impl Fn(&V, &[u8]) -> bool,
    ) -> Result<(), Failure> {
        let mut base = self.past.base_for(version)?;
        if base.has_snapshot {
            let name = Name::Snapshot(base.id);
            let unreadable = |error| Failure::Unreadable(name, error);
            let reader;
            (reader, base) = open_snapshot(&self.directory, base.id).map_err(unreadable)?;
            // A later snapshot can take the name of an earlier one.
            if base.ended > version {
                return Err(Failure::Gone(base.ended));
            }
            skim_snapshot(reader, visitor, is_done).map_err(unreadable)?;
        }
        match self.skim_log((base.id, base.began), version, visitor)? {
            reached if reached > version => Err(Failure::Gone(reached)),
            _ => Ok(()),
        }
    }

    /// Tells `visitor` of the versions from `start` up to `last`, which is durable. Returns the version that
    /// it reached. That is beyond `last` if a jump left `last` out.
    pub(super) fn skim_log(
        &self,
        (mut id, before): Start,
        last: Version,
        visitor: &mut impl Visitor,
    ) -> Result<Version, Failure> {
        let mut log = LogSkim { reached: before, last, is_stopped: false, visitor };
        while !log.is_done() {
            let read =
                FrameReader::of_segment(&self.directory, id).and_then(|reader| log.segment(reader));
            read.map_err(|error| Failure::Unreadable(Name::Segment(id), error))?;
            id += 1;
        }
        Ok(log.reached)
    }
}

fn skim_snapshot<V: Visitor>(
    mut reader: FrameReader,
    visitor: &mut V,
    is_done: impl Fn(&V, &[u8]) -> bool,
) -> Result<(), Error> {
    let mut end = HEADER_BYTES;
    loop {
        let frame = reader.synced_frame_after(end)?;
        if frame.kind != FrameKind::Items {
            return Ok(());
        }
        let mut payload = reader.payload(frame)?;
        while Mark::take(&mut payload).is_some() {}
        while !payload.is_empty() {
            // Keys come first, and in order.
            let mut goes_on = false;
            let wanted = |key: &[u8]| {
                goes_on = !is_done(visitor, key);
                visitor.wants(key)
            };
            match skim_record(&mut payload, wanted) {
                None => return Err(reader.file.damage(frame.start, Fault::Content)),
                _ if !goes_on => return Ok(()),
                Some(Skimmed::Record(Record::Key(key, entry))) => visitor.change(key, entry, false),
                Some(_) => {}
            }
        }
        end = frame.end;
    }
}

struct LogSkim<'a, V> {
    reached: Version,
    last: Version,
    is_stopped: bool,
    visitor: &'a mut V,
}

impl<V: Visitor> LogSkim<'_, V> {
    fn is_done(&self) -> bool {
        self.is_stopped || self.reached >= self.last
    }

    /// A version lies in one frame, so this never reads a frame that may still be being written.
    fn segment(&mut self, mut reader: FrameReader) -> Result<(), Error> {
        let mut end = HEADER_BYTES;
        while !self.is_done() {
            let frame = reader.synced_frame_after(end)?;
            match frame.kind {
                FrameKind::Next => break,
                FrameKind::Stop => {}
                FrameKind::Batch if self.batch(reader.payload(frame)?).is_some() => {}
                _ => return Err(reader.file.damage(frame.start, Fault::Content)),
            }
            end = frame.end;
        }
        Ok(())
    }

    /// Gives `None` if the batch is invalid, or does not follow the last.
    fn batch(&mut self, mut payload: &[u8]) -> Option<()> {
        let marked = Mark::take(&mut payload).map(|mark| mark.version);
        if let Some(to) = marked.filter(|to| payload.is_empty() && *to > self.reached) {
            self.visitor.jump(self.reached, to);
            self.reached = to;
        }
        let (before, mut stamp) = (self.reached, None);
        while !payload.is_empty() {
            let skimmed = skim_record(&mut payload, |key| self.visitor.wants(key))?;
            let Some(version) = skimmed.version() else { continue };
            if let Skimmed::Record(Record::Stamp(new)) = &skimmed {
                stamp = Some(new.clone());
            }
            if version == self.reached.next() {
                self.is_stopped =
                    version > self.last || !self.visitor.version(version, stamp.as_ref());
                if self.is_stopped {
                    break;
                }
                self.reached = version;
            } else if version != self.reached || version == before {
                return None;
            }
            match skimmed {
                Skimmed::Record(Record::Key(key, entry)) => self.visitor.change(key, entry, false),
                Skimmed::Record(Record::Amend(key, entry)) => self.visitor.change(key, entry, true),
                _ => {}
            }
        }
        Some(())
    }
}
