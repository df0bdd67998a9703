//! Rebuilding the state from a snapshot's frames and the log's.

use std::collections::BTreeMap;

use super::Summary;
use crate::format::{
    Frame, FrameKind, FrameReader, HEADER_BYTES, Record, decode_records, decode_versions,
};
use crate::state::{Garbage, Keys, State};
use crate::{Entry, Error, Fault, Key, Options, Version};

pub(crate) struct Replay {
    pub(crate) state: State,
    record_count: u64,
    /// A snapshot's keys, until its end lets the tree be built in one pass.
    entries: Vec<(Key, Entry)>,
    /// The records of the frame that was decoded last.
    pub(crate) records: Vec<Record>,
    garbage: Garbage,
}

impl Replay {
    pub(crate) fn new(options: &Options) -> Self {
        let (entries, records, garbage) = Default::default();
        Self { state: State::new(options), record_count: 0, entries, records, garbage }
    }

    pub(crate) fn summary(&self) -> Summary {
        Summary {
            version: self.state.version,
            keys: self.state.keys.map().len() as u64,
            logs: self.state.logs.map().len() as u64,
            records: self.record_count,
            torn_bytes: 0,
        }
    }

    /// Loads the snapshot that a file begins with, and returns where it ends.
    pub(crate) fn load_snapshot(&mut self, reader: &mut FrameReader) -> Result<u64, Error> {
        let mut end = HEADER_BYTES;
        loop {
            let frame = reader.synced_frame_after(end)?;
            end = frame.end;
            let payload = reader.payload(frame)?;
            match (frame.kind, decode_versions(payload)) {
                (FrameKind::Items, _) if self.decode(payload) && self.load_items() => {}
                (FrameKind::SnapshotEnd, Some([began, ended])) if began <= ended => {
                    self.end_snapshot(began, ended);
                    return Ok(end);
                }
                _ => return Err(reader.file.damage(frame.start, Fault::Content)),
            }
        }
    }

    pub(crate) fn replay_batch(
        &mut self,
        reader: &mut FrameReader,
        frame: Frame,
    ) -> Result<(), Error> {
        if !(self.decode(reader.payload(frame)?) && self.versions_follow() && self.logs_follow()) {
            return Err(reader.file.damage(frame.start, Fault::Content));
        }
        self.apply_batch();
        Ok(())
    }

    /// A snapshot is exact only once the log has been replayed to where its copy ended.
    pub(crate) fn finish(&self) -> Result<(), Fault> {
        let needed = self.state.history.oldest();
        if self.state.version < needed { Err(Fault::LogEndsEarly(needed)) } else { Ok(()) }
    }

    /// Decodes a frame's payload into `records`, and says whether it could.
    pub(crate) fn decode(&mut self, payload: &[u8]) -> bool {
        self.records.clear();
        decode_records(payload, &mut self.records).is_some()
    }

    /// Takes in `records` as part of a snapshot, and says whether they all belong in one.
    pub(crate) fn load_items(&mut self) -> bool {
        self.record_count += self.records.len() as u64;
        for record in self.records.drain(..) {
            match record {
                Record::Key(key, entry) if !entry.is_marker() => self.entries.push((key, entry)),
                Record::Append { log, seqno, entry } => self.state.logs.append(log, seqno, entry),
                Record::Receipt(receipt) => self.state.receipts.push(receipt, &mut self.garbage),
                Record::Key(..) | Record::Truncate { .. } => return false,
            }
        }
        self.garbage.clear();
        true
    }

    /// The log is replayed from `began`. Up to `ended` that pushes no history, since an entry
    /// of the snapshot may be newer than the record that replaces it.
    pub(crate) fn end_snapshot(&mut self, began: Version, ended: Version) {
        self.state.keys = Keys::from_entries(std::mem::take(&mut self.entries));
        self.state.version = began;
        self.state.history.restart_at(ended);
    }

    /// Whether `records` begin with the next version, and skip none. A receipt stands at the
    /// version that it tells of.
    pub(crate) fn versions_follow(&self) -> bool {
        let mut last = self.state.version;
        self.records.iter().all(|record| {
            let Some(version) = record.version() else { return record.seen_at() == last };
            let follows = version == last.next() || (version == last && last > self.state.version);
            last = version;
            follows
        })
    }

    /// Whether `records` leave no log with a gap, a number won twice, or no head.
    fn logs_follow(&self) -> bool {
        let mut heads = BTreeMap::new();
        self.records.iter().all(|record| {
            let (Record::Append { log, .. } | Record::Truncate { log, .. }) = record else {
                return true;
            };
            let stored = || self.state.logs.span(log).map(|span| span.head);
            let head = heads.entry(log).or_insert_with(stored);
            match *record {
                Record::Append { seqno, .. } => {
                    let next = head.map_or(0, |head| head + 1);
                    *head = Some(seqno).max(*head);
                    // Only what a snapshot may have copied can come twice.
                    seqno == next
                        || (seqno < next && record.seen_at() <= self.state.history.oldest())
                }
                Record::Truncate { below, .. } => Some(below) <= *head,
                _ => true,
            }
        })
    }

    pub(crate) fn apply_batch(&mut self) {
        self.record_count += self.records.len() as u64;
        self.state.apply(self.records.drain(..), &mut self.garbage);
        self.garbage.clear();
    }
}
