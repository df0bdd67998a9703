//! Finding and reading the objects of the chain.
//!
//! A week of one object a second is too many to list or to read. So the head is looked for only from
//! the newest snapshot on, and the past by bisecting the headers.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::bucket::{Bucket, LARGE_REQUESTS, Pending, SMALL_REQUESTS, number_in, pipeline};
use super::error::{Error, Result};
use super::object::{self, Header, MAX_HEADER_BYTES, Object, Snapshot};
use super::patient::{Patience, Patient};
use super::snapshot;

/// An object's length is unknown until its header is read. Asking for this much first lets many
/// small objects load at once, and only a few large ones.
const FIRST_READ_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(super) struct Chain {
    pub(super) bucket: Arc<dyn Bucket>,
}

impl Chain {
    pub(super) fn new(bucket: Arc<dyn Bucket>) -> Self {
        Self { bucket }
    }

    /// The same chain, for long reads that should outlast a short outage.
    pub(super) fn with(&self, patience: Patience) -> Self {
        Self::new(Arc::new(Patient(self.bucket.clone(), patience)))
    }

    /// The newest object, if there is any. Only a list can tell the end from a missing object.
    pub(super) fn find_head(&self) -> Result<Option<Header>> {
        let folders = snapshot::folders(&*self.bucket)?;
        let mut least = folders.into_iter().map(|(after, _)| after).max().unwrap_or(0);
        while let Some(number) = self.numbers(least..u64::MAX)?.into_iter().max() {
            if let Some(head) = self.find_header(number)()? {
                return Ok(Some(head));
            }
            // Retention has passed it since the list.
            least = number + 1;
        }
        if least == 0 { Ok(None) } else { Err(Error::Missing(object::name(least))) }
    }

    pub(super) fn head(&self) -> Result<Header> {
        self.find_head()?.ok_or_else(|| Error::Empty(self.bucket.url().to_owned()))
    }

    /// Runs `read` on the head, and again on a newer one if retention took objects from under it.
    pub(super) fn beside_retention<T>(&self, read: impl Fn(&Header) -> Result<T>) -> Result<T> {
        let mut head = self.head()?;
        loop {
            let error = match read(&head) {
                Err(error) if error.is_damage() => error,
                result => return result,
            };
            let before = std::mem::replace(&mut head, self.head()?);
            if (&head.oldest, &head.snapshot) == (&before.oldest, &before.snapshot) {
                return Err(error);
            }
        }
    }

    /// Which objects of `range` there are, in any order.
    pub(super) fn numbers(&self, range: Range<u64>) -> Result<Vec<u64>> {
        let between =
            format!("{:020}", range.start.saturating_sub(1))..format!("{:020}", range.end);
        let names = self.bucket.list(object::FOLDER, between)?;
        Ok(names.iter().filter_map(|name| number_in(name, 20)).collect())
    }

    pub(super) fn find_header(&self, number: u64) -> Pending<Option<Header>> {
        let answer = self.bucket.get(&object::name(number), 0..MAX_HEADER_BYTES);
        Box::new(move || answer()?.map(|bytes| Ok(Header::decode(number, &bytes)?.0)).transpose())
    }

    pub(super) fn header(&self, number: u64) -> Result<Header> {
        self.find_header(number)()?.ok_or_else(|| Error::Missing(object::name(number)))
    }

    /// The objects of `range` in order, each checked by itself.
    pub(super) fn objects(&self, range: Range<u64>) -> impl Iterator<Item = Result<Object>> {
        let beginnings = range.map(|number| -> Pending<_> {
            let answer = self.require(object::name(number), 0..FIRST_READ_BYTES);
            Box::new(move || Ok((number, answer()?)))
        });
        let wholes = pipeline(beginnings, SMALL_REQUESTS).map(|beginning| {
            let rest = beginning.and_then(|(number, bytes)| self.read_rest(number, bytes));
            rest.unwrap_or_else(|error| Box::new(|| Err(error)))
        });
        pipeline(wholes, LARGE_REQUESTS)
    }

    /// The newest snapshot that is kept and `is_early_enough`, which must hold for every snapshot up
    /// to some point and for none after it.
    pub(super) fn find_snapshot(
        &self,
        head: &Header,
        is_early_enough: impl Fn(&Snapshot) -> bool,
    ) -> Result<Option<Snapshot>> {
        if is_early_enough(&head.snapshot) {
            return Ok(Some(head.snapshot.clone()));
        }
        if !is_early_enough(&head.oldest) {
            return Ok(None);
        }
        let range = head.oldest.after + 1..head.number;
        let (last, _) = self.bisect(range, head, |it| is_early_enough(&it.snapshot))?;
        let found = last.map(|it| it.snapshot).filter(|it| it.after > head.oldest.after);
        Ok(Some(found.unwrap_or_else(|| head.oldest.clone())))
    }

    /// The oldest snapshot that is there. On a full bucket, retention deletes before it can say so.
    pub(super) fn oldest_present(&self, head: &Header) -> Result<Snapshot> {
        let folders = snapshot::folders(&*self.bucket)?.into_iter().map(|(after, _)| after);
        let first = folders.filter(|after| *after >= head.oldest.after).min().unwrap_or(0);
        let found = self.find_snapshot(head, |it| it.after <= first)?;
        Ok(found.unwrap_or_else(|| head.oldest.clone()))
    }

    /// The last readable header of `range` that `is_early`, and the first that is not, or else `end`.
    /// That is the header after the range, and must not be early.
    pub(super) fn bisect(
        &self,
        mut range: Range<u64>,
        end: &Header,
        is_early: impl Fn(&Header) -> bool,
    ) -> Result<(Option<Header>, Header)> {
        let (mut early, mut late) = (None, end.clone());
        while !range.is_empty() {
            let middle = range.start.midpoint(range.end);
            let header = self.readable_header_from(middle, end)?;
            match is_early(&header) {
                true => (range.start, early) = (header.number + 1, Some(header)),
                false => (range.end, late) = (middle, header),
            }
        }
        Ok((early, late))
    }

    pub(super) fn object(&self, number: u64) -> Result<Object> {
        self.objects(number..number + 1).next().expect("the range has one number")
    }

    /// Bad objects must not hide the snapshots that do not need them.
    fn readable_header_from(&self, number: u64, head: &Header) -> Result<Header> {
        let try_header = |number| match self.header(number) {
            Err(error) if error.is_damage() => None,
            result => Some(result),
        };
        try_header(number).unwrap_or_else(|| {
            let mut later = self.numbers(number + 1..head.number)?;
            later.sort_unstable();
            later.into_iter().find_map(try_header).unwrap_or_else(|| Ok(head.clone()))
        })
    }

    fn read_rest(&self, number: u64, mut beginning: Bytes) -> Result<Pending<Object>> {
        let (header, header_bytes) = Header::decode(number, &beginning)?;
        let (read, length) =
            (beginning.len() as u64, header.bytes.saturating_add(header_bytes as u64));
        let lines = beginning.split_to(header_bytes);
        // All of the frames are asked for again, so that they need not be copied into one piece.
        let body = match read == FIRST_READ_BYTES && read < length {
            true => self.require(object::name(number), header_bytes as u64..length),
            false => Box::new(|| Ok(beginning)),
        };
        Ok(Box::new(|| Object::verified(header, lines, body()?)))
    }

    fn require(&self, name: String, range: Range<u64>) -> Pending<Bytes> {
        let answer = self.bucket.get(&name, range);
        Box::new(|| answer()?.ok_or(Error::Missing(name)))
    }
}
