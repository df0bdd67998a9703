//! Opening a directory.
//!
//! First a [`Survey`] reads everything and changes nothing, so that a store which is refused stays as
//! it was found. Then recovery makes durable what the survey saw. That is needed after any crash: the
//! page cache may show bytes and names that are not on the disk yet, and once they have been served, a
//! power cut must not take them back.

mod replay;
mod survey;
mod tally;

use std::io;

pub(crate) use replay::{Replay, versions_follow};
pub(crate) use survey::Survey;

use crate::disk::{Directory, Name};
use crate::format::{FRAME_HEADER_BYTES, FileHeader, FileKind, Frame, FrameReader, PAGE_BYTES};
use crate::wal::{Fill, Segment};
use crate::{Error, Options, Version};

/// What a store or a backup was found to hold.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Its newest version.
    pub version: Version,
    /// How many keys it holds, with those that have expired but were not swept.
    pub keys: u64,
    /// How many logs it holds.
    pub logs: u64,
    /// How many records were read, from the snapshot and the log.
    pub records: u64,
    /// The length of the torn tail: bytes after the log's last valid frame, such as a batch that a
    /// crash cut short before it was answered.
    pub torn_bytes: u64,
}

/// Returns what the directory holds, all of it durable, and the segment to append to.
pub(crate) fn recover(
    directory: &Directory,
    options: &Options,
) -> Result<(Survey, Segment), Error> {
    let mut survey = Survey::of(directory, options)?;
    if survey.is_new {
        directory.remove_abandoned_drafts()?;
        directory.sync_parents()?;
        let draft =
            Segment::draft(directory, 1, options.sizes.min_segment_bytes, Fill::WriteZeros)?;
        return Ok((survey, draft.install(directory)?));
    }

    if let Some((id, frame)) = survey.last_frame.take() {
        rewrite(directory, id, frame)?;
    }
    let segment = erase_tail(directory, &survey)?;
    // The newest snapshot's name may not be durable yet, and must be before older files go.
    directory.sync()?;
    directory.remove_abandoned_drafts()?;
    directory.retire_below(survey.first_segment);
    for unused in directory.segments_from(segment.id + 1) {
        directory.remove(Name::Segment(unused))?;
    }
    Ok((survey, segment))
}

/// The last frame may exist only in the page cache: after a kill, and after a failed sync, when
/// Linux marks the lost pages clean so that only writing them again gets them to the disk.
fn rewrite(directory: &Directory, id: u64, frame: Frame) -> Result<(), Error> {
    let mut reader = FrameReader::open(directory.edit(Name::Segment(id))?, FileKind::Segment, id)?;
    if reader.frame_at(frame.start)? != Some(frame) {
        let cause = io::Error::other("the kernel dropped its unsynced end just now; start again");
        return Err(Error::io("recover", reader.file.path(), cause));
    }
    let bytes = reader.bytes(frame.start, frame.end)?.to_vec();
    reader.file.write_at(&bytes, frame.start)?;
    reader.file.sync()
}

/// Zeroes a torn tail, or a second crash could bring its sectors back to life. The places where a
/// frame could start are zeroed even if they look it, since that too may be only the cache.
fn erase_tail(directory: &Directory, survey: &Survey) -> Result<Segment, Error> {
    let (id, end) = (survey.tail.segment, survey.tail.end);
    let file = directory.edit(Name::Segment(id))?;
    let (header, length) = (FileHeader::read(&file, FileKind::Segment, id)?, file.length()?);
    let frame_starts_end = end.next_multiple_of(PAGE_BYTES) + FRAME_HEADER_BYTES;
    file.write_zeros(end, frame_starts_end.max(end + survey.torn_bytes).min(length))?;
    file.sync()?;
    Segment::new(directory, file, FileHeader { length, ..header })
}
