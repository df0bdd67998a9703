//! The table of routes. The router, the access check, the labels of the metrics and the OpenAPI
//! document all come from it, so a route cannot exist without a rule or a description.

use std::pin::Pin;

use axum::response::Response;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::call::{Call, Rule};
use super::refusal::Refusal;
use super::request::{Param, ParamKind};
use super::{console, history, keys, leases, list, logs, operating, queues, terraform, txn, watch};
use crate::service::Level;
use crate::wire;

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

const fn json<T: JsonSchema>() -> Content {
    Content::Json(|schemas| schemas.subschema_for::<T>().to_value())
}

const fn param(name: &'static str, kind: ParamKind, about: &'static str) -> Param {
    Param { name, kind, about }
}

const PREFIX: Param = param("prefix", ParamKind::Text, "Only names that start with this.");
const AFTER: Param = param("after", ParamKind::Text, "The `next_after` of the page before.");
const LIMIT: Param = param("limit", ParamKind::Limit, "The most items; clamped to 1..=1000.");
const AT: Param =
    param("at", ParamKind::Moment, "Read the store as it was at this version or time.");
const KEY: Param = param("key", ParamKind::Key, "Only this key; not together with `prefix`.");
const VALUES: Param = param("values", ParamKind::Flag, "Add the values.");
const DELIMITER: Param =
    param("delimiter", ParamKind::Text, "Fold keys that have this after the prefix.");
const TTL: Param = param("ttl", ParamKind::Duration, "The time to live.");
const LEASE: Param =
    param("lease", ParamKind::Number, "The lease to end with; not together with `ttl`.");
const WAIT: Param = param("wait", ParamKind::Duration, "Wait this long for news; at most 10m.");

