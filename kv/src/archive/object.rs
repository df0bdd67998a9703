//! The bytes of one object of the chain: a line with the format and a hash, the [`Header`] as a line
//! of JSON, and then frames of the store's log.
//!
//! The hash covers the header, which holds the checksum of the frames and the hash of the object
//! before. So a header can be checked without its frames, and vouches for the whole chain up to it.
//! Each header also repeats all that a reader needs to start from it: which snapshot is the newest,
//! which the oldest, and how long a successor must wait.

use crate::shipping::{Mark, MarkedFrame};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::error::{Error, Result};

pub(super) const FOLDER: &str = "log";
/// The two lines are never longer.
pub(super) const MAX_HEADER_BYTES: u64 = 4096;
const MAGIC: &str = "KVGRPARC";
pub(super) const FORMAT: u32 = 2;

pub(super) fn name(number: u64) -> String {
    format!("{FOLDER}/{number:020}")
}

fn hash_of(json: &[u8]) -> String {
    format!("{:x}", Bytes::from_owner(Sha256::digest(json)))
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Header {
    pub(super) number: u64,
    pub(super) kind: Kind,
    pub(super) store: String,
    /// A random name of the process that wrote it.
    pub(super) owner: String,
    /// The hash of the object before; empty in the first.
    pub(super) previous: String,
    /// The archive's [age](super::owner) when it was written. Release 1.1.0 put the time of day here.
    #[serde(rename = "created_ms")]
    pub(super) age_ms: u64,
    /// The time of day, which release 1.1.0 left out.
    pub(super) wall_ms: Option<u64>,
    /// Its owner's `--archive-keep`.
    pub(super) keep_ms: Option<u64>,
    /// Whether its owner writes a heartbeat without being asked.
    #[serde(default)]
    pub(super) has_heartbeat: bool,
    /// Whether its owner has stopped answering clients, and has shipped all that it acknowledged.
    #[serde(default)]
    pub(super) is_released: bool,
    /// For how long after the next fence this owner, or one before it, may still answer clients.
    pub(super) window_ms: u64,
    /// Where the store was before this object, and where it is after it.
    pub(super) from: Position,
    pub(super) to: Position,
    /// The snapshot that a restore of the newest version starts from.
    pub(super) snapshot: Snapshot,
    /// The oldest snapshot that is kept. Whatever only earlier ones need may have been deleted.
    pub(super) oldest: Snapshot,
    /// The number of the newest gap, or 0.
    pub(super) last_gap: u64,
    /// The number of the newest object in which the store's time went back, or 0.
    #[serde(default)]
    pub(super) last_step_back: u64,
    /// The length of the frames of all objects up to this one, and that of its own.
    pub(super) total_bytes: u64,
    pub(super) bytes: u64,
    pub(super) crc32: u32,
    #[serde(skip)]
    pub(super) format: u32,
    /// Of the line that holds all the rest.
    #[serde(skip)]
    pub(super) hash: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    /// An owner's first object, which is never deleted. After a takeover it has one frame, in which
    /// the version jumps.
    Fence,
    /// Frames, if any.
    Log,
    /// The frames between `from` and `to` were never archived, and its snapshot is at `to`.
    Gap,
}

/// A [`Mark`], without the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) run: u64,
    pub(super) serial: u64,
    pub(super) version: u64,
    pub(super) time_ms: u64,
}

impl From<Mark> for Position {
    fn from(Mark { run, serial, version, time_ms, .. }: Mark) -> Self {
        Self { run, serial, version: version.get(), time_ms }
    }
}

/// A backup of the store, in parts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    /// The chain's last object when it began. It stands for that one and all before. Each snapshot
    /// that the chain names has a higher one than the last.
    pub(super) after: u64,
    /// That object's `total_bytes`.
    pub(super) after_bytes: u64,
    /// Random, so that no other owner writes to its folder.
    pub(super) id: u32,
    pub(super) at: Position,
    /// The archive's age when it began.
    #[serde(rename = "created_ms")]
    pub(super) age_ms: u64,
    pub(super) bytes: u64,
    pub(super) part_bytes: u64,
}

/// Frames, each after its length.
#[derive(Default)]
pub(super) struct Body {
    bytes: Vec<u8>,
    pub(super) last: Option<Position>,
    first_time_ms: Option<u64>,
    has_step_back: bool,
}

impl Body {
    pub(super) fn of(frame: MarkedFrame) -> Self {
        let mut body = Self::default();
        body.push(frame);
        body
    }

