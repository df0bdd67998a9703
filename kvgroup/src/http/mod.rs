//! The HTTP API: a request in, an answer out.
//!
//! The [`router`] finds the request's [`endpoint`] in the table of [`routes`], and turns away what no
//! handler may see. [`call`] applies the endpoint's access rule. Its handler then reads the rest
//! of the [`request`], asks the service, and makes an [`answer`] or a [`refusal`].

// The way of every request.
mod call;
mod cors;
mod endpoint;
mod router;
mod routes;
mod submit;

// The handlers.
mod console;
mod history;
mod keys;
mod leases;
mod list;
mod lock;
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

pub(crate) use cors::{Cors, Origin};
pub(crate) use request::TrustedHosts;
pub(crate) use router::Api;
