//! How a handler's module describes what it serves: for each method at a path, an [`Endpoint`] with
//! its access rule, its parameters and its answers. The parameters that several take are here.

use std::pin::Pin;

use axum::response::Response;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::Value;

use super::call::{Call, Rule};
use super::refusal::Refusal;
use super::request::{Param, ParamKind};

pub(super) const KEY_PATH: &str = "/v1/keys/{key}";
pub(super) const LIVE_PATH: &str = "/livez";

pub(super) struct Route {
    pub(super) path: &'static str,
    pub(super) endpoints: &'static [Endpoint],
}

pub(super) struct Endpoint {
    /// A GET also answers HEAD.
    pub(super) method: &'static str,
    pub(super) id: &'static str,
    pub(super) summary: &'static str,
    pub(super) rule: Rule,
    pub(super) params: &'static [Param],
    pub(super) body: Content,
    pub(super) answers: &'static [(u16, Content)],
    /// The problems of its own, besides those that any request or any write can meet.
    pub(super) problems: &'static [u16],
    pub(super) handler: fn(Call) -> Answering,
}

type Answering = Pin<Box<dyn Future<Output = Result<Response, Refusal>> + Send>>;

/// What a body holds.
#[derive(Clone, Copy)]
pub(super) enum Content {
    None,
    Bytes,
    Text(&'static str),
    Events,
    Json(fn(&mut SchemaGenerator) -> Value),
}

pub(super) const fn json<T: JsonSchema>() -> Content {
    Content::Json(|schemas| schemas.subschema_for::<T>().to_value())
}

pub(super) const fn param(name: &'static str, kind: ParamKind, about: &'static str) -> Param {
    Param { name, kind, about }
}

pub(super) const PREFIX: Param =
    param("prefix", ParamKind::Text, "Only names that start with this.");
pub(super) const AFTER: Param =
    param("after", ParamKind::Text, "The `next_after` of the page before.");
pub(super) const LIMIT: Param =
    param("limit", ParamKind::Limit, "The most items; clamped to 1..=1000.");
pub(super) const AT: Param =
    param("at", ParamKind::Moment, "Read the store as it was at this version or time.");
pub(super) const KEY: Param =
    param("key", ParamKind::Key, "Only this key; not together with `prefix`.");
pub(super) const KEY_BASE64: Param =
    param("key_base64", ParamKind::Text, "In place of `key`, for a key that no path can name.");
pub(super) const VALUES: Param = param("values", ParamKind::Flag, "Add the values.");
pub(super) const DELIMITER: Param =
    param("delimiter", ParamKind::Text, "Fold keys that have this after the prefix.");
pub(super) const TTL: Param = param("ttl", ParamKind::Duration, "The time to live.");
pub(super) const LEASE: Param =
    param("lease", ParamKind::Number, "The lease to end with; not together with `ttl`.");
pub(super) const WAIT: Param =
    param("wait", ParamKind::Duration, "Wait this long for news; at most 10m.");
