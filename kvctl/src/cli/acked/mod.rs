//! The commands that show that acknowledged writes survive: one makes them, one looks for them.

mod load;
mod verify;

pub(crate) use load::Load;
pub(crate) use verify::Verify;
