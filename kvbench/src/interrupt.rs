//! Ctrl-C and SIGTERM as a flag, so that a run can finish its files and stop its servers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From now on these signals only raise the flag. A second does no more than the first, because
/// `timeout` sends each one twice.
pub(crate) fn catch() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, RAISED.clone())?;
    }
    Ok(())
}

/// Fails once a signal has come.
pub(crate) fn check() -> anyhow::Result<()> {
    anyhow::ensure!(!RAISED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}
