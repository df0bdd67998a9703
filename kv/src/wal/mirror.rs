//! A second copy of the log that commits wait for.

use std::io;

use crate::format::MarkedFrame;

/// Takes each frame while the store writes it to its own disk. A batch is shown and answered only
/// once both have it, so it takes as long as the slower of the two.
pub trait Mirror: Send + Sync {
    /// Starts to copy `frame`, and returns a function that waits until the copy is durable. The store
    /// drops that if its own sync fails.
    ///
    /// An error ends all writing, as a failed sync does. So a mirror should outlast what may pass.
    fn send<'a>(&'a self, frame: MarkedFrame) -> Box<dyn FnOnce() -> io::Result<()> + 'a>;
}
