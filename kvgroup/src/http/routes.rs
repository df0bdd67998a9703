//! The table of routes: each path, and the endpoints at it, which stand beside their handlers.
//!
//! The router, the access check, the labels of the metrics and the OpenAPI document all come from it,
//! so a route cannot exist without a rule or a description.

use super::endpoint::{KEY_PATH, LIVE_PATH, Route};
use super::{history, keys, leases, list, logs, operating, queues, terraform, txn, watch};

pub(super) static ROUTES: &[Route] = &[
    Route {
        path: KEY_PATH,
        endpoints: &[keys::GET_KEY, keys::PUT_KEY, keys::DELETE_KEY, queues::PUSH_KEY],
    },
    Route { path: "/v1/keys", endpoints: &[list::LIST_KEYS] },
    Route { path: "/v1/usage", endpoints: &[list::GET_USAGE] },
    Route { path: "/v1/history", endpoints: &[history::LIST_HISTORY] },
    Route { path: "/v1/claim", endpoints: &[queues::CLAIM] },
    Route { path: "/v1/leases", endpoints: &[leases::LIST_LEASES, leases::GRANT_LEASE] },
    Route { path: "/v1/leases/{id}", endpoints: &[leases::GET_LEASE, leases::REVOKE_LEASE] },
    Route { path: "/v1/leases/{id}/renew", endpoints: &[leases::RENEW_LEASE] },
    Route { path: "/v1/txn", endpoints: &[txn::TRANSACT] },
    Route { path: "/v1/watch", endpoints: &[watch::WATCH] },
    Route { path: "/v1/logs", endpoints: &[logs::LIST_LOGS] },
    Route { path: "/v1/logs/{name}", endpoints: &[logs::DELETE_LOG] },
    Route { path: "/v1/logs/{name}/head", endpoints: &[logs::GET_LOG_HEAD] },
    Route {
        path: "/v1/logs/{name}/entries",
        endpoints: &[logs::SCAN_LOG, logs::TRUNCATE_LOG, logs::APPEND_NEXT_TO_LOG],
    },
    Route { path: "/v1/logs/{name}/entries/{seqno}", endpoints: &[logs::APPEND_TO_LOG] },
    Route {
        path: "/v1/terraform/{key}",
        endpoints: &[
            terraform::GET_TERRAFORM_STATE,
            terraform::STORE_TERRAFORM_STATE,
            terraform::PUT_TERRAFORM_STATE,
            terraform::DELETE_TERRAFORM_STATE,
            terraform::LOCK_TERRAFORM_STATE,
            terraform::UNLOCK_TERRAFORM_STATE,
        ],
    },
    Route { path: "/healthz", endpoints: &[operating::GET_HEALTH] },
    Route { path: LIVE_PATH, endpoints: &[operating::GET_LIVENESS] },
    Route { path: "/readyz", endpoints: &[operating::GET_READINESS] },
    Route { path: "/v1/status", endpoints: &[operating::GET_STATUS] },
    Route { path: "/v1/whoami", endpoints: &[operating::WHO_AM_I] },
    Route { path: "/metrics", endpoints: &[operating::GET_METRICS] },
    Route { path: "/openapi.json", endpoints: &[operating::GET_OPEN_API] },
    Route { path: "/v1/backup", endpoints: &[operating::GET_BACKUP] },
    Route { path: "/v1/compact", endpoints: &[operating::COMPACT] },
];
