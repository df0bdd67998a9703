//! `Range`: reading one key or an interval, now or at a revision.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kv::wire::etcd::{RangeRequest, RangeResponse, ResponseHeader, sort_order, sort_target};
use kv::{Field, Interval, Range, Ranged, ReadError};
use tonic::Status;

use super::call::{Call, header, version};
use super::errors::{EMPTY_KEY, INVALID_SORT};
use super::listing::Listing;
use crate::service::{Charge, Error};

pub(super) async fn range(
    call: &mut Call,
    request: RangeRequest,
) -> Result<Listing<RangeResponse>, Status> {
    let (found, room) = read(call, translate(&request)?, request.revision).await?;
    call.room = Some(room);
    Ok(respond(&request, header(found.version), found))
}

/// A revision of 0 or less is the newest.
pub(super) async fn read(
    call: &Call,
    range: Range,
    revision: i64,
) -> Result<(Ranged, Charge), Error> {
    let floor = call.api.compacted.get();
    if (1..floor).contains(&revision) {
        return Err(ReadError::Gone(version(floor)).into());
    }
    call.session.range(range, (revision > 0).then(|| version(revision))).await
}

pub(super) fn interval(key: &Bytes, range_end: &Bytes) -> Result<Interval, Status> {
    match (&key[..], &range_end[..]) {
        ([], _) => Err(EMPTY_KEY.into()),
        (_, []) => Ok(Interval::key(key.clone())),
        (_, [0]) => Ok(Interval::starting_at(key.clone())),
        _ => Ok(Interval::between(key.clone(), range_end.clone())),
    }
}

pub(super) fn translate(request: &RangeRequest) -> Result<Range, Status> {
    let mut range = Range::new(interval(&request.key, &request.range_end)?);
    range.limit = match request.limit {
        _ if request.count_only => 0,
        limit @ 1.. => limit.try_into().unwrap_or(usize::MAX),
        _ => usize::MAX,
    };
    range.sort_by = match request.sort_target {
        sort_target::KEY => Field::Key,
        sort_target::VERSION => Field::Puts,
        sort_target::CREATE => Field::Created,
        sort_target::MOD => Field::Version,
        sort_target::VALUE => Field::Value,
        _ => return Err(INVALID_SORT.into()),
    };
    range.descending = match request.sort_order {
        sort_order::NONE | sort_order::ASCEND => false,
        sort_order::DESCEND => true,
        _ => return Err(INVALID_SORT.into()),
    };
    range.versions = between(request.min_mod_revision, request.max_mod_revision);
    range.created = between(request.min_create_revision, request.max_create_revision);
    Ok(range)
}

/// A bound of 0 is none.
fn between(min: i64, max: i64) -> RangeInclusive<u64> {
    version(min).get()..=if max == 0 { u64::MAX } else { version(max).get() }
}

pub(super) fn respond(
    request: &RangeRequest,
    header: Option<ResponseHeader>,
    found: Ranged,
) -> Listing<RangeResponse> {
    let Ranged { entries, count, more, .. } = found;
    let head = RangeResponse { header, kvs: Vec::new(), more, count: count.cast_signed() };
    Listing { head, entries, keys_only: request.keys_only }
}
