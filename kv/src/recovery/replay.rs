//! Rebuilding the state from a snapshot's frames and then the log's.
//!
//! A checksum shows only that a frame is as it was written. So before a batch is applied it must also
//! make sense: its versions follow on, and it leaves no compare-and-set log with a gap. Opening,
//! checking, restoring and repairing all go through here.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use super::Summary;
use super::tally::Tally;
use crate::format::{
    FrameKind, FrameReader, FrameStream, HEADER_BYTES, Mark, Record, decode_records,
    decode_versions,
};
use crate::state::{Garbage, LogStatus, State};
use crate::{Entry, Error, Fault, Key, Options, Version};

pub(crate) struct Replay {
    pub(crate) state: State,
    record_count: u64,
    /// A snapshot's keys rise, and this is the last so far.
    last_key: Option<Key>,
    /// The marks and the records of the frame that was decoded last.
    marks: Vec<Mark>,
    pub(crate) records: Vec<Record>,
    garbage: Garbage,
    /// If present, records go here and not into `state`.
    tally: Option<Tally>,
}

impl Replay {
    pub(crate) fn new(options: &Options) -> Self {
        let (last_key, marks, records, garbage) = Default::default();
        Self {
            state: State::new(options),
            record_count: 0,
            last_key,
            marks,
            records,
            garbage,
            tally: None,
        }
    }

    /// One that checks records and counts them, but builds no state. It keeps the keys with `prefix`.
    pub(crate) fn counting(options: &Options, prefix: Option<String>) -> Self {
        Self { tally: Some(Tally::new(prefix)), ..Self::new(options) }
    }

    pub(crate) fn keeps_everything(&self) -> bool {
        self.tally.is_none()
    }

    pub(crate) fn into_kept_entries(self) -> impl Iterator<Item = (Key, Entry)> {
        self.tally.into_iter().flat_map(|tally| tally.kept)
    }

    pub(crate) fn summary(&self) -> Summary {
        Summary {
            version: self.state.version,
            keys: self.tally.as_ref().map_or(self.state.keys.len(), Tally::keys),
            logs: self.state.logs.len(),
            records: self.record_count,
            torn_bytes: 0,
        }
    }

    /// Loads a snapshot's file, and returns where its last frame ends.
    pub(crate) fn load_snapshot(&mut self, reader: &mut FrameReader) -> Result<u64, Error> {
        let mut end = HEADER_BYTES;
        loop {
            let frame = reader.synced_frame_after(end)?;
            end = frame.end;
            if !self.load_snapshot_frame(frame.kind, reader.payload(frame)?) {
                return Err(reader.file.damage(frame.start, Fault::Content));
            }
            if frame.kind == FrameKind::SnapshotEnd {
                return Ok(end);
            }
        }
    }

    /// Loads a backup: the frames of a snapshot, then batches, then the frame that ends it.
    pub(crate) fn load_backup(&mut self, source: impl Read, name: &Path) -> Result<(), Error> {
        let mut stream = FrameStream::open(source, name)?;
        let mut in_snapshot = true;
        loop {
            let (kind, payload) = stream.next_frame()?;
            let is_valid = match kind {
                _ if in_snapshot => self.load_snapshot_frame(kind, payload),
                FrameKind::Batch => self.load_batch(payload),
                FrameKind::BackupEnd => decode_versions(payload) == Some([self.state.version]),
                _ => false,
            };
            match kind {
                _ if !is_valid => return Err(stream.damage(Fault::Content)),
                FrameKind::SnapshotEnd => in_snapshot = false,
                FrameKind::BackupEnd => break,
                _ => {}
            }
        }
        stream.expect_end()?;
        self.finish().map_err(|fault| stream.damage(fault))
    }

    /// Takes in one frame of a snapshot, and says whether it is valid.
    fn load_snapshot_frame(&mut self, kind: FrameKind, payload: &[u8]) -> bool {
        match (kind, decode_versions(payload)) {
            (FrameKind::Items, _) => self.decode(payload) && self.load_items(),
            (FrameKind::SnapshotEnd, Some([began, ended])) if began <= ended => {
                self.end_snapshot(began, ended);
                true
            }
            _ => false,
        }
    }

    /// Applies one batch of the log, if it is valid and follows the last, and says whether it did.
    pub(crate) fn load_batch(&mut self, payload: &[u8]) -> bool {
        self.load_batch_up_to(payload, Version::MAX)
    }

    /// The same, without the writes after version `last`.
    pub(crate) fn load_batch_up_to(&mut self, payload: &[u8], last: Version) -> bool {
        let is_valid = self.decode(payload) && self.versions_follow() && self.logs_follow();
        if is_valid {
            self.jump_if_takeover();
            self.records.truncate(self.records.partition_point(|it| it.seen_at() <= last));
            self.apply_batch();
        }
        is_valid
    }

