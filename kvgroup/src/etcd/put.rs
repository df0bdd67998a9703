//! `Put`: storing one key.

use kv::wire::etcd::{PutRequest, PutResponse, ResponseHeader};
use kv::{Attach, Entry, InvalidKey, Key, Step, StepResult};
use tonic::Status;

use super::call::{Call, header};
use super::errors::{Abort, EMPTY_KEY, LEASE_PROVIDED, TOO_LARGE, VALUE_PROVIDED};
use super::listing::pair;
use crate::service::Level;

pub(super) async fn put(call: &mut Call, request: PutRequest) -> Result<PutResponse, Status> {
    let (version, result) = call.step(translate(call, &request)?).await?;
    let StepResult::Put(previous) = result else { unreachable!("a put has a put's result") };
    Ok(respond(&request, header(version), previous))
}

pub(super) fn translate(call: &Call, request: &PutRequest) -> Result<Step, Status> {
    let key = Key::from_bytes(&request.key).map_err(|invalid| match invalid {
        InvalidKey::Empty => EMPTY_KEY,
        _ => TOO_LARGE,
    })?;
    let value = match (request.ignore_value, request.value.len() as u64) {
        (true, 0) => None,
        (true, _) => return Err(VALUE_PROVIDED.into()),
        (false, length) if length > call.session.service.limits.max_value_bytes => {
            return Err(TOO_LARGE.into());
        }
        (false, _) => Some(request.value.clone()),
    };
    let attach = match (request.ignore_lease, request.lease) {
        (true, 0) => Attach::Keep,
        (true, _) => return Err(LEASE_PROVIDED.into()),
        (false, 0) => Attach::Nothing,
        (false, alias) => match call.session.lease_id(alias) {
            Some(id) => Attach::Lease(id),
            None => {
                // The session will not see the key, so its grant is checked here.
                call.session.require(Level::Write, &request.key)?;
                return Ok(Abort::LeaseNotFound.into());
            }
        },
    };
    Ok(Step::Put { key, value, attach })
}

pub(super) fn respond(
    request: &PutRequest,
    header: Option<ResponseHeader>,
    previous: Option<Entry>,
) -> PutResponse {
    let previous = previous.filter(|_| request.prev_kv);
    let prev_kv =
        previous.and_then(|entry| Some(pair(&Key::from_bytes(&request.key).ok()?, &entry)));
    PutResponse { header, prev_kv }
}
