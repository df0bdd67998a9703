//! Reading the parts of a request, strictly.
//!
//! Much of HTTP lets a server ignore what it does not understand. Here that would turn a conditional
//! write into an unconditional one, so whatever limits a write is either honoured or refused.

mod body;
mod conditions;
mod entity_tags;
mod headers;
mod idempotency;
mod names;
mod origin;
mod query;
mod range;

pub(crate) use body::{Received, read_body};
pub(crate) use conditions::{Conditions, reject_unsupported_write_headers};
pub(crate) use headers::{presented_token, reject_encoded_body};
pub(crate) use idempotency::Idempotency;
pub(crate) use names::{
    check_expected_name, check_prefix, ends_in_slash, key_from, key_from_base64, key_in_path,
    list_hint, percent_encoded,
};
pub(crate) use origin::{TrustedHosts, check_host, is_same_origin};
pub(crate) use query::{Moment, Param, ParamKind, Query, lifetime, parse_number};
pub(crate) use range::{Selection, select_range};
