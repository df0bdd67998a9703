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

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::cli::failure::Failure;
use crate::wire::ProblemKind;

fn absent(key: &str) -> Failure {
    Failure::no(format!("there is no key {key:?}"))
}

/// Adds the way to reach a key that no path can name, such as `a/../c` from an etcd client.
fn with_way_round(key: &str, failure: Failure) -> Failure {
    let is_storable = kv::Key::from_bytes(key.as_bytes()).is_ok();
    if !failure.is(ProblemKind::InvalidKey) || !is_storable || kv::Key::new(key).is_ok() {
        return failure;
    }
    let (cause, encoded) = (&failure.message, BASE64_STANDARD.encode(key));
    let message = format!(r#"{cause}; use kvctl txn, with "key_base64":"{encoded}""#);
    failure.reworded(message)
}