    /// A frame that has only a mark takes the store to the version of that mark.
    pub(crate) fn jump_if_takeover(&mut self) {
        if let Some(mark) = self.marks.last().filter(|_| self.records.is_empty()) {
            self.state.jump_to(mark.version);
        }
    }

    /// A snapshot is exact only once the log has been replayed to where its copy ended.
    pub(crate) fn finish(&self) -> Result<(), Fault> {
        let needed = self.state.history.oldest();
        if self.state.version < needed { Err(Fault::LogEndsEarly(needed)) } else { Ok(()) }
    }

    /// Decodes a frame's payload into `marks` and `records`, and says whether it could.
    pub(crate) fn decode(&mut self, mut payload: &[u8]) -> bool {
        self.marks.clear();
        self.marks.extend(std::iter::from_fn(|| Mark::take(&mut payload)));
        self.records.clear();
        decode_records(payload, &mut self.records).is_some()
    }

    /// Takes in `records` as part of a snapshot, and says whether they all belong in one.
    pub(crate) fn load_items(&mut self) -> bool {
        self.count_records();
        self.marks.drain(..).for_each(|mark| self.state.lineage.note(mark));
        for record in self.records.drain(..) {
            if let Some(key) = record.key() {
                if self.last_key.as_ref() >= Some(key) {
                    return false;
                }
                self.last_key = Some(key.clone());
            }
            match (record, &mut self.tally) {
                (Record::Key(_, entry), _) if entry.is_tombstone() => return false,
                (Record::Amend(..) | Record::Truncate { .. } | Record::EndLease { .. }, _)
                | (Record::DeleteLog { forget: true, .. }, _) => return false,
                (Record::DeleteLog { log, .. }, _) => self.state.logs.set_closed(log, true),
                (record, Some(tally)) => tally.count(record, &mut self.state),
                (Record::Key(key, entry), None) => self.state.load_key(key, entry),
                (Record::Append { log, seqno, entry }, None) => {
                    self.state.logs.append(log, seqno, entry);
                }
                (Record::Stamp(stamp), None) => self.state.history.push_stamp(stamp),
                (Record::Grant(grant), None) => self.state.leases.grant(grant),
                (Record::Receipt(receipt), None) => {
                    self.state.receipts.load(receipt, &mut self.garbage);
                }
            }
        }
        self.garbage.free(|_| {});
        true
    }

    /// The log is replayed from `began`. Up to `ended` that pushes no history, since an entry
    /// of the snapshot may be newer than the record that replaces it.
    pub(crate) fn end_snapshot(&mut self, began: Version, ended: Version) {
        self.state.keys.finish_loading();
        self.state.version = began;
        self.state.history.restart_at(ended);
    }

    pub(crate) fn versions_follow(&self) -> bool {
        versions_follow(&self.records, self.state.version, self.marks.last().map(|it| it.version))
    }

    /// Whether `records` leave no log with a gap, a number won twice, or no head, and write to no
    /// closed one.
    fn logs_follow(&self) -> bool {
        let mut logs = BTreeMap::new();
        self.records.iter().all(|record| {
            let Some(log) = record.log() else { return true };
            let status = logs.entry(log).or_insert_with(|| self.state.logs.status(log));
            let follows = match *record {
                Record::Append { seqno, .. } => {
                    *status != LogStatus::Closed && seqno == status.head().map_or(0, |it| it + 1)
                }
                Record::Truncate { below, .. } => Some(below) <= status.head(),
                _ => true,
            };
            *status = status.after(record);
            // A snapshot may show the log as it was later, even deleted and begun again.
            follows || record.seen_at() <= self.state.history.oldest()
        })
    }

    /// Stamps only describe the others.
    fn count_records(&mut self) {
        let counted = self.records.iter().filter(|record| !matches!(record, Record::Stamp(_)));
        self.record_count += counted.count() as u64;
    }

    pub(crate) fn apply_batch(&mut self) {
        self.count_records();
        self.marks.drain(..).for_each(|mark| self.state.lineage.note(mark));
        let records = &mut self.records;
        match &mut self.tally {
            Some(tally) => {
                records.drain(..).for_each(|record| tally.count(record, &mut self.state))
            }
            None => self.state.apply(records, self.state.version, &mut self.garbage),
        }
        self.garbage.free(|_| {});
    }
}

/// Whether `records` begin with the version after `before`, skip none, and end at that of their mark
/// if they have one. A receipt stands at the version that it tells of. A mark without records may be
/// at any later version, which is how a takeover jumps.
pub(crate) fn versions_follow(
    records: &[Record],
    before: Version,
    marked: Option<Version>,
) -> bool {
    let mut last = before;
    let all_follow = records.iter().all(|record| {
        let Some(version) = record.version() else { return record.seen_at() == last };
        let follows = version == last.next() || (version == last && last > before);
        last = version;
        follows
    });
    all_follow
        && marked.is_none_or(|marked| marked == last || (records.is_empty() && marked > last))
}
