//! The HTTP API: a request in, an answer out.
//!
//! The [`router`] serves the table of [`routes`], and turns away what no handler may see. [`call`]
//! applies the access rule of the request's [`endpoint`]. The handler then reads the rest of the
//! [`request`], asks its session, and makes an [`answer`] or a [`refusal`].

// The way of every request.
mod call;
mod cors;
mod endpoint;
mod router;
mod routes;

// The handlers.
mod console;
mod history;
mod keys;
mod leases;
mod list;
mod logs;
mod operating;
mod queues;
mod terraform;
mod txn;
mod watch;

// What they read and write.
mod answer;
mod events;
mod fencing;
mod json;
mod openapi;
mod refusal;
mod request;
mod schemas;

pub(crate) use answer::json;
pub(crate) use cors::{Cors, Origin};
pub(crate) use operating::{METRICS_TYPE, STANDBY_PROBLEM, alive, health, readiness};
pub(crate) use request::{TrustedHosts, is_same_origin, presented_token};
pub(crate) use router::{Api, may_wait};