    pub(super) fn push(&mut self, frame: MarkedFrame) {
        self.bytes.extend_from_slice(&(frame.bytes().len() as u32).to_le_bytes());
        self.bytes.extend_from_slice(frame.bytes());
        let time_ms = frame.mark().time_ms;
        self.first_time_ms.get_or_insert(time_ms);
        self.has_step_back |= self.last.is_some_and(|last| time_ms < last.time_ms);
        self.last = Some(frame.mark().into());
    }
}

pub(super) struct Object {
    pub(super) header: Header,
    lines: Bytes,
    body: Bytes,
}

impl Header {
    /// The header of the object after this one, as far as it is the same.
    pub(super) fn next(&self, kind: Kind) -> Self {
        let (number, previous) = (self.number + 1, self.hash.clone());
        Self { number, kind, previous, format: FORMAT, from: self.to, ..self.clone() }
    }

    /// Whether release 1.1.0 wrote it. That answers no request, and reads only format 1.
    pub(super) fn is_from_old_release(&self) -> bool {
        self.wall_ms.is_none()
    }

    /// Reads the header off the first bytes of object `number`, and also gives its length.
    pub(super) fn decode(number: u64, bytes: &[u8]) -> Result<(Self, usize)> {
        let damaged = |fault| Error::damaged(&name(number), fault);
        let mut lines = bytes.splitn(3, |byte| *byte == b'\n');
        let (Some(first), Some(json), Some(rest)) = (lines.next(), lines.next(), lines.next())
        else {
            return Err(damaged("it has no header"));
        };
        let hash = hash_of(json);
        let first = String::from_utf8_lossy(first);
        let words = first.strip_prefix(MAGIC).and_then(|it| it.strip_prefix(' ')?.split_once(' '));
        let format = match words.map(|(format, stated)| (format.parse(), stated)) {
            Some((Ok(format @ 1..=FORMAT), stated)) if stated == hash => format,
            Some((Ok(format), _)) if format > FORMAT => {
                return Err(Error::UnknownFormat(name(number)));
            }
            _ => return Err(damaged("its header fails its hash")),
        };
        let header = serde_json::from_slice::<Self>(json).ok().filter(|it| it.number == number);
        let header = header.ok_or_else(|| damaged("its header is not that of this object"))?;
        Ok((Self { format, hash, ..header }, bytes.len() - rest.len()))
    }
}

impl Object {
    /// Completes `header` with what it says of `body`.
    pub(super) fn seal(mut header: Header, body: Body) -> Self {
        header.to = body.last.unwrap_or(header.to);
        let Header { from, to, .. } = header;
        assert!(from.serial <= to.serial && from.version <= to.version, "the chain only goes on");
        assert!(
            header.oldest.after <= header.snapshot.after && header.snapshot.after < header.number,
            "a header names snapshots from before it, and keeps the newest"
        );
        assert!(header.snapshot.at.serial <= to.serial, "no snapshot is ahead of the chain");
        assert!(!header.is_released || header.window_ms == 0, "a released archive needs no wait");
        if body.has_step_back || body.first_time_ms.unwrap_or(to.time_ms) < from.time_ms {
            header.last_step_back = header.number;
        }
        (header.bytes, header.crc32) = (body.bytes.len() as u64, crc32fast::hash(&body.bytes));
        header.total_bytes += header.bytes;
        let json = serde_json::to_string(&header).expect("a header is plain data");
        header.hash = hash_of(json.as_bytes());
        let lines = format!("{MAGIC} {} {}\n{json}\n", header.format, header.hash).into();
        Self { header, lines, body: body.bytes.into() }
    }

    /// Puts together what was read, and checks it.
    pub(super) fn verified(header: Header, lines: Bytes, body: Bytes) -> Result<Self> {
        if body.len() as u64 != header.bytes || crc32fast::hash(&body) != header.crc32 {
            return Err(Error::damaged(&name(header.number), "its frames fail their checksum"));
        }
        Ok(Self { header, lines, body })
    }

    pub(super) fn chunks(&self) -> Vec<Bytes> {
        vec![self.lines.clone(), self.body.clone()]
    }

    pub(super) fn frames(&self) -> Result<Vec<MarkedFrame<'_>>> {
        let (mut rest, mut frames) = (&self.body[..], Vec::new());
        while !rest.is_empty() {
            let mut take = || {
                let length = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
                MarkedFrame::parse(rest.split_off(..length as usize)?)
            };
            let malformed = || Error::damaged(&name(self.header.number), "a frame is malformed");
            frames.push(take().ok_or_else(malformed)?);
        }
        Ok(frames)
    }
}
