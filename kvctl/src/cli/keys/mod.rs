//! The commands on keys. Most are one request; `list`, `du` and `del --prefix` go through pages,
//! and `watch` follows a stream.

mod del;
mod du;
mod edit;
mod env;
mod get;
mod list;
mod put;
mod txn;
mod watch;

pub(crate) use del::Del;
pub(crate) use du::Du;
pub(crate) use edit::Edit;
pub(crate) use env::Env;
pub(crate) use get::Get;
pub(crate) use list::List;
pub(crate) use put::Put;
pub(crate) use txn::Txn;
pub(crate) use watch::Watch;

use crate::cli::failure::Failure;

fn absent(key: &str) -> Failure {
    Failure::no(format!("there is no key {key:?}"))
}