pub(super) static ROUTES: &[Route] = &[
    Route {
        path: KEY_PATH,
        endpoints: &[
            Endpoint {
                method: "GET",
                id: "getKey",
                summary: "Read a value",
                rule: Rule::Key(Level::Read),
                params: &[AT, WAIT],
                body: Content::None,
                answers: &[(200, Content::Bytes), (206, Content::Bytes), (304, Content::None)],
                problems: &[404, 410, 412, 416],
                handler: |call| Box::pin(keys::get(call)),
            },
            Endpoint {
                method: "PUT",
                id: "putKey",
                summary: "Store a value",
                rule: Rule::Key(Level::Write),
                params: &[
                    TTL,
                    LEASE,
                    param(
                        "wait",
                        ParamKind::Duration,
                        "With `If-None-Match: *`, wait in line this long; at most 10m, or 24h with a lease.",
                    ),
                ],
                body: Content::Bytes,
                answers: &[(201, Content::None), (204, Content::None)],
                problems: &[404, 412, 413, 415],
                handler: |call| Box::pin(keys::put(call)),
            },
            Endpoint {
                method: "DELETE",
                id: "deleteKey",
                summary: "Remove a key",
                rule: Rule::Key(Level::Write),
                params: &[],
                body: Content::None,
                answers: &[(204, Content::None)],
                problems: &[404, 412],
                handler: |call| Box::pin(keys::delete(call)),
            },
            Endpoint {
                method: "POST",
                id: "pushKey",
                summary: "Store a value under a new key below this one, which must end in a slash",
                rule: Rule::Push,
                params: &[TTL, LEASE],
                body: Content::Bytes,
                answers: &[(201, json::<wire::Pushed>())],
                problems: &[404, 405, 413, 415],
                handler: |call| Box::pin(queues::push(call)),
            },
        ],
    },
    Route {
        path: "/v1/keys",
        endpoints: &[Endpoint {
            method: "GET",
            id: "listKeys",
            summary: "List keys in byte order",
            rule: Rule::Prefix,
            params: &[
                PREFIX,
                AFTER,
                LIMIT,
                VALUES,
                DELIMITER,
                AT,
                param("reverse", ParamKind::Flag, "List backwards; `after` then means before."),
                param("claimed", ParamKind::Flag, "Only keys with a running claim."),
            ],
            body: Content::None,
            answers: &[(200, json::<wire::KeyPage>())],
            problems: &[410],
            handler: |call| Box::pin(list::keys(call)),
        }],
    },
    Route {
        path: "/v1/usage",
        endpoints: &[Endpoint {
            method: "GET",
            id: "getUsage",
            summary: "Count keys and their bytes",
            rule: Rule::Prefix,
            params: &[PREFIX, DELIMITER, AFTER, LIMIT],
            body: Content::None,
            answers: &[(200, json::<wire::Usage>())],
            problems: &[],
            handler: |call| Box::pin(list::usage(call)),
        }],
    },
    Route {
        path: "/v1/history",
        endpoints: &[Endpoint {
            method: "GET",
            id: "listHistory",
            summary: "List recent changes, newest first",
            rule: Rule::Prefix,
            params: &[
                PREFIX,
                KEY,
                param("before", ParamKind::Number, "Only versions below this."),
                LIMIT,
                VALUES,
            ],
            body: Content::None,
            answers: &[(200, json::<wire::HistoryPage>())],
            problems: &[],
            handler: |call| Box::pin(history::list(call)),
        }],
    },
    Route {
        path: "/v1/claim",
        endpoints: &[Endpoint {
            method: "POST",
            id: "claim",
            summary: "Claim the first free keys under a prefix, or extend the claim on one key",
            rule: Rule::Claim,
            params: &[
                param("prefix", ParamKind::Text, "The queue to claim from."),
                param("key", ParamKind::Key, "The job whose claim to extend; needs `If-Match`."),
                param("for", ParamKind::Duration, "How long; 30s by default. 0 gives `key` back."),
                param(
                    "limit",
                    ParamKind::Number,
                    "The most jobs: 1 by default, and clamped to 1..=1000.",
                ),
                param("wait", ParamKind::Duration, "Wait this long for a job; at most 10m."),
            ],
            body: Content::None,
            answers: &[(200, json::<wire::Claimed>())],
            problems: &[404, 412],
            handler: |call| Box::pin(queues::claim(call)),
        }],
    },
    Route {
        path: "/v1/leases",
        endpoints: &[
            Endpoint {
                id: "listLeases",
                summary: "List the token's leases, or for an admin all",
                params: &[param("after", ParamKind::Number, AFTER.about), LIMIT],
                answers: &[(200, json::<wire::LeasePage>())],
                problems: &[],
                handler: |call| Box::pin(leases::list(call)),
                ..GET_LEASE
            },
            Endpoint {
                method: "POST",
                id: "grantLease",
                summary: "Start a lease",
                params: &[param("ttl", ParamKind::RequiredDuration, "At least 1s.")],
                answers: &[(201, json::<wire::Lease>())],
                problems: &[],
                handler: |call| Box::pin(leases::grant(call)),
                ..GET_LEASE
            },
        ],
    },
    Route {
        path: "/v1/leases/{id}",
        endpoints: &[
            GET_LEASE,
            Endpoint {
                method: "DELETE",
                id: "revokeLease",
                summary: "End a lease, and remove its keys",
                answers: &[(204, Content::None)],
                handler: |call| Box::pin(leases::revoke(call)),
                ..GET_LEASE
            },
        ],
    },
    Route {
        path: "/v1/leases/{id}/renew",
        endpoints: &[Endpoint {
            method: "POST",
            id: "renewLease",
            summary: "Give a lease its full time again",
            answers: &[(200, json::<wire::Lease>())],
            handler: |call| Box::pin(leases::renew(call)),
            ..GET_LEASE
        }],
    },
    Route {
        path: "/v1/txn",
        endpoints: &[Endpoint {
            method: "POST",
            id: "transact",
            summary: "Run checks and ops, all or nothing",
            rule: Rule::EachName,
            params: &[],
            body: Content::Json(|_| json!({"$ref": "#/components/schemas/Txn"})),
            answers: &[(200, json::<wire::TxnAnswer>())],
            problems: &[410, 412, 413, 415],
            handler: |call| Box::pin(txn::post(call)),
        }],
    },
    Route {
        path: "/v1/watch",
        endpoints: &[Endpoint {
            method: "GET",
            id: "watch",
            summary: "Follow changes as server-sent events",
            rule: Rule::Prefix,
            params: &[
                PREFIX,
                KEY,
                param("after", ParamKind::Number, "Start after this version, instead of now."),
            ],
            body: Content::None,
            answers: &[(200, Content::Events)],
            problems: &[410],
            handler: |call| Box::pin(watch::watch(call)),
        }],
    },
    Route {
        path: "/v1/logs",
        endpoints: &[Endpoint {
            method: "GET",
            id: "listLogs",
            summary: "List logs in byte order",
            rule: Rule::Prefix,
            params: &[PREFIX, AFTER, LIMIT],
            body: Content::None,
            answers: &[(200, json::<wire::LogList>())],
            problems: &[],
            handler: |call| Box::pin(logs::list(call)),
        }],
    },
    Route {
        path: "/v1/logs/{name}",
        endpoints: &[Endpoint {
            method: "DELETE",
            id: "deleteLog",
            summary: "Remove a log's entries, and close its name",
            rule: Rule::Log(Level::Write),
            params: &[param("forget", ParamKind::Flag, "Free the name too.")],
            body: Content::None,
            answers: &[(204, Content::None)],
            problems: &[404],
            handler: |call| Box::pin(logs::delete(call)),
        }],
    },
    Route {
        path: "/v1/logs/{name}/head",
        endpoints: &[Endpoint {
            method: "GET",
            id: "getLogHead",
            summary: "Read a log's newest entry",
            rule: Rule::Log(Level::Read),
            params: &[],
            body: Content::None,
            answers: &[(200, json::<wire::LogEntry>())],
            problems: &[404],
            handler: |call| Box::pin(logs::head(call)),
        }],
    },
    Route {
        path: "/v1/logs/{name}/entries",
        endpoints: &[
            Endpoint {
                method: "GET",
                id: "scanLog",
                summary: "Read a log's entries in order",
                rule: Rule::Log(Level::Read),
                params: &[param("from", ParamKind::Number, "The lowest number."), LIMIT, WAIT, AT],
                body: Content::None,
                answers: &[(200, json::<wire::LogPage>())],
                problems: &[410],
                handler: |call| Box::pin(logs::scan(call)),
            },
            Endpoint {
                method: "DELETE",
                id: "truncateLog",
                summary: "Remove a log's oldest entries",
                rule: Rule::Log(Level::Write),
                params: &[param("below", ParamKind::RequiredNumber, "The lowest number to keep.")],
                body: Content::None,
                answers: &[(200, json::<wire::Deleted>())],
                problems: &[404],
                handler: |call| Box::pin(logs::truncate(call)),
            },
            Endpoint {
                method: "POST",
                id: "appendNextToLog",
                summary: "Extend a log at whatever number is next",
                rule: Rule::Log(Level::Write),
                params: &[],
                body: Content::Bytes,
                answers: &[(201, json::<wire::Appended>())],
                problems: &[410, 413, 415],
                handler: |call| Box::pin(logs::append_next(call)),
            },
        ],
    },
    Route {
        path: "/v1/logs/{name}/entries/{seqno}",
        endpoints: &[Endpoint {
            method: "PUT",
            id: "appendToLog",
            summary: "Extend a log, if this is its next number",
            rule: Rule::Log(Level::Write),
            params: &[],
            body: Content::Bytes,
            answers: &[(201, Content::None)],
            problems: &[410, 413, 415],
            handler: |call| Box::pin(logs::append(call)),
        }],
    },
    Route {
        path: "/v1/terraform/{key}",
        endpoints: &[
            Endpoint {
                method: "GET",
                id: "getTerraformState",
                summary: "Read a Terraform state",
                rule: Rule::Key(Level::Read),
                params: &[],
                body: Content::None,
                answers: &[(200, Content::Bytes), (206, Content::Bytes), (304, Content::None)],
                problems: &[404, 412, 416],
                handler: |call| Box::pin(terraform::get(call)),
            },
            STORE_STATE,
            Endpoint {
                method: "DELETE",
                id: "deleteTerraformState",
                summary: "Remove a Terraform state",
                body: Content::None,
                problems: &[],
                handler: |call| Box::pin(terraform::delete(call)),
                ..STORE_STATE
            },
            Endpoint {
                method: "LOCK",
                id: "lockTerraformState",
                summary: "Take a state's lock",
                params: &[],
                body: json::<terraform::TerraformLock>(),
                handler: |call| Box::pin(terraform::lock(call)),
                ..STORE_STATE
            },
            Endpoint {
                method: "UNLOCK",
                id: "unlockTerraformState",
                summary: "Release the lock in the body, or with no body any lock",
                params: &[],
                handler: |call| Box::pin(terraform::unlock(call)),
                ..STORE_STATE
            },
        ],
    },
    Route {
        path: "/healthz",
        endpoints: &[Endpoint {
            id: "getHealth",
            summary: "Whether writes can be stored",
            rule: Rule::Open,
            answers: &[(200, json::<wire::Health>()), (503, json::<wire::Health>())],
            handler: |call| Box::pin(operating::health(call)),
            ..STATUS
        }],
    },
    Route {
        path: LIVE_PATH,
        endpoints: &[Endpoint {
            id: "getLiveness",
            summary: "Whether the process serves",
            rule: Rule::Open,
            answers: &[(200, Content::Text(operating::ALIVE_TYPE))],
            handler: |_| Box::pin(async { Ok(operating::alive()) }),
            ..STATUS
        }],
    },
    Route { path: "/v1/status", endpoints: &[STATUS] },
    Route {
        path: "/metrics",
        endpoints: &[Endpoint {
            id: "getMetrics",
            summary: "Metrics for Prometheus",
            // A generator that does not know the first type can read it as the second.
            answers: &[
                (200, Content::Text(operating::METRICS_TYPE)),
                (200, Content::Text("text/plain")),
            ],
            handler: |call| Box::pin(operating::metrics(call)),
            ..STATUS
        }],
    },
    Route {
        path: "/openapi.json",
        endpoints: &[Endpoint {
            id: "getOpenApi",
            summary: "This document",
            rule: Rule::Open,
            answers: &[(200, Content::Json(|_| json!({"description": "OpenAPI 3.1"})))],
            handler: |call| Box::pin(operating::openapi(call)),
            ..STATUS
        }],
    },
    Route {
        path: "/v1/backup",
        endpoints: &[Endpoint {
            id: "getBackup",
            summary: "The store at one version, as one self-checking file",
            rule: Rule::Admin,
            answers: &[(200, Content::Bytes)],
            handler: |call| Box::pin(operating::backup(call)),
            ..STATUS
        }],
    },
    Route {
        path: "/v1/compact",
        endpoints: &[Endpoint {
            method: "POST",
            id: "compact",
            summary: "Take a snapshot now, and drop the log before it",
            rule: Rule::Admin,
            answers: &[(200, json::<wire::Compacted>())],
            problems: &[507],
            handler: |call| Box::pin(operating::compact(call)),
            ..STATUS
        }],
    },
];

