//! Moving data out and in.
//!
//! Every format is read into, or written from, a stream of `Record`s, and every record passes
//! through a temporary file. That gives both directions their promise in constant memory: an
//! export writes nothing until it has all, and an import stores nothing until it has checked all.
//!
//! ```text
//! export:  server -> spool -> json_lines | consul | folder
//! import:  json_lines | consul | etcd | dotenv | folder -> spool -> probe, log_plan -> upload -> server
//! ```

mod consul;
mod dotenv;
mod etcd;
mod export;
mod folder;
mod format;
mod import;
mod json_array;
mod json_lines;
mod log_plan;
mod probe;
mod record;
mod snapshot;
mod upload;

pub(crate) use export::Export;
pub(crate) use import::Import;
