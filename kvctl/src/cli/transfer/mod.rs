//! Moving data out and in. Every format is read into, or written from, a stream of `Record`s.

mod consul;
mod etcd;
mod export;
mod import;
mod json_array;
mod json_lines;
mod log_plan;
mod record;
mod spool;
mod upload;

pub(crate) use export::Export;
pub(crate) use import::Import;