const GET_LEASE: Endpoint = Endpoint {
    method: "GET",
    id: "getLease",
    summary: "Read a lease",
    rule: Rule::Lease,
    params: &[],
    body: Content::None,
    answers: &[(200, json::<wire::LeaseInfo>())],
    problems: &[404],
    handler: |call| Box::pin(leases::get(call)),
};

const STORE_STATE: Endpoint = Endpoint {
    method: "POST",
    id: "storeTerraformState",
    summary: "Store a Terraform state",
    rule: Rule::State,
    params: &[param("ID", ParamKind::Text, "The lock that the writer holds.")],
    body: Content::Bytes,
    answers: &[(200, Content::None), (423, json::<terraform::TerraformLock>())],
    problems: &[413, 415],
    handler: |call| Box::pin(terraform::post(call)),
};

/// Routes for people, which the OpenAPI document leaves out.
pub(super) static PAGES: &[Route] = &[
    Route { path: "/", endpoints: &[HOME] },
    Route {
        path: "/console/{file}",
        endpoints: &[Endpoint {
            id: "getConsoleFile",
            summary: "A file that the console loads",
            handler: |call| Box::pin(console::file(call)),
            ..HOME
        }],
    },
];

const HOME: Endpoint = Endpoint {
    id: "getHome",
    summary: "The console, or where to start",
    rule: Rule::Open,
    answers: &[],
    handler: |call| Box::pin(console::home(call)),
    ..STATUS
};

const STATUS: Endpoint = Endpoint {
    method: "GET",
    id: "getStatus",
    summary: "The store's size, activity and limits",
    rule: Rule::Metrics,
    params: &[],
    body: Content::None,
    answers: &[(200, json::<wire::Status>())],
    problems: &[],
    handler: |call| Box::pin(operating::status(call)),
};
