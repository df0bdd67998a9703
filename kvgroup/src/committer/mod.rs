//! From a request to the disk and back.
//!
//! A request submits its write to the [`queue`], which sends it down one channel as a [`Job`]. The
//! committer's [`thread`] waits at the [`gate`], takes the jobs that are in the channel, and hands
//! them to the [`engine`]. The engine stores them with one sync, and answers each.
//!
//! A request owns nothing but the receiving end of its reply, so it can be dropped at any await
//! without harm to another's write.

mod charge;
mod engine;
mod gate;
mod queue;
mod sweeper;
mod thread;

pub(crate) use charge::Charge;
pub(crate) use engine::{BatchMetrics, Engine};
pub(crate) use queue::{Job, Queue, QueueError};
pub(crate) use sweeper::sweep_forever;
pub(crate) use thread::run;
