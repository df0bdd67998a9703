//! Reading a directory, and telling a torn tail from damage.
//!
//! | after the last valid frame of a segment           | it is                    |
//! |---------------------------------------------------|--------------------------|
//! | that frame is *next*, and the next segment exists | where the log goes on    |
//! | that frame is *next*, and it does not             | damage                   |
//! | a valid frame header, further on                  | damage: it had synced    |
//! | a valid frame header in any later segment         | damage: it had synced    |
//! | anything else, zeros included                     | the end, or a torn tail  |

use std::collections::BTreeMap;

use super::{Replay, Summary};
use crate::disk::{Directory, Name};
use crate::format::{FileKind, Frame, FrameKind, FrameReader, HEADER_BYTES};
use crate::wal::{Tail, UnusedEnds, unused_end};
use crate::{Error, Fault, Options, Version};

pub(crate) struct Survey {
    pub(crate) replay: Replay,
    /// Whether the directory has none of the store's files.
    pub(crate) is_new: bool,
    /// The segment that the log starts with. A snapshot stands for those before it.
    pub(super) first_segment: u64,
    pub(crate) tail: Tail,
    /// The one frame that may not have been synced, and its segment.
    pub(super) last_frame: Option<(u64, Frame)>,
    pub(super) torn_bytes: u64,
    /// The position of the log at which each segment starts.
    pub(crate) start_positions: BTreeMap<u64, u64>,
    pub(crate) unused_ends: UnusedEnds,
    pub(crate) snapshot_bytes: u64,
}

/// Takes the payload of each batch of the log, and says whether it is valid.
type OnBatch = fn(&mut Replay, &[u8]) -> bool;

impl Survey {
    fn new(directory: &Directory, options: &Options, first_segment: u64) -> Self {
        Self {
            replay: Replay::new(options),
            is_new: directory.names().is_empty(),
            first_segment,
            tail: Tail::start_of(first_segment, 0, Version::default()),
            last_frame: None,
            torn_bytes: 0,
            start_positions: BTreeMap::from([(first_segment, 0)]),
            unused_ends: UnusedEnds::new(),
            snapshot_bytes: 0,
        }
    }

    pub(crate) fn of(directory: &Directory, options: &Options) -> Result<Self, Error> {
        let snapshot = directory.newest_snapshot();
        let first_segment = snapshot.map_or(1, Name::id);
        let mut survey = Self::new(directory, options, first_segment);
        if let Some(name) = snapshot {
            let mut reader =
                FrameReader::open(directory.read(name)?, FileKind::Snapshot, name.id())?;
            survey.snapshot_bytes = survey.replay.load_snapshot(&mut reader)?;
            if survey.snapshot_bytes != reader.length {
                return Err(reader.file.damage(survey.snapshot_bytes, Fault::Content));
            }
        }
        if !survey.is_new {
            survey.read_log(directory, Replay::load_batch)?;
        }
        Ok(survey)
    }

    /// Whether no frame is damaged or missing from segment `id` on, whatever the frames hold.
    pub(crate) fn frames_are_whole(
        directory: &Directory,
        options: &Options,
        id: u64,
    ) -> Result<bool, Error> {
        match Self::new(directory, options, id).read_log(directory, |_, _| true) {
            Err(Error::Damaged(_)) => Ok(false),
            read => read.map(|()| true),
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        Summary { torn_bytes: self.torn_bytes, ..self.replay.summary() }
    }

    fn read_log(&mut self, directory: &Directory, on_batch: OnBatch) -> Result<(), Error> {
        let segments = directory.segments_from(self.first_segment);
        let open = |id| {
            if !segments.contains(&id) {
                // Only a store without a snapshot looks for segment 1.
                let fault = if id == 1 { Fault::MissingStart } else { Fault::Missing };
                return Err(directory.missing(Name::Segment(id), fault));
            }
            FrameReader::of_segment(directory, id)
        };

        let mut id = self.first_segment;
        let mut reader = open(id)?;
        while self.read_segment(&mut reader, id, on_batch)? {
            id += 1;
            reader = open(id)?;
        }

        let end = self.tail.end;
        self.torn_bytes = reader.end_of_data(end)? - end;
        if self.torn_bytes > 0 && reader.find_header(end + 1)?.is_some() {
            return Err(reader.file.damage(end, Fault::Checksum));
        }
        for &later in segments.iter().filter(|&&later| later > id) {
            if open(later)?.find_header(HEADER_BYTES)?.is_some() {
                return Err(reader.file.damage(end, Fault::Checksum));
            }
        }
        self.replay.finish().map_err(|fault| reader.file.damage(end, fault))
    }

    /// Replays a segment's valid frames, and says whether the log goes on in the next one.
    fn read_segment(
        &mut self,
        reader: &mut FrameReader,
        id: u64,
        on_batch: OnBatch,
    ) -> Result<bool, Error> {
        self.tail = Tail::start_of(id, self.tail.position, self.replay.state.version);
        self.start_positions.insert(id, self.tail.position);
        while let Some(frame) = reader.frame_after(self.tail.end)? {
            self.last_frame = Some((id, frame));
            match frame.kind {
                FrameKind::Batch if on_batch(&mut self.replay, reader.payload(frame)?) => {
                    self.tail.position += frame.end - frame.start;
                }
                FrameKind::Stop => {}
                FrameKind::Next => {
                    self.unused_ends.insert(id, unused_end(frame.end, reader.length));
                    return Ok(true);
                }
                _ => return Err(reader.file.damage(frame.start, Fault::Content)),
            }
            self.tail.end = frame.end;
            self.tail.version = self.replay.state.version;
            self.tail.ends_with_batch = frame.kind == FrameKind::Batch;
        }
        Ok(false)
    }
}
