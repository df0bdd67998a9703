//! Putting the log's frames into the chain.
//!
//! One object is in flight at a time, and after a failure it is sent again with the same bytes, so
//! number N+1 is tried only once N is known to be ours.
//!
//! By default the frames come from a cursor over the log, and commits never wait. If the store has
//! had to let go of them, the chain goes on from a new snapshot, with a *gap*. With `--archive-wait`
//! the owner is the store's [`Mirror`] instead: the committer uploads each frame while it syncs it,
//! and tries until the archive has it.

use std::io;
use std::time::Duration;

use crate::shipping::{Cursor, MarkedFrame, Mirror};

use super::handover::Stage;
use super::{Owner, Task};
use crate::archive::bucket::Pending;
use crate::archive::clock::Backoff;
use crate::archive::error::{Error, Result};
use crate::archive::object::{Body, Header, Kind, Object, Snapshot};

pub(super) const MAX_BACKOFF: Duration = Duration::from_secs(5);

pub(super) struct Shipper {
    /// `None` once commits bring their frames themselves.
    pub(super) cursor: Option<Cursor>,
    /// The object whose upload has had no answer.
    in_flight: Option<Object>,
    /// Set from a gap's discovery until its snapshot is uploaded.
    is_in_gap: bool,
}

impl Shipper {
    pub(super) fn new(cursor: Option<Cursor>) -> Self {
        Self { cursor, in_flight: None, is_in_gap: false }
    }
}

impl Owner {
    /// Uploads at most one object, and says whether more may be waiting from before this call.
    pub(super) fn ship(&self) -> Result<bool> {
        let mut shipper = self.shipper.lock();
        if self.lease.has_ended() {
            return Ok(false);
        }
        let Some(head) = self.head() else {
            return self.acquire(None).map(|()| true).inspect_err(|error| {
                if let Error::NotOwner(cause) = error {
                    self.fence(cause);
                }
            });
        };
        let (began, serial) = (self.candidate.clock.now(), self.serial());
        // A commit whose sync failed has left its upload at the next number.
        if shipper.in_flight.is_none() && self.progress.lock().attempted == head.number {
            self.perhaps_return(&head);
            shipper.in_flight = match head.to.serial < serial {
                true => self.gather(&mut shipper, &head)?,
                false => self.urgent_news(&head),
            };
        }
        let mut shipped = head.to;
        if let Some(object) = &shipper.in_flight {
            self.finish_upload(object, self.start_upload(object))?;
            self.perhaps_return(&object.header);
            shipped = object.header.to;
            shipper.in_flight = None;
        }
        let is_behind = shipped.serial < serial && shipper.cursor.is_some();
        let behind_ms = if is_behind { began.wall_ms.saturating_sub(shipped.time_ms) } else { 0 };
        let until = &mut self.progress.lock().shipped_until;
        *until = began.steady.saturating_sub(Duration::from_millis(behind_ms)).max(*until);
        Ok(is_behind)
    }

    /// An object without frames, for news that cannot wait for the next write.
    fn urgent_news(&self, head: &Header) -> Option<Object> {
        let header = self.next_header(head, Kind::Log, head.to.serial);
        let progress = self.progress.lock();
        let replaces_lost = progress.lost_snapshot == Some(head.snapshot.after);
        let is_urgent = (header.format, header.is_released) != (head.format, head.is_released)
            || (replaces_lost && header.snapshot != head.snapshot)
            || (progress.oldest_is_gone && header.oldest != head.oldest);
        is_urgent.then(|| Object::seal(header, Body::default()))
    }

