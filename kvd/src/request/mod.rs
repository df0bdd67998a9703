//! Reading the parts of a request, strictly: nothing that limits a write is ever dropped.

mod body;
mod conditions;
mod entity_tags;
mod idempotency;
mod names;
mod query;
mod range;

pub(crate) use body::{Received, read_body};
pub(crate) use conditions::{Conditions, refuse_limits_on_write};
pub(crate) use idempotency::{idempotency_key, make_idempotent};
pub(crate) use names::{check_prefix, key_from, key_in_path};
pub(crate) use query::{Param, ParamKind, Query, parse_number};
pub(crate) use range::{Selection, select_range};
