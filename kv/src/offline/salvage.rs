//! Reading what is left of a damaged file.
//!
//! Recovery stops at the first bad frame. This goes on, by searching for the file's salt, with which
//! every frame begins.

use crate::disk::{Directory, Name};
use crate::format::{
    FileKind, Frame, FrameKind, FrameReader, HEADER_BYTES, Record, SNAPSHOT_END_BYTES,
    decode_versions,
};
use crate::recovery::Replay;
use crate::{Error, Version};

/// What is known of the store before its log begins.
pub(super) struct Base {
    /// The version there, unless that is lost.
    pub(super) began: Option<Version>,
    pub(super) last_seen: Version,
    pub(super) whole: bool,
    pub(super) unreadable_bytes: u64,
}

pub(super) fn salvage_snapshot(directory: &Directory, replay: &mut Replay) -> Result<Base, Error> {
    let mut last_seen = Version::default();
    let Some(name) = directory.newest_snapshot() else {
        let whole = directory.segments_from(1).first() == Some(&1);
        return Ok(Base {
            began: whole.then_some(last_seen),
            last_seen,
            whole,
            unreadable_bytes: 0,
        });
    };
    let (mut ends, mut all_loaded) = (None, true);
    let mut items_end = directory.read(name)?.length()?.saturating_sub(SNAPSHOT_END_BYTES);
    let mut read_bytes = HEADER_BYTES;
    let no_gaps = for_each_frame(directory, name, |frame, payload| match frame.kind {
        FrameKind::Items if replay.decode(payload) => {
            last_seen = replay.records.iter().map(Record::seen_at).fold(last_seen, Ord::max);
            all_loaded &= replay.load_items();
            read_bytes += frame.end - frame.start;
        }
        FrameKind::SnapshotEnd => (ends, items_end) = (decode_versions(payload), frame.start),
        _ => all_loaded = false,
    })?;
    let [began, ended] = ends.unwrap_or([Version::default(), last_seen]);
    replay.end_snapshot(began, ended);
    let whole = no_gaps && all_loaded && ends.is_some();
    let unreadable_bytes = items_end.saturating_sub(read_bytes);
    Ok(Base { began: ends.and(Some(began)), last_seen: ended, whole, unreadable_bytes })
}

/// Visits every valid frame of a file, and says whether each began where the last one ended.
pub(super) fn for_each_frame(
    directory: &Directory,
    name: Name,
    mut visit: impl FnMut(Frame, &[u8]),
) -> Result<bool, Error> {
    let kind = match name {
        Name::Snapshot(_) => FileKind::Snapshot,
        Name::Segment(_) => FileKind::Segment,
    };
    let mut reader = FrameReader::salvage(directory.read(name)?, kind, name.id())?;
    let (mut offset, mut no_gaps) = (HEADER_BYTES, true);
    loop {
        match reader.frame_at(offset) {
            Ok(Some(frame)) => {
                visit(frame, reader.payload(frame)?);
                offset = frame.end;
            }
            Ok(None) | Err(Error::Damaged(_)) => match reader.find_header(offset + 1)? {
                Some(next) => (offset, no_gaps) = (next, false),
                None => return Ok(no_gaps),
            },
            Err(error) => return Err(error),
        }
    }
}
