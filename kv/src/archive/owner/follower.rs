//! A store that appends the chain's frames to its own log, and so is ready to take over.
//!
//! Where it stands is told by its marks alone, so it can go on after a restart. It reads the next few
//! numbers at once, without a list: the first that is absent is taken for the end of the chain.

use crate::archive::chain::Chain;
use crate::archive::error::{Error, Result};
use crate::archive::object::{Header, Object, Position};
use crate::{Reader, Store};

const MAX_OBJECTS_PER_STEP: u64 = 256;
/// The frames of small objects are gathered until they have this much, to share a sync.
const GATHER_BYTES: u64 = 1 << 20;

pub(super) struct Follower {
    pub(super) store: Store,
    pub(super) reader: Reader,
    /// The last object that it has all of, unless it has yet to read one.
    pub(super) last: Option<Header>,
    next: u64,
    /// The chain is known to have reached this number.
    reached: u64,
    /// How many numbers the next step tries.
    stride: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Behind,
    AtEnd,
    /// The store has frames that the chain has not, or the chain no longer has those that it needs.
    Lost,
}

impl Follower {
    pub(super) fn new(chain: &Chain, head: &Header, store: Store) -> Result<Self> {
        let reader = store.reader();
        let serial = reader.mark().map_or(0, |mark| mark.serial);
        let last = reader.has_passed(head.to.run, head.to.serial).then(|| head.clone());
        let next = match last {
            Some(_) => head.number + 1,
            None if head.to.serial <= serial => head.number,
            None => {
                let kept = head.oldest.after + 1..head.number;
                chain.bisect(kept, head, |it| it.to.serial <= serial)?.1.number
            }
        };
        Ok(Self { store, reader, last, next, reached: head.number, stride: 1 })
    }

    pub(super) fn note_reached(&mut self, number: u64) {
        self.reached = self.reached.max(number);
    }

    /// Whether the store has no frame beyond those of the chain.
    pub(super) fn is_level(&self) -> bool {
        self.last.as_ref().map(|last| last.to) == self.reader.mark().map(Position::from)
    }

    pub(super) fn step(&mut self, chain: &Chain) -> Result<Progress> {
        let known = (self.reached + 1).saturating_sub(self.next);
        let (first, count) = (self.next, (known + 1).max(self.stride).min(MAX_OBJECTS_PER_STEP));
        let (mut gathered, mut bytes, mut progress) = (Vec::new(), 0, Ok(Progress::Behind));
        for (number, object) in (first..).zip(chain.objects(first..first + count)) {
            match object {
                Ok(object) => {
                    bytes += object.header.bytes;
                    gathered.push(object);
                }
                Err(error) => {
                    progress = match error {
                        Error::Missing(_) if number > self.reached => Ok(Progress::AtEnd),
                        error if error.is_damage() => Ok(Progress::Lost),
                        error => Err(error),
                    };
                    break;
                }
            }
            if bytes >= GATHER_BYTES {
                if !self.adopt(&gathered)? {
                    return Ok(Progress::Lost);
                }
                (gathered, bytes) = (Vec::new(), 0);
            }
        }
        if !self.adopt(&gathered)? {
            return Ok(Progress::Lost);
        }
        self.stride = (self.next - first) * 3 / 2 + 1;
        progress
    }

    /// Stores the frames that are new, and says whether the objects agree with the store.
    fn adopt(&mut self, objects: &[Object]) -> Result<bool> {
        let (Some(first), Some(last)) = (objects.first(), objects.last()) else { return Ok(true) };
        let has_passed = |it: Position| self.reader.has_passed(it.run, it.serial);
        let serial = self.reader.mark().map_or(0, |mark| mark.serial);
        let (mut before, mut new) = (self.last.as_ref(), Vec::new());
        let mut agrees = has_passed(first.header.from);
        for object in objects {
            let header = &object.header;
            agrees &= before.is_none_or(|it| it.hash == header.previous);
            // A gap has no frames.
            agrees &= header.bytes > 0 || header.from == header.to || has_passed(header.to);
            for frame in object.frames()? {
                match frame.mark().serial <= serial {
                    true => agrees &= has_passed(frame.mark().into()),
                    false => new.push(frame),
                }
            }
            before = Some(header);
        }
        if agrees {
            self.store.adopt(&new)?;
            assert!(has_passed(last.header.to), "the store has all that the chain has so far");
            (self.next, self.last) = (last.header.number + 1, Some(last.header.clone()));
        }
        Ok(agrees)
    }
}