    fn gather(&self, shipper: &mut Shipper, head: &Header) -> Result<Option<Object>> {
        let Some(cursor) = &mut shipper.cursor else { return Ok(None) };
        if !shipper.is_in_gap {
            let (mut body, max_bytes) =
                (Body::default(), self.candidate.settings.sizes.object_bytes);
            let read = cursor.read(head.to.serial, max_bytes, |frame| body.push(frame));
            // Even after an error, since the cursor has moved past these.
            if let Some(last) = body.last {
                return Ok(Some(Object::seal(
                    self.next_header(head, Kind::Log, last.serial),
                    body,
                )));
            }
            read?;
            tracing::warn!(
                after_version = head.to.version,
                "the log was compacted before it was archived; the archive goes on from a new \
                 snapshot, and will have a gap"
            );
            shipper.is_in_gap = true;
        }
        cursor.skip_to_end();
        let snapshot = self.upload_snapshot(head.number, head.total_bytes)?;
        shipper.is_in_gap = false;
        let header = self.next_header(head, Kind::Gap, head.to.serial);
        let header = Header { to: snapshot.at, snapshot, last_gap: header.number, ..header };
        Ok(Some(Object::seal(header, Body::default())))
    }

    /// The header of the next object, whose frames end at `serial`, with the other tasks' news.
    fn next_header(&self, head: &Header, kind: Kind, serial: u64) -> Header {
        let (mut header, progress) =
            (self.candidate.header_after(head, kind), self.progress.lock());
        if matches!(progress.stage, Stage::Leaving { serial: shown, .. } if shown <= serial) {
            (header.is_released, header.window_ms) = (true, 0);
        }
        // A gap's snapshot may have overtaken it.
        if let Some(new) = progress.new_snapshot.clone().filter(|it| it.at.serial <= serial)
            && is_newer(&new, &head.snapshot)
        {
            header.snapshot = new;
        }
        if let Some(new) = progress.new_oldest.clone().filter(|it| it.after > head.oldest.after) {
            header.oldest = new;
        }
        header
    }

    fn start_upload(&self, object: &Object) -> Pending<bool> {
        let mut progress = self.progress.lock();
        let follows = progress.head.as_ref().is_some_and(|it| it.hash == object.header.previous);
        assert!(follows, "a number is tried only once the one before is known to be ours");
        progress.attempted = object.header.number;
        drop(progress);
        self.candidate.create(object)
    }

    fn finish_upload(&self, object: &Object, is_ours: Pending<bool>) -> Result<()> {
        if !is_ours()? {
            return Err(self.taken_over());
        }
        let (header, mut progress) = (object.header.clone(), self.progress.lock());
        progress.new_snapshot.take_if(|new| !is_newer(new, &header.snapshot));
        progress.head = Some(header);
        Ok(())
    }

    /// Sends `object` again and again, until the archive has it or has another owner.
    fn insist(&self, object: &Object, mut answer: Pending<bool>) -> io::Result<()> {
        let mut backoff = Backoff::up_to(MAX_BACKOFF);
        while let Err(error) = self.finish_upload(object, answer) {
            self.lease.note(Task::Shipping, Some(&error));
            if self.lease.has_ended() {
                return Err(ended());
            }
            self.candidate.clock.sleep(backoff.next());
            answer = self.start_upload(object);
        }
        self.lease.note(Task::Shipping, None);
        Ok(())
    }
}

impl Mirror for Owner {
    fn send<'a>(&'a self, frame: MarkedFrame) -> Box<dyn FnOnce() -> io::Result<()> + 'a> {
        let mut shipper = self.shipper.lock();
        let earlier = shipper.in_flight.take();
        let is_settled = earlier.is_none_or(|it| self.insist(&it, self.start_upload(&it)).is_ok());
        let Some(head) = self.head().filter(|_| is_settled && !self.lease.has_ended()) else {
            return Box::new(|| Err(ended()));
        };
        assert_eq!(frame.mark().serial, head.to.serial + 1, "the archive has every frame before");
        let header = self.next_header(&head, Kind::Log, frame.mark().serial);
        let object = Object::seal(header, Body::of(frame));
        let answer = self.start_upload(&object);
        self.progress.lock().syncing_since = Some(self.candidate.clock.now().steady);
        Box::new(move || {
            let _shipper = shipper;
            self.progress.lock().syncing_since = None;
            self.insist(&object, answer)
        })
    }
}

fn is_newer(snapshot: &Snapshot, other: &Snapshot) -> bool {
    snapshot.after > other.after && snapshot.at.serial >= other.at.serial
}

fn ended() -> io::Error {
    io::Error::other("this server no longer owns the archive")
}
