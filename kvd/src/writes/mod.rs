//! From a handler to the committer and back.
//!
//! A handler owns nothing but the receiving end of its answer, so it can be dropped at any await
//! without harm to another's write.

mod engine;
mod queue;
mod sweeper;

pub use engine::{Engine, Synced};
pub use queue::Job;
pub(crate) use queue::Queue;
pub(crate) use sweeper::sweep_forever;
