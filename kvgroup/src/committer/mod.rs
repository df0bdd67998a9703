//! From a handler to the committer and back.
//!
//! A handler submits its write to the [`queue`], which sends it down one channel as a [`Job`]. The
//! committer waits at the [`gate`], takes as many jobs as it likes, and hands them to the [`engine`], which stores them with
//! one sync and answers each through the reply that it carries.
//!
//! A handler owns nothing but the receiving end of its reply, so it can be dropped at any await
//! without harm to another's write.

mod engine;
mod gate;
mod queue;
mod sweeper;
mod thread;

pub(crate) use engine::Engine;
pub(crate) use queue::{Job, Queue, QueueError};
pub(crate) use sweeper::sweep_forever;
pub(crate) use thread::run;
