//! The commands that read a store's files themselves, through `kv`.
//!
//! They use the server's own recovery code, so what they accept is what a server would open. All but
//! `backup` work without a server, and take a data directory's lock to keep one out.

mod archive;
mod backup;
mod check;
mod repair;
mod restore;

use serde_json::{Value, json};

pub(crate) use archive::{Archive, open_archive};
pub(crate) use backup::Backup;
pub(crate) use check::Check;
pub(crate) use repair::Repair;
pub(crate) use restore::Restore;

fn in_words(summary: &kv::Summary) -> String {
    format!("{} keys and {} logs at version {}", summary.keys, summary.logs, summary.version)
}

fn in_json(summary: &kv::Summary) -> Value {
    json!({"version": summary.version.get(), "keys": summary.keys, "logs": summary.logs})
}

fn damage_in_json(damage: &kv::Damage) -> Value {
    let (file, fault) = (damage.path.to_string_lossy(), damage.fault.to_string());
    json!({"file": file, "offset": damage.offset, "fault": fault})
}
